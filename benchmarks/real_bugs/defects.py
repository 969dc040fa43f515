"""The file that profiles name. `defects.py:NAME` plants the bug of that name, in any profile."""

import os

from benchmarks.real_bugs import first, second  # noqa: F401
from benchmarks.real_bugs.bug import BUGS

LOG = "REAL_BUGS_LOG"
"""The environment variable that names the file which `record` writes."""
MARKER_SHAPE = (1, 1, 13, 1)
"""A NEG of this shape runs after each case, to show where that case's operations end."""

globals().update({name: bug.strike for name, bug in BUGS.items()})


def record(op):
    """Harms nothing. It notes the bugs that each operation sets off, on one line for each case."""
    if op.name == "NEG" and op.inputs[0].shape == MARKER_SHAPE:
        text = "\n"
    else:
        text = "".join(f"{name}:{op.name} " for name, bug in BUGS.items() if bug.trigger(op))
    if text:
        with open(os.environ[LOG], "a") as log:  # noqa: PTH123
            log.write(text)
