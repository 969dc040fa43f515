"""Ends a worker that hangs, even in C code that holds the interpreter's lock."""

import faulthandler
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

TIMED_OUT = 1
"""faulthandler's exit status."""
LOOPED = 3
_TICK_SECONDS = 0.25


class Watchdog:
    """Ends this process once a `with` block has taken `timeout` seconds.

    Setting faulthandler's timer starts a thread, which on a busy host takes longer than a small case does. So the timer
    always runs, and is set back on each tick that does not find the same block still under way.
    """

    loop_timeout: ClassVar[float | None] = None
    """Set only in a worker, which is the only process that may be ended."""

    def __init__(self, timeout: float, loop_timeout: float) -> None:
        self._timeout, Watchdog.loop_timeout = timeout, loop_timeout
        self._block: object = None
        self._set_timer()
        threading.Thread(target=self._watch, daemon=True).start()

    def __enter__(self) -> None:
        self._block = object()

    def __exit__(self, *_: object) -> None:
        self._block = None

    def _watch(self) -> None:
        block = None
        while True:
            time.sleep(_TICK_SECONDS)
            earlier, block = block, self._block
            if block is None or block is not earlier:
                self._set_timer()

    def _set_timer(self) -> None:
        faulthandler.dump_traceback_later(self._timeout + _TICK_SECONDS, exit=True)


@contextmanager
def limiting_loops() -> Iterator[None]:
    """A shorter limit, around a model that may never end. The long one has to leave time to load a huge model."""
    timer = threading.Timer(Watchdog.loop_timeout or 0, os._exit, [LOOPED])
    if Watchdog.loop_timeout:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
