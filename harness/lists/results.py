"""Sorts the results of runs by the folder of lists that they update."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from harness.errors import InputError
from harness.judge.outcome import Result, Verdict
from harness.judge.record import RunInfo, Target


class RecordedRun(Protocol):
    """The part of a run folder that an update reads."""

    path: Path
    info: RunInfo

    def results(self) -> Iterator[Result]: ...


@dataclass
class ResultSet:
    """The results that update one folder of lists: one target's, or for the shared lists every target's."""

    targets: dict[str, Target] = field(default_factory=dict)
    """Also those that ran nothing."""
    cases: dict[str, list[Result]] = field(default_factory=lambda: defaultdict(list))
    """By label, the newest run's first."""

    def disputed(self) -> list[str]:
        """The cases that the shared lists do not take: some target did not run them, or they fail in different ways."""
        return sorted(
            label
            for label, results in self.cases.items()
            if {result.target for result in results} != self.targets.keys()
            or len({frozenset(result.attempts) for result in results}) > 1
            or len({frozenset(part.key for part in result.wrong_parts) for result in results} - {frozenset()}) > 1
        )


def gather(runs: Sequence[RecordedRun], *, shared: bool) -> list[ResultSet]:
    """A case that differs between builds of a device has changed, and is not flaky: only its newest build counts."""
    sets: dict[str, ResultSet] = defaultdict(ResultSet)
    newest_builds: dict[tuple[str, str], object] = {}
    distinct = {run.path.resolve(): run for run in runs}.values()
    for run in sorted(distinct, key=lambda run: run.info.started)[::-1]:
        builds = {target.name: _build(target) for target in run.info.targets}
        for target in run.info.targets:
            sets["" if shared else target.name].targets.setdefault(target.name, target)
        for result in run.results():
            if result.target not in builds:
                raise InputError(f"{run.path}: has results for {result.target}, which run.json lacks. Run it again.")
            if result.unconfirmed_by and result.verdict is not Verdict.FLAKY:
                continue  # One broken phone must not get into the lists of identical ones.
            build = builds[result.target]
            if shared:
                sets[""].cases[result.case].append(result)
            elif build == newest_builds.setdefault((result.target, result.case), build):
                sets[result.target].cases[result.case].append(result)
    return list(sets.values())


def _build(target: Target) -> object:
    return target.device.fingerprint, target.device.accelerators, target.device.runtime
