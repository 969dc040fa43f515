"""The identity of devices, targets and runs, as run.json stores it."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec

from harness.arguments import checked
from harness.errors import InputError

FORMAT_VERSION = 1
REFERENCE_ACCELERATOR = "nnapi-reference"
AUTO = "auto"

_Count = Annotated[int, msgspec.Meta(ge=0)]


class Delegate(StrEnum):
    NNAPI = "nnapi"
    XNNPACK = "xnnpack"
    GPU = "gpu"
    CPU = "cpu"
    """No delegate: the device's own TFLite kernels."""


class Preference(StrEnum):
    LOW_POWER = "low-power"
    FAST_SINGLE_ANSWER = "fast-single-answer"
    SUSTAINED_SPEED = "sustained-speed"


class Tolerance(StrEnum):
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

    @property
    def name(self) -> str:
        """The accelerator's part of a target's name."""
        base = self.accelerator if self.delegate is Delegate.NNAPI else f"delegate-{self.delegate}"
        return base + ("+fp16" if self.fp16 else "")


class Accelerator(msgspec.Struct, frozen=True):
    name: str
    version: str = ""
    type: str = ""
    feature_level: int = 0


class DeviceInfo(msgspec.Struct, frozen=True, kw_only=True):
    spec: str
    """What `--device` takes to reach it."""
    kind: str
    """phone, emulator, qemu or virtual."""
    name: str
    """ro.product.device, which names its lists. A lab adds `+SUFFIX` to tell apart those that are not twins."""
    model: str = ""
    fingerprint: str = ""
    api: int = 0
    abi: str = ""
    runtime: str = ""
    """The version of the TFLite that runs on it."""
    accelerators: tuple[Accelerator, ...] = ()
    warnings: tuple[str, ...] = ()


class Target(msgspec.Struct, frozen=True):
    device: DeviceInfo
    backend: Backend

    @property
    def name(self) -> str:
        """`<device>/<accelerator>`, as in results.jsonl."""
        return f"{self.device.name}/{self.backend.name}"


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """Which cases."""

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


class DeviceState(StrEnum):
    PRESENT = "present"
    SET_ASIDE = "set-aside"
    MISSING = "missing"


class LabDevice(msgspec.Struct, kw_only=True):
    """One physical device in one night."""

    id: str
    """As the config writes it, behind `WORKER/` if it is on another host. Results name it so."""
    spec: str = ""
    """What `--device` takes on its own host."""
    host: str = ""
    name: str = ""
    """The device's part of its targets' names, which its twins share."""
    discovered: bool = False
    """No config lists it: it was found attached."""
    state: DeviceState = DeviceState.PRESENT
    reason: str = ""
    """Why it is missing or set aside."""
    events: list[str] = []
    """Waits, reboots and the like, each with its time."""


class Night(msgspec.Struct, kw_only=True):
    """What `lab` adds to run.json."""

    name: str
    config: str
    """The config's file name."""
    devices: list[LabDevice] = []
    ended: bool = False
    """The lab did all that it could, even if cases remain. False after an interruption."""


class RunInfo(msgspec.Struct, kw_only=True):
    """run.json."""

    format: int = FORMAT_VERSION
    command: tuple[str, ...] = ()
    directory: str = ""
    """The working directory that the selection's paths are relative to."""
    started: str
    finished: str | None = None
    """None while cases remain."""
    versions: dict[str, str] = {}
    runtime: str | None = None
    """The user's own AAR."""
    selection: Selection = msgspec.field(default_factory=Selection)
    policy: Policy = Policy()
    targets: tuple[Target, ...] = ()
    cases: int = 0
    """How many were selected."""
    problems: tuple[str, ...] = ()
    """What fails the run apart from any case: a vanished accelerator, a target that ran nothing."""
    stopped: tuple[str, ...] = ()
    """Why some cases were not run."""
    night: Night | None = None
