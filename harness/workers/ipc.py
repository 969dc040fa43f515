"""Objects sent through a pipe. A large model's tensors are never in memory twice, on either side."""

import copyreg
import pickle
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import IO, Any

from harness.errors import no_room

Pieces = deque[bytes | pickle.PickleBuffer]

_SIZE_BYTES = 8
_COPY_BYTES = 1 << 20


class Attachment:
    """A nameless temporary file that any thread may use. In a parcel it follows the pickle, from disk to disk."""

    def __init__(self) -> None:
        self.size = 0
        self._lock = threading.Lock()
        with self._guard():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _discard, self._file).atexit = False

    def append(self, data: bytes) -> range:
        """Where it now lies."""
        with self._guard():
            start = self._file.seek(self.size)
            self.size += self._file.write(data)
            self._file.flush()
            return range(start, self.size)

    def read(self, place: range) -> bytes:
        with self._guard():
            self._file.seek(place.start)
            return self._file.read(len(place))

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except OSError as error:
                raise no_room(error) from None


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, what is still in its buffer.
        file.close()


@dataclass(frozen=True, slots=True)
class Packed:
    pieces: Pieces
    """The pickle, in which large arrays and bytes are the value's own and not copies."""
    attachments: list[Attachment]


@dataclass(frozen=True, slots=True)
class Parcel:
    value: Any
    size: int
    """The bytes that it took in the pipe."""


def pack(value: object) -> Packed:
    packed = Packed(deque(), [])

    def set_aside(attachment: Attachment) -> tuple[type[Attachment], tuple[()]]:
        packed.attachments.append(attachment)
        return Attachment, ()

    pickler = pickle.Pickler(SimpleNamespace(write=packed.pieces.append), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, Attachment: set_aside}
    pickler.dump((value, packed.attachments))  # The list is complete by the time that its turn comes.
    return packed


def send(pipe: IO[bytes], packed: Packed) -> None:
    """Lets go of each piece once it is sent, so that the sender shrinks as the receiver grows."""
    pipe.write(sum(memoryview(piece).nbytes for piece in packed.pieces).to_bytes(_SIZE_BYTES))
    while packed.pieces:
        pipe.write(pickle.PickleBuffer(packed.pieces.popleft()).raw())
    while packed.attachments:
        attachment = packed.attachments.pop(0)
        pipe.write(attachment.size.to_bytes(_SIZE_BYTES))
        pipe.writelines(map(attachment.read, _parts(attachment.size)))
    pipe.flush()


def receive(pipe: IO[bytes]) -> Parcel | None:
    """None if the sender has gone."""
    try:
        size = int.from_bytes(_read(pipe, _SIZE_BYTES))
        value, attachments = pickle.load(pipe)
        return Parcel(value, size + sum(_fill(attachment, pipe) for attachment in attachments))
    except (EOFError, pickle.UnpicklingError):
        return None


def _fill(attachment: Attachment, pipe: IO[bytes]) -> int:
    for part in _parts(int.from_bytes(_read(pipe, _SIZE_BYTES))):
        attachment.append(_read(pipe, len(part)))
    return attachment.size


def _parts(size: int) -> Iterator[range]:
    return (range(start, min(start + _COPY_BYTES, size)) for start in range(0, size, _COPY_BYTES))


def _read(pipe: IO[bytes], size: int) -> bytes:
    if len(data := pipe.read(size)) < size:
        raise EOFError
    return data
