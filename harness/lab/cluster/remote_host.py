"""A worker's side of the calls: its devices' transports, and the programs that run on them."""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from distributed import get_worker

from harness.devices.cache import cached
from harness.devices.lock import lock_device
from harness.devices.transport import Process, Transport
from harness.errors import DeviceLost, HarnessError, LabError
from harness.judge.record import LabDevice
from harness.lab.candidates import DeviceCandidate
from harness.lab.inventory import describe

EXTENSION = "nnapi-harness"


def serve_call(request: bytes) -> bytes:
    """The one Dask task. Both ways it is opaque bytes, which Dask does not search for keys."""
    device, method, arguments = pickle.loads(request)
    remote_host: RemoteHost = get_worker().extensions[EXTENSION]
    try:
        reply = getattr(remote_host.devices[device] if device else remote_host, method)(*arguments)
    except Exception as error:
        reply = error if isinstance(error, HarnessError) else LabError(describe(error))
    return pickle.dumps(reply)


class RemoteHost:
    """The devices that this host lends to the coordinator for one night."""

    def __init__(self, candidates: Sequence[DeviceCandidate]) -> None:
        self._candidates = candidates
        self.devices = {candidate.record.id: HostedDevice(candidate) for candidate in candidates if candidate.connect}

    def records(self) -> list[LabDevice]:
        return [candidate.record for candidate in self._candidates]

    def release(self) -> None:
        for device in self.devices.values():
            device.close()


class HostedDevice:
    """Serves the coordinator's calls to one device. Only calls for different processes overlap."""

    def __init__(self, candidate: DeviceCandidate) -> None:
        self._candidate = candidate
        self._open: Transport | None = None
        self._resources = ExitStack()
        self._processes: dict[int, Process] = {}
        self._upload = io.BytesIO()

    @property
    def _transport(self) -> Transport:
        if self._open is None:
            raise self._restarted()
        return self._open

    def _restarted(self) -> DeviceLost:
        return DeviceLost(f"{self._candidate.record.id}: its worker was restarted.")

    def _uploaded(self) -> bytes:
        data, self._upload = self._upload.getvalue(), io.BytesIO()
        return data

    def connect(self) -> str:
        """Returns the device's kind."""
        if self._open:
            self._open.reconnect()
            return self._open.kind
        assert self._candidate.connect
        with ExitStack() as resources:
            lock = resources.enter_context(ExitStack())
            transport = self._candidate.connect()
            resources.callback(transport.close)
            if transport.identity:
                lock.callback(lock_device(transport.spec, transport.identity).release)
            self._open, self._resources = transport, resources.pop_all()
        return transport.kind

    def forward(self, method: str, *arguments: object) -> Any:
        return getattr(self._transport, method)(*arguments)

    def upload(self, piece: bytes, is_first: bool) -> None:
        """A part of the file for the next `push` or `keep`."""
        if is_first:
            self._upload = io.BytesIO()
        self._upload.write(piece)

    def push(self, slot: int) -> str:
        return self._transport.push(self._uploaded(), slot)

    def keep(self, name: str) -> str:
        """Saves the uploaded file on this host. Returns its path as text, since the hosts' systems may differ."""
        data = self._uploaded()

        def write(folder: Path) -> None:
            (folder / name).write_bytes(data)
            (folder / name).chmod(0o755)

        return str(cached("lab", [name, data], write) / name)

    def install(self, path: str) -> str:
        return self._transport.install(Path(path))

    def install_libraries(self, paths: Sequence[str]) -> str:
        return self._transport.install_libraries([Path(path) for path in paths])

    def start(self, handle: int, program: str, arguments: Sequence[str], libraries: str) -> None:
        self._processes[handle] = self._transport.start(program, arguments, libraries)

    def ask(self, handle: int, method: str, *arguments: object) -> Any:
        if handle not in self._processes:
            raise self._restarted()
        return getattr(self._processes[handle], method)(*arguments)

    def stop(self, handle: int) -> None:
        if process := self._processes.pop(handle, None):
            process.close()

    def close(self) -> None:
        self._open = None
        for handle in list(self._processes):
            with suppress(LabError):
                self.stop(handle)
        self._resources.close()
