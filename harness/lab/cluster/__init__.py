"""Several hosts, on Dask distributed. Only a config with [cluster] imports this.

A worker lends its phones as transports, and holds nothing else. Cases, judging and results stay with the coordinator,
for which a lost worker is no more than some lost devices.
"""

from importlib.util import find_spec

from harness.errors import InputError

if find_spec("distributed") is None:
    raise InputError("[cluster]: several hosts need Dask. Install it with: pip install 'nnapi-harness[cluster]'")
