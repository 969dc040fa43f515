"""Objects sent through a pipe. A large model's tensors are never in memory twice, on either side."""

import pickle
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace
from typing import IO, Any

Pieces = deque[bytes | pickle.PickleBuffer]

_SIZE_BYTES = 8


@dataclass(frozen=True, slots=True)
class Parcel:
    value: Any
    size: int
    """The bytes that it took in the pipe."""


def pack(value: object) -> Pieces:
    """Its pickle, in which large arrays and bytes are the value's own and not copies."""
    pieces: Pieces = deque()
    pickle.dump(value, SimpleNamespace(write=pieces.append), pickle.HIGHEST_PROTOCOL)
    return pieces


def send(pipe: IO[bytes], pieces: Pieces) -> None:
    """Lets go of each piece once it is sent, so that the sender shrinks as the receiver grows."""
    pipe.write(sum(memoryview(piece).nbytes for piece in pieces).to_bytes(_SIZE_BYTES))
    while pieces:
        pipe.write(pickle.PickleBuffer(pieces.popleft()).raw())
    pipe.flush()


def receive(pipe: IO[bytes]) -> Parcel | None:
    """None if the sender has gone."""
    size = int.from_bytes(pipe.read(_SIZE_BYTES))
    try:
        return Parcel(pickle.load(pipe), size)
    except (EOFError, pickle.UnpicklingError):
        return None
