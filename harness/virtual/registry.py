"""How an NNAPI operation is declared and validated.

A signature is a regular expression over one letter for each operand, `inputs>outputs`, with spaces ignored:

    F float32   H float16   I int32   L bool   U uint8   S int8              tensors
    Y symmetric int8   C per-channel int8   Z symmetric int16   X uint16     tensors
    f float32   h float16   i int32   u uint32   b bool                      scalars

Four more letters depend on the operation's type, which is one of its `types`: T is that type, W a filter (T, or
per-channel if T is quantized), A an accumulator (T, or int32 if T is quantized), and r a scalar of T's precision.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from harness.virtual.model import TENSORS, NnapiError, Operand, Status, Type, require
from harness.virtual.tensor import Tensor

FLOAT = "FH"
QUANT8 = "US"
NUMERIC = "FHUSI"

LETTERS = dict(zip(Type, "fiuFIUbZHLhCXYS", strict=True))

_LAST_CODES = {27: 28, 28: 37, 29: 94, 30: 101, 1000006: 103, 1000007: 105}
"""By feature level."""

Inputs = Sequence[Tensor | None]
Kernel = Callable[..., Any]
AnyKernel = TypeVar("AnyKernel", bound=Kernel)


def real_values(inputs: Inputs) -> list[Any]:
    return [tensor.real if tensor else None for tensor in inputs]


def stored_values(inputs: Inputs) -> list[Any]:
    return [tensor.stored if tensor else None for tensor in inputs]


def whole_tensors(inputs: Inputs) -> list[Any]:
    """For a kernel that needs its inputs' scales and zero points."""
    return list(inputs)


Quantization = Callable[[Operand], tuple[float, int]]


def as_input(first: Operand) -> tuple[float, int]:
    return first.scale, first.zero_point


def spanning(low: float, high: float) -> Quantization:
    """256 steps from `low` to just below `high`."""
    scale = (high - low) / 256
    zero_point = round(-low / scale)

    def quantization(first: Operand) -> tuple[float, int]:
        signed = first.type is Type.TENSOR_QUANT8_ASYMM_SIGNED
        return scale, zero_point - 128 if signed else zero_point

    return quantization


@dataclass(frozen=True)
class Definition:
    """An NNAPI operation: its signature, its rules and its kernel.

    The kernel gets a value for each input (None if omitted), and returns an array or a sequence of them.
    """

    name: str
    code: int
    kernel: Kernel
    signature: str
    types: str
    max_rank: int | None = None
    """Of the first tensor input, and of the second if the operation broadcasts."""
    read: Callable[[Inputs], list[Any]] = real_values
    """With `stored_values` or `whole_tensors`, the kernel's results are stored values too."""
    quantization: Quantization | None = None
    """The scale and zero point that quantized outputs must have, given the first tensor input."""
    rule: Callable[[Sequence[Operand], Sequence[Operand]], None] | None = None
    """Further validation of the inputs and outputs."""
    broadcasts: bool = False
    elementwise: bool = False
    """Each output element depends only on the input elements in its place, so the kernel can work on parts."""
    copies: bool = False
    """The kernel only copies elements, so it can get stored values wherever no scale or zero point changes."""
    strides: Callable[..., Sequence[int]] | None = None
    """Given what the kernel gets, except that run-time inputs are None."""

    @cached_property
    def feature_level(self) -> int:
        """The first that has this operation. Codes were given out in order."""
        return next(level for level, last in _LAST_CODES.items() if self.code <= last)


DEFINITIONS: dict[int, Definition] = {}


def operation(name: str, code: int, signature: str, types: str, **traits: Any) -> Callable[[AnyKernel], AnyKernel]:
    def register(kernel: AnyKernel) -> AnyKernel:
        DEFINITIONS[code] = Definition(name, code, kernel, signature, types, **traits)
        return kernel

    return register


def valid(condition: object, message: str) -> None:
    require(condition, message, Status.BAD_DATA)


def validate(code: int, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
    """What ANeuralNetworksModel_addOperation checks."""
    valid(code in DEFINITIONS, f"operation {code} is not implemented")
    definition = DEFINITIONS[code]
    letters = ">".join("".join([LETTERS[operand.type] for operand in side]) for side in (inputs, outputs))
    try:
        if not _fits(code, letters):
            names = " -> ".join(", ".join(operand.type.name for operand in side) for side in (inputs, outputs))
            raise NnapiError(Status.BAD_DATA, f"does not take the operands {names}")
        if definition.max_rank:
            tensors = [operand for operand in inputs if operand.type in TENSORS]
            data = tensors[:2] if definition.broadcasts else tensors[:1]
            rank = max(len(operand.shape) for operand in data)
            valid(rank <= definition.max_rank, f"rank {rank} is above {definition.max_rank}")
        if definition.rule:
            definition.rule(inputs, outputs)
    except NnapiError as error:
        raise NnapiError(error.status, f"{definition.name}: {error}") from None


@lru_cache(maxsize=4096)
def _fits(code: int, letters: str) -> bool:
    definition = DEFINITIONS[code]
    for letter in definition.types:
        quantized = letter in QUANT8
        meanings = {
            " ": "",
            "T": letter,
            "W": f"[{letter}C]" if quantized else letter,
            "A": "I" if quantized else letter,
            "r": "h" if letter == "H" else "f",
        }
        if letter in letters and re.fullmatch(definition.signature.translate(str.maketrans(meanings)), letters):
            return True
    return False
