"""How a bug is declared, and the helpers that its trigger and its damage are written with."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.real_bugs import models

BUGS = {}
"""By name. Importing a module of bugs fills it."""
QUANTIZED = ["uint8", "int8"]
DTYPES = ["float32", *QUANTIZED]


@dataclass(frozen=True)
class Bug:
    """A reported bug. Its trigger is its true cause, which the benchmark checks findings against."""

    name: str
    source: str
    """The report. TF is tensorflow/tensorflow and ORT is microsoft/onnxruntime. Without one it is model-written."""
    kind: str
    """What sets it off: size, values, form, parameters or chance."""
    trigger: Callable
    """Says whether it strikes an NNAPI operation. Its docstring says so in words, and which details were chosen."""
    damage: Callable | str
    """Changes the operation's outputs, or is the name of an effect."""
    near: list
    """The arguments of `builder` for models on both sides of its boundary."""
    stage: str = "execute"
    probability: float = 1.0
    magnitude: float | None = None
    """For a bug of values, which no pattern can test: the magnitude from which they set it off."""
    builder: Callable = models.build

    @property
    def group(self):
        return self.trigger.__module__.rpartition(".")[2]

    def strike(self, op):
        """The Python defect."""
        if not self.trigger(op):
            return None
        return self.damage if isinstance(self.damage, str) else self.damage(op)


def bug(source, kind, damage, near, **options):
    """Declares a bug. It decorates the trigger."""

    def register(trigger):
        BUGS[trigger.__name__] = Bug(trigger.__name__, source, kind, trigger, damage, near, **options)
        return trigger

    return register


def grid(op, **parameters):
    """Every combination of the parameters that are lists."""
    choices = {name: value if isinstance(value, list) else [value] for name, value in {"op": op, **parameters}.items()}
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def is_float(op):
    return op.inputs[0].dtype == np.float32


def is_quantized(op):
    return op.inputs[0].dtype in (np.uint8, np.int8) and op.inputs[0].scale > 0


def size(operand):
    return int(np.prod(operand.shape))


def scalars(op, start, stop=None):
    """The values of some scalar inputs."""
    return [operand.values.item() for operand in op.inputs[start:stop]]


def zeros(op):
    for output in op.outputs:
        output.values[...] = output.zero_point


def shifted(op):
    """Each element gets its neighbour's value."""
    output = op.outputs[0]
    output.values = np.roll(output.values, 1)
    output.values.flat[0] = output.zero_point


def inaccurate(op):
    """8 steps off, or 10% in floats."""
    output = op.outputs[0]
    if output.dtype.kind == "f":
        output.values *= 1.1
    else:
        limits = np.iinfo(output.dtype)
        output.values = (output.values.astype(np.int64) + 8).clip(limits.min, limits.max)


def nan_where(elements):
    """The damage that puts NaN in the output where `elements(op)` is true."""

    def damage(op):
        values = op.outputs[0].values
        values[np.broadcast_to(elements(op), values.shape)] = np.nan

    return damage
