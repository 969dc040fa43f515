"""Values for operators that combine many elements into one result.

With freely drawn values a long row's mean and maximum are always the same, and its last elements do not matter. With
these, a driver that stops early, or that counts in too few bits, gives another result.
"""

import math

import numpy as np

from harness.generate.builder import INVOCATIONS, Builder, Span
from harness.generate.shapes import Axes, axis_of
from harness.graph.model import Array, Tensor

LONG_ROW = 40
"""A row with more elements than this needs such values."""


def row_length(x: Tensor, axes: Axes) -> int:
    return math.prod(x.shape[axis_of(axis, len(x.shape))] for axis in axes)


def vary_levels(g: Builder, x: Tensor, axes: Axes) -> None:
    """Gives a row another level after each power of two. The last part is high in one invocation, and low in the other.

    Floats are small multiples of 1/16, so that their sums are exact in float32 in any order, and in fp16's range.
    """
    length = row_length(x, axes)
    rows = x.size // length
    parts = np.frexp(np.arange(length))[1]
    levels = 0.3 + 0.4 * g.draws.units((INVOCATIONS, rows, int(parts[-1]) + 1))
    levels[0, :, -1], levels[1, :, -1] = 0.9, 0.1
    levels[:, :, -2] = 1 - levels[:, :, -1] + 0.5 * (levels[:, :, -2] - 0.5) * 0.9
    shares = levels.clip(0.1, 0.9)[:, :, parts] + (g.draws.integers((INVOCATIONS, rows, length), 1) / 1275 - 0.1)
    low, high = g.spans[x]
    real = np.rint(shares * 14 - 6) / 16 if x.dtype.is_float else low + (high - low) * shares
    g.refill(x, _from_rows(real, x, axes), (-0.375, 0.5) if x.dtype.is_float else None)


def plant_peaks(g: Builder, x: Tensor, axes: Axes, rest: Span, peak: Span, others: Span, count: int = 5) -> Array:
    """Real values for `x`. Each row has one value in `peak`, `count` in `others`, and all the others in `rest`.

    The peak is among the row's last elements in the first invocation, and in its first half in the second.
    """
    length = row_length(x, axes)
    size = (INVOCATIONS, x.size // length)
    real = g.draws.integers((*size, length), 1) * ((rest[1] - rest[0]) / 255) + rest[0]

    def plant(places: Array, span: Span) -> None:
        np.put_along_axis(real, places.astype(np.intp), span[0] + (span[1] - span[0]) * g.draws.units(places.shape), 2)

    # One in each equal part of the row, so that no two fall on the same element.
    count = min(count, length)
    plant(
        (np.arange(count) * length // max(count, 1)) + g.draws.units((*size, count)) * (length // max(count, 1)), others
    )
    places = g.draws.units((*size, 1))
    plant(np.stack([length - 1 - np.floor(places[0] * length / 64), places[1] * length / 2]), peak)
    return _from_rows(real, x, axes)


def plant_extremes(g: Builder, x: Tensor, axes: Axes, lowest: bool = False, count: int = 5) -> None:
    """For operators that look for each row's highest or lowest values."""
    start, end = g.spans[x][::-1] if lowest else g.spans[x]
    shares = ((0, 0.25), (0.6, 1), (0.3, 0.55))
    rest, peak, others = ((start + (end - start) * low, start + (end - start) * high) for low, high in shares)
    g.refill(x, plant_peaks(g, x, axes, rest, peak, others, count))


def _from_rows(rows: Array, x: Tensor, axes: Axes) -> Array:
    """Lays out values that are indexed by invocation, row and position in the row."""
    along = sorted(axis_of(axis, len(x.shape)) for axis in axes)
    order = [axis for axis in range(len(x.shape)) if axis not in along] + along
    moved = rows.reshape(INVOCATIONS, *(x.shape[axis] for axis in order))
    return np.ascontiguousarray(moved.transpose(0, *(order.index(axis) + 1 for axis in range(len(order)))))
