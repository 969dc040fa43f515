"""Several runner processes at once on one device."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

from harness.cases.case import Case
from harness.cases.execution import Execution
from harness.devices.runner import BROKEN, FalseStart, Refused, Runner, last_of

MAX_CHUNK = 8
"""Cases for one process: few enough to share out slow ones evenly, and enough to make up for its start."""
_PROCESS_BYTES = 64 << 20
_COPIES = 6
"""Of a model and its inputs: in the runner, in shared memory, in the driver, compiled, and as intermediate tensors."""


@dataclass(frozen=True, slots=True)
class Share:
    """One accelerator's cases, which are on the device already, and how to run a range of them."""

    cases: Sequence[Case]
    jobs: int
    start: Callable[[range], Runner]
    read: Callable[[Runner, range], Generator[Execution, None, None]]


@dataclass(frozen=True, slots=True, eq=False)
class Turn:
    """One case's time on the device. It has no execution if its runner or the link failed first."""

    share: int
    index: int
    execution: Execution | None
    began: float
    ended: float
    in_company: bool

    @property
    def broke(self) -> bool:
        """Whether something died or hung, which may have harmed the other cases in flight."""
        return self.execution is None or last_of(self.execution).ending in BROKEN


@dataclass(eq=False, slots=True)
class _Chunk:
    indices: range
    memory: int
    in_company: bool = False
    runner: Runner | None = None


class Company:
    """Runs shares side by side, each in up to `jobs` processes, within `memory` bytes and `most` in all.

    Once a case breaks, no new process starts, so that the caller can find out alone which case was the cause.
    """

    def __init__(self, shares: Sequence[Share], memory: int, most: int) -> None:
        self._shares, self._memory, self._most = shares, memory, most
        self._next = [0] * len(shares)
        self._running: set[_Chunk] = set()
        self._draining = self._closed = False
        self._changed = threading.Condition()
        self._errors: list[Exception] = []
        self._turns: queue.SimpleQueue[Turn | None] = queue.SimpleQueue()
        # Each share gets its first job before any gets a second, in case there is no room for all.
        jobs = sorted(
            (job, number) for number, share in enumerate(shares) for job in range(min(share.jobs, len(share.cases)))
        )
        self._threads = [threading.Thread(target=self._work, args=(number,), daemon=True) for _, number in jobs]

    def turns(self) -> Generator[Turn, None, None]:
        """As each ends. Afterwards it raises what a job raised, such as DeviceLost."""
        for thread in self._threads:
            thread.start()
        working = len(self._threads)
        while working:
            try:
                turn = self._turns.get(timeout=1)  # On Windows, Ctrl-C gets through only between waits.
            except queue.Empty:
                continue
            if turn:
                yield turn
            else:
                working -= 1
        if self._errors:
            raise self._errors[0]

    def close(self) -> None:
        """Returns when no process is left. The cases that were in flight get no turn."""
        with self._changed:
            self._draining = self._closed = True
            runners = [chunk.runner for chunk in self._running if chunk.runner]
            self._changed.notify_all()
        for runner in runners:
            runner.close()
        for thread in self._threads:
            if thread.is_alive():
                thread.join()

    def _work(self, number: int) -> None:
        try:
            while chunk := self._take(number):
                try:
                    self._run(number, chunk)
                finally:
                    with self._changed:
                        self._running.remove(chunk)
                        self._changed.notify_all()
        finally:
            self._turns.put(None)

    def _take(self, number: int) -> _Chunk | None:
        """Waits for room. A case that is too large for any company runs when nothing else does."""
        share = self._shares[number]
        with self._changed:
            while not self._draining and (left := len(share.cases) - (first := self._next[number])):
                # Chunks shrink towards the end, so that the jobs finish together.
                count = left if share.jobs == 1 else min(MAX_CHUNK, max(1, left // (2 * share.jobs)))
                chunk = _Chunk(range(first, first + count), max(map(_memory, share.cases[first : first + count])))
                fits = chunk.memory + sum(each.memory for each in self._running) <= self._memory
                if not self._running or (fits and len(self._running) < self._most):
                    self._next[number] += count
                    self._running.add(chunk)
                    for each in self._running:
                        each.in_company |= len(self._running) > 1
                    return chunk
                self._changed.wait()
        return None

    def _run(self, number: int, chunk: _Chunk) -> None:
        share, index, began = self._shares[number], chunk.indices.start, time.monotonic()
        try:
            with closing(share.start(chunk.indices)) as runner:
                with self._changed:
                    if self._closed:
                        return
                    chunk.runner = runner
                for execution in share.read(runner, chunk.indices):
                    self._report(Turn(number, index, execution, began, ended := time.monotonic(), chunk.in_company))
                    index, began = index + 1, ended
        except Exception as error:
            # A runner that could not start may do better alone. If not, that attempt explains why.
            if not self._closed and not isinstance(error, FalseStart | Refused):
                self._errors.append(error)
            if index in chunk.indices:
                self._report(Turn(number, index, None, began, time.monotonic(), chunk.in_company))

    def _report(self, turn: Turn) -> None:
        with self._changed:
            if not self._closed:
                self._draining |= turn.broke
                self._turns.put(turn)


def _memory(case: Case) -> int:
    """A generous guess of what the case takes on the device."""
    inputs = max((sum(array.nbytes for array in each.inputs) for each in case.invocations), default=0)
    return _PROCESS_BYTES + _COPIES * (len(case.flatbuffer) + inputs)
