"""Keeps large values on disk: a model's data for each node, and a lab's prepared cases."""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from harness.errors import LabError, no_room
from harness.workers.ipc import HasFile, pack, receive, send

MAX_HELD_BYTES = 16 << 20
_COPY_BYTES = 1 << 20

V = TypeVar("V")


class SpillStore(HasFile, Mapping[int, V]):
    """Holds large values by number. Past the first few MB they go to a temporary file, so read them one at a time.

    Each value has a `size` in bytes. With `folder`, none needs one: all go to a file there, and any thread may `put`.
    Any thread may read. Send a store with `ipc`, since plain pickle cannot take its file.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.size = 0
        """Of all the values, in memory or not."""
        self._values: dict[int, V | range] = {}
        """A range is a place in the file."""
        self._folder = folder
        self._file_size = 0
        if folder:
            self._open()

    def put(self, index: int, value: V) -> None:
        if not self._folder:
            self.size += value.size  # type: ignore[attr-defined]
            if self.size <= MAX_HELD_BYTES:
                self._values[index] = value
                return
            if not self._file_size:
                self._open()
        packed = pack(value)
        with self._file_at(None) as file:
            send(file, packed)
            place = range(self._file_size, file.tell())
            self._values[index], self._file_size = place, place.stop

    def size_on_disk(self, index: int) -> int:
        place = self._values[index]
        return len(place) if isinstance(place, range) else 0

    def __getitem__(self, index: int) -> V:
        place = self._values[index]
        if not isinstance(place, range):
            return place
        with self._file_at(place.start) as file:
            message = receive(file)
        assert message
        return message.value

    def __contains__(self, index: object) -> bool:
        return index in self._values

    def __iter__(self) -> Iterator[int]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def close(self) -> None:
        """Frees the file now, and not when the store is collected."""
        if self._folder or self._file_size:
            with self._lock:
                _discard(self._file)

    def state_without_file(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_file", "_folder", "_lock")}

    def send_file(self, pipe: IO[bytes]) -> None:
        for start in range(0, self._file_size, _COPY_BYTES):
            with self._file_at(start) as file:
                part = file.read(min(_COPY_BYTES, self._file_size - start))
            pipe.write(part)

    def receive_file(self, pipe: IO[bytes]) -> int:
        if self._file_size:
            self._open()
        for start in range(0, self._file_size, _COPY_BYTES):
            wanted = min(_COPY_BYTES, self._file_size - start)
            part = pipe.read(wanted)
            if len(part) < wanted:
                raise EOFError
            with self._file_at(start) as file:
                file.write(part)
                file.flush()
        return self._file_size

    def _open(self) -> None:
        try:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        except OSError as error:
            raise self._no_room(error) from None
        self._lock = threading.Lock()
        weakref.finalize(self, _discard, self._file).atexit = False

    @contextmanager
    def _file_at(self, position: int | None) -> Iterator[IO[bytes]]:
        """The file, locked and at that position. None is the end of the last value."""
        with self._lock:
            try:
                self._file.seek(self._file_size if position is None else position)
                yield self._file
            except OSError as error:
                raise self._no_room(error) from None

    def _no_room(self, error: OSError) -> LabError:
        if self._folder:
            return LabError(f"{self._folder}: cannot write there ({error.strerror}). Free some space.")
        return no_room(error)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, what is still in its buffer cannot be written.
        file.close()
