"""The route through the adb server, which owns USB and TLS pairing."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import adbutils

from harness.devices.adb import COMMAND_SECONDS, Route, Stream
from harness.errors import DeviceLost

READY = "device"

_PROBLEMS = {
    None: "not attached. Plug it in, turn on USB debugging, and look for it in `adb devices`.",
    "unauthorized": "unauthorized. Unlock the device and allow USB debugging from this computer.",
    "authorizing": "still authorizing. Allow USB debugging on the device, then try again.",
    "connecting": "still connecting. Try again in a moment.",
    "offline": "offline. Replug or restart the device, or run `adb reconnect offline`.",
    "no permissions": "no permissions on its USB device. Install Android's udev rules, join plugdev, and replug it.",
}
# adbutils asserts on some answers, and unpacks others without checking their length.
_FAILURES = (adbutils.AdbError, OSError, EOFError, AssertionError, ValueError, subprocess.SubprocessError)


def problem_of(state: str | None) -> str:
    """Why a device in that state cannot be used, or nothing."""
    if state == READY:
        return ""
    return _PROBLEMS.get(state, f"in {state} mode. Boot it into Android, as with `adb reboot`.")


def _client() -> adbutils.AdbClient:
    return adbutils.AdbClient(socket_timeout=COMMAND_SECONDS)


def states() -> dict[str, str]:
    """By serial. Starts the server if none runs, as `adb devices` does."""
    try:
        listed = _client().list()
    except _FAILURES as error:
        raise DeviceLost(
            f"adb: its server does not answer ({error}). Install Android's platform tools, and check `adb devices`."
        ) from None
    # adbutils keeps only the first word of a state.
    return {device.serial: "no permissions" if device.state == "no" else device.state for device in listed}


@contextmanager
def _link(serial: str) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise DeviceLost(f"{serial}: the link failed ({error}). Check the cable or the network.") from None


class ServerRoute(Route):
    def __init__(self, serial: str) -> None:
        self._serial = serial

    def connect(self) -> None:
        serial, state = self._serial, states().get(self._serial)
        if state in (None, "offline") and re.fullmatch(r".+:\d+", serial):
            # By itself the server retries a network device only every 10 s, and in the end forgets it.
            with _link(serial):
                _client().disconnect(serial)
                _client().connect(serial)
            state = states().get(serial)
        if problem := problem_of(state):
            raise DeviceLost(f"{serial}: {problem}")

    def open(self, command: str) -> Stream:
        with _link(self._serial), ExitStack() as on_failure:
            connection = _client().device(self._serial).open_transport(timeout=COMMAND_SECONDS)
            on_failure.callback(connection.close)
            connection.send_command(f"exec:{command}")
            connection.check_okay()
            on_failure.pop_all()
        return _ServerStream(self._serial, connection)

    def send(self, data: bytes, path: str) -> None:
        with _link(self._serial):
            _client().device(self._serial).sync.push(data, path, mode=0o755)

    def close(self) -> None:
        """Each command has a connection of its own."""


class _ServerStream:
    def __init__(self, serial: str, connection: adbutils.AdbConnection) -> None:
        self._serial, self._socket = serial, connection.conn

    def read(self, timeout: float) -> bytes:
        with _link(self._serial):
            self._socket.settimeout(timeout)
            return self._socket.recv(1 << 20)

    def close(self) -> None:
        self._socket.close()
