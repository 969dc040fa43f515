"""Prepared cases wait on disk, so that each device goes at its own pace while memory stays bounded."""

import threading
from pathlib import Path
from typing import Generic, TypeVar

from harness.errors import LabError
from harness.workers.spill import SpillStore

T = TypeVar("T")


class SharedStore(Generic[T]):
    """A SpillStore that numbers its values as they come. A reader waits until its value is there."""

    def __init__(self, folder: Path) -> None:
        self._store: SpillStore[T] = SpillStore(folder)
        self._changed = threading.Condition()
        self._closed = False

    def put(self, value: T) -> int:
        with self._changed:
            self._check_open()
            number = len(self._store)
            self._store.put(number, value)
            self._changed.notify_all()
            return number

    def size(self, number: int) -> int:
        with self._changed:
            self._wait_for(number)
            return self._store.size_on_disk(number)

    def get(self, number: int) -> T:
        with self._changed:
            self._wait_for(number)
            return self._store[number]

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._store.close()
            self._changed.notify_all()

    def _wait_for(self, number: int) -> None:
        self._changed.wait_for(lambda: self._closed or number in self._store)
        self._check_open()

    def _check_open(self) -> None:
        if self._closed:
            raise LabError("The night is over.")
