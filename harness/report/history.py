"""The past of the newest run's cases, from the run folders before it. They are read one at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

import msgspec
import numpy as np

from harness.errors import InputError
from harness.execute.folder import INFO, RESULTS, Run
from harness.graph.model import Array
from harness.judge.outcome import Outcome, Result
from harness.report.digest import CODES, FLAKY, OUTCOME_BITS, RED, States, Status, TargetStats, case_key, load_digest

RECENT = 30
"""Flake rates are over this many runs."""

_OUTCOMES = {code: outcome for outcome, code in CODES.items()}
_PASS = CODES[Outcome.PASS]


class PastRun(msgspec.Struct):
    """One run of a series."""

    name: str
    folder: str
    started: str = ""
    status: Status = Status.UNREADABLE
    targets: dict[str, TargetStats] = {}
    problem: str = ""
    """Why it cannot be read."""

    @property
    def red(self) -> int:
        return sum(figures.red for figures in self.targets.values())

    def build(self, target: str, position: int) -> RunBuild:
        return RunBuild(self.name, self.targets[target].build, self.targets[target].driver, position)


class Transition(StrEnum):
    """How a result differs from the last time that its case ran on its target."""

    REGRESSED = "regressed"
    NEW = "new"
    """Unexpected, and it never ran there before."""
    STILL = "still"
    RECOVERED = "recovered"
    """It failed or was declined, whether or not the lists accepted that, and now its results are right."""
    RETURNED = "returned"
    """Its results were right, and now it fails or is declined in a way that the lists accept."""
    NONE = "none"


TRANSITION_WORDS = {
    Transition.REGRESSED: "regressed",
    Transition.NEW: "failed on their first run",
    Transition.STILL: "still unexpected",
    Transition.RETURNED: "listed and failing again",
    Transition.RECOVERED: "recovered",
}


class RunBuild(msgspec.Struct, frozen=True):
    """A run of the series, with the build and driver that a target had in it."""

    night: str
    build: str
    driver: str
    position: int
    """Among the nights, oldest first."""


class CaseHistory(msgspec.Struct, frozen=True):
    """When a case's present outcome began, and how often the case was flaky."""

    shift: Transition
    since: RunBuild
    """The first run of the unbroken series that has today's outcome."""
    before: RunBuild | None
    """The last run before that series."""
    was: Outcome | None
    """The outcome in that run."""
    flakes: int
    ran: int
    """Both are counts of recent runs."""
    cause: str = ""
    """The graph pattern of its latest failure, from a cause line or from the run that found the failure."""


@dataclass
class History:
    """A series of runs, and the past of each case of the newest."""

    nights: list[PastRun]
    """Oldest first."""
    targets: dict[str, _TargetHistory]
    """By target."""

    def trace(self, result: Result) -> CaseHistory | None:
        """None for a case that passes, and has nothing to tell."""
        target = self.targets.get(result.target)
        return target.trace(case_key(result.case)) if target else None

    @property
    def previous(self) -> PastRun | None:
        return next((night for night in reversed(self.nights[:-1]) if not night.problem), None)


def is_run_folder(path: Path) -> bool:
    """Also one that has lost a file, so that it is reported and not skipped."""
    return (path / INFO).exists() or (path / RESULTS).exists()


def run_folders(parent: Path) -> list[Path]:
    """A link such as `latest` does not count its run twice."""
    found = sorted(parent.iterdir(), key=lambda path: (not path.is_symlink(), path))
    return sorted({p.resolve(): p for p in found if not p.name.startswith(".") and is_run_folder(p)}.values())


def read_history(folders: Iterable[Path]) -> History:
    nights = in_order(folders)
    targets: dict[str, _TargetHistory] = {}
    for age, night in enumerate(reversed(nights)):
        position = len(nights) - 1 - age
        for target, states in _read(night).items():
            build = night.build(target, position)
            if not age:
                targets[target] = _TargetHistory(states, build)
            elif target in targets:
                targets[target].step_back(states, build, recent=age < RECENT)
    return History(nights, targets)


def build_changes(nights: list[PastRun]) -> Iterator[str]:
    """The builds and drivers of the last of these runs that differ from each target's run before."""
    for target, new in nights[-1].targets.items():
        old = next((night.targets[target] for night in reversed(nights[:-1]) if target in night.targets), new)
        for what, before, after in (("build", old.build, new.build), ("driver", old.driver, new.driver)):
            if before != after:
                yield f"{target}: the {what} went from {before or 'unknown'} to {after or 'unknown'}"


def in_order(folders: Iterable[Path]) -> list[PastRun]:
    """By the time they started. One that does not tell stays behind the folder that was given before it."""
    timed, time = [], datetime.min.replace(tzinfo=UTC)
    for folder in folders:
        night = PastRun(folder.resolve().name, str(folder))
        try:
            night.started = Run.open(folder).info.started
            time = datetime.fromisoformat(night.started).astimezone(UTC)
        except InputError as error:
            night.problem = str(error)
        except (ValueError, OverflowError):
            night.problem = f"{folder / INFO}: `started` is not a time. Restore the file."
        timed.append((time, night))
    nights = [night for _, night in sorted(timed, key=lambda entry: entry[0])]
    if len({night.name for night in nights}) < len(nights):
        for night in nights:
            night.name = night.folder
    return nights


def _read(night: PastRun) -> dict[str, States]:
    if night.problem:
        return {}
    try:
        digest = load_digest(Run.open(night.folder))
    except (InputError, OSError) as error:
        night.problem = str(error)
        return {}
    night.status, night.targets = digest.status, digest.figures
    return digest.states


class _TargetHistory:
    """Follows all the cases of one target back in time at once. Each array has an element for each case."""

    def __init__(self, newest: States, build: RunBuild) -> None:
        self._builds = {build.position: build}
        self._keys, self._now = newest.arrays()
        self._last, self._was = np.zeros_like(self._now), np.zeros_like(self._now)
        self._since = np.full_like(self._now, build.position, np.int32)
        self._before = np.full_like(self._since, -1)
        self._flakes, self._ran = (self._now & FLAKY > 0).astype(np.uint8), np.ones_like(self._now)
        self._patterns, self._cause = [""], np.full_like(self._since, -1)
        self._note_causes(newest, self._now)

    def step_back(self, earlier: States, build: RunBuild, recent: bool) -> None:
        self._builds[build.position] = build
        then = earlier.of(self._keys)
        self._last = np.where(self._last, self._last, then)
        unbroken, same = (then > 0) & (self._before < 0), (then ^ self._now) & OUTCOME_BITS == 0
        self._since[unbroken & same] = build.position
        broken: Array = unbroken & ~same
        self._before[broken], self._was[broken] = build.position, then[broken] & OUTCOME_BITS
        if recent:
            self._flakes += then & FLAKY > 0
            self._ran += then > 0
        self._note_causes(earlier, then)

    def _note_causes(self, run: States, states: Array) -> None:
        """A list's exact line names no cause, but the run in which the failure was unexpected does."""
        for pattern, packed in run.causes.items() if len(self._keys) else ():
            keys = np.frombuffer(packed, "<u8")
            places = self._keys[:-1].searchsorted(keys)
            places = places[(self._keys[places] == keys) & (self._cause[places] < 0)]
            if len(places):
                self._cause[places] = len(self._patterns)
                self._patterns.append(pattern)
        self._cause[(self._cause < 0) & (states & RED > 0) & (states & OUTCOME_BITS != _PASS)] = 0

    def trace(self, key: int) -> CaseHistory | None:
        at = self._keys.searchsorted(np.uint64(key))
        if at == len(self._keys) or self._keys.item(at) != key:
            return None
        now, last, flakes = self._now.item(at), self._last.item(at), self._flakes.item(at)
        if now == _PASS and last in (0, _PASS) and not flakes:
            return None
        since, before = self._builds[self._since.item(at)], self._builds.get(self._before.item(at))
        was = _OUTCOMES.get(self._was.item(at))
        cause = self._patterns[max(0, self._cause.item(at))]
        return CaseHistory(_transition(last, now), since, before, was, flakes, self._ran.item(at), cause)


def _is_better(state: int, other: int) -> bool:
    """Whether it passes where the other does not, or is right on part of the model where the other is faulty."""
    outcome, worse = _OUTCOMES[state & OUTCOME_BITS], _OUTCOMES[other & OUTCOME_BITS]
    return (outcome is Outcome.PASS and worse is not Outcome.PASS) or (outcome is Outcome.PARTIAL and worse.faulty)


def _transition(last: int, now: int) -> Transition:
    if last and _is_better(now, last) and (not now & RED or now & OUTCOME_BITS == _PASS):
        return Transition.RECOVERED
    if not now & RED:
        return Transition.RETURNED if last and _is_better(last, now) else Transition.NONE
    if not last:
        return Transition.NEW
    return Transition.STILL if last & RED and not (last ^ now) & OUTCOME_BITS else Transition.REGRESSED
