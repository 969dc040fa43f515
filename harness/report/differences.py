"""How a case can differ between two runs, and how large a difference must be to count."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

import msgspec
import numpy as np

from harness.cases.kind import family_of
from harness.graph.model import Array
from harness.judge.outcome import Outcome, Result
from harness.lists.verdict import ERROR_GROWTH, cpu_count, is_flake
from harness.scratch import ScratchList

ROUNDING_ERROR = 1e-6
"""Errors below this are float32's own."""
MIN_FAMILY = 8
MIN_AGREEING = 0.9


class Aspect(StrEnum):
    OUTCOME = "outcome"
    DELEGATION = "delegation"
    ERROR = "error"
    INVOKE = "invoke_ms"
    COMPILE = "compile_ms"


class Direction(StrEnum):
    WORSE = "worse"
    OTHER = "other"
    BETTER = "better"


class Change(msgspec.Struct, frozen=True):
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


class Latency:
    """One aspect's times, over the cases that ended alike."""

    def __init__(self, aspect: Aspect) -> None:
        self.aspect = aspect
        self._families: dict[str, array[float]] = defaultdict(lambda: array("d"))
        """Old and new times, in turns."""
        self._outliers: ScratchList[Change] = ScratchList()

    def add(self, old: Result, new: Result) -> None:
        before, after = getattr(old, self.aspect), getattr(new, self.aspect)
        is_alike = old.outcome is new.outcome and old.delegated == new.delegated > 0
        if is_alike and before is not None and after is not None:
            self._families[new.family].extend((before, after))
            if _ONE_CASE[self.aspect].is_crossed(before, after):
                self._outliers.append(Change(new.case, self.aspect, _direction(before, after), before, after))

    def medians(self) -> tuple[float, float] | None:
        return _medians(np.concatenate(list(self._families.values()))) if self._families else None

    def changes(self) -> Iterator[Change]:
        """A family that moved as a whole speaks for its cases."""
        moved = {family: change for family in self._families if (change := self._change_of_family(family))}
        yield from moved.values()
        yield from (change for change in self._outliers if family_of(change.case) not in moved)

    def _change_of_family(self, family: str) -> Change | None:
        times = self._families[family]
        cases = len(times) // 2
        if cases < MIN_FAMILY:
            return None
        old, new = _medians(times)
        if not _FAMILY[self.aspect].is_crossed(old, new):
            return None
        direction = _direction(old, new)
        agreeing = sum(_direction(*pair) is direction for pair in zip(times[::2], times[1::2], strict=True))
        return Change(family, self.aspect, direction, old, new, cases) if agreeing >= MIN_AGREEING * cases else None


def _medians(times: Sequence[float] | Array) -> tuple[float, float]:
    return float(np.median(times[::2])), float(np.median(times[1::2]))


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
