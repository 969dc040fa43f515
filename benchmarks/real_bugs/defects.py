"""The file that profiles name. `defects.py:NAME` plants the bug of that name, in any profile."""

import os
import random

from benchmarks.real_bugs import first, second, third  # noqa: F401
from benchmarks.real_bugs.bug import BUGS

LOG = "REAL_BUGS_LOG"
"""The environment variable that names the file which `record` writes."""
PLANTED = "REAL_BUGS_PLANTED"
"""The environment variable that names the bug of `while_compiling` and `while_executing`."""
MARKER_SHAPE = (1, 1, 13, 1)
"""A NEG of this shape runs after each case, to show where that case's operations end."""
_CHANCE = random.Random(0)

globals().update({name: bug.strike for name, bug in BUGS.items()})


def while_compiling(op):
    return _strike_planted("compile", op)


def while_executing(op):
    return _strike_planted("execute", op)


def _strike_planted(stage, op):
    bug = BUGS.get(os.environ.get(PLANTED))
    return bug.strike(op) if bug and bug.stage == stage and _CHANCE.random() < bug.probability else None


def record(op):
    """Harms nothing. It notes the bugs that each operation sets off, on one line for each case."""
    if op.name == "NEG" and op.inputs[0].shape == MARKER_SHAPE:
        text = "\n"
    else:
        text = "".join(f"{name}:{op.name} " for name, bug in BUGS.items() if bug.trigger(op))
    if text:
        with open(os.environ[LOG], "a") as log:  # noqa: PTH123
            log.write(text)
