"""Ends a worker that hangs, even in C code that holds the interpreter's lock."""

import faulthandler
import threading
import time

TIMED_OUT = 1
"""faulthandler's exit status."""
_TICK_SECONDS = 0.25


class Watchdog:
    """Ends this process once a `with` block has taken `timeout` seconds.

    Setting faulthandler's timer starts a thread, which on a busy host takes longer than a small case does. So the timer
    always runs, and is set back on each tick that does not find the same block still under way.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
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
