"""`tcp:HOST:PORT`: the route straight to adbd, with no adb server."""

import io
import socket
import stat
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from adb_shell import exceptions
from adb_shell.adb_device import AdbDevice
from adb_shell.auth.sign_cryptography import CryptographySigner
from adb_shell.transport.base_transport import BaseTransport

from harness.devices.adb import COMMAND_SECONDS, Route, Stream
from harness.errors import DeviceLost, InputError, LabError

_CONNECT_SECONDS = 10.0
_DRAIN_SECONDS = 0.2
_FOREVER = float("inf")
"""For adb-shell's own timeouts. The socket keeps the time instead, since it can differ for each read."""
_FAILURES = (
    OSError,
    KeyError,
    ValueError,
    struct.error,
    exceptions.AdbCommandFailureException,
    exceptions.AdbConnectionError,
    exceptions.InvalidChecksumError,
    exceptions.InvalidCommandError,
    exceptions.InvalidResponseError,
    exceptions.PushFailedError,
)


class _Socket(BaseTransport):  # type: ignore[misc]
    """The TCP connection for adb-shell.

    Its own class drops the rest of a short write, spins on a closed socket, and waits 40 ms for Nagle's algorithm.
    """

    def __init__(self, host: str, port: int) -> None:
        self._address = host, port
        self._socket: socket.socket | None = None

    def connect(self, transport_timeout_s: float | None) -> None:
        self._socket = socket.create_connection(self._address, _CONNECT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def open(self) -> socket.socket:
        if not self._socket:
            raise ConnectionError("the connection is closed")
        return self._socket

    def bulk_read(self, numbytes: int, transport_timeout_s: float | None) -> bytes:
        if data := self.open.recv(min(numbytes, 1 << 20)):
            return data
        raise ConnectionError("the device closed the connection")

    def bulk_write(self, data: bytes, transport_timeout_s: float | None) -> int:
        self.open.sendall(data)
        return len(data)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None


def _keys() -> list[CryptographySigner]:
    """The one that adb itself uses, so that a device that trusts this computer asks nothing."""
    path = Path.home() / ".android" / "adbkey"
    try:
        return [CryptographySigner(str(path))] if path.exists() else []
    except (OSError, ValueError, TypeError) as error:
        raise LabError(
            f"{path}: not a usable key pair ({error}). If only adbkey.pub is missing, write it with `adb pubkey`."
        ) from None


class TcpRoute(Route):
    """Reaches adbd over one TCP connection."""

    def __init__(self, spec: str) -> None:
        host, _, port = spec.removeprefix("tcp:").rpartition(":")
        if not (host and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 1 << 16):
            raise InputError(f"{spec}: not an address. Write tcp:HOST:PORT, as in tcp:192.168.1.20:5555.")
        self._spec, self._socket = spec, _Socket(host.strip("[]"), int(port))
        self._device = AdbDevice(self._socket, banner="nnapi-harness")

    def connect(self) -> None:
        asked: list[object] = []
        try:
            self._device.connect(_keys(), read_timeout_s=_FOREVER, auth_callback=asked.append)
        except exceptions.DeviceAuthError:
            raise LabError(
                f"{self._spec}: unauthorized, and there is no adb key. Make one with `adb keygen ~/.android/adbkey`."
            ) from None
        except _FAILURES as error:
            self.close()
            if asked:
                raise DeviceLost(
                    f"{self._spec}: unauthorized. Unlock the device and always allow this computer."
                ) from None
            raise DeviceLost(
                f"{self._spec}: cannot connect ({error}). Check the address, and run `adb tcpip 5555` over USB first. "
                "For paired wireless debugging, leave out 'tcp:'."
            ) from None

    def open(self, command: str) -> Stream:
        self._ensure_connected()
        return _TcpStream(self, self._device.streaming_shell(command, read_timeout_s=_FOREVER, decode=False))

    def send(self, data: bytes, path: str) -> None:
        self._ensure_connected()
        with self.link(COMMAND_SECONDS):
            self._device.push(io.BytesIO(data), path, st_mode=stat.S_IFREG | 0o755, read_timeout_s=_FOREVER)

    def close(self) -> None:
        self._device.close()

    def _ensure_connected(self) -> None:
        if not self._device.available:
            self.connect()

    @contextmanager
    def link(self, timeout: float) -> Iterator[None]:
        """Whatever interrupts an exchange leaves the connection in the middle of a packet, so it is dropped."""
        try:
            self._socket.open.settimeout(timeout)
            yield
        except _FAILURES as error:
            self.close()
            raise DeviceLost(f"{self._spec}: the link failed ({error}). Check the network.") from None
        except BaseException:
            self.close()
            raise


class _TcpStream:
    def __init__(self, route: TcpRoute, chunks: Iterator[bytes]) -> None:
        self._route, self._chunks, self._ended = route, filter(None, chunks), False

    def read(self, timeout: float) -> bytes:
        with self._route.link(timeout):
            chunk = next(self._chunks, b"")
        self._ended = not chunk
        return chunk

    def close(self) -> None:
        """adb-shell cannot hang up on one command, so one that does not end by itself costs the connection."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        with suppress(DeviceLost):
            while not self._ended and time.monotonic() < deadline:
                self.read(_DRAIN_SECONDS)
        if not self._ended:
            self._route.close()
        self._ended = True
