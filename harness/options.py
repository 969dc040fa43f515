"""The options of a run: which cases, how the device runs them, and how they are judged."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec

from harness.arguments import checked
from harness.delegates import Delegate, target_name
from harness.errors import InputError

REFERENCE_ACCELERATOR = "nnapi-reference"
AUTO = "auto"

_Count = Annotated[int, msgspec.Meta(ge=0)]
MAX_JOBS = 32
Jobs = Annotated[int, msgspec.Meta(ge=1, le=MAX_JOBS)]


class Preference(StrEnum):
    """NNAPI's execution preference."""

    LOW_POWER = "low-power"
    FAST_SINGLE_ANSWER = "fast-single-answer"
    SUSTAINED_SPEED = "sustained-speed"


class Tolerance(StrEnum):
    """The set of limits that outputs are judged by."""

    DEFAULT = "default"
    ZIP = "zip"
    CTS = "cts"


class Backend(msgspec.Struct, frozen=True, kw_only=True):
    """How the runner executes a batch."""

    delegate: Delegate = Delegate.NNAPI
    accelerator: str = AUTO
    fp16: bool = False
    max_partitions: _Count = 0
    """0 is no limit."""
    preference: Preference | None = None
    compilation_cache: bool = False
    timeout: Annotated[float, msgspec.Meta(ge=0.01, le=86400)] = 30.0
    """Seconds for one case."""
    delegate_libraries: tuple[str, ...] = ()
    """Absolute paths on the host: an external delegate's library, then the libraries that it loads."""
    delegate_options: tuple[str, ...] = ()
    """An external delegate's options, each as KEY=VALUE."""

    @property
    def name(self) -> str:
        """The accelerator's part of a target's name."""
        if self.delegate.traits.has_accelerators:
            base = self.accelerator
        else:
            base = target_name(self.delegate, self.delegate_libraries, self.delegate_options)
        return base + ("+fp16" if self.fp16 else "")


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """Which cases a command takes."""

    inputs: tuple[str, ...] = ()
    """None, with no random graphs, means the built-in suite."""
    random: _Count = 0
    seed: _Count = 0
    include_disabled: bool = False
    shapes: dict[str, tuple[int, ...]] = {}
    """For a model's inputs of dynamic size, by name."""
    only: tuple[str, ...] = ()
    """Labels, with `*` as the wildcard, that narrow the inputs."""
    smoke: bool = False
    dtypes: tuple[str, ...] = ()
    failed_from: str | None = None
    shard: tuple[int, int] | None = None
    """(I, N), counted from 1."""

    @property
    def named(self) -> frozenset[str]:
        """The words that may each be one case's label."""
        return frozenset((*self.inputs, *self.only))

    @classmethod
    def of(cls, inputs: Sequence[str | Path | Selection]) -> Selection:
        """From INPUTs, or from a lone Selection."""
        if len(inputs) == 1 and isinstance(inputs[0], Selection):
            return checked(inputs[0], cls, "selection")
        if not all(isinstance(each, str | Path) for each in inputs):
            raise InputError("inputs: each must be a string or a path. Pass them one by one, or pass one Selection.")
        return cls(inputs=tuple(map(str, inputs)))


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """How cases are judged and how long a run keeps trying."""

    lists: str = "manifests"
    tolerance: Tolerance = Tolerance.DEFAULT
    strict: bool = False
    repeat: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1
    max_failures: Annotated[int, msgspec.Meta(ge=1)] | None = None
    reconnect: Annotated[float, msgspec.Meta(ge=0)] = 120.0
    """Seconds to wait for a lost device."""
    probe_seconds: Annotated[float, msgspec.Meta(ge=0, le=86400)] = 120.0
    """Seconds on each device for confirming the causes of new failures. 0 turns that off."""
    jobs: Jobs | None = None
    """Cases in flight on one accelerator. 1 is one case at a time on the whole device. None suits the device."""
