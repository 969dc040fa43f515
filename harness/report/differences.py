"""How a case can differ between two runs, and how large a difference must be to count."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from statistics import median
from typing import NamedTuple

import msgspec

from harness.judge.outcome import Outcome, Result
from harness.lists.verdict import ERROR_GROWTH, cpu_count, is_flake

ROUNDING_ERROR = 1e-6
"""Errors below this are float32's own."""
MIN_FAMILY = 8
MIN_AGREEING = 0.9


class Aspect(StrEnum):
    """What a change is about."""

    OUTCOME = "outcome"
    DELEGATION = "delegation"
    ERROR = "error"
    INVOKE = "invoke_ms"
    COMPILE = "compile_ms"


class Direction(StrEnum):
    """Whether a change is for the worse, for the better, or neither."""

    WORSE = "worse"
    OTHER = "other"
    BETTER = "better"


class Change(msgspec.Struct, frozen=True):
    """One difference between two runs."""

    case: str
    """For the median latency of several cases, their family."""
    aspect: Aspect
    direction: Direction
    old: str | float
    new: str | float
    """An outcome, the number of nodes on the CPU, an error or milliseconds."""
    cases: int = 1


class _Threshold(NamedTuple):
    ratio: float
    difference: float

    def is_crossed(self, old: float, new: float) -> bool:
        return abs(new - old) >= self.difference and max(old, new) > self.ratio * min(old, new)


LATENCIES = (Aspect.INVOKE, Aspect.COMPILE)

_ERROR = _Threshold(ERROR_GROWTH, ROUNDING_ERROR)
# A run times each case once, and a scheduler can add several milliseconds to any one of them.
_ONE_CASE = {Aspect.INVOKE: _Threshold(2, 10), Aspect.COMPILE: _Threshold(3, 250)}
_FAMILY = {Aspect.INVOKE: _Threshold(1.5, 1), Aspect.COMPILE: _Threshold(1.5, 5)}
_SEVERITY = {Outcome.PASS: 0, Outcome.PARTIAL: 1, Outcome.UNSUPPORTED: 2}
_FAULT = 3
_Times = tuple[float, float]
"""Milliseconds in the old run and in the new."""


def changes_of_case(old: Result, new: Result) -> Iterator[Change]:
    """All but those of latency."""
    if _outcome(old) != _outcome(new):
        direction = _direction(_severity(_worst(old)), _severity(_worst(new)))
        yield Change(new.case, Aspect.OUTCOME, direction, _outcome(old), _outcome(new))
    if old.outcome is not new.outcome:
        return
    old_cpu, new_cpu = cpu_count(old), cpu_count(new)
    if old_cpu is not None and new_cpu is not None and old_cpu != new_cpu:
        yield Change(new.case, Aspect.DELEGATION, _direction(old_cpu, new_cpu), old_cpu, new_cpu)
    if old.error is not None and new.error is not None and _ERROR.is_crossed(old.error, new.error):
        yield Change(new.case, Aspect.ERROR, _direction(old.error, new.error), old.error, new.error)


def compare_latency(aspect: Aspect, pairs: Sequence[tuple[Result, Result]]) -> tuple[_Times, list[Change]] | None:
    """The medians and the changes, over the cases that ended alike. A family that moved as a whole is one change."""
    families: dict[str, dict[str, _Times]] = defaultdict(dict)
    for old, new in pairs:
        before, after = getattr(old, aspect), getattr(new, aspect)
        is_alike = old.outcome is new.outcome and old.delegated == new.delegated > 0
        if is_alike and before is not None and after is not None:
            families[new.family][new.case] = before, after
    if not families:
        return None
    of_families, of_cases = [], []
    for family, cases in families.items():
        if change := _change_of_family(aspect, family, list(cases.values())):
            of_families.append(change)
            continue
        for case, (before, after) in cases.items():
            if _ONE_CASE[aspect].is_crossed(before, after):
                of_cases.append(Change(case, aspect, _direction(before, after), before, after))
    return _medians([times for cases in families.values() for times in cases.values()]), of_families + of_cases


def _change_of_family(aspect: Aspect, family: str, times: list[_Times]) -> Change | None:
    old, new = _medians(times)
    direction = _direction(old, new)
    agreeing = sum(_direction(*pair) is direction for pair in times)
    if len(times) < MIN_FAMILY or agreeing < MIN_AGREEING * len(times) or not _FAMILY[aspect].is_crossed(old, new):
        return None
    return Change(family, aspect, direction, old, new, len(times))


def _medians(times: list[_Times]) -> _Times:
    return median(old for old, _ in times), median(new for _, new in times)


def _outcome(result: Result) -> str:
    return f"flaky {_worst(result)}" if is_flake(result.attempts) else result.outcome


def _worst(result: Result) -> Outcome:
    """A result shows its first attempt that did not pass, and a later one may be worse."""
    return max((result.outcome, *result.attempts), key=_severity)


def _severity(outcome: Outcome) -> int:
    return _SEVERITY.get(outcome, _FAULT)


def _direction(old: float, new: float) -> Direction:
    if old == new:
        return Direction.OTHER
    return Direction.WORSE if new > old else Direction.BETTER
