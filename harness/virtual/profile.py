"""A profile: what kind of virtual device it is, and the defects planted in its driver."""

import hashlib
from enum import StrEnum
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

LATEST_FEATURE_LEVEL = 1000008
ANY_OPERATION = "*"
MAX_ACCELERATORS = 7
"""A set of accelerators travels as one byte, and nnapi-reference takes one bit of it."""

FeatureLevel = Literal[27, 28, 29, 30, 31, 1000006, 1000007, 1000008]
TypeName = Literal["float32", "float16", "int32", "int16", "uint16", "int8", "uint8", "bool"]
Positive = Annotated[int, Meta(ge=1)]

_DEVICE_TYPES = {"other": 1, "cpu": 2, "gpu": 3, "accelerator": 4}
"""NNAPI's ANEURALNETWORKS_DEVICE_* codes."""


class Accelerator(StrEnum):
    """The names of the two accelerators of a device whose profile lists none."""

    NPU = "virtual-npu"
    REFERENCE = "nnapi-reference"


class Arithmetic(StrEnum):
    """The number formats that an accelerator computes in."""

    FULL = "full"
    FP16 = "fp16"
    RELAXED = "relaxed"
    EIGHT_BIT = "8-bit"


class Rounding(StrEnum):
    """How an accelerator rounds a quantized result."""

    HALF_EVEN = "half-even"
    HALF_AWAY = "half-away"
    DOWN = "down"


class Effect(StrEnum):
    """What a defect does."""

    SCALE = "scale"
    OFFSET = "offset"
    INEXACT = "inexact"
    NAN = "nan"
    UNWRITTEN = "unwritten"
    UNSUPPORTED = "unsupported"
    COMPILE_ERROR = "compile_error"
    COMPILE_DELAY = "compile_delay"
    DEAD_OBJECT = "dead_object"
    CRASH = "crash"
    HANG = "hang"
    DELAY = "delay"


class Stage(StrEnum):
    """When a defect acts."""

    COMPILE = "compile"
    EXECUTE = "execute"


COMPILE_EFFECTS = (Effect.UNSUPPORTED, Effect.COMPILE_ERROR, Effect.COMPILE_DELAY)
EFFECTS_OF_BOTH_STAGES = (Effect.DEAD_OBJECT, Effect.CRASH, Effect.HANG)
AMOUNTS = {
    Effect.SCALE: "the factor",
    Effect.OFFSET: "what to add",
    Effect.INEXACT: "in steps",
    Effect.DELAY: "in seconds",
    Effect.COMPILE_DELAY: "in seconds",
}
"""The effects that need an amount, and what it means."""


class Condition(Struct, frozen=True):
    """Limits a defect to operations of one kind. It applies to the last operation of a chain. None holds for all."""

    dtype: TypeName | None = None
    rank: Positive | None = None
    stride: int | None = None
    broadcast: bool | None = None
    cached: bool | None = None


class PythonFile(Struct, frozen=True):
    """A file of defects as it was when the profile was read, so that an edit cannot change a running driver."""

    path: str
    source: str
    directory: str
    """The caller's working directory."""


class Defect(Struct, frozen=True):
    """A fault planted in the driver: an effect on some operations, or a Python function."""

    ops: Annotated[tuple[str, ...], Meta(min_length=1)] = (ANY_OPERATION,)
    effect: Effect | None = None
    amount: float | None = None
    when: Condition = Condition()
    probability: Annotated[float, Meta(ge=0, le=1)] = 1.0
    accelerators: Annotated[tuple[str, ...], Meta(min_length=1)] = (Accelerator.NPU,)
    stage: Stage | None = None
    python: str | None = None
    file: PythonFile | None = None
    """The file that `python` names. Reading the profile fills it in."""

    @property
    def acts_on_compilation(self) -> bool:
        return self.stage is Stage.COMPILE or self.effect in COMPILE_EFFECTS

    @property
    def function_name(self) -> str:
        return (self.python or "").rpartition(":")[2].strip()


class Support(Struct, frozen=True):
    """Operations that an accelerator takes, and the limits within which it takes them. None is no limit."""

    ops: tuple[str, ...] = (ANY_OPERATION,)
    dtypes: tuple[TypeName, ...] | None = None
    max_rank: Positive | None = None
    max_stride: Positive | None = None
    broadcast: bool = True


class AcceleratorProfile(Struct, frozen=True):
    """One accelerator of a device. What is None comes from the top of the profile."""

    name: str
    type: Literal["accelerator", "gpu", "cpu", "other"] = "accelerator"
    arithmetic: Arithmetic | None = None
    rounding: Rounding | None = None
    feature_level: FeatureLevel | None = None
    supports: tuple[Support, ...] = (Support(),)


class Profile(Struct, frozen=True):
    """Describes a virtual device: its Android version, its accelerators and their defects."""

    name: str = "virtual"
    api_level: Annotated[int, Meta(ge=27, le=99)] = 34
    feature_level: FeatureLevel = 1000008
    arithmetic: Arithmetic = Arithmetic.FULL
    defects: tuple[Defect, ...] = msgspec.field(default=(), name="defect")
    rounding: Rounding | None = None
    listed_accelerators: Annotated[tuple[AcceleratorProfile, ...], Meta(max_length=MAX_ACCELERATORS)] | None = (
        msgspec.field(default=None, name="accelerator")
    )

    @property
    def runtime_level(self) -> int:
        """NNAPI's own feature level. Up to Android 12 a feature level is an API level."""
        return self.api_level if self.api_level <= 31 else LATEST_FEATURE_LEVEL

    @property
    def accelerators(self) -> list[AcceleratorProfile]:
        """All of them with every setting filled in, in NNAPI's order of preference. nnapi-reference is the last."""
        listed = self.listed_accelerators
        if listed is None:
            listed = (AcceleratorProfile(Accelerator.NPU),)
        completed = [
            msgspec.structs.replace(
                each,
                arithmetic=each.arithmetic or self.arithmetic,
                rounding=each.rounding or self.rounding,
                feature_level=min(each.feature_level or self.feature_level, self.runtime_level),
            )
            for each in listed
        ]
        reference = AcceleratorProfile(Accelerator.REFERENCE, "cpu", Arithmetic.FULL)
        return [*completed, msgspec.structs.replace(reference, feature_level=self.runtime_level)]

    @property
    def driver_version(self) -> str:
        """A hash of the profile and of the content of its Python files, wherever they lie."""
        table: dict[str, Any] = msgspec.to_builtins(self)
        # Stored runs hold versions from before these keys existed, so an unused one must not count.
        _drop_unset(table, "rounding", "accelerator")
        for defect, entry in zip(self.defects, table["defect"], strict=True):
            _drop_unset(entry, "stage", "python", "file")
            if defect.file:
                entry.update(python=defect.function_name, file=defect.file.source)
        return hashlib.sha256(msgspec.json.encode(table)).hexdigest()[:12]

    @property
    def environment(self) -> dict[str, str]:
        """What libneuralnetworks.so needs to know of the profile. device/virtual/device.c reads it."""
        devices = [f"{each.name} {_DEVICE_TYPES[each.type]} {each.feature_level}" for each in self.accelerators]
        return {
            "NNAPI_VIRTUAL_VERSION": self.driver_version,
            "NNAPI_VIRTUAL_DEVICES": " ".join(devices),
            "NNAPI_VIRTUAL_RUNTIME_LEVEL": str(self.runtime_level),
        }


def _drop_unset(table: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if table[key] is None:
            del table[key]
