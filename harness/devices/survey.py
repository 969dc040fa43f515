"""What `devices` reports: each device with its accelerators, or why it cannot be used."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import msgspec

from harness.devices.device import Device, open_device
from harness.devices.discovery import attached
from harness.devices.lock import DeviceBusy
from harness.devices.probes import OPERATORS
from harness.devices.support import ask
from harness.errors import LabError
from harness.graph.model import DType
from harness.judge.record import DeviceInfo
from harness.options import AUTO, REFERENCE_ACCELERATOR, Backend

RELAXED = "floats only relaxed to fp16"
_TYPES = (DType.FLOAT32, DType.UINT8, DType.INT8)


class Check(msgspec.Struct, frozen=True):
    """Which numbers one accelerator takes. It is `ok` unless it failed on a tiny case that it took."""

    accelerator: str
    ok: bool
    message: str
    takes: tuple[str, ...] = ()


class Status(msgspec.Struct, frozen=True):
    """What `devices` found out about one device."""

    spec: str
    info: DeviceInfo | None = None
    problem: str = ""
    """Why it cannot be used, and what to do."""
    checks: tuple[Check, ...] = ()


def survey(spec: str | None = None, *, check: bool = False, runtime: Path | None = None) -> list[Status]:
    """One device, or all that are attached. `check` also runs tiny cases on each accelerator."""
    specs = [spec] if spec is not None else [device.serial for device in attached()]
    look = partial(_status, check=check, runtime=runtime)
    with ThreadPoolExecutor() as threads:
        first_looks = list(threads.map(look, specs))
    # A phone that is attached by both USB and Wi-Fi has two serials, and was held by the look at the other.
    statuses = []
    for status, busy in first_looks:
        if busy and len(specs) > 1:
            status, _ = look(status.spec)
        statuses.append(status)
    return statuses


def _status(spec: str, check: bool, runtime: Path | None) -> tuple[Status, bool]:
    """The status, and whether another run holds the device."""
    info = None
    try:
        with open_device(spec, runtime) as device:
            info = device.info
            return Status(spec, info, checks=_checks(device) if check else ()), False
    except LabError as error:
        return Status(spec, info, problem=str(error)), isinstance(error, DeviceBusy)


def _checks(device: Device) -> tuple[Check, ...]:
    """One accelerator that takes nothing is usual. A device on which none takes anything cannot be tested."""
    device.require(Backend())
    checks = [_check(device, name) for name in [found.name for found in device.info.accelerators] or [AUTO]]
    is_testable = any(check.takes for check in checks if check.accelerator != REFERENCE_ACCELERATOR)
    return tuple(check if is_testable or check.takes else msgspec.structs.replace(check, ok=False) for check in checks)


def _check(device: Device, accelerator: str) -> Check:
    asked = (ask(device, Backend(accelerator=accelerator), dtype) for dtype in _TYPES)
    answers = [answer for answer in asked if answer]
    takes = tuple(RELAXED if answer.relaxed else str(answer.dtype) for answer in answers)
    if faults := [answer.fault for answer in answers if answer.fault]:
        return Check(accelerator, False, "; ".join(faults), takes)
    if not takes:
        return Check(accelerator, True, f"takes nothing: it declined {', '.join(OPERATORS)} in every type")
    remark = f". `run` tests it as {accelerator}+fp16" if RELAXED in takes else ""
    return Check(accelerator, True, f"takes {', '.join(takes)}{remark}", takes)


def describe(status: Status) -> Iterator[str]:
    """Lines for a terminal."""
    info, problem = status.info, status.problem.removeprefix(f"{status.spec}: ")
    yield status.spec
    if info:
        facts = info.kind, info.model, f"API {info.api}" if info.api else "", info.abi, f"TFLite {info.runtime}"
        yield f"  {info.name}: {', '.join(filter(None, facts))}"
        for found in info.accelerators:
            yield f"  accelerator {found.name}: {found.type}, {_feature_level(found.feature_level)}, {found.version}"
        yield from (f"  warning: {warning}" for warning in info.warnings if warning != problem)
    for check in status.checks:
        yield f"  {'ok' if check.ok else 'FAILED'} {check.accelerator}: {check.message}"
    if problem:
        yield f"  cannot be used: {problem}"


def _feature_level(code: int) -> str:
    """The first five have the number of their API level as their code, and later ones count from a million."""
    if 27 <= code <= 31:
        return f"feature level {code - 26}"
    if code > 1_000_000:
        return f"feature level {code - 1_000_000}"
    return f"feature level code {code}"  # nnapi-reference may give 1000.
