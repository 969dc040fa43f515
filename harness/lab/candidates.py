"""The devices that a host has for the lab. Each is reached as a Transport, on this host or another."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from harness.devices.discovery import attached, connect
from harness.devices.transport import Transport
from harness.errors import LabError
from harness.judge.record import DeviceState, LabDevice
from harness.lab.config import Config


@dataclass(frozen=True, slots=True)
class DeviceCandidate:
    """A device that the lab will try to open."""

    record: LabDevice
    connect: Callable[[], Transport] | None = None
    """None for one that is known to be missing."""

    @classmethod
    def missing(cls, name: str, reason: str, host: str = "") -> "DeviceCandidate":
        return cls(LabDevice(id=name, host=host, state=DeviceState.MISSING, reason=reason))


def local_candidates(config: Config) -> list[DeviceCandidate]:
    if config.settings.devices is None:
        return _attached()
    seen: Counter[str] = Counter()
    records = []
    for written in config.settings.devices:
        seen[written] += 1
        name = written if seen[written] == 1 else f"{written}#{seen[written]}"
        records.append(LabDevice(id=name, spec=config.locate_device(written)))
    return [DeviceCandidate(record, partial(connect, record.spec)) for record in records]


def _attached() -> list[DeviceCandidate]:
    """One that is offline or unauthorized is offered too: opening it says what is wrong."""
    try:
        serials = [device.serial for device in attached()]
    except LabError as error:
        return [DeviceCandidate.missing("adb", str(error))]
    candidates = [DeviceCandidate(LabDevice(id=s, spec=s, discovered=True), partial(connect, s)) for s in serials]
    return candidates or [
        DeviceCandidate.missing("adb", "No device is attached. Plug in a phone with USB debugging on.")
    ]
