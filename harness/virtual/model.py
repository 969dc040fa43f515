"""An NNAPI model as libneuralnetworks.so describes it, and the errors that NNAPI can give."""

from enum import IntEnum
from typing import Any

import numpy as np
from msgspec import Struct


class Status(IntEnum):
    """The result code of an NNAPI call."""

    OK = 0
    BAD_DATA = 4
    OP_FAILED = 5
    OUTPUT_INSUFFICIENT_SIZE = 8
    DEAD_OBJECT = 14
    CRASH = -1
    """Not one of NNAPI's: it makes libneuralnetworks.so kill its process."""


class NnapiError(Exception):
    """Fails an NNAPI call with a status. The message goes to the case's log."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


def require(condition: object, message: str, status: Status = Status.OP_FAILED) -> None:
    if not condition:
        raise NnapiError(status, message)


class Type(IntEnum):
    """The type of an operand, under NNAPI's name and code."""

    FLOAT32 = 0
    INT32 = 1
    UINT32 = 2
    TENSOR_FLOAT32 = 3
    TENSOR_INT32 = 4
    TENSOR_QUANT8_ASYMM = 5
    BOOL = 6
    TENSOR_QUANT16_SYMM = 7
    TENSOR_FLOAT16 = 8
    TENSOR_BOOL8 = 9
    FLOAT16 = 10
    TENSOR_QUANT8_SYMM_PER_CHANNEL = 11
    TENSOR_QUANT16_ASYMM = 12
    TENSOR_QUANT8_SYMM = 13
    TENSOR_QUANT8_ASYMM_SIGNED = 14


DTYPES: dict[Type, np.dtype[Any]] = {
    Type.FLOAT32: np.dtype("float32"),
    Type.INT32: np.dtype("int32"),
    Type.UINT32: np.dtype("uint32"),
    Type.TENSOR_FLOAT32: np.dtype("float32"),
    Type.TENSOR_INT32: np.dtype("int32"),
    Type.TENSOR_QUANT8_ASYMM: np.dtype("uint8"),
    Type.BOOL: np.dtype("bool"),
    Type.TENSOR_QUANT16_SYMM: np.dtype("int16"),
    Type.TENSOR_FLOAT16: np.dtype("float16"),
    Type.TENSOR_BOOL8: np.dtype("bool"),
    Type.FLOAT16: np.dtype("float16"),
    Type.TENSOR_QUANT8_SYMM_PER_CHANNEL: np.dtype("int8"),
    Type.TENSOR_QUANT16_ASYMM: np.dtype("uint16"),
    Type.TENSOR_QUANT8_SYMM: np.dtype("int8"),
    Type.TENSOR_QUANT8_ASYMM_SIGNED: np.dtype("int8"),
}
TENSORS = frozenset(kind for kind in Type if kind.name.startswith("TENSOR"))
QUANTIZED = frozenset(kind for kind in Type if kind.name.startswith("TENSOR_QUANT"))
FLOATS = frozenset({Type.TENSOR_FLOAT32, Type.TENSOR_FLOAT16})


class Lifetime(IntEnum):
    """Where an operand's value comes from, or goes."""

    TEMPORARY = 0
    INPUT = 1
    OUTPUT = 2
    CONSTANT = 3
    OMITTED = 4


class Operand(Struct, array_like=True, frozen=True, gc=False):
    """A tensor or a scalar of a model, as the client declared it."""

    type: Type
    shape: tuple[int, ...] = ()
    """A size of 0 is unknown, and so is the rank of a tensor without dimensions."""
    scale: float = 0.0
    zero_point: int = 0
    lifetime: Lifetime = Lifetime.TEMPORARY
    channel_axis: int = 0
    channel_scales: bytes = b""
    value: bytes = b""


class Operation(Struct, array_like=True, frozen=True, gc=False):
    """An operation of a model, as the client declared it: its code and the indices of its operands."""

    code: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
