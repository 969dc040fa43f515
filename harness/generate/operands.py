"""Inputs for operations on which freely drawn values would give a trivial or a disputable answer."""

import numpy as np

from harness.generate import shapes
from harness.generate.builder import QUANTIZED, Builder, require
from harness.graph.model import DType, Shape, Tensor


def distinct_input(g: Builder, shape: Shape, dtype: DType, axis: int) -> Tensor:
    """An input with no ties along the axis."""
    axis = shapes.axis_of(axis, len(shape))
    require(dtype not in QUANTIZED or shape[axis] <= 120, "8-bit values would tie on so long an axis. Use 120 at most.")
    reach = 100 + 2 * shape[axis]
    return g.input(shape, dtype, (-reach, reach) if dtype is DType.INT32 else None, distinct=axis)


def indices(g: Builder, shape: Shape, rows: int) -> Tensor:
    """An input of indices below `rows`, which differs between the invocations."""
    picks = g.input(shape, DType.INT32, (-0.49, rows - 0.51), name="indices")
    first, second = g.feeds[picks]
    second.flat[0] = (first.flat[0] + 1) % rows
    return picks


def make_some_equal(g: Builder, a: Tensor, b: Tensor) -> None:
    """Redraws two operands from three values that both can hold, since values drawn freely are never equal."""
    choices = np.sort(g.feeds[a], axis=None)
    if choices.size:
        choices = choices[[0, choices.size // 2, -1]]
        for tensor in (a, b):
            stored = g.feeds[tensor]
            stored[...] = choices[(g.draws.units(stored.shape) * 3).astype(np.intp)]
        # The first elements are equal in one invocation only.
        if b.size:
            g.feeds[a].flat[0] = g.feeds[b].flat[0] = g.feeds[a].flat[a.size] = choices[0]
            g.feeds[b].flat[b.size] = choices[2]


def off_integers(g: Builder, x: Tensor) -> Tensor:
    """Moves values away from whole numbers, where rounding to fp16 would change what FLOOR or CAST gives."""
    whole = np.floor(g.feeds[x])
    g.feeds[x] = whole + ((g.feeds[x] - whole) * np.float32(0.75) + np.float32(0.125))
    return x


def thin_out_peaks(g: Builder, x: Tensor, count: int, lowest: bool = False) -> None:
    """Pulls most values toward the far end, so that the extreme of `count` of them may lie anywhere in the range."""
    values = g.feeds[x].astype(np.float64)
    if count > 2 and values.size:
        floor = values.max() if lowest else values.min()
        pulled = np.where(g.draws.units(values.shape) * count < 1.5, values, floor + (values - floor) * 0.25)
        g.feeds[x] = np.asarray(pulled if x.dtype.is_float else np.rint(pulled), x.dtype.numpy)
