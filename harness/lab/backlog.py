"""The work that one set of twins shares."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

_MOST_DOUBTS = 32


@dataclass(frozen=True, slots=True)
class Doubt:
    """A new failure that waits for a twin. The numbers are places in the spools."""

    target: str
    finder: str
    cases: tuple[int, ...]
    """The one that fails, behind the one that it fails only after, if any."""
    finished: int


@dataclass(eq=False, slots=True)
class Job:
    """Cases to test or doubts to settle. The device takes out those that it has done."""

    target: str
    cases: list[int] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)


def _take(queue: deque[T], most: int) -> list[T]:
    return [queue.popleft() for _ in range(min(most, len(queue)))]


class Backlog:
    def __init__(self, cases: Mapping[str, Iterable[int]], devices: Iterable[str]) -> None:
        """`cases` are those that remain, by the target's name."""
        self._cases = {target: deque(numbers) for target, numbers in cases.items()}
        ids = set(devices)
        self._able = {target: set(ids) for target in cases}
        self._doubts: dict[tuple[str, str], deque[Doubt]] = {}
        """By target and finder."""
        self._jobs: set[Job] = set()
        self._changed = threading.Condition()

    def take(self, device: str, most: int) -> Job | None:
        """Waits while a twin may still hand something over. None means that the device is done."""
        with self._changed:
            while not (job := self._doubts_for(device) or self._cases_for(device, most)):
                if self._is_done(device):
                    return None
                self._changed.wait()
            self._jobs.add(job)
            return job

    def shorten(self, job: Job, count: int) -> None:
        """Gives back all but the first so many cases. They go first: later ones may not be prepared yet."""
        with self._changed:
            self._cases[job.target].extendleft(reversed(job.cases[count:]))
            del job.cases[count:]
            self._changed.notify_all()

    def hand_in(self, job: Job) -> None:
        """What is left goes last: it may hold the case that took the device down."""
        with self._changed:
            self._jobs.remove(job)
            self._cases[job.target].extend(job.cases)
            for doubt in job.doubts:
                self.add_doubt(doubt)
            self._changed.notify_all()

    def wait_until_done(self, device: str, seconds: float) -> bool:
        """Whether nothing is left for this device, after at most that long."""
        with self._changed:
            return self._changed.wait_for(lambda: self._is_done(device), seconds)

    def has_twin(self, device: str, target: str) -> bool:
        with self._changed:
            return bool(self._able[target] - {device})

    def add_doubt(self, doubt: Doubt) -> None:
        with self._changed:
            self._doubts.setdefault((doubt.target, doubt.finder), deque()).append(doubt)
            self._changed.notify_all()

    def withdraw(self, device: str, target: str | None = None) -> None:
        """From one target, or from all."""
        with self._changed:
            for name in [target] if target else self._able:
                self._able[name].discard(device)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            for devices in self._able.values():
                devices.clear()
            self._changed.notify_all()

    def orphans(self) -> Iterator[Doubt]:
        """Takes out the doubts for which no twin is left. After `close`, those in a stuck twin's hands come too."""
        with self._changed:
            in_hand = [doubt for job in self._jobs if not self._able[job.target] for doubt in list(job.doubts)]
        yield from in_hand
        yield from iter(self._take_orphan, None)

    def _take_orphan(self) -> Doubt | None:
        with self._changed:
            for (target, finder), doubts in self._doubts.items():
                if doubts and not self.has_twin(finder, target):
                    return doubts.popleft()
        return None

    def _targets_of(self, device: str) -> list[str]:
        return [target for target, devices in self._able.items() if device in devices]

    def _waiting_for(self, device: str) -> Iterator[deque[Doubt]]:
        for (target, finder), doubts in self._doubts.items():
            if finder != device and device in self._able[target] and doubts:
                yield doubts

    def _is_done(self, device: str) -> bool:
        targets = self._targets_of(device)
        is_left = self._jobs or any(self._waiting_for(device)) or any(self._cases[target] for target in targets)
        return not (targets and is_left)

    def _doubts_for(self, device: str) -> Job | None:
        for waiting in self._waiting_for(device):
            doubts = _take(waiting, _MOST_DOUBTS)
            return Job(doubts[0].target, doubts=doubts)
        return None

    def _cases_for(self, device: str, most: int) -> Job | None:
        target = max(self._targets_of(device), key=lambda name: len(self._cases[name]), default=None)
        if target is None or not (cases := self._cases[target]):
            return None
        # Jobs shrink towards the end, so that twins finish together.
        twins = len(self._able[target])
        share = math.ceil(len(cases) / (2 * twins - 1))
        return Job(target, _take(cases, min(most, share)))
