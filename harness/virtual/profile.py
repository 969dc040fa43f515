"""A profile: what kind of virtual device it is, and the defects planted in its driver."""

import hashlib
from enum import StrEnum
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

LATEST_FEATURE_LEVEL = 1000008
ANY_OPERATION = "*"


class Accelerator(StrEnum):
    NPU = "virtual-npu"
    REFERENCE = "nnapi-reference"


class Arithmetic(StrEnum):
    FULL = "full"
    FP16 = "fp16"
    EIGHT_BIT = "8-bit"


class Effect(StrEnum):
    SCALE = "scale"
    OFFSET = "offset"
    NAN = "nan"
    UNWRITTEN = "unwritten"
    UNSUPPORTED = "unsupported"
    COMPILE_ERROR = "compile_error"
    DEAD_OBJECT = "dead_object"
    CRASH = "crash"
    HANG = "hang"
    DELAY = "delay"


class Condition(Struct, frozen=True):
    """Of the last operation of a chain. None holds for all."""

    dtype: Literal["float32", "float16", "int32", "int16", "uint16", "int8", "uint8", "bool"] | None = None
    rank: Annotated[int, Meta(ge=1)] | None = None
    stride: int | None = None
    broadcast: bool | None = None
    cached: bool | None = None


class Defect(Struct, frozen=True):
    ops: Annotated[tuple[str, ...], Meta(min_length=1)]
    effect: Effect
    amount: float | None = None
    when: Condition = Condition()
    probability: Annotated[float, Meta(ge=0, le=1)] = 1.0
    accelerators: Annotated[tuple[Accelerator, ...], Meta(min_length=1)] = (Accelerator.NPU,)


class Profile(Struct, frozen=True):
    name: str = "virtual"
    api_level: Annotated[int, Meta(ge=27, le=99)] = 34
    feature_level: Literal[27, 28, 29, 30, 31, 1000006, 1000007, 1000008] = 1000008
    arithmetic: Arithmetic = Arithmetic.FULL
    defects: tuple[Defect, ...] = msgspec.field(default=(), name="defect")

    @property
    def runtime_level(self) -> int:
        """Up to Android 12 a feature level is an API level."""
        return self.api_level if self.api_level <= 31 else LATEST_FEATURE_LEVEL

    @property
    def npu_level(self) -> int:
        return min(self.feature_level, self.runtime_level)

    @property
    def driver_version(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:12]
