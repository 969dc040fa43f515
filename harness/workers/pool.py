"""Worker processes for code that may crash or hang, such as TFLite's kernels on an odd model.

They are plain subprocesses. multiprocessing's would import the caller's script again, and its pools lose every task
in flight when one worker dies.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from harness.errors import HarnessError, LabError
from harness.garbage import collect_rarely
from harness.workers.ipc import Message, pack, receive, send, widen
from harness.workers.watchdog import LOOPED, TIMED_OUT, Watchdog

T = TypeVar("T")
R = TypeVar("R")

TIMEOUT = 300.0
"""Seconds for one item."""
LOOP_TIMEOUT = 30.0
"""Seconds for one run of a model with a loop."""
EVERY_CORE = min(os.cpu_count() or 1, 8)
_CHUNK = 32
_FEW_ITEMS = 512
_READ_AHEAD_BYTES = 12 << 20
_OBJECTS_BYTES = 16 << 10
"""What a result takes in memory beyond its pickle."""
_BLOATING_BYTES = 128 << 20
"""A worker is replaced after a result of this size, as malloc would keep the memory that it took."""
_START = """
import pickle, sys
sys.path[:], preload, timeouts = pickle.load(sys.stdin.buffer)
from harness.workers.pool import serve
serve(preload, *timeouts)
"""


@dataclass(frozen=True, slots=True)
class Failure:
    """Stands in for a result when the function raised, crashed or hung on this item."""

    message: str


def deferred(module: str, name: str) -> Callable[..., Any]:
    """A function that only the worker has to import."""
    return partial(_call_by_name, module, name)


def _call_by_name(module: str, name: str, *arguments: object) -> object:
    return getattr(importlib.import_module(module), name)(*arguments)


def _spawn() -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            # Ctrl-C is for the parent: a worker that it killed would look like a crash. Windows heeds the flag.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    except OSError as error:
        raise LabError(f"A worker process cannot be started ({error.strerror}). Check this host's limits.") from None


class Worker:
    """One worker process, started on first use and again after it dies."""

    def __init__(self, timeout: float, loop_timeout: float, preload: Sequence[str] = ()) -> None:
        self._timeout, self._loop_timeout, self._preload = timeout, loop_timeout, list(preload)
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self.lock = threading.Lock()
        """Held by the thread that uses it."""

    def replies(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[Message]:
        """A result for each item."""
        done = largest = 0
        while done < len(items):
            process = self.start()
            assert process.stdin
            with contextlib.suppress(OSError):  # A dead process shows in the read that follows.
                send(process.stdin, pack((function, items[done:])))
            if self._receive(process) is None:
                self._reap(process)
                raise LabError(f"A worker process ({sys.executable}) did not start. Reinstall nnapi-harness.")
            while done < len(items) and (reply := self._receive(process)) is not None:
                done, largest = done + 1, max(largest, reply.size)
                yield reply
            if done < len(items):
                done += 1
                yield Message(Failure(self._describe(self._reap(process))), 0)
        if largest > _BLOATING_BYTES:
            self._reap(process)

    def start(self) -> subprocess.Popen[bytes]:
        if self._closed:
            raise LabError("The worker process was stopped.")
        if self._process is None or self._process.poll() is not None:
            self._process = _spawn()
            assert self._process.stdin
            pickle.dump((sys.path, self._preload, (self._timeout, self._loop_timeout)), self._process.stdin)
            self._process.stdin.flush()
        return self._process

    def close(self) -> None:
        self._closed = True
        if self._process:
            self._reap(self._process)

    def _receive(self, process: subprocess.Popen[bytes]) -> Message | None:
        """A fault of this host, on either side of the pipe, is raised: it is not the item's."""
        assert process.stdout
        try:
            reply = receive(process.stdout)
            if reply and isinstance(reply.value, LabError):
                raise reply.value
        except LabError:
            self._reap(process)
            raise
        return reply

    def _reap(self, process: subprocess.Popen[bytes]) -> int:
        process.kill()
        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
        return process.wait()

    def _describe(self, status: int) -> str:
        if status == TIMED_OUT:
            return f"the host did not finish it in {self._timeout:g} s"
        if status == LOOPED:
            return f"its loop ran on the host for over {self._loop_timeout:g} s. Check its inputs, or --timeout"
        return f"it crashed the host's worker ({signal.strsignal(-status) if status < 0 else f'status {status}'})"


class Workers:
    """A pool that keeps results in order and works a bounded way ahead of its reader."""

    def __init__(
        self,
        count: int = EVERY_CORE,
        timeout: float = TIMEOUT,
        preload: Sequence[str] = (),
        loop_timeout: float = LOOP_TIMEOUT,
    ) -> None:
        """The first worker imports the `preload` modules at once, while the caller opens a device."""
        self._workers = [Worker(timeout, loop_timeout, preload) for _ in range(count)]
        self._spare = Worker(timeout, loop_timeout)
        self._workers[0].start()

    def call(self, function: Callable[[T], R], item: T) -> R | Failure:
        """May be used while a map is under way, and from any thread."""
        worker = self._workers[0]
        if not worker.lock.acquire(blocking=False):
            worker = self._spare
            worker.lock.acquire()
        try:
            (reply,) = worker.replies(function, [item])
        finally:
            worker.lock.release()
        return reply.value

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> Generator[R | Failure, None, None]:
        """One map at a time. Leaving it early ends the pool."""
        starts = range(0, len(items), _CHUNK)
        # For a few items, a worker on the reader's own core would take longer to start than it saves.
        count = len(self._workers) if len(items) > _FEW_ITEMS else max(1, min(len(self._workers), EVERY_CORE - 1))
        outboxes = [_Outbox() for _ in range(min(count, len(starts)))]

        def feed(number: int) -> None:
            try:
                with self._workers[number].lock:
                    for start in starts[number :: len(outboxes)]:
                        for reply in self._workers[number].replies(function, items[start : start + _CHUNK]):
                            outboxes[number].put(reply)
            except Exception as error:
                outboxes[number].put(error)

        for number in range(len(outboxes)):
            threading.Thread(target=feed, args=(number,), daemon=True).start()
        taken = 0
        try:
            while taken < len(items):
                reply = outboxes[taken // _CHUNK % len(outboxes)].get()
                taken += 1
                yield reply.value
        finally:
            if taken < len(items):
                self.close()
                for outbox in outboxes:
                    outbox.abandon()

    def close(self) -> None:
        for worker in (*self._workers, self._spare):
            worker.close()

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Outbox:
    """A queue that is bounded in bytes."""

    def __init__(self) -> None:
        self._replies: deque[Message | Exception] = deque()
        self._room: float = _READ_AHEAD_BYTES
        self._changed = threading.Condition()

    def put(self, reply: Message | Exception) -> None:
        with self._changed:
            self._replies.append(reply)
            self._room -= _weight(reply)
            self._changed.notify()
            self._changed.wait_for(lambda: self._room > 0)

    def get(self) -> Message:
        with self._changed:
            self._changed.wait_for(lambda: self._replies)
            reply = self._replies.popleft()
            self._room += _weight(reply)
            self._changed.notify()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def abandon(self) -> None:
        with self._changed:
            self._room = float("inf")
            self._changed.notify()


def _weight(reply: Message | Exception) -> int:
    return _OBJECTS_BYTES + reply.size if isinstance(reply, Message) else 0


def serve(preload: Sequence[str], timeout: float, loop_timeout: float) -> None:
    """The worker's side. It ends when its parent closes the pipe, or dies."""
    replies = os.fdopen(os.dup(1), "wb")
    widen(replies)
    os.dup2(2, 1)  # What a library prints must not reach the replies.
    collect_rarely()
    for module in preload:
        importlib.import_module(module)
    watchdog = Watchdog(timeout, loop_timeout)
    while request := receive(sys.stdin.buffer):
        function, items = request.value
        send(replies, pack("begun"))
        for item in items:
            with watchdog:
                reply = pack(_guarded(function, item))
            send(replies, reply)


def _guarded(function: Callable[[Any], object], item: object) -> object:
    try:
        return function(item)
    except LabError as error:
        return error
    except HarnessError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__} on the host: {error}")
