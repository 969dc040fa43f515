"""What changed between two runs: outcomes, delegation, error size and latency."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import msgspec

from harness.delegates import target_name
from harness.errors import InputError
from harness.execute.folder import Run
from harness.judge.outcome import Result
from harness.judge.record import Target
from harness.lists.case_graph import CaseGraph
from harness.lists.placements import saved_graphs
from harness.report.change_causes import Side, with_causes
from harness.report.differences import LATENCIES, Aspect, Change, Direction, compare_latency, compare_results
from harness.report.drivers import accelerator_of, driver_of

_OTHER_JUDGE = (
    "One run is from an older release, which checked less and recorded only a model's first wrong node. "
    "Some changes may come from that, and not from the device."
)


class Identity(msgspec.Struct, frozen=True):
    """A target's device, build and driver on one side of a comparison."""

    target: str
    kind: str
    model: str
    fingerprint: str
    api: int
    driver: str
    runtime: str


class TargetComparison(msgspec.Struct):
    """What changed between an old target and a new one."""

    old: Identity
    new: Identity
    compared: int
    only_old: list[str]
    only_new: list[str]
    median_ms: dict[Aspect, tuple[float, float]]
    """Old and new, over the cases that ended alike."""
    changes: list[Change]


class Comparison(msgspec.Struct):
    """What changed between two runs. `compare --json` prints it."""

    targets: list[TargetComparison]
    only_old: list[str]
    only_new: list[str]
    """Targets with no counterpart."""
    notes: list[str] = []

    @property
    def regressed(self) -> bool:
        """Whether a target is gone, a case is missing, or anything but latency got worse."""
        changes = (change for each in self.targets for change in each.changes if change.aspect not in LATENCIES)
        lost = self.only_old or any(each.only_old for each in self.targets)
        return bool(lost) or any(change.direction is Direction.WORSE for change in changes)


def compare(
    old: Run | Path | str, new: Run | Path | str, *, old_target: str | None = None, new_target: str | None = None
) -> Comparison:
    """Pairs the targets of two runs, and says what changed for each pair."""
    old, new = Run.of(old), Run.of(new)
    olds, news = _chosen(old, old_target), _chosen(new, new_target)
    pairs = pair_targets(olds, news)
    if not pairs:
        raise InputError(
            f"{old.path} has {_names(olds)}, and {new.path} has {_names(news)}: none of them pair up. "
            "Choose with --old-target and --new-target."
        )
    same_format = old.info.format == new.info.format
    before, after = _by_target(old), _by_target(new)
    sides = [(Side(old, a, before[a.name]), Side(new, b, after[b.name])) for a, b in pairs]
    graphs = cache(lambda: saved_graphs(new.path if new.info.format >= old.info.format else old.path))
    return Comparison(
        [_compare_targets(a, b, same_format, graphs) for a, b in sides],
        [target.name for target in olds if all(target != a for a, _ in pairs)],
        [target.name for target in news if all(target != b for _, b in pairs)],
        [] if same_format else [_OTHER_JUDGE],
    )


def pair_targets(olds: Sequence[Target], news: Sequence[Target]) -> list[tuple[Target, Target]]:
    """Pairs by the closest likeness that only one target on each side has."""
    likenesses: list[Callable[[Target], object]] = [
        lambda target: target.name,
        lambda target: target.backend.name,
        lambda target: (_delegate(target), target.backend.accelerator),
        lambda target: (_delegate(target), accelerator_of(target).type),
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


def _delegate(target: Target) -> str:
    return target_name(target.backend.delegate, target.backend.delegate_libraries)


def _chosen(run: Run, name: str | None) -> list[Target]:
    targets = [target for target in run.info.targets if name in (None, target.name, target.backend.name)]
    if name is not None and not targets:
        raise InputError(f"{run.path}: has no target {name!r}. Choose from {_names(run.info.targets)}.")
    return targets


def _names(targets: Sequence[Target]) -> str:
    return ", ".join(target.name for target in targets) or "no target"


def _by_target(run: Run) -> dict[str, dict[str, Result]]:
    results = run.results_by_target()
    return {target.name: {each.case: each for each in results[target.name]} for target in run.info.targets}


def _identity(target: Target) -> Identity:
    device, driver = target.device, driver_of(target)
    return Identity(target.name, device.kind, device.model, device.fingerprint, device.api, driver, device.runtime)


def _compare_targets(
    old: Side, new: Side, same_format: bool, graphs: Callable[[], dict[str, CaseGraph]]
) -> TargetComparison:
    before, after = old.results, new.results
    pairs = [(before[label], after[label]) for label in sorted(before.keys() & after.keys())]
    changes = compare_results(pairs, same_format=same_format)
    medians = {}
    for aspect in LATENCIES:
        if latency := compare_latency(aspect, pairs):
            medians[aspect], slower_or_quicker = latency
            changes += slower_or_quicker
    changes = with_causes(changes, old, new, graphs()) if changes else []
    only_old, only_new = sorted(before.keys() - after.keys()), sorted(after.keys() - before.keys())
    return TargetComparison(
        _identity(old.target), _identity(new.target), len(pairs), only_old, only_new, medians, changes
    )
