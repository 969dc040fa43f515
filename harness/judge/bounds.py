"""What one output may hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import cache
from typing import Any

import numpy as np

from harness.graph.model import Array

ANY_NUMBER = float(np.finfo(np.float32).max)
"""A slack that accepts everything but a NaN or an infinity. A slack of inf accepts those too."""
FILL_BYTE = 0x7B
"""The runner fills each output with this before it invokes (device/runner/graph.c)."""


class Unwritten(IntFlag):
    """What an output holds if the driver never writes it."""

    NONE = 0
    ZEROS = 1
    """NNAPI's shared memory starts as zero bytes."""
    FILL = 2
    STALE = 4
    """The result of the invocation before."""


@dataclass(frozen=True)
class Spread:
    """How far an output of several nodes moves when each earlier node is off by one unit."""

    elements: Array
    random: float
    """The root mean square of the change under random errors, with each element as a share of `elements`."""
    leaning: float
    """The same under errors that all have one sign."""


@dataclass(frozen=True)
class Bounds:
    """The limits on one output in one invocation. With none but `expected`, the output must equal it."""

    expected: Array
    slack: Array | float = 0.0
    """How far each element may be from `expected`, or from the span."""
    span: tuple[Array, Array] | None = None
    """The lowest and highest right answer, where there is more than one."""
    keys: tuple[Array, Array] | None = None
    """For indices such as TOPK's: the range of each value that they point to, in rows. Overlapping ones may swap."""
    zero_point: int | None = None
    """Set if the output is quantized."""
    unit_share: float = 0.0
    """The share of the slack that is one unit: the error of a correct kernel, with a margin. 0 if it is exact."""
    check_steady: bool = False
    """An error of a whole step in one direction, in nearly all elements, is wrong."""
    averages: tuple[float, float] | None = None
    """CTS's limits on the mean error and the mean squared error."""
    spread: Spread | None = None
    """For an output of several nodes. It adds to the slack, in proportion to the errors of those nodes."""
    needs_small_errors: bool = False
    """These bounds hold only while the earlier nodes' errors are of the usual size."""
    never: Unwritten = Unwritten.NONE
    """The contents that are wrong, however wide the other limits are."""

    @property
    def edges(self) -> tuple[Array, Array]:
        return self.span or (self.expected, self.expected)

    @property
    def nbytes(self) -> int:
        arrays = [self.expected, self.slack, *(self.span or ()), *(self.keys or ())]
        if self.spread:
            arrays.append(self.spread.elements)
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))

    def unit(self) -> Array | float:
        """For each element, the size of error in which a node's errors are measured and simulated."""
        unit = self.slack * self.unit_share
        return unit + difference(*self.span) / 2 if self.span else unit

    def distance(self, actual: Array) -> Array:
        """How far each element is from the nearest right answer. A wrong NaN is infinitely far."""
        expected = self.expected
        if self.keys:
            return np.where(self._wrong_indices(actual, *self.keys), np.maximum(difference(actual, expected), 1), 0)
        if expected.dtype.hasobject:
            return np.asarray(actual != expected, np.float32)
        nearest = np.clip(actual, *self.span) if self.span else expected
        distance = difference(actual, nearest)
        if expected.dtype.kind not in "fc":
            # float64 cannot tell the largest integers apart.
            return np.maximum(distance, actual != nearest) if expected.itemsize == 8 else distance
        if (undefined := np.isnan(distance)).any():
            same = (actual == nearest) | (np.isnan(actual) & np.isnan(expected))
            distance = np.where(undefined, np.where(same, 0, np.inf), distance)
        return distance

    def wrong(self, actual: Array) -> Array:
        """Which elements of an output of the right type and shape are beyond the slack."""
        return np.asarray(self.distance(actual) > self.slack)

    def _wrong_indices(self, actual: Array, low: Array, high: Array) -> Array:
        indices, expected = actual.reshape(len(low), -1), self.expected.reshape(len(low), -1)
        inside = (indices >= 0) & (indices < low.shape[1])
        chosen = np.where(inside, indices, 0)
        not_above = np.take_along_axis(low, chosen, 1) <= np.take_along_axis(high, expected, 1)
        not_below = np.take_along_axis(high, chosen, 1) >= np.take_along_axis(low, expected, 1)
        repeats = (np.diff(np.sort(indices, 1), axis=1) == 0).any(1, keepdims=True)
        return ((indices != expected) & ~(inside & not_above & not_below & ~repeats)).reshape(actual.shape)


def span_of(answers: Sequence[Array]) -> tuple[Array, Array] | None:
    """The lowest and highest of several right answers. None if there is only one."""
    first, *others = answers
    others = [other for other in others if other is not first and other.shape == first.shape]
    if not others or first.dtype.kind in "cO":
        return None
    low = high = first
    for other in others:
        low, high = np.fmin(low, other), np.fmax(high, other)
    return np.asarray(low, first.dtype), np.asarray(high, first.dtype)


@cache
def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The lowest and highest value of an integer type, or of bool."""
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def filled(like: Array, byte: int) -> Array:
    """An array like the given one, in which every byte has one value."""
    return np.ndarray(like.shape, like.dtype, bytes([byte]) * like.itemsize, strides=(0,) * like.ndim)


def sample(values: Array | float) -> Array:
    """Up to about a thousand elements, evenly spread. Arrays of one shape give the same ones, and a number itself."""
    array = np.asarray(values)
    return array.ravel()[:: array.size >> 10 | 1]


def finite_magnitudes(values: Array) -> Array:
    """|values|, with 0 for a NaN or an infinity."""
    magnitudes = np.abs(np.asarray(values, np.result_type(values.dtype, np.float32)))
    return magnitudes if np.isfinite(magnitudes.max(initial=0)) else np.where(np.isfinite(magnitudes), magnitudes, 0)


def largest(values: Array) -> float:
    """The largest finite magnitude."""
    return float(finite_magnitudes(values).max(initial=0))


def largest_alike(sizes: Array, octaves: int) -> Array:
    """For each size, about the largest of those that are at most 2**octaves times as large.

    It lets similar elements share a limit, while a huge element does not loosen the limit on the small ones.
    """
    # The exponent and the first two bits of a float32's fraction number its quarter of an octave.
    quarters = np.asarray(sizes, np.float32).view(np.uint32) >> 21
    present = np.bincount(quarters.ravel(), minlength=1024)[:1020] > 0
    largest_so_far = np.maximum.accumulate(np.where(present, np.arange(1020), 0))
    reached = largest_so_far[np.minimum(np.arange(1024) + 4 * octaves, 1019)]
    table = ((reached.astype(np.uint32) << 21) | (1 << 20)).view(np.float32)
    table[1020:] = np.inf
    return np.asarray(table.take(quarters))


def difference(first: Array, second: Array) -> Array:
    return np.abs(signed_difference(first, second))


def signed_difference(first: Array, second: Array) -> Array:
    return np.asarray(np.subtract(first, second, dtype=np.result_type(first.dtype, np.float32)))


def root_mean_square(values: Array) -> float:
    flat = values.ravel()
    return float(np.sqrt(np.dot(flat, flat) / flat.size)) if flat.size else 0.0
