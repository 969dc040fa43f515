"""Compares a device's outputs with their bounds. device/runner/compare.c does the same in an exported module."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness.graph.model import Array
from harness.judge.bounds import (
    FILL_BYTE,
    Bounds,
    Unwritten,
    difference,
    filled,
    finite_magnitudes,
    largest,
    root_mean_square,
    signed_difference,
)
from harness.judge.error_size import GROSS, NO_ERRORS, UNMEASURED, ErrorSize, pairs
from harness.judge.outcome import UNBOUNDED, Worst

_STEADY_LEVELS = {1: 8, -1: 16}
"""By direction, how many distinct values must be off. Rounding down lowers half of them, so that needs more."""
_LEAST_FOR_AVERAGES = 10
_UNWRITTEN = {
    Unwritten.ZEROS: "it is all zero bytes, as if never written",
    Unwritten.FILL: "it was never written",
    Unwritten.STALE: "it repeats the invocation before, as if never written",
}


@dataclass(frozen=True, slots=True)
class Deviation:
    """An output that is out of bounds."""

    worst: Worst
    error: float
    expected: Array
    actual: Array
    remark: str = ""
    """What is wrong with the output as a whole, if anything is."""
    unwritten: bool = False


def find_deviation(
    bounds: Sequence[Sequence[Bounds]], outputs: Sequence[Sequence[Array]], earlier: ErrorSize = NO_ERRORS
) -> Deviation | None:
    """The worst of all invocations and outputs. `earlier` is the size of the errors in the nodes that made them."""
    deviations = []
    with np.errstate(all="ignore"):
        for invocation, rows in enumerate(zip(bounds, outputs, strict=True)):
            for output, (allowed, actual) in enumerate(zip(*rows, strict=True)):
                previous = outputs[invocation - 1][output] if invocation else None
                if found := _deviation(allowed, actual, previous, earlier, (output, invocation)):
                    deviations.append(found)
    return max(deviations, key=lambda deviation: deviation.error, default=None)


def is_weak(
    bounds: Sequence[Sequence[Bounds]], outputs: Sequence[Sequence[Array]], earlier: ErrorSize = NO_ERRORS
) -> bool:
    """Whether some output would also pass as zeros, the fill pattern, half its value or another invocation's result."""
    columns = zip(zip(*bounds, strict=True), zip(*outputs, strict=True), strict=True)
    with np.errstate(all="ignore"):
        return not bounds[0] or any(
            not any(_deviation(*each, earlier, (0, 0)) for each in zip(column, fake, [None, *fake], strict=False))
            for column, values in columns
            if not _is_clearly_strong(column, values, earlier)
            for fake in _plainly_wrong(list(values), column[0].zero_point or 0)
        )


def _is_clearly_strong(column: Sequence[Bounds], outputs: Sequence[Array], earlier: ErrorSize) -> bool:
    """A quick answer from a few elements, for one output in two invocations."""
    if len(column) != 2 or any(b.keys or b.needs_small_errors for b in column) or not math.isfinite(earlier.growth):
        return False
    first, second = column
    if (
        first.expected.dtype.kind not in "fiu"
        or not first.expected.size
        or len({a.shape for a in (first.expected, second.expected, *outputs)}) > 1
    ):
        return False
    zero, fill = first.zero_point or 0, filled(first.expected, FILL_BYTE).item(0)
    limits = [earlier.element_limits(b) + (difference(*b.span) if b.span else 0) for b in column]
    arrays = [first.expected, second.expected, *outputs, *(np.broadcast_to(a, first.expected.shape) for a in limits)]
    rejected = [False] * 6
    for index in range(0, first.expected.size, first.expected.size >> 5 | 1):
        expected, later, value, other, limit, later_limit = [array.item(index) for array in arrays]
        margin = (first.expected.dtype.kind != "f") + abs(expected) * 2**-20
        beyond = [abs(expected - fake) > limit + margin for fake in (0, fill, zero, (value + zero) / 2, other)]
        beyond.append(abs(later - value) > later_limit + margin)
        if all(rejected := list(map(operator.or_, rejected, beyond))):
            return True
    return False


def rounding_bias(bounds: Sequence[Sequence[Bounds]], outputs: Sequence[Sequence[Array]]) -> tuple[float, int]:
    """The sum of the signed errors of the 8-bit elements that one node had to round, and their number."""
    errors = [
        _unclamped(allowed.expected, actual)
        for allowed, actual in pairs(bounds, outputs)
        if allowed.unit_share and actual.itemsize == 1 and actual.size and actual.shape == allowed.expected.shape
    ]
    return sum(float(each.sum()) for _, each in errors), sum(int(np.count_nonzero(inner)) for inner, _ in errors)


def largest_error(expected: Array, actual: Array) -> float:
    """In the units of a result's `error`, whether or not it is within bounds."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return UNBOUNDED
    with np.errstate(all="ignore"):
        return float(_errors(expected, actual).max(initial=0))


def _errors(expected: Array, actual: Array) -> Array:
    distance = Bounds(expected).distance(actual)
    return np.fmin(distance / (largest(expected) or 1.0) if expected.dtype.kind in "fc" else distance, UNBOUNDED)


def _plainly_wrong(values: list[Array], zero: int) -> Iterator[list[Array]]:
    """Results for every invocation of one output, which a useful check rejects."""
    dtype = values[0].dtype
    if len(values) > 1:
        yield [values[0]] * len(values)
        yield values[::-1]
    if dtype.hasobject:
        return
    yield [filled(array, 0) for array in values]
    if dtype.kind == "b":
        return
    yield [filled(array, FILL_BYTE) for array in values]
    halves = (array / 2 + zero / 2 for array in values)
    yield [np.asarray(half if dtype.kind in "fc" else np.rint(half), dtype) for half in halves]
    if zero:
        yield [np.full_like(array, zero) for array in values]


def _deviation(
    bounds: Bounds, actual: Array, previous: Array | None, earlier: ErrorSize, place: tuple[int, int]
) -> Deviation | None:
    expected = bounds.expected
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        forms = (f"{array.dtype} {list(array.shape)}" for array in (expected, actual))
        worst = Worst(*place, (), next(forms), next(forms), 0, expected.size, expected.size)
        return Deviation(worst, UNBOUNDED, expected, actual)
    if np.array_equal(actual, expected):
        return None
    distance, allowed = bounds.distance(actual), earlier.element_limits(bounds)
    applies = math.isfinite(earlier.growth) and not (bounds.needs_small_errors and earlier.growth > 1)
    wrong = np.asarray(distance > allowed) & applies
    is_wrong = bool(wrong.any())

    contents = (
        _unwritten(actual, previous) if is_wrong or (bounds.never and earlier.growth <= GROSS) else Unwritten.NONE
    )
    if not is_wrong:
        contents &= bounds.never
    remark = next((_UNWRITTEN[kind] for kind in contents), "")
    if not is_wrong:
        remark = remark or (_overall_problem(bounds, actual, distance, earlier) if applies else "")
        if not remark:
            return None
        allowed = bounds.slack if bounds.spread else 0.0
        wrong = np.asarray(distance > allowed)
        if not wrong.any():
            allowed, wrong = 0.0, np.asarray(actual != expected)

    errors = np.where(wrong, _errors(expected, actual), -1)
    index = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    limit = float(np.broadcast_to(allowed, expected.shape)[index])
    if bounds.span and limit:
        limit += largest(difference(np.array([edge[index] for edge in bounds.span]), expected[index]))
    limit = min(limit if expected.dtype.kind in "fc" else float(np.floor(limit)), UNBOUNDED)
    worst = Worst(*place, index, str(expected[index]), str(actual[index]), limit, int(wrong.sum()), wrong.size)
    return Deviation(worst, float(errors[index]), expected, actual, remark, bool(contents))


def _unwritten(actual: Array, previous: Array | None) -> Unwritten:
    found = Unwritten.NONE
    if actual.dtype.hasobject:
        return found
    data = actual.tobytes()
    for kind, byte in ((Unwritten.ZEROS, 0), (Unwritten.FILL, FILL_BYTE)):
        if data[0] == byte and data.count(byte) == len(data):
            found |= kind
    if previous is not None and data == previous.tobytes():
        found |= Unwritten.STALE
    return found


def _overall_problem(bounds: Bounds, actual: Array, distance: Array, earlier: ErrorSize) -> str:
    """What is wrong with an output whose elements are each within their limits. Empty if nothing is."""
    if bounds.spread:
        excess = np.fmax(distance - earlier.own_slack(bounds), 0) / bounds.spread.elements
        error, limit = root_mean_square(np.fmax(excess, 0)), earlier.overall_limit(bounds.spread)
        return f"its overall error is {error / limit:.2g} times the limit" if error > limit else ""
    if earlier.rms > UNMEASURED.rms:  # One of the nodes was about a step off alone, so this would only repeat that.
        return ""
    if bounds.check_steady and (direction := _steady_direction(bounds.expected, actual)):
        return f"it is steadily one step too {'high' if direction > 0 else 'low'}"
    if bounds.averages and actual.size >= _LEAST_FOR_AVERAGES:
        errors = np.where(np.isinf(bounds.slack), 0, np.where(actual < bounds.expected, -distance, distance))
        if actual.dtype.kind == "f":
            errors = errors / np.maximum(finite_magnitudes(bounds.expected), 1)
        measured = float(errors.mean()), root_mean_square(errors) ** 2
        for name, value, limit in zip(("mean", "mean squared"), measured, bounds.averages, strict=True):
            if abs(value) > limit:
                return f"its {name} error is {value:.2g}, and CTS allows {limit:g}"
    return ""


def _unclamped(expected: Array, actual: Array) -> tuple[Array, Array]:
    """Marks all elements but the lowest and highest, which may be clamped. Their errors, with 0 for the others."""
    inner = (expected > expected.min()) & (expected < expected.max())
    return inner, signed_difference(actual, expected) * inner


def _steady_direction(expected: Array, actual: Array) -> int:
    """1 or -1 if nearly every value is off by a step that way. Equal values count once, as they may round alike."""
    inner, errors = _unclamped(expected, actual)
    total = float(errors.sum())
    if 2 * abs(total) <= np.count_nonzero(inner):
        return 0
    direction, levels = (1 if total > 0 else -1), expected[inner].view(np.uint8)
    counts, sums = np.bincount(levels), np.bincount(levels, errors[inner])
    present = np.count_nonzero(counts)
    off = np.count_nonzero((counts > 0) & (4 * direction * sums >= 3 * counts))
    least = _STEADY_LEVELS[direction]
    return direction if present >= least and 10 * off >= 9 * present + least else 0
