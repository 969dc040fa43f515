"""The past of the newest run's cases, from the run folders before it. One run is in memory at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

import msgspec
import numpy as np

from harness.errors import InputError
from harness.execute.folder import INFO, RESULTS, Run
from harness.graph.model import Array
from harness.judge.outcome import Outcome, Result
from harness.report.digest import CODES, FLAKY, OUTCOME_BITS, RED, Figures, States, Status, case_key, load_digest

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
    targets: dict[str, Figures] = {}
    problem: str = ""
    """Why it cannot be read."""

    @property
    def red(self) -> int:
        return sum(figures.red for figures in self.targets.values())


class Shift(StrEnum):
    """A result against the last time that its case ran on its target."""

    REGRESSED = "regressed"
    NEW = "new"
    """Unexpected, and it never ran there before."""
    STILL = "still"
    RECOVERED = "recovered"
    NONE = "none"


class Sighting(msgspec.Struct, frozen=True):
    night: str
    build: str
    driver: str
    position: int
    """Among the nights, oldest first."""


class Trace(msgspec.Struct, frozen=True):
    shift: Shift
    since: Sighting
    """The first run of the unbroken series that has today's outcome."""
    before: Sighting | None
    """The last run before that series."""
    was: Outcome | None
    """The outcome in that run."""
    flakes: int
    ran: int
    """Both are counts of recent runs."""


@dataclass
class History:
    nights: list[PastRun]
    """Oldest first."""
    traces: dict[tuple[str, int], Trace] = field(default_factory=dict)

    def trace(self, result: Result) -> Trace | None:
        """None for a case that passes, and has nothing to tell."""
        return self.traces.get((result.target, case_key(result.case)))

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
    nights = _in_order(folders)
    walks: dict[str, _Walk] = {}
    for age, night in enumerate(reversed(nights)):
        states = _read(night)
        if not age:
            walks = {target: _Walk(each, len(nights) - 1) for target, each in states.items()}
            continue
        for target in walks.keys() & states.keys():
            walks[target].step_back(states[target], len(nights) - 1 - age, recent=age < RECENT)
    traces = {(target, key): trace for target, walk in walks.items() for key, trace in walk.traces(nights, target)}
    return History(nights, traces)


def _in_order(folders: Iterable[Path]) -> list[PastRun]:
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


class _Walk:
    """Follows all the cases of one target back in time at once."""

    def __init__(self, newest: States, position: int) -> None:
        self.keys, self.now = newest.arrays()
        self.last, self.was = np.zeros_like(self.now), np.zeros_like(self.now)
        self.since, self.before = np.full(len(self.now), position), np.full(len(self.now), -1)
        self.flakes, self.ran = (self.now & FLAKY > 0).astype(int), np.ones(len(self.now), int)

    def step_back(self, earlier: States, position: int, recent: bool) -> None:
        then = earlier.of(self.keys)
        self.last = np.where(self.last, self.last, then)
        unbroken, same = (then > 0) & (self.before < 0), (then ^ self.now) & OUTCOME_BITS == 0
        self.since[unbroken & same] = position
        broken: Array = unbroken & ~same
        self.before[broken], self.was[broken] = position, then[broken] & OUTCOME_BITS
        if recent:
            self.flakes += then & FLAKY > 0
            self.ran += then > 0

    def traces(self, nights: list[PastRun], target: str) -> Iterator[tuple[int, Trace]]:
        sightings = {
            position: Sighting(night.name, figures.build, figures.driver, position)
            for position, night in enumerate(nights)
            if (figures := night.targets.get(target))
        }
        notable = (self.now != _PASS) | (self.last & RED > 0) | (self.flakes > 0)
        columns = self.keys, self.now, self.last, self.since, self.before, self.was, self.flakes, self.ran
        for key, now, last, since, before, was, *counts in zip(*(c[notable].tolist() for c in columns), strict=True):
            yield key, Trace(_shift(last, now), sightings[since], sightings.get(before), _OUTCOMES.get(was), *counts)


def _shift(last: int, now: int) -> Shift:
    if not now & RED:
        return Shift.RECOVERED if last & RED and now == _PASS else Shift.NONE
    if not last:
        return Shift.NEW
    return Shift.STILL if last & RED and not (last ^ now) & OUTCOME_BITS else Shift.REGRESSED
