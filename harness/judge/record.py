"""The identity of devices, targets and runs, as run.json stores it."""

from __future__ import annotations

from enum import StrEnum

import msgspec

from harness.options import Backend, Policy, Selection

FORMAT_VERSION = 2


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
