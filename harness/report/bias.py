"""A driver's steady bias: the mean signed error of its quantized results, in steps. Rounding down gives -0.5."""

import math
from collections.abc import Sequence

from harness.grouping import grouped
from harness.judge.outcome import Outcome, Result

MIN_BIAS = 0.1
"""In steps. Drivers that round to the nearest value, and differ only on ties, stay below this."""
MIN_FAMILY_BIAS = 0.3
"""For the summary of one family, whose values may hold many ties."""
NOISE = 3
"""Over the root of the number of elements: three standard errors of a mean of errors of one step."""

Pair = tuple[Result, Result]
"""One case in an old run and in a new one."""


def has_bias(result: Result) -> bool:
    """Whether its bias was measured and is legal. A mismatch's error is no matter of rounding."""
    return result.bias_elements > 0 and Outcome.MISMATCH not in (result.outcome, *result.attempts)


def mean_bias(results: Sequence[Result]) -> float:
    return sum(result.bias * result.bias_elements for result in results) / _elements(results)


def steady_bias(results: Sequence[Result], least: float = MIN_BIAS) -> float | None:
    """The mean bias, if it is clearly not zero."""
    measured = list(filter(has_bias, results))
    if measured and _is_clear(mean_bias(measured), _elements(measured), least):
        return mean_bias(measured)
    return None


def biased_families(results: Sequence[Result]) -> dict[str, float]:
    """The families that have a steady bias, the largest first."""
    families = grouped(filter(has_bias, results), lambda result: result.family)
    found = {family: bias for family, own in families.items() if (bias := steady_bias(own, MIN_FAMILY_BIAS))}
    return dict(sorted(found.items(), key=lambda entry: -abs(entry[1])))


def moved_cases(pairs: Sequence[Pair]) -> list[Pair]:
    """The cases whose bias changed. Those that are too small to show it alone are taken together."""
    measured = [(old, new) for old, new in pairs if has_bias(old) and has_bias(new)]
    families = grouped(measured, lambda pair: (pair[1].family, pair[1].dtype))
    moved = []
    for family in families.values():
        if _has_moved(family):
            moved += family
        else:
            moved += [pair for pair in family if _has_moved([pair])]
    if not moved and measured and _has_moved(measured):
        moved = measured
    return [(old, new) for old, new in moved if old.bias != new.bias]


def _has_moved(pairs: Sequence[Pair]) -> bool:
    old, new = zip(*pairs, strict=True)
    return _is_clear(mean_bias(new) - mean_bias(old), min(_elements(old), _elements(new)), MIN_BIAS)


def _is_clear(bias: float, elements: int, least: float) -> bool:
    return abs(bias) >= max(least, NOISE / math.sqrt(elements))


def _elements(results: Sequence[Result]) -> int:
    return sum(result.bias_elements for result in results)
