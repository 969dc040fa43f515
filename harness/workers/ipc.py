"""Objects sent through a pipe. A large model's tensors are never in memory twice, on either side."""

import copyreg
import pickle
import sys
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import IO, Any

_PIPE_BYTES = 1 << 20
_SIZE_BYTES = 8


class HasFile(ABC):
    """An object whose file is sent after the pickle, from disk to disk. It can be made with no arguments."""

    @abstractmethod
    def state_without_file(self) -> dict[str, Any]: ...

    @abstractmethod
    def send_file(self, pipe: IO[bytes]) -> None: ...

    @abstractmethod
    def receive_file(self, pipe: IO[bytes]) -> int:
        """Returns the file's size. Raises EOFError if the pipe ends first."""


@dataclass(frozen=True, slots=True)
class Packed:
    """A value that is ready to be sent."""

    pieces: deque[bytes | pickle.PickleBuffer] = field(default_factory=deque)
    """The pickle, in which large arrays and bytes are the value's own and not copies."""
    with_files: list[HasFile] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Message:
    """A value that was received."""

    value: Any
    size: int
    """The bytes that it took in the pipe."""


def widen(pipe: IO[bytes]) -> None:
    """Enlarges a pipe's buffer where the system allows it, so that the sender seldom waits for its reader."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def pack(value: object) -> Packed:
    packed = Packed()

    def without_file(owner: HasFile) -> Any:
        packed.with_files.append(owner)
        return type(owner), (), owner.state_without_file()

    pickler = pickle.Pickler(SimpleNamespace(write=packed.pieces.append), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | dict.fromkeys(_subclasses(HasFile), without_file)
    pickler.dump((value, packed.with_files))  # The list is complete by the time that its turn comes.
    return packed


def _subclasses(base: type[Any]) -> list[type[Any]]:
    return [each for child in base.__subclasses__() for each in (child, *_subclasses(child))]


def send(pipe: IO[bytes], packed: Packed) -> None:
    """Lets go of each piece once it is sent, so that the sender shrinks as the receiver grows."""
    pipe.write(sum(memoryview(piece).nbytes for piece in packed.pieces).to_bytes(_SIZE_BYTES))
    while packed.pieces:
        pipe.write(pickle.PickleBuffer(packed.pieces.popleft()).raw())
    while packed.with_files:
        packed.with_files.pop(0).send_file(pipe)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Message | None:
    """None if the sender has gone."""
    try:
        size = int.from_bytes(pipe.read(_SIZE_BYTES))
        value, with_files = pickle.load(pipe)
        return Message(value, size + sum(owner.receive_file(pipe) for owner in with_files))
    except (EOFError, pickle.UnpicklingError):
        return None
