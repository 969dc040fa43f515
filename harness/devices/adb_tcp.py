"""`tcp:HOST:PORT`: the route straight to adbd, with no adb server."""

import io
import socket
import stat
import struct
import threading
import time
from collections.abc import Callable, Iterator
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
        self.shut_down()
        if self._socket:
            self._socket.close()
        self._socket = None

    def shut_down(self) -> None:
        """Wakes a thread that is reading."""
        with suppress(OSError):
            self.open.shutdown(socket.SHUT_RDWR)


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
    """Reaches adbd over TCP. Commands that run at once each have a connection, since hanging up on one costs it."""

    def __init__(self, spec: str) -> None:
        host, _, port = spec.removeprefix("tcp:").rpartition(":")
        if not (host and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 1 << 16):
            raise InputError(f"{spec}: not an address. Write tcp:HOST:PORT, as in tcp:192.168.1.20:5555.")
        self._spec, self._address = spec, (host.strip("[]"), int(port))
        self._idle: list[_Connection] = []

    def connect(self) -> None:
        self.close()
        self._idle.append(self._take())

    def open(self, command: str) -> Stream:
        return _TcpStream(self._take(), command, self._idle.append)

    def send(self, data: bytes, path: str) -> None:
        connection = self._take()
        with connection.link(COMMAND_SECONDS):
            connection.device.push(io.BytesIO(data), path, st_mode=stat.S_IFREG | 0o755, read_timeout_s=_FOREVER)
        self._idle.append(connection)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().device.close()

    def _take(self) -> "_Connection":
        with suppress(IndexError):
            return self._idle.pop()
        return _Connection(self._spec, _Socket(*self._address))


class _Connection:
    def __init__(self, spec: str, link: _Socket) -> None:
        self._spec, self.socket = spec, link
        self.device = AdbDevice(link, banner="nnapi-harness")
        asked: list[object] = []
        try:
            self.device.connect(_keys(), read_timeout_s=_FOREVER, auth_callback=asked.append)
        except exceptions.DeviceAuthError:
            raise LabError(
                f"{self._spec}: unauthorized, and there is no adb key. Make one with `adb keygen ~/.android/adbkey`."
            ) from None
        except _FAILURES as error:
            self.device.close()
            if asked:
                raise DeviceLost(
                    f"{self._spec}: unauthorized. Unlock the device and always allow this computer."
                ) from None
            raise DeviceLost(
                f"{self._spec}: cannot connect ({error}). Check the address, and run `adb tcpip 5555` over USB first. "
                "For paired wireless debugging, leave out 'tcp:'."
            ) from None

    @contextmanager
    def link(self, timeout: float) -> Iterator[None]:
        """Whatever interrupts an exchange leaves the connection in the middle of a packet, so it is dropped."""
        try:
            self.socket.open.settimeout(timeout)
            yield
        except _FAILURES as error:
            self.device.close()
            raise DeviceLost(f"{self._spec}: the link failed ({error}). Check the network.") from None
        except BaseException:
            self.device.close()
            raise


class _TcpStream:
    def __init__(self, connection: _Connection, command: str, give_back: Callable[[_Connection], None]) -> None:
        self._connection, self._give_back = connection, give_back
        self._chunks = filter(None, connection.device.streaming_shell(command, read_timeout_s=_FOREVER, decode=False))
        self._ended = self._closed = False
        self._reading = threading.RLock()

    def read(self, timeout: float) -> bytes:
        with self._reading:
            if self._closed:
                return b""
            with self._connection.link(timeout):
                chunk: bytes = next(self._chunks, b"")
            self._ended = not chunk
            return chunk

    def close(self) -> None:
        """adb-shell cannot hang up on one command, so one that does not end by itself costs the connection."""
        if was_reading := not self._reading.acquire(timeout=_DRAIN_SECONDS):
            self._connection.socket.shut_down()
            self._reading.acquire()
        try:
            if not self._closed:
                self._drain()
                self._closed = True
                if self._ended and not was_reading:
                    self._give_back(self._connection)
                else:
                    self._connection.device.close()
        finally:
            self._reading.release()

    def _drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        with suppress(DeviceLost):
            while not self._ended and time.monotonic() < deadline:
                self.read(_DRAIN_SECONDS)
