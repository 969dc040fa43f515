"""Several hosts, on Dask distributed. Only a config with [cluster] imports this.

A worker lends its phones as transports, and holds nothing else. Cases, judging and results stay with the coordinator,
for which a lost worker is no more than some lost devices.
"""

from importlib.util import find_spec

from harness.errors import missing_extra

if find_spec("distributed") is None:
    raise missing_extra("[cluster]", "Dask", "cluster")
