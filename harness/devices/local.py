"""A device that is a process on this Linux host: what qemu and the virtual device share."""

import os
import select
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.devices.transport import Capacity, Process, Transport
from harness.errors import DeviceLost, LabError
from harness.judge.record import DeviceKind
from harness.workers.ipc import widen

_READ_BYTES = 1 << 20


class LocalTransport(Transport):
    """Starts programs as `launcher program arguments`, in this environment on top of the host's.

    Batches go in a temporary folder, which is made inside `folder` if that is given.
    """

    def __init__(
        self,
        spec: str,
        kind: DeviceKind,
        launcher: Sequence[str],
        properties: Mapping[str, str],
        environment: Mapping[str, str] | None = None,
        folder: Path | None = None,
    ) -> None:
        self.spec, self.kind = spec, kind
        self._launcher, self._properties = list(launcher), dict(properties)
        self._environment = {**os.environ, **(environment or {})}
        self._temporary = tempfile.TemporaryDirectory(prefix="nnapi-harness-", dir=folder, ignore_cleanup_errors=True)
        self._scratch = Path(self._temporary.name, "scratch")

    def properties(self) -> dict[str, str]:
        return self._properties

    def install(self, file: Path) -> str:
        return str(file)

    def install_libraries(self, files: Sequence[Path]) -> str:
        folder = Path(self._temporary.name, "delegate")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for file in files:
            (folder / file.name).symlink_to(file.absolute())
        return str(folder)

    def push(self, data: bytes, slot: int = 0) -> str:
        file = self._scratch / f"batch{slot or ''}"
        try:
            self._scratch.mkdir(parents=True, exist_ok=True)
            # A runner that is still dying has the old file mapped.
            file.unlink(missing_ok=True)
            file.write_bytes(data)
        except OSError as error:
            raise LabError(f"{file}: {error.strerror}. Free some space, or set TMPDIR to another folder.") from None
        return str(file)

    def clean(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def start(self, program: str, arguments: Sequence[str], libraries: str = "") -> Process:
        options = self.library_options(libraries) if libraries else []
        return _LocalProcess(self.spec, [*self._launcher, *options, program, *arguments], self._environment)

    def capacity(self) -> Capacity:
        return Capacity.parse(Path("/proc/cpuinfo").read_text() + Path("/proc/meminfo").read_text())

    def library_options(self, folder: str) -> list[str]:
        """What tells the launcher to look for libraries in this folder. These are qemu's words."""
        return ["-E", f"LD_LIBRARY_PATH={folder}"]

    def close(self) -> None:
        self._temporary.cleanup()


class _LocalProcess(Process):
    def __init__(self, spec: str, command: list[str], environment: dict[str, str]) -> None:
        self._spec = spec
        try:
            # In a session of its own, Ctrl-C cannot kill it first and so pass for a crash.
            self._child = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise LabError(f"{spec}: cannot start {command[0]} ({error.strerror}). Check that it runs.") from None
        assert self._child.stdout
        self._output = self._child.stdout
        widen(self._output)
        self._reading = threading.Lock()
        self._poll = select.poll()
        self._poll.register(self._output, select.POLLIN)

    def read(self, timeout: float) -> bytes:
        with self._reading:
            if self._output.closed:
                return b""
            if not self._poll.poll(timeout * 1000):
                raise DeviceLost(f"{self._spec}: silent for {timeout:.0f} s. Check that the host is not overloaded.")
            return self._output.read(_READ_BYTES)

    def status(self) -> int:
        code = self._child.wait()
        return code if code >= 0 else 128 - code

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        with self._reading:
            self._output.close()
