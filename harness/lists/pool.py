"""The results that go into one folder's lists, case by case. They wait on disk."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Protocol

import msgspec

from harness.errors import InputError
from harness.judge.outcome import Result, Verdict
from harness.judge.record import RunInfo, Target
from harness.lists.observation import Observation
from harness.scratch import ScratchSorter

_DECODER = msgspec.json.Decoder(Result)


class RecordedRun(Protocol):
    path: Path
    info: RunInfo

    def results(self) -> Iterator[Result]: ...


class Pool:
    """One target's results, or for the shared lists every target's. It gives its cases in the order of their labels."""

    def __init__(self, *, shared: bool) -> None:
        self.targets: dict[str, Target] = {}
        """Also those that ran nothing."""
        self._shared = shared
        self._results: ScratchSorter[str, tuple[int, bytes]] = ScratchSorter()

    def add(self, result: Result, build: int) -> None:
        """The newest run's first."""
        self._results.add(result.case, (build, msgspec.json.encode(result)))

    def __iter__(self) -> Iterator[tuple[str, Observation]]:
        """The cases that the lists must account for."""
        for label, results in self._cases():
            if not self._is_disputed(results) and (unexcused := [r for r in results if not _has_known_cause(r)]):
                yield label, Observation(unexcused)

    def labels(self) -> Iterator[str]:
        return (label for label, _ in self._results)

    def disputed(self) -> Iterator[str]:
        return (label for label, results in self._cases() if self._is_disputed(results))

    def _cases(self) -> Iterator[tuple[str, list[Result]]]:
        """A case that differs from one build of a device to the next has changed: it is not flaky."""
        for label, pairs in groupby(self._results, itemgetter(0)):
            rows = [row for _, row in pairs]
            newest_build = rows[0][0]
            yield label, [_DECODER.decode(line) for build, line in rows if self._shared or build == newest_build]

    def _is_disputed(self, results: list[Result]) -> bool:
        """The shared lists take a case only if every target ran it, with the same outcomes in every run."""
        return self._shared and (
            {result.target for result in results} != self.targets.keys()
            or len({frozenset(result.attempts) for result in results}) > 1
        )


def gather(runs: Sequence[RecordedRun], *, shared: bool) -> list[Pool]:
    pools: dict[str, Pool] = defaultdict(lambda: Pool(shared=shared))
    builds: dict[object, int] = {}
    distinct = {run.path.resolve(): run for run in runs}.values()
    for run in sorted(distinct, key=lambda run: run.info.started)[::-1]:
        homes: dict[str, tuple[Pool, int]] = {}
        for target in run.info.targets:
            pool = pools["" if shared else target.name]
            pool.targets.setdefault(target.name, target)
            homes[target.name] = pool, builds.setdefault(_build(target), len(builds))
        for result in run.results():
            if result.target not in homes:
                raise InputError(f"{run.path}: has results for {result.target}, which run.json lacks. Run it again.")
            if result.unconfirmed_by and result.verdict is not Verdict.FLAKY:
                continue  # One broken phone must not get into its twins' lists.
            pool, build = homes[result.target]
            pool.add(result, build)
    return list(pools.values())


def _build(target: Target) -> object:
    return target.device.fingerprint, target.device.accelerators, target.device.runtime


def _has_known_cause(result: Result) -> bool:
    return bool(result.cause)
