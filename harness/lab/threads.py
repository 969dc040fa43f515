"""Threads that are not waited for at exit, so that a stuck device cannot keep a night from ending."""

import math
import threading
import time
from collections.abc import Callable, Iterable


class ThreadGroup:
    """Runs each task in a daemon thread of its own."""

    def __init__(self, tasks: Iterable[Callable[[], object]]) -> None:
        self._errors: list[Exception] = []
        self._threads = [threading.Thread(target=self._run, args=(task,), daemon=True) for task in tasks]
        for thread in self._threads:
            thread.start()

    def wait(self, seconds: float = math.inf) -> bool:
        """Whether all have ended. Raises what one of them raised."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            # On Windows, Ctrl-C gets through only between joins.
            while thread.is_alive() and (left := deadline - time.monotonic()) > 0:
                thread.join(min(left, 1))
        if self._errors:
            raise self._errors.pop()
        return not any(thread.is_alive() for thread in self._threads)

    def _run(self, task: Callable[[], object]) -> None:
        try:
            task()
        except Exception as error:
            self._errors.append(error)
