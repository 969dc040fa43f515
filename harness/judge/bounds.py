"""What one output may hold, and the element of an actual output that strays furthest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.graph.model import Array
from harness.judge.outcome import UNBOUNDED, Worst


@dataclass(frozen=True, slots=True)
class Bounds:
    """With no interval the output must equal `expected`.

    A NaN is accepted where one is expected, and where the interval runs from -inf to inf: at a pole, say.
    """

    expected: Array
    low: Array | None = None
    high: Array | None = None
    keys: Array | None = None
    """For indices such as TOPK's: the values that they point into, a row each. Equal values may swap."""

    @classmethod
    def around(cls, expected: Array, slack: Array | float, *others: Array) -> Bounds:
        """Everything within `slack` of the span from `expected` to the `others`, which are right answers too."""
        low = high = expected
        for other in others:
            low, high = np.fmin(low, other), np.fmax(high, other)
        return cls(expected, low, high).widened(slack)

    @property
    def edges(self) -> tuple[Array, Array]:
        return (self.expected, self.expected) if self.low is None or self.high is None else (self.low, self.high)

    def joined(self, other: Bounds) -> Bounds:
        """Also allows what `other` does."""
        return self._combined(other, np.fmin, np.fmax)

    def within(self, other: Bounds) -> Bounds:
        """Allows only what both do, and `expected`."""
        return self._combined(other, np.fmax, np.fmin)._combined(Bounds(self.expected), np.fmin, np.fmax)

    def _combined(self, other: Bounds, pick_low: np.ufunc, pick_high: np.ufunc) -> Bounds:
        if (self.low is None and other.low is None) or self.expected.shape != other.expected.shape:
            return self
        (low, high), (other_low, other_high) = self.edges, other.edges
        return Bounds(self.expected, np.asarray(pick_low(low, other_low)), np.asarray(pick_high(high, other_high)))

    def widened(self, slack: Array | float) -> Bounds:
        expected, dtype = self.expected, self.expected.dtype
        low = np.subtract(self.edges[0], slack, dtype=np.result_type(dtype, np.float64))
        high = np.add(self.edges[1], slack, dtype=low.dtype)
        if dtype.kind in "fc":
            if np.isinf(slack).any():
                low, high = np.where(np.isinf(slack), -np.inf, low), np.where(np.isinf(slack), np.inf, high)
            return Bounds(expected, np.asarray(low, dtype), np.asarray(high, dtype))
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        top = most if float(most) == most else np.nextafter(float(most), 0)
        low, high = (np.asarray(np.clip(edge, least, top), dtype) for edge in (np.ceil(low), np.floor(high)))
        # float64 rounds the largest integers, perhaps to the wrong side of the expected one.
        return Bounds(expected, low, high).joined(Bounds(expected))

    def wrong(self, actual: Array) -> Array:
        """Which elements of an output of the right type and shape are out of bounds."""
        if self.keys is not None:
            return self._wrong_indices(actual, self.keys)
        right = actual == self.expected if self.low is None else (actual >= self.low) & (actual <= self.high)
        if actual.dtype.kind == "c" and self.low is not None and self.high is not None:
            right = np.abs(actual - self.expected) <= (self.high - self.low).real / 2
        if actual.dtype.kind in "fc" and not right.all():
            free = self.low is not None and (self.low == -np.inf) & (self.high == np.inf)
            right |= np.isnan(actual) & (np.isnan(self.expected) | free)
        return np.asarray(~right)

    def _wrong_indices(self, actual: Array, keys: Array) -> Array:
        indices, expected = actual.reshape(len(keys), -1), self.expected.reshape(len(keys), -1)
        inside = (indices >= 0) & (indices < keys.shape[1])
        tied = np.take_along_axis(keys, np.where(inside, indices, 0), 1) == np.take_along_axis(keys, expected, 1)
        repeats = (np.diff(np.sort(indices, 1), axis=1) == 0).any(1, keepdims=True)
        return ((indices != expected) & ~(inside & tied & ~repeats)).reshape(actual.shape)


@dataclass(frozen=True, slots=True)
class Deviation:
    worst: Worst
    error: float
    expected: Array
    actual: Array


def largest(values: Array) -> float:
    """The largest finite magnitude."""
    magnitudes = np.abs(values if values.dtype.kind in "fc" else values.astype(np.float64))
    top = float(magnitudes.max(initial=0))
    return top if np.isfinite(top) else float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))


def difference(first: Array, second: Array) -> Array:
    wide = np.result_type(first.dtype, np.float64)
    return np.abs(np.subtract(first, second, dtype=wide))


def find_deviation(bounds: Sequence[Sequence[Bounds]], outputs: Sequence[Sequence[Array]]) -> Deviation | None:
    """The worst of all invocations and outputs, if any is out of bounds."""
    with np.errstate(all="ignore"):
        deviations = [
            deviation
            for invocation, pairs in enumerate(zip(bounds, outputs, strict=True))
            for output, (allowed, actual) in enumerate(zip(*pairs, strict=True))
            if (deviation := _deviation(allowed, actual, output, invocation))
        ]
    return max(deviations, key=lambda deviation: deviation.error, default=None)


def _deviation(bounds: Bounds, actual: Array, output: int, invocation: int) -> Deviation | None:
    expected = bounds.expected
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        forms = (f"{array.dtype} {list(array.shape)}" for array in (expected, actual))
        worst = Worst(output, invocation, (), next(forms), next(forms), 0, expected.size, expected.size)
        return Deviation(worst, UNBOUNDED, expected, actual)
    wrong = bounds.wrong(actual)
    if not wrong.any():
        return None
    sizes = np.ones(actual.shape) if actual.dtype.hasobject else difference(actual, expected)
    # A wrong integer is at least one step off, even where it is too large for float64 to tell.
    sizes = sizes / (largest(expected) or 1.0) if actual.dtype.kind in "fc" else np.maximum(sizes, 1)
    sizes = np.where(wrong, np.fmin(sizes, UNBOUNDED), -1)
    index = tuple(map(int, np.unravel_index(sizes.argmax(), sizes.shape)))
    allowed = 0.0
    if bounds.low is not None:
        allowed = largest(difference(np.array([edge[index] for edge in bounds.edges]), expected[index]))
    worst = Worst(
        output, invocation, index, str(expected[index]), str(actual[index]), allowed, int(wrong.sum()), wrong.size
    )
    return Deviation(worst, float(sizes[index]), expected, actual)
