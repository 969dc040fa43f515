"""Reads what device/runner/stream.c writes: one text-proto message a line, then ` #` and its CRC-32.

hello    { version }                                  after whatever the loader printed
ready    { runtime nnapi accelerator {...}* log }     or: fatal { message log }
phase    { name }                                     these six begin with `case`, and `sequence` from 0
plan     { subgraph partitions cpu }
chunk    { data }                                     the start of a long output, in base64
output   { type shape data }
invoked  { ns }
end      { ending message compile_ns log }
stopped  { case timed_out signal exit_code log }      from the watchdog, when the worker has ended
"""

import re
import zlib
from collections import deque

import numpy as np
import pybase64

from harness.cases.execution import Ending, Execution, Plan
from harness.cases.textproto import Message, parse
from harness.devices.transport import Process
from harness.errors import InputError
from harness.graph.buffers import from_buffer
from harness.graph.model import Array, DType
from harness.judge.record import Accelerator

MAX_LINE_BYTES = 4 << 20
MAX_OUTPUT_BYTES = 512 << 20
"""For one case."""

_CANCEL = b"\x18"
_BYTES_A_MESSAGE = 512
"""What a message costs the host beyond its data, so that endless small ones reach the limit too."""
_TEMPORARY_SOURCE = re.compile(r" /\S*/tempfile_\w+\.cl")
"""PoCL names a kernel by a random file, which would make each message about the same fault a different one."""
_ACCELERATOR_TYPES = {"1": "other", "2": "cpu", "3": "gpu", "4": "accelerator"}


class Garbled(Exception):
    """The device sent something that the runner would not send."""


class Unreadable(Exception):
    """Outputs that may be right, but that the host cannot take."""


class Lines:
    """Splits a process's output into lines. A line that the runner's death cut off is dropped."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._whole: deque[bytes] = deque()
        self._partial = bytearray()

    def next(self, timeout: float) -> bytes | None:
        while not self._whole:
            chunk = self._process.read(timeout)
            if not chunk:
                return None
            head, newline, rest = chunk.rpartition(b"\n")
            if newline:
                lines = b"".join((self._partial, head)).split(b"\n")
                self._whole.extend(line for line in lines if not line.endswith(_CANCEL))
                self._partial.clear()
            self._partial += rest
            if len(self._partial) > MAX_LINE_BYTES:
                raise Garbled(f"a line longer than {MAX_LINE_BYTES >> 20} MiB")
        return self._whole.popleft()


def read_message(line: bytes) -> tuple[str, Message]:
    text, _, checksum = line.rpartition(b" #")
    if checksum != b"%08x" % zlib.crc32(text):
        raise Garbled(repr(line[:80]))
    try:
        ((kind, message),) = parse(text.decode("ascii")).fields
    except (InputError, ValueError):
        raise Garbled(repr(line[:80])) from None
    if isinstance(message, str):
        raise Garbled(repr(line[:80]))
    return kind, message


def read_number(message: Message, name: str) -> int:
    try:
        return int(message.value(name))
    except ValueError:
        raise Garbled(f"a message with no number for '{name}'") from None


def read_accelerators(ready: Message) -> tuple[Accelerator, ...]:
    return tuple(
        Accelerator(
            name=found.value("name"),
            version=found.value("version"),
            type=_ACCELERATOR_TYPES.get(found.value("type"), "unknown"),
            feature_level=read_number(found, "feature_level"),
        )
        for found in ready.children("accelerator")
    )


class Transcript:
    """Builds one execution from its messages. It stays CRASHED unless an unbroken sequence of them says otherwise."""

    def __init__(self, case: int, invocations: int) -> None:
        self.execution = Execution(Ending.CRASHED)
        self.ended = False
        self._case, self._invocations = case, invocations
        self._sequence = self._size = 0
        self._data = bytearray()
        self._outputs: list[Array] = []

    @property
    def begun(self) -> bool:
        return self._sequence > 0

    def add(self, kind: str, message: Message) -> None:
        if message.fields[:2] != [("case", str(self._case)), ("sequence", str(self._sequence))]:
            raise Garbled("a message out of order")
        self._sequence += 1
        self._count(_BYTES_A_MESSAGE)
        try:
            match kind:
                case "phase":
                    self.execution.phase = message.value("name")[:20]
                case "plan":
                    self._plan(message)
                case "chunk":
                    self._chunk(message)
                case "output":
                    self._output(message)
                case "invoked":
                    self._invoked(read_number(message, "ns") / 1e6)
                case "end":
                    self._end(message)
                case _:
                    raise ValueError("unknown")
        except (ValueError, OverflowError) as error:
            raise Garbled(f"a bad '{kind[:20]}' message ({str(error)[:80]})") from None

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > MAX_OUTPUT_BYTES:
            raise Unreadable(f"the outputs are larger than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")

    def _plan(self, message: Message) -> None:
        """A resize delegates again. A node counts as delegated only if it was each time."""
        subgraph, partitions = read_number(message, "subgraph"), read_number(message, "partitions")
        nodes = set(map(int, message.value("cpu").split()))
        if min(subgraph, partitions, *nodes) < 0:
            raise ValueError("a negative number")
        self._count(32 * len(nodes))
        if earlier := self.execution.plans.get(subgraph):
            partitions = min(partitions, earlier.partitions)
            nodes.update(earlier.cpu_nodes)
        self.execution.plans[subgraph] = Plan(partitions, tuple(sorted(nodes)))

    def _chunk(self, message: Message) -> None:
        data = pybase64.b64decode(message.value("data"), validate=True)
        self._count(len(data))
        self._data += data

    def _output(self, message: Message) -> None:
        self._chunk(message)
        data, self._data = bytes(self._data), bytearray()
        name, shape = message.value("type"), tuple(map(int, message.value("shape").split()))
        if min(shape, default=0) < 0:
            raise ValueError("a negative size")
        dtype = DType(name.lower())
        if dtype.numpy.hasobject and dtype is not DType.STRING:
            raise Unreadable(f"an output has the type {dtype}, which the host cannot read")
        if not data and 0 not in shape:
            raise Unreadable("an output has no buffer, so no node writes it")
        self._outputs.append(np.empty(shape, dtype.numpy) if not data else from_buffer(data, dtype, shape))

    def _invoked(self, milliseconds: float) -> None:
        execution = self.execution
        execution.outputs.append(self._outputs)
        execution.invocations_ms.append(milliseconds)
        execution.invoke_ms = milliseconds if execution.invoke_ms is None else min(execution.invoke_ms, milliseconds)
        self._outputs = []

    def _end(self, message: Message) -> None:
        execution, ending = self.execution, Ending(message.value("ending"))
        execution.compile_ms = read_number(message, "compile_ns") / 1e6 or None
        if ending is Ending.FINISHED:
            if len(execution.outputs) != self._invocations or self._outputs or self._data:
                raise ValueError("not one set of outputs for each invocation")
            execution.phase = ""
        execution.ending, execution.log = ending, message.value("log")
        execution.message = _TEMPORARY_SOURCE.sub(" kernel", " ".join(message.value("message").split()))
        self.ended = True
