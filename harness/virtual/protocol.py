"""What libneuralnetworks.so asks of the driver service. device/virtual/link.c is the other end.

A request is its size and a MessagePack array. A reply is a status, a size, and the answer or an error message.
"""

import struct
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.errors import InputError
from harness.virtual.model import Operand, Operation

BROKEN_DEFECT_FILE = "broken-defect.txt"
"""The service writes it in its folder, before it replies, when a Python defect has a mistake."""

RECORDING_FILE = "recording.jsonl"
"""If it is in the service's folder when a client connects, each request and its answer are appended to it."""

REQUEST_HEAD = struct.Struct("<Q")
REPLY_HEAD = struct.Struct("<qQ")


class Check(Struct, array_like=True, tag=0):
    """Asks whether one operation is valid."""

    code: int
    inputs: list[Operand]
    outputs: list[Operand]


class Build(Struct, array_like=True, tag=1):
    """Hands over a finished model.

    Each byte of the answer is a set of accelerators, as bits: first those that are sure to compile the model, then for
    each operation those that support it.
    """

    id: int
    operands: list[Operand]
    operations: list[Operation]
    inputs: list[int]
    outputs: list[int]
    relaxed: bool = False
    """Whether the client allows float32 to be computed in fp16."""


class Compile(Struct, array_like=True, tag=2):
    """Compiles a model that was built."""

    id: int
    model: int
    accelerators: int
    """As bits. With none, NNAPI chooses."""
    cached: bool
    awaited: bool
    """If not, it gets no reply."""


class Argument(Struct, array_like=True):
    """One input of an execution."""

    shape: tuple[int, ...]
    data: bytes
    """Empty if the input is omitted."""


class Execute(Struct, array_like=True, tag=3):
    """Runs a compilation. The answer has a `pack_output` for each output."""

    compilation: int
    inputs: list[Argument]
    output_lengths: list[int]


class Release(Struct, array_like=True, tag=4):
    """Frees a model or a compilation. It gets no reply."""

    id: int


class Await(Struct, array_like=True, tag=5):
    """Waits until an accelerator is alive."""

    accelerator: int


Request = Check | Build | Compile | Execute | Release | Await


def check_defects(folder: Path) -> None:
    """Raises InputError if the service that has this folder has met a mistake in a Python defect."""
    report = folder / BROKEN_DEFECT_FILE
    if report.exists():
        raise InputError(report.read_text(encoding="utf-8"))


def record(path: Path, request: Request, answer: bytes) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.encode((request, answer)) + b"\n")


def read_recording(path: Path) -> list[tuple[Request, bytes]]:
    return msgspec.json.Decoder(tuple[Request, bytes]).decode_lines(path.read_bytes())


def is_awaited(request: Request) -> bool:
    return request.awaited if isinstance(request, Compile) else not isinstance(request, Release)


def pack_output(shape: tuple[int, ...], data: bytes) -> bytes:
    """One part of the answer to Execute."""
    return struct.pack(f"<II{len(shape)}I", len(data), len(shape), *shape) + data


def unpack_outputs(answer: bytes) -> list[bytes]:
    """The data of each output in the answer to Execute."""
    outputs, start = [], 0
    while start < len(answer):
        size, rank = struct.unpack_from("<II", answer, start)
        start += 8 + 4 * rank + size
        outputs.append(answer[start - size : start])
    return outputs
