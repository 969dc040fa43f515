"""Prepared cases wait on disk, so that each device goes at its own pace while memory stays bounded."""

from __future__ import annotations

import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from harness.errors import LabError
from harness.workers.ipc import pack, receive, send

T = TypeVar("T")


class Spool(Generic[T]):
    """Values by number, in the order in which they came, in a file that goes when this process does."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: list[range] = []
        self._changed = threading.Condition()

    def put(self, value: T) -> int:
        packed = pack(value)
        with self._changed:
            self._check_open()
            try:
                start = self._file.seek(0, os.SEEK_END)
                send(self._file, packed)
            except OSError as error:
                raise LabError(f"{self._folder}: cannot write there ({error.strerror}). Free some space.") from None
            self._places.append(range(start, self._file.tell()))
            self._changed.notify_all()
            return len(self._places) - 1

    def size(self, number: int) -> int:
        """In bytes. Like `get`, it waits until the value is there."""
        with self._changed:
            return len(self._place(number))

    def get(self, number: int) -> T:
        with self._changed:
            place = self._place(number)
            self._file.seek(place.start)
            parcel = receive(self._file)
        assert parcel
        return parcel.value

    def close(self) -> None:
        with self._changed:
            with suppress(OSError):  # On a full disk, what is still in its buffer.
                self._file.close()
            self._changed.notify_all()

    def _place(self, number: int) -> range:
        self._changed.wait_for(lambda: self._file.closed or number < len(self._places))
        self._check_open()
        return self._places[number]

    def _check_open(self) -> None:
        if self._file.closed:
            raise LabError("The night is over.")
