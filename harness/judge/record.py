"""The identity of devices, targets and runs, as run.json stores it."""

from __future__ import annotations

from enum import StrEnum

import msgspec

from harness.options import Backend, Policy, Selection

FORMAT_VERSION = 2


class DeviceKind(StrEnum):
    """What the cases ran on. Reports name it, so that no other kind is taken for a phone."""

    PHONE = "phone"
    EMULATOR = "emulator"
    QEMU = "qemu"
    VIRTUAL = "virtual"

    @property
    def label(self) -> str:
        return _KIND_LABELS[self]


_KIND_LABELS = {
    DeviceKind.PHONE: "a phone",
    DeviceKind.EMULATOR: "an emulator",
    DeviceKind.QEMU: "Android under qemu",
    DeviceKind.VIRTUAL: "the virtual device",
}


class Accelerator(msgspec.Struct, frozen=True):
    """An NNAPI driver, as its device describes it."""

    name: str
    version: str = ""
    type: str = ""
    feature_level: int = 0


class DeviceInfo(msgspec.Struct, frozen=True, kw_only=True):
    """A device's identity, build and accelerators."""

    spec: str
    """What `--device` takes to reach it."""
    kind: DeviceKind
    name: str
    """ro.product.device, which names its lists. A lab adds `+SUFFIX` to tell apart those that are not identical."""
    model: str = ""
    fingerprint: str = ""
    api: int = 0
    abi: str = ""
    runtime: str = ""
    """The version of the TFLite that runs on it."""
    accelerators: tuple[Accelerator, ...] = ()
    warnings: tuple[str, ...] = ()


class Target(msgspec.Struct, frozen=True):
    """One accelerator or delegate of one device. Results and lists belong to a target."""

    device: DeviceInfo
    backend: Backend
    driver: str = ""
    """What a delegate without accelerators computes on: the OpenCL device, or an external library and its digest."""
    relaxed: bool = False
    """The run allowed fp16 without being asked, because the accelerator takes float32 in no other way."""

    @property
    def name(self) -> str:
        """`<device>/<accelerator>`, as in results.jsonl."""
        return f"{self.device.name}/{self.backend.name}"

    @property
    def requested(self) -> Backend:
        """The backend as the run's options gave it."""
        return msgspec.structs.replace(self.backend, fp16=False) if self.relaxed else self.backend


class DeviceState(StrEnum):
    """Whether a lab could use a device."""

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
    """The device's part of its targets' names, which identical devices share."""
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
    """What run.json stores: a run's options, its targets, and how it ended."""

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
    selection_digest: str = ""
    """Of the labels and files of all shards' cases, in order. Format 1 has none."""
    random_version: int = 1
    """The version of the generator of its random graphs."""
    problems: tuple[str, ...] = ()
    """What fails the run apart from any case: for example, an accelerator has vanished, or nothing ran."""
    stopped: tuple[str, ...] = ()
    """Why some cases were not run."""
    night: Night | None = None
