"""Sorts the results of runs by the folder of lists that they update."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import msgspec

from harness.errors import InputError
from harness.graph.patterns import parse_pattern
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.record import RunInfo, Target
from harness.lists.case_graph import CaseGraph
from harness.lists.learning import Placements
from harness.lists.placements import placed, placements_of, saved_graphs, saved_probes


class RecordedRun(Protocol):
    """The part of a run folder that an update reads."""

    path: Path
    info: RunInfo

    def results(self) -> Iterator[Result]: ...


class ConfirmedCause(msgspec.Struct):
    """The part of a finding in a run's analysis.json that an update reads."""

    pattern: str
    target: str
    outcome: Outcome
    cases: tuple[str, ...] = ()
    confirmed: bool = False
    flake: object = None


class _Analysis(msgspec.Struct):
    findings: list[ConfirmedCause]


@dataclass
class ResultSet:
    """The results that update one folder of lists: one target's, or for the shared lists every target's."""

    targets: dict[str, Target] = field(default_factory=dict)
    """Also those that ran nothing."""
    cases: dict[str, list[Result]] = field(default_factory=lambda: defaultdict(list))
    """By label, the newest run's first."""
    graphs: dict[str, CaseGraph] = field(default_factory=dict)
    seen: Placements = field(default_factory=Placements)
    """The nodes that were taken and declined on each target's newest build, probes included."""
    probes: Placements = field(default_factory=Placements)
    causes: list[ConfirmedCause] = field(default_factory=list)
    older: set[str] = field(default_factory=set)
    """The cases whose results cannot speak for a pattern: they are of an older build, or of format 1."""

    def agreed_causes(self) -> list[ConfirmedCause]:
        """Those that were confirmed on every target."""
        targets = defaultdict(set)
        for cause in self.causes:
            targets[cause.pattern].add(cause.target)
        return [cause for cause in self.causes if targets[cause.pattern] == self.targets.keys()]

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
        kept = defaultdict(list)
        for result in run.results():
            if result.target not in builds:
                raise InputError(f"{run.path}: has results for {result.target}, which run.json lacks. Run it again.")
            if result.unconfirmed_by and result.verdict is not Verdict.FLAKY:
                continue  # One broken phone must not get into the lists of identical ones.
            build = builds[result.target]
            if shared or build == newest_builds.setdefault((result.target, result.case), build):
                kept[result.target].append(result)
        graphs, probes, causes = saved_graphs(run.path), saved_probes(run.path), _confirmed_causes(run.path)
        for target in run.info.targets:
            each, results = sets["" if shared else target.name], kept[target.name]
            is_current = _build(each.targets.setdefault(target.name, target)) == _build(target) and run.info.format > 1
            each.older.update(() if is_current else {result.case for result in results} - each.cases.keys())
            for result in results:
                each.cases[result.case].append(result)
                if (graph := graphs.get(result.case)) and graph.fits(result):
                    each.graphs.setdefault(result.case, graph)
            if is_current:
                each.seen.update(placements_of(placed(results, graphs), target.backend.max_partitions))
                each.seen.update(probes[target.name])
                each.probes.update(probes[target.name])
                each.causes += (cause for cause in causes if cause.target == target.name)
    return list(sets.values())


def _confirmed_causes(folder: Path) -> list[ConfirmedCause]:
    """Without a readable analysis, each failure gets a line of its own."""
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError, InputError):
        findings = msgspec.json.decode((folder / "analysis.json").read_bytes(), type=_Analysis).findings
        return [each for each in findings if each.confirmed and parse_pattern(each.pattern)]
    return []


def _build(target: Target) -> object:
    return target.device.fingerprint, target.device.accelerators, target.device.runtime
