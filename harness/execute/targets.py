"""Which targets a device offers to a run."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.delegates import check_settings
from harness.devices.device import Device
from harness.devices.support import ask
from harness.errors import InputError
from harness.graph.model import DType
from harness.judge.record import Target
from harness.lists.expectations import vanished
from harness.options import AUTO, REFERENCE_ACCELERATOR, Backend


def choose_targets(device: Device, backend: Backend, accelerators: Sequence[str] = ()) -> list[Target]:
    """By default, every accelerator but Android's own CPU code. Raises, with the remedy, for one that cannot run."""
    check_settings(backend.delegate, backend.delegate_libraries, backend.delegate_options)
    if not backend.delegate.traits.has_accelerators:
        if accelerators:
            raise InputError(f"--accelerator: --delegate {backend.delegate} has no accelerators. Drop one of the two.")
        accelerators = [AUTO]
    offered = [found.name for found in device.info.accelerators if found.name != REFERENCE_ACCELERATOR]
    named = [] if backend.accelerator == AUTO else [backend.accelerator]
    backends = [
        replace(backend, accelerator=name) for name in dict.fromkeys(accelerators or named or offered or [AUTO])
    ]
    for each in backends:
        device.require(each)
    return [_target(device, each) for each in backends]


def _target(device: Device, backend: Backend) -> Target:
    """An accelerator that has only fp16 declines float32 unless fp16 is allowed, so no float case would test it."""
    may_need_fp16 = backend.delegate.traits.has_accelerators and not backend.fp16
    if may_need_fp16 and (answer := ask(device, backend, DType.FLOAT32)) and answer.relaxed:
        return Target(device.info, replace(backend, fp16=True), relaxed=True)
    return Target(device.info, backend, device.driver(backend))


def vanished_problems(lists: Path, targets: Sequence[Target]) -> list[str]:
    devices = dict.fromkeys(target.device for target in targets if target.backend.delegate.traits.has_accelerators)
    return [
        f"{device.name}/{name}: it has lists in {lists}, but the device no longer offers it. "
        "Find out why, or delete those lists."
        for device in devices
        for name in vanished(lists, device)
    ]


def check_unchanged(device: Device, targets: Sequence[Target]) -> None:
    """One run must not mix the results of two builds."""
    before, info = targets[0].device, device.info
    for what, old, new in (
        ("build", (before.name, before.fingerprint), (info.name, info.fingerprint)),
        ("drivers", before.accelerators, info.accelerators),
        ("TFLite runtime", before.runtime, info.runtime),
        ("delegate library or OpenCL device", targets[0].driver, device.driver(targets[0].backend)),
    ):
        if old != new:
            raise InputError(f"{info.spec}: the run began with another {what}. Start a new run.")
