"""How a case can differ between two runs, and how large a difference must be to count."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import partial
from statistics import median
from typing import NamedTuple

import msgspec

from harness.grouping import grouped
from harness.judge.outcome import Outcome, Result, WrongPart
from harness.lists.parts import part_order
from harness.lists.verdict import ERROR_GROWTH, cpu_count, is_flake
from harness.report.bias import Pair, has_bias, mean_bias, moved_cases
from harness.text import first_few

ROUNDING_ERROR = 1e-6
"""Errors below this are float32's own."""
RIGHT = "right"
MIN_FAMILY = 8
MIN_AGREEING = 0.9


class Aspect(StrEnum):
    """What a change is about."""

    OUTCOME = "outcome"
    DELEGATION = "delegation"
    PART = "wrong_part"
    ERROR = "error"
    BIAS = "bias"
    WEAK = "weak"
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
    """For the median latency of several cases, their family. For a bias, the first few families."""
    aspect: Aspect
    direction: Direction
    old: str | float
    new: str | float
    """An outcome, the number of nodes on the CPU, an error, a bias or milliseconds. `RIGHT` for a part not wrong."""
    cases: int = 1
    family: str = ""
    part: str = ""
    """Which part of the model, for a change in a wrong part."""
    cause: str = ""
    """The kind of node that it comes from, if that is known."""
    support: Direction | None = None
    """Set if the accelerator lost or gained that kind of node."""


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


def compare_results(pairs: Sequence[Pair], *, same_format: bool) -> list[Change]:
    """All the changes but those of latency. Only runs of one format agree on what is `weak`."""
    of_target = list(_changes_of_bias(pairs))
    changes = []
    for old, new in pairs:
        # Another way of rounding gives most cases an error of one step, and the bias says that once for all.
        is_rounding = bool(of_target) and has_bias(old) and has_bias(new) and max(old.error or 0, new.error or 0) <= 1
        for change in _changes_of_case(old, new):
            if not (change.aspect is Aspect.ERROR and is_rounding) and (
                change.aspect is not Aspect.WEAK or same_format
            ):
                changes.append(change)
    return changes + of_target


def _changes_of_case(old: Result, new: Result) -> Iterator[Change]:
    change = partial(Change, new.case, family=new.family)
    if _outcome(old) != _outcome(new):
        direction = _direction(_severity(_worst(old)), _severity(_worst(new)))
        yield change(Aspect.OUTCOME, direction, _outcome(old), _outcome(new))
    if all(Outcome.MISMATCH in (result.outcome, *result.attempts) for result in (old, new)):
        yield from _changes_of_parts(old, new)
    if old.outcome is not new.outcome:
        return
    old_cpu, new_cpu = cpu_count(old), cpu_count(new)
    if old_cpu is not None and new_cpu is not None and old_cpu != new_cpu:
        yield change(Aspect.DELEGATION, _direction(old_cpu, new_cpu), old_cpu, new_cpu)
    if old.error is not None and new.error is not None and _ERROR.is_crossed(old.error, new.error):
        # A result of format 1 has only its first wrong node's error, so a smaller one proves nothing.
        is_partly_known = bool(old.wrong_parts) and not new.wrong_parts
        if new.error > old.error or not is_partly_known:
            yield change(Aspect.ERROR, _direction(old.error, new.error), old.error, new.error)
    if old.weak != new.weak:
        words = {True: "weak", False: "checked"}
        yield change(Aspect.WEAK, _direction(old.weak, new.weak), words[old.weak], words[new.weak])


def _changes_of_parts(old: Result, new: Result) -> Iterator[Change]:
    before, after = _parts(old), _parts(new)
    for key in sorted(before.keys() | after.keys(), key=part_order):
        part = after.get(key) or before[key]
        if not _was_judged(part, old) or not _was_judged(part, new):
            continue
        change = partial(Change, new.case, Aspect.PART, family=new.family, part=str(part))
        if key not in before:
            yield change(Direction.WORSE, RIGHT, part.error)
        elif key not in after:
            yield change(Direction.BETTER, part.error, RIGHT)
        elif _ERROR.is_crossed(before[key].error, part.error):
            yield change(_direction(before[key].error, part.error), before[key].error, part.error)


def _parts(result: Result) -> dict[str, WrongPart]:
    parts = result.wrong_parts
    if not parts and result.culprit and result.outcome is Outcome.MISMATCH and result.nodes > 1:
        parts = (WrongPart((result.culprit,), result.error or 0),)
    return {part.key: part for part in parts}


def _was_judged(part: WrongPart, result: Result) -> bool:
    """A result of format 1 has no wrong parts. It tells only of single nodes, up to the first that is wrong."""
    if result.wrong_parts:
        return True
    return len(part.nodes) == 1 and (result.culprit is None or part.nodes[0].index <= result.culprit.index)


def _changes_of_bias(pairs: Sequence[Pair]) -> Iterator[Change]:
    """One change for all the cases whose bias moved, unless some got worse and others better."""
    families = grouped(moved_cases(pairs), lambda pair: pair[1].family)
    groups: dict[Direction, list[Pair]] = defaultdict(list)
    for family in families.values():
        before, after = _mean_biases(family)
        groups[_direction(abs(before), abs(after))] += family
    for direction, group in groups.items():
        before, after = _mean_biases(group)
        names = [family for family, _ in Counter(new.family for _, new in group).most_common()]
        yield Change(first_few(names, 6), Aspect.BIAS, direction, before, after, cases=len(group))


def _mean_biases(pairs: list[Pair]) -> tuple[float, float]:
    return mean_bias([old for old, _ in pairs]), mean_bias([new for _, new in pairs])


def compare_latency(aspect: Aspect, pairs: Sequence[Pair]) -> tuple[_Times, list[Change]] | None:
    """The medians and the changes, over the cases that ended alike. A family that moved as a whole is one change."""
    families: dict[str, dict[str, _Times]] = defaultdict(dict)
    for old, new in pairs:
        before, after = getattr(old, aspect), getattr(new, aspect)
        is_alike = old.outcome is new.outcome and old.delegated == new.delegated > 0
        if is_alike and not (old.in_company or new.in_company) and before is not None and after is not None:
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
                of_cases.append(Change(case, aspect, _direction(before, after), before, after, family=family))
    return _medians([times for cases in families.values() for times in cases.values()]), of_families + of_cases


def _change_of_family(aspect: Aspect, family: str, times: list[_Times]) -> Change | None:
    old, new = _medians(times)
    direction = _direction(old, new)
    agreeing = sum(_direction(*pair) is direction for pair in times)
    if len(times) < MIN_FAMILY or agreeing < MIN_AGREEING * len(times) or not _FAMILY[aspect].is_crossed(old, new):
        return None
    return Change(family, aspect, direction, old, new, len(times), family)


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
