"""How large a device's errors are in single nodes. The limits on several nodes together are drawn from this."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness.graph.model import Array
from harness.judge.bounds import Bounds, Spread, integer_range, root_mean_square, signed_difference

ELEMENT_MARGIN = 4
OVERALL_MARGIN = 2.5
LEAST_GROWTH = 0.5
GROSS = 16
"""Errors that grow this much can make a later output all zeros, or the same in two invocations."""
_TOO_MANY_STEPS = 64
"""What such an error does to later nodes cannot be told from what one step does."""
LEAST_RMS = 0.3
"""A driver that fuses two nodes skips a rounding. In 8 bits that changes a tensor by 0.29 steps."""


@dataclass(frozen=True, slots=True)
class ErrorSize:
    """The errors of a node, in the units of its bounds. device/runner/sizes.h mirrors this module."""

    peak: float = 0.0
    rms: float = 0.0
    bias: float = 0.0
    """The magnitude of the mean error, less what chance explains."""

    @classmethod
    def worst_of(cls, sizes: Sequence[ErrorSize]) -> ErrorSize:
        return cls(
            max((size.peak for size in sizes), default=0),
            max((size.rms for size in sizes), default=0),
            max((size.bias for size in sizes), default=0),
        )

    @classmethod
    def of_nodes(cls, sizes: Sequence[ErrorSize]) -> ErrorSize:
        """For several nodes together. A bias adds up over nodes, so that of one node counts for less."""
        worst = cls.worst_of(sizes)
        bias = math.hypot(*(size.bias for size in sizes)) / math.sqrt(len(sizes) or 1)
        return cls(worst.peak, worst.rms, bias)

    @property
    def growth(self) -> float:
        """At most 1 for errors of the usual size."""
        return max(LEAST_GROWTH, self.peak / 2, self.rms, 2 * self.bias)

    def own_slack(self, bounds: Bounds) -> Array | float:
        """The last node's slack, or more if a node was further off than that alone."""
        factor = self.peak * bounds.unit_share
        return bounds.slack * factor if factor > 1 else bounds.slack

    def element_limits(self, bounds: Bounds) -> Array | float:
        """How far each element may be from the nearest right answer."""
        slack = self.own_slack(bounds)
        return slack + bounds.spread.elements * np.float32(ELEMENT_MARGIN * self.growth) if bounds.spread else slack

    def limits(self, bounds: Bounds) -> tuple[Array, Array]:
        """The lowest and highest value that each element may have."""
        allowed = self.element_limits(bounds)
        dtype, (low, high) = bounds.expected.dtype, bounds.edges
        if dtype.kind == "f":
            low = np.where(np.isinf(allowed), -np.inf, low - allowed)
            high = np.where(np.isinf(allowed), np.inf, high + allowed)
        else:
            least, most = integer_range(dtype)
            steps = np.floor(np.asarray(allowed, np.float64))
            low, high = np.clip(low - steps, least, most), np.clip(high + steps, least, most)
        return np.asarray(low, dtype), np.asarray(high, dtype)

    def overall_limit(self, spread: Spread) -> float:
        return OVERALL_MARGIN * (max(self.rms, LEAST_RMS) * spread.random + self.bias * spread.leaning)


NO_ERRORS = ErrorSize()
UNMEASURED = ErrorSize(peak=2, rms=0.75, bias=0.25)
"""What is assumed of a delegated node that could not run alone: about the most that a correct one has."""
UNLIMITED = ErrorSize(math.inf, math.inf, math.inf)


def measure(bounds: Sequence[Sequence[Bounds]], outputs: Sequence[Sequence[Array]]) -> ErrorSize:
    """The size of the errors in the outputs of every invocation."""
    with np.errstate(all="ignore"):
        return ErrorSize.worst_of([_measure(allowed, actual) for allowed, actual in pairs(bounds, outputs)])


def pairs(bounds: Sequence[Sequence[Bounds]], outputs: Sequence[Sequence[Array]]) -> Iterator[tuple[Bounds, Array]]:
    """Each output of each invocation, with its bounds."""
    for rows in zip(bounds, outputs, strict=True):
        yield from zip(*rows, strict=True)


def _measure(bounds: Bounds, actual: Array) -> ErrorSize:
    expected = bounds.expected
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return UNLIMITED
    if not bounds.unit_share or not actual.size:
        return UNLIMITED if bounds.wrong(actual).any() else NO_ERRORS
    errors = signed_difference(actual, expected) / bounds.unit()
    if not np.isfinite(errors).all():
        if (bounds.wrong(actual) & ~np.isfinite(errors)).any():
            return UNLIMITED
        errors = np.where(np.isfinite(errors), errors, 0)
    rms, chance = root_mean_square(errors), 1 / math.sqrt(errors.size)
    bias = max(0, abs(float(errors.mean())) - 2 * rms * chance)
    peak = float(max(errors.max(), -errors.min()))
    if expected.dtype.kind != "f" and peak >= _TOO_MANY_STEPS:
        return UNLIMITED
    if expected.dtype.kind != "f":  # In the model its inputs differ a little, so one element may round the other way.
        rms = max(rms, chance)
    return ErrorSize(peak, rms, bias)
