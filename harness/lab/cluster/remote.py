"""A device on another host."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import Client

from harness.devices.transport import Capacity, Health, Process, Transport
from harness.errors import DeviceLost, HarnessError
from harness.lab.cluster.nodes import resource
from harness.lab.cluster.remote_host import serve_call

_PIECE_BYTES = 4 << 20
"""Dask holds several copies of a call, and sends no other device's call meanwhile."""
_FETCH_SECONDS = 30.0
"""For a reply that is ready. Dask would try for ever to fetch it from a worker that it cannot connect back to."""


class RemoteCaller:
    """Calls the methods of a worker's device, or of the worker itself. Dask routes each call by its resource."""

    def __init__(self, client: Client, worker: str, device: str = "") -> None:
        self._client, self._worker, self._device = client, worker, device
        self.down = False

    def __call__(self, method: str, *arguments: object) -> Any:
        request = pickle.dumps((self._device, method, arguments))
        resources = {resource(self._worker, self._device): 1}
        try:
            future = self._client.submit(serve_call, request, resources=resources, pure=False)
            future.exception()  # Waits for the call to end.
            reply = pickle.loads(future.result(_FETCH_SECONDS))
        except (Exception, CancelledError) as error:
            self.down = True
            raise DeviceLost(
                f"The worker {self._worker} does not answer ({type(error).__name__}). "
                "Check its host, the network, and that this host can connect to its `worker_port`."
            ) from None
        self.down = False
        if isinstance(reply, HarnessError):
            raise reply
        return reply

    def hang_up(self, method: str, *arguments: object) -> None:
        with suppress(DeviceLost):
            if not self.down:
                self(method, *arguments)


class RemoteTransport(Transport):
    """Reaches a device on another host. It has no `identity`, since that host holds the device's lock."""

    def __init__(self, spec: str, call: RemoteCaller) -> None:
        self.spec, self._call = spec, call
        self._handles = itertools.count()
        self.reconnect()

    def reconnect(self) -> None:
        self._installed: dict[Path, str] = {}
        self.kind = self._call("connect")

    def properties(self) -> dict[str, str]:
        return self._call("forward", "properties")

    def install(self, file: Path) -> str:
        if file not in self._installed:
            self._installed[file] = self._call("install", self._copy_to_host(file))
        return self._installed[file]

    def install_libraries(self, files: Sequence[Path]) -> str:
        return self._call("install_libraries", [self._copy_to_host(file) for file in files])

    def push(self, data: bytes, slot: int = 0) -> str:
        self._upload(data)
        return self._call("push", slot)

    def clean(self) -> None:
        self._call("forward", "clean")

    def start(self, program: str, arguments: Sequence[str], libraries: str = "") -> Process:
        self._call("start", handle := next(self._handles), program, list(arguments), libraries)
        return _RemoteProcess(self._call, handle)

    def close(self) -> None:
        self._call.hang_up("close")

    def page_size(self) -> int:
        return self._call("forward", "page_size")

    def free_bytes(self) -> int | None:
        return self._call("forward", "free_bytes")

    def capacity(self) -> Capacity:
        return self._call("forward", "capacity")

    def describe_gpu(self) -> str:
        return self._call("forward", "describe_gpu")

    def crash_log(self) -> str:
        return self._call("forward", "crash_log")

    def health(self) -> Health:
        return self._call("forward", "health")

    def reboot(self) -> None:
        self._call("forward", "reboot")

    def _copy_to_host(self, file: Path) -> str:
        self._upload(file.read_bytes())
        return self._call("keep", file.name)

    def _upload(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            self._call("upload", data[start : start + _PIECE_BYTES], start == 0)


class _RemoteProcess(Process):
    def __init__(self, call: RemoteCaller, handle: int) -> None:
        self._call, self._handle, self._closed = call, handle, False

    def read(self, timeout: float) -> bytes:
        return self._call("ask", self._handle, "read", timeout)

    def status(self) -> int:
        return self._call("ask", self._handle, "status")

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._call.hang_up("stop", self._handle)
