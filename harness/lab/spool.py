"""Prepared cases wait on disk, so that each device goes at its own pace while memory stays bounded."""

from __future__ import annotations

import pickle
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

from harness.errors import LabError

T = TypeVar("T")


class Spool(Generic[T]):
    """Values by number, in the order in which they came, in a file that goes when this process does."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._ends = [0]
        self._changed = threading.Condition()
        self._problem = ""

    def put(self, value: T) -> int:
        data = memoryview(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        with self._changed:
            if self._problem:
                raise LabError(self._problem)
            try:
                self._file.seek(self._ends[-1])
                while data:
                    data = data[self._file.write(data) :]
            except OSError as error:
                raise LabError(f"{self._folder}: cannot write there ({error.strerror}). Free some space.") from None
            self._ends.append(self._file.tell())
            self._changed.notify_all()
            return len(self._ends) - 2

    def fill(self, values: Iterable[T]) -> None:
        for value in values:
            self.put(value)

    def get(self, number: int) -> T:
        """Waits until it is there."""
        with self._changed:
            self._changed.wait_for(lambda: self._problem or number + 1 < len(self._ends))
            if self._problem:
                raise LabError(self._problem)
            self._file.seek(self._ends[number])
            data = self._file.read(self._ends[number + 1] - self._ends[number])
        return pickle.loads(data)

    def close(self) -> None:
        with self._changed:
            self._problem = "The night is over."
            self._file.close()
            self._changed.notify_all()
