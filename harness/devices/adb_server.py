"""The route through the adb server, which owns USB and TLS pairing."""

import os
import re
import socket
import stat
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import adbutils

from harness.devices.adb import COMMAND_SECONDS, Route, Stream
from harness.errors import DeviceLost, LabError

READY = "device"

_SYNC_BYTES = 64 << 10
_PROBLEMS = {
    None: "not attached. Plug it in, turn on USB debugging, and look for it in `adb devices`.",
    "unauthorized": "unauthorized. Unlock the device and allow USB debugging from this computer.",
    "authorizing": "still authorizing. Allow USB debugging on the device, then try again.",
    "connecting": "still connecting. Try again in a moment.",
    "offline": "offline. Replug or restart the device, or run `adb reconnect offline`.",
    "no permissions": "no permissions on its USB device. Install Android's udev rules, join plugdev, and replug it.",
}
_FAILURES = (adbutils.AdbError, OSError, EOFError, ValueError, OverflowError, subprocess.SubprocessError)
_sync_header = struct.Struct("<4sI").pack


def problem_of(state: str | None) -> str:
    """Why a device in that state cannot be used, or nothing."""
    if state == READY:
        return ""
    return _PROBLEMS.get(state, f"in {state} mode. Boot it into Android, as with `adb reboot`.")


def _client() -> adbutils.AdbClient:
    """At the address that adb itself would use. adbutils knows only ANDROID_ADB_SERVER_HOST and _PORT."""
    host, port = os.environ.get("ANDROID_ADB_SERVER_ADDRESS"), None
    if address := os.environ.get("ADB_SERVER_SOCKET"):
        if not (found := re.fullmatch(r"tcp:(?:(.+):)?(\d+)", address)):
            raise LabError(f"ADB_SERVER_SOCKET={address}: only tcp:HOST:PORT can be used. Change it, or unset it.")
        host, port = found[1], int(found[2])
    return adbutils.AdbClient(host, port, socket_timeout=COMMAND_SECONDS)


def _request(*requests: str) -> adbutils.AdbConnection:
    """A connection on which the server has accepted each of these in turn."""
    connection = _client().make_connection()
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        # Else the end of each push waits 40 ms for Nagle's algorithm.
        connection.conn.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for request in requests:
            connection.send_command(request)
            connection.check_okay()
        on_failure.pop_all()
    return connection


def states() -> dict[str, str]:
    """By serial. Starts the server if none runs, as `adb devices` does."""
    try:
        with _request("host:devices") as connection:
            listing = connection.read_string_block()
    except _FAILURES as error:
        raise DeviceLost(
            f"adb: its server does not answer ({error}). Install Android's platform tools, and check `adb devices`."
        ) from None
    # adbutils' own list splits at spaces, which a wireless serial may have: "adb-X-y (2)._adb-tls-connect._tcp".
    return dict(re.findall(r"^(.+)\t(no permissions|\w+)", listing, re.MULTILINE))


@contextmanager
def _link(serial: str) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise DeviceLost(f"{serial}: the link failed ({error}). Check the cable or the network.") from None


class ServerRoute(Route):
    """Reaches the device with this serial through the adb server."""

    def __init__(self, serial: str) -> None:
        self._serial = serial

    def connect(self) -> None:
        serial, state = self._serial, states().get(self._serial)
        if state in (None, "offline") and re.fullmatch(r".+:\d+", serial):
            # By itself the server retries a network device only every 10 s, and in the end forgets it.
            with _link(serial):
                _client().disconnect(serial)
                answer = _client().connect(serial)
            if (state := states().get(serial)) is None:
                raise DeviceLost(
                    f"{serial}: {answer.strip()[:200]}. Check the address. "
                    "Wireless debugging needs `adb pair` first, and takes a new port each time that it starts."
                )
        if problem := problem_of(state):
            raise DeviceLost(f"{serial}: {problem}")

    def open(self, command: str) -> Stream:
        return _ServerStream(self._serial, self._service(f"exec:{command}"))

    def send(self, data: bytes, path: str) -> None:
        """adbutils' own push drops the rest of a short write, which a link slower than the host can cause."""
        connection = self._service("sync:")
        with _link(self._serial), closing(connection.conn) as link:
            target = f"{path},{stat.S_IFREG | 0o755}".encode()
            link.sendall(_sync_header(b"SEND", len(target)) + target)
            for start in range(0, len(data), _SYNC_BYTES):
                chunk = data[start : start + _SYNC_BYTES]
                link.sendall(_sync_header(b"DATA", len(chunk)) + chunk)
            link.sendall(_sync_header(b"DONE", int(time.time())))
            if not connection.read_exact(8).startswith(b"OKAY"):
                raise adbutils.AdbError("adbd refused the file")

    def close(self) -> None:
        """Each command has a connection of its own."""

    def _service(self, name: str) -> adbutils.AdbConnection:
        with _link(self._serial):
            return _request(f"host:transport:{self._serial}", name)


class _ServerStream:
    def __init__(self, serial: str, connection: adbutils.AdbConnection) -> None:
        self._serial, self._socket = serial, connection.conn

    def read(self, timeout: float) -> bytes:
        with _link(self._serial):
            self._socket.settimeout(timeout)
            return self._socket.recv(1 << 20)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake a reader.
        self._socket.close()
