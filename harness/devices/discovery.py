"""From what `--device` takes, or from nothing, to a transport. Each route is imported only when it is used."""

import os
import sys
from dataclasses import dataclass

from harness.devices.adb import AdbTransport
from harness.devices.transport import Transport
from harness.errors import InputError, LabError


@dataclass(frozen=True, slots=True)
class Attached:
    """A device that the adb server lists."""

    serial: str
    state: str
    """As in `adb devices`."""
    problem: str
    """Why it cannot be used and what to do, or nothing."""


def attached() -> list[Attached]:
    """What the adb server knows of, usable or not."""
    from harness.devices.adb_server import problem_of, states

    return [Attached(serial, state, problem_of(state)) for serial, state in sorted(states().items())]


def no_device() -> LabError:
    hint = " To try without a phone, pass --device virtual." if sys.platform == "linux" else ""
    return LabError(
        f"No device is attached. Plug in a phone with USB debugging on, or pass --device tcp:HOST:PORT.{hint}"
    )


def connect(spec: str | None) -> Transport:
    if spec is None:
        return _through_server(os.environ.get("ANDROID_SERIAL", "").strip() or _only_serial())
    if not (spec := spec.strip()):
        raise InputError("--device: it is empty. Give a serial from `nnapi-harness devices`, or leave the option out.")
    kind, _, rest = spec.partition(":")
    if kind == "virtual":
        from harness.devices.virtual import open_virtual

        return open_virtual(spec)
    if kind == "qemu":
        from harness.devices.qemu import open_qemu

        return open_qemu(rest)
    if kind == "tcp":
        from harness.devices.adb_tcp import TcpRoute

        return AdbTransport(spec, TcpRoute(spec))
    return _through_server(spec)


def _through_server(serial: str) -> Transport:
    from harness.devices.adb_server import ServerRoute

    return AdbTransport(serial, ServerRoute(serial))


def _only_serial() -> str:
    serials = [device.serial for device in attached()]
    if not serials:
        raise no_device()
    if len(serials) > 1:
        raise InputError(
            f"Several devices are attached: {', '.join(serials)}. Pick one with --device or ANDROID_SERIAL."
        )
    return serials[0]
