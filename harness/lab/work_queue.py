"""The work that a group of identical devices shares."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

_MOST_CONFIRMATIONS = 32


@dataclass(frozen=True, slots=True)
class PendingConfirmation:
    """A new failure that waits for an identical device to confirm it. The numbers are keys of SharedState's stores."""

    target: str
    finder: str
    cases: tuple[int, ...]
    """The one that fails, behind the one that it fails only after, if any."""
    failure: int


@dataclass(eq=False, slots=True)
class Job:
    """Cases to test, or failures to confirm. The device removes those that it has done."""

    target: str
    cases: list[int] = field(default_factory=list)
    confirmations: list[PendingConfirmation] = field(default_factory=list)


def _take(queue: deque[T], most: int) -> list[T]:
    return [queue.popleft() for _ in range(min(most, len(queue)))]


class WorkQueue:
    """Hands out jobs to a group of identical devices. Any thread may use it."""

    def __init__(self, cases: Mapping[str, Iterable[int]], devices: Iterable[str]) -> None:
        """`cases` are those that remain, by the target's name."""
        self._cases = {target: deque(numbers) for target, numbers in cases.items()}
        ids = set(devices)
        self._able = {target: set(ids) for target in cases}
        self._confirmations: dict[tuple[str, str], deque[PendingConfirmation]] = {}
        """By target and finder."""
        self._jobs: set[Job] = set()
        self._changed = threading.Condition()

    def take(self, device: str, most: int) -> Job | None:
        """Waits while another device may still give work back. None means that the device is done."""
        with self._changed:
            while not (job := self._confirmations_for(device) or self._cases_for(device, most)):
                if self._is_done(device):
                    return None
                self._changed.wait()
            self._jobs.add(job)
            return job

    def take_beside(self, device: str, job: Job, most: int) -> list[Job]:
        """Cases for the device's other targets, to run side by side with those of `job`. It never waits."""
        with self._changed:
            others = [target for target in self._targets_of(device) if target != job.target and self._cases[target]]
            jobs = [self._cases_of(target, most) for target in others if job.cases]
            self._jobs.update(jobs)
            return jobs

    def shorten(self, job: Job, count: int) -> None:
        """Gives back all but the first so many cases. They go first: later ones may not be prepared yet."""
        with self._changed:
            self._cases[job.target].extendleft(reversed(job.cases[count:]))
            del job.cases[count:]
            self._changed.notify_all()

    def finish(self, job: Job) -> None:
        """What is left goes last: it may hold the case that took the device down."""
        with self._changed:
            self._jobs.remove(job)
            self._cases[job.target].extend(job.cases)
            for pending in job.confirmations:
                self.add_confirmation(pending)
            self._changed.notify_all()

    def wait_until_done(self, device: str, seconds: float) -> bool:
        """Whether nothing is left for this device, after at most that long."""
        with self._changed:
            return self._changed.wait_for(lambda: self._is_done(device), seconds)

    def has_identical_device(self, device: str, target: str) -> bool:
        with self._changed:
            return bool(self._able[target] - {device})

    def add_confirmation(self, pending: PendingConfirmation) -> None:
        with self._changed:
            self._confirmations.setdefault((pending.target, pending.finder), deque()).append(pending)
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

    def unconfirmable(self) -> Iterator[PendingConfirmation]:
        """Takes out the failures that no device is left to confirm. After `close`, also those a stuck device holds."""
        with self._changed:
            stuck = [job for job in self._jobs if not self._able[job.target]]
            held = [pending for job in stuck for pending in list(job.confirmations)]
        yield from held
        yield from iter(self._take_unconfirmable, None)

    def _take_unconfirmable(self) -> PendingConfirmation | None:
        with self._changed:
            for (target, finder), confirmations in self._confirmations.items():
                if confirmations and not self.has_identical_device(finder, target):
                    return confirmations.popleft()
        return None

    def _targets_of(self, device: str) -> list[str]:
        return [target for target, devices in self._able.items() if device in devices]

    def _waiting_for(self, device: str) -> Iterator[deque[PendingConfirmation]]:
        for (target, finder), confirmations in self._confirmations.items():
            if finder != device and device in self._able[target] and confirmations:
                yield confirmations

    def _is_done(self, device: str) -> bool:
        targets = self._targets_of(device)
        is_left = self._jobs or any(self._waiting_for(device)) or any(self._cases[target] for target in targets)
        return not (targets and is_left)

    def _confirmations_for(self, device: str) -> Job | None:
        for waiting in self._waiting_for(device):
            confirmations = _take(waiting, _MOST_CONFIRMATIONS)
            return Job(confirmations[0].target, confirmations=confirmations)
        return None

    def _cases_for(self, device: str, most: int) -> Job | None:
        target = max(self._targets_of(device), key=lambda name: len(self._cases[name]), default=None)
        return self._cases_of(target, most) if target and self._cases[target] else None

    def _cases_of(self, target: str, most: int) -> Job:
        """Jobs shrink towards the end, so that the devices finish together."""
        cases, devices = self._cases[target], len(self._able[target])
        share = math.ceil(len(cases) / (2 * devices - 1))
        return Job(target, _take(cases, min(most, share)))
