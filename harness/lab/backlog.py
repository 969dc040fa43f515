"""The work that one set of twins shares."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

_MOST_DOUBTS = 32


@dataclass(frozen=True, slots=True)
class Doubt:
    """A new failure that waits for a twin. The numbers are places in the spools."""

    target: str
    finder: str
    case: int
    finished: int


@dataclass(slots=True)
class Job:
    """Cases to test or doubts to settle. The device takes out of `cases` those that it has done."""

    target: str
    cases: list[int] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)


class Backlog:
    def __init__(self, cases: Mapping[str, Iterable[int]], devices: Iterable[str]) -> None:
        """`cases` are those that remain, by the target's name."""
        self._cases = {target: deque(numbers) for target, numbers in cases.items()}
        ids = set(devices)
        self._able = {target: set(ids) for target in cases}
        self._doubts: dict[Doubt, bool] = {}
        """Whether a twin has it in hand."""
        self._jobs = 0
        self._changed = threading.Condition()

    def take(self, device: str, most: int) -> Job | None:
        """Waits while a twin may still hand something over. None means that the device is done."""
        with self._changed:
            while not (job := self._doubts_for(device) or self._cases_for(device, most)):
                if self._is_done(device):
                    return None
                self._changed.wait()
            self._jobs += 1
            return job

    def hand_in(self, job: Job) -> None:
        """What is left goes last: it may hold the case that took the device down."""
        with self._changed:
            self._jobs -= 1
            self._cases[job.target] += job.cases
            self._doubts |= {doubt: False for doubt in job.doubts if doubt in self._doubts}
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
            self._doubts[doubt] = False
            self._changed.notify_all()

    def settle(self, doubt: Doubt) -> None:
        with self._changed:
            self._doubts.pop(doubt, None)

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

    def orphans(self) -> list[Doubt]:
        """The doubts for which no twin is left."""
        with self._changed:
            return [doubt for doubt in self._doubts if not self._able[doubt.target] - {doubt.finder}]

    def _targets_of(self, device: str) -> list[str]:
        return [target for target, devices in self._able.items() if device in devices]

    def _is_done(self, device: str) -> bool:
        targets = self._targets_of(device)
        in_doubt = any(doubt.finder != device and doubt.target in targets for doubt in self._doubts)
        return not targets or not (self._jobs or in_doubt or any(self._cases[target] for target in targets))

    def _doubts_for(self, device: str) -> Job | None:
        for target in self._targets_of(device):
            free = [d for d, in_hand in self._doubts.items() if not in_hand and d.finder != device]
            if doubts := [doubt for doubt in free if doubt.target == target][:_MOST_DOUBTS]:
                self._doubts |= dict.fromkeys(doubts, True)
                return Job(target, doubts=doubts)
        return None

    def _cases_for(self, device: str, most: int) -> Job | None:
        target = max(self._targets_of(device), key=lambda name: len(self._cases[name]), default=None)
        if target is None or not (cases := self._cases[target]):
            return None
        # Jobs shrink towards the end, so that twins finish together.
        twins = len(self._able[target])
        share = math.ceil(len(cases) / (2 * twins - 1))
        return Job(target, [cases.popleft() for _ in range(min(most, share))])
