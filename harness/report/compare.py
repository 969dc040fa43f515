"""What changed between two runs: outcomes, delegation, error size and latency."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from statistics import median

import msgspec

from harness.cases.case import family_of
from harness.errors import InputError
from harness.execute.folder import Run
from harness.judge.outcome import Outcome, Result
from harness.judge.record import AUTO, Accelerator, Delegate, Target
from harness.lists.verdict import ERROR_GROWTH, cpu_count, is_flake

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


class _Threshold(msgspec.Struct, frozen=True):
    ratio: float
    difference: float

    def is_crossed(self, old: float, new: float) -> bool:
        low, high = sorted((old, new))
        return high > self.ratio * low and high - low >= self.difference


_ERROR = _Threshold(ERROR_GROWTH, ROUNDING_ERROR)
# A run times each case once, and a scheduler can add several milliseconds to any one of them.
_ONE_CASE = {Aspect.INVOKE: _Threshold(2, 10), Aspect.COMPILE: _Threshold(3, 250)}
_FAMILY = {Aspect.INVOKE: _Threshold(1.5, 1), Aspect.COMPILE: _Threshold(1.5, 5)}
_SEVERITY = {Outcome.PASS: 0, Outcome.PARTIAL: 1, Outcome.UNSUPPORTED: 2}
_FAULT = 3


class Change(msgspec.Struct, frozen=True):
    case: str
    """For the median latency of several cases, their family."""
    aspect: Aspect
    direction: Direction
    old: str | float
    new: str | float
    """An outcome, the number of nodes on the CPU, an error or milliseconds."""
    cases: int = 1


class Identity(msgspec.Struct, frozen=True):
    target: str
    kind: str
    model: str
    fingerprint: str
    api: int
    driver: str
    runtime: str


class TargetComparison(msgspec.Struct):
    old: Identity
    new: Identity
    compared: int
    only_old: list[str]
    only_new: list[str]
    median_ms: dict[Aspect, tuple[float, float]]
    """Old and new, over the cases that ended alike."""
    changes: list[Change]


class Comparison(msgspec.Struct):
    targets: list[TargetComparison]
    only_old: list[str]
    only_new: list[str]
    """Targets with no counterpart."""

    @property
    def regressed(self) -> bool:
        """Whether a target is gone, a case is missing, or anything but latency got worse."""
        changes = (change for each in self.targets for change in each.changes if change.aspect not in _FAMILY)
        lost = self.only_old or any(each.only_old for each in self.targets)
        return bool(lost) or any(change.direction is Direction.WORSE for change in changes)


def compare(
    old: Run | Path | str, new: Run | Path | str, *, old_target: str | None = None, new_target: str | None = None
) -> Comparison:
    old, new = Run.of(old), Run.of(new)
    olds, news = _chosen(old, old_target), _chosen(new, new_target)
    pairs = pair_targets(olds, news)
    if not pairs:
        raise InputError(
            f"{old.path} has {_names(olds)}, and {new.path} has {_names(news)}: none of them pair up. "
            "Choose with --old-target and --new-target."
        )
    before, after = _by_target(old), _by_target(new)
    return Comparison(
        [_compare_targets(a, b, before[a.name], after[b.name]) for a, b in pairs],
        [target.name for target in olds if all(target != a for a, _ in pairs)],
        [target.name for target in news if all(target != b for _, b in pairs)],
    )


def pair_targets(olds: Sequence[Target], news: Sequence[Target]) -> list[tuple[Target, Target]]:
    """Pairs by the closest likeness that only one target on each side has."""
    likenesses: list[Callable[[Target], object]] = [
        lambda target: target.name,
        lambda target: target.backend.name,
        lambda target: (target.backend.delegate, target.backend.accelerator),
        lambda target: (target.backend.delegate, _accelerator(target).type),
    ]
    pairs = []
    old_left, new_left = list(olds), list(news)
    for likeness in likenesses:
        for old in list(old_left):
            same_old, same_new = ([t for t in side if likeness(t) == likeness(old)] for side in (old_left, new_left))
            if len(same_old) == len(same_new) == 1:
                pairs.append((old, same_new[0]))
                old_left.remove(old)
                new_left.remove(same_new[0])
    if len(old_left) == len(new_left) == 1 or (not pairs and 1 in (len(olds), len(news))):
        pairs += [(old, new) for old in old_left for new in new_left]
    return pairs


def _chosen(run: Run, name: str | None) -> list[Target]:
    targets = [target for target in run.info.targets if name in (None, target.name, target.backend.name)]
    if name is not None and not targets:
        raise InputError(f"{run.path}: has no target {name!r}. Choose from {_names(run.info.targets)}.")
    return targets


def _names(targets: Sequence[Target]) -> str:
    return ", ".join(target.name for target in targets) or "no target"


def _by_target(run: Run) -> dict[str, dict[str, Result]]:
    results: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in run.results():
        results[result.target][result.case] = result
    return results


def _accelerator(target: Target) -> Accelerator:
    named = (each for each in target.device.accelerators if each.name == target.backend.accelerator)
    return next(named, Accelerator(AUTO))


def _identity(target: Target) -> Identity:
    device, driver = target.device, ""
    if target.backend.delegate is Delegate.NNAPI:
        every = ", ".join(f"{each.name} {each.version}" for each in device.accelerators)
        driver = every if target.backend.accelerator == AUTO else _accelerator(target).version
    return Identity(target.name, device.kind, device.model, device.fingerprint, device.api, driver, device.runtime)


def _compare_targets(old: Target, new: Target, before: dict[str, Result], after: dict[str, Result]) -> TargetComparison:
    both = [(before[case], after[case]) for case in sorted(before.keys() & after.keys())]
    changes = [change for a, b in both for change in _changes_of_case(a, b)]
    alike = [(a, b) for a, b in both if a.outcome is b.outcome and a.delegated == b.delegated and a.delegated]
    medians = {}
    for aspect in _FAMILY:
        timed = {a.case: (getattr(a, aspect), getattr(b, aspect)) for a, b in alike}
        if times := {case: pair for case, pair in timed.items() if None not in pair}:
            medians[aspect] = _medians(list(times.values()))
            changes += _changes_of_latency(aspect, times)
    only_old, only_new = sorted(before.keys() - after.keys()), sorted(after.keys() - before.keys())
    return TargetComparison(_identity(old), _identity(new), len(both), only_old, only_new, medians, changes)


def _changes_of_case(old: Result, new: Result) -> Iterator[Change]:
    if _outcome(old) != _outcome(new):
        direction = _direction(*(_SEVERITY.get(result.outcome, _FAULT) for result in (old, new)))
        yield Change(new.case, Aspect.OUTCOME, direction, _outcome(old), _outcome(new))
        return
    old_cpu, new_cpu = cpu_count(old), cpu_count(new)
    if old_cpu is not None and new_cpu is not None and old_cpu != new_cpu:
        yield Change(new.case, Aspect.DELEGATION, _direction(old_cpu, new_cpu), old_cpu, new_cpu)
    if old.error is not None and new.error is not None and _ERROR.is_crossed(old.error, new.error):
        yield Change(new.case, Aspect.ERROR, _direction(old.error, new.error), old.error, new.error)


def _changes_of_latency(aspect: Aspect, times: dict[str, tuple[float, float]]) -> Iterator[Change]:
    families: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
    for case, pair in times.items():
        families[family_of(case)][case] = pair
    for family, cases in families.items():
        old, new = _medians(list(cases.values()))
        agreeing = sum(_direction(*pair) is _direction(old, new) for pair in cases.values())
        if len(cases) >= MIN_FAMILY and agreeing >= MIN_AGREEING * len(cases) and _FAMILY[aspect].is_crossed(old, new):
            yield Change(family, aspect, _direction(old, new), old, new, len(cases))
            continue
        for case, pair in cases.items():
            if _ONE_CASE[aspect].is_crossed(*pair):
                yield Change(case, aspect, _direction(*pair), *pair)


def _medians(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    return median(old for old, _ in pairs), median(new for _, new in pairs)


def _outcome(result: Result) -> str:
    return f"flaky {result.outcome}" if is_flake(result.attempts) else result.outcome


def _direction(old: float, new: float) -> Direction:
    if old == new:
        return Direction.OTHER
    return Direction.WORSE if new > old else Direction.BETTER
