"""The virtual device: the Android runner and TFLite library on this host, over the NumPy NNAPI driver."""

import os
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import msgspec

import harness
from harness.devices.cache import cached
from harness.devices.local import LocalTransport
from harness.devices.opencl import describe_opencl
from harness.devices.toolchain import zig
from harness.devices.transport import Process, Transport
from harness.errors import InputError, LabError
from harness.files import shipped
from harness.judge.record import DeviceKind
from harness.virtual.profile import Profile
from harness.virtual.profile_file import load_profile
from harness.virtual.protocol import check_defects

LOADER = Path("/lib64/ld-linux-x86-64.so.2")

_SHIM_ALIASES = ("libm.so", "libdl.so", "liblog.so", "libandroid.so")
_SOCKET = "driver"
# Idle BLAS threads spin, and many devices may run at once.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def check_host(spec: str) -> None:
    """Raises InputError unless this host can run the virtual device."""
    if sys.platform != "linux" or platform.machine() != "x86_64" or not LOADER.exists():
        raise InputError(
            f"{spec}: the virtual device needs Linux on x86-64 with glibc. "
            "Attach a phone or an emulator, or use such a container or WSL."
        )


def open_virtual(spec: str) -> Transport:
    """`virtual`, `virtual:NAME` or `virtual:PROFILE.toml`. Each call makes a device of its own."""
    check_host(spec)
    _, colon, source = spec.partition(":")
    return VirtualTransport(spec, load_profile(os.path.expanduser(source) if colon else None))  # noqa: PTH111


def build_libraries() -> Path:
    """The folder that stands in for Android's system libraries."""
    sources = shipped("device") / "virtual"

    def compile_into(folder: Path) -> None:
        command = ("cc", "-target", "x86_64-linux-gnu.2.28", "-O2", "-s", "-shared", "-fPIC")
        shim = sources / "bionic.c"
        versions = ("-Xlinker", f"--version-script={sources / 'bionic.map'}")
        zig(*command, "-fno-builtin", *versions, shim, "-o", "libc.so", cwd=folder)
        for name in _SHIM_ALIASES:
            (folder / name).symlink_to("libc.so")
        rest = sorted(set(sources.glob("*.c")) - {shim})
        zig(*command, "-fvisibility=hidden", *rest, "-o", "libneuralnetworks.so", cwd=folder)
        zig(*command, sources / "gpu/opengl.c", "-o", "libEGL.so", cwd=folder)
        (folder / "libGLESv3.so").symlink_to("libEGL.so")
        # Any library under the name of the host's loader will do to link with. The real one is found at run time.
        zig(*command, sources / "gpu/opengl.c", "-Wl,-soname,libOpenCL.so.1", "-o", "loader.so", cwd=folder)
        opencl = sources.glob("gpu/opencl_*.c")
        zig(*command, *opencl, "-Wl,--no-as-needed", "loader.so", "-o", "libOpenCL.so", cwd=folder)
        (folder / "loader.so").unlink()

    return cached("virtual", [Path(__file__), *sorted(sources.rglob("*.*"))], compile_into)


def system_properties(profile: Profile) -> dict[str, str]:
    return {
        "ro.product.device": profile.name,
        "ro.product.model": "Virtual device",
        "ro.product.cpu.abi": "x86_64",
        "ro.build.version.sdk": str(profile.api_level),
        "ro.build.fingerprint": f"nnapi-harness/{profile.name}/virtual",
    }


class DriverService:
    """The driver's process. It and its private `folder` last until `close`, or until this process dies."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._reviving = threading.Lock()
        with _explained(), ExitStack() as on_failure:
            self.folder = Path(tempfile.mkdtemp(prefix="nnapi-harness-")).absolute()
            on_failure.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self._start()
            on_failure.pop_all()

    def _start(self) -> None:
        # Clients queue on the socket while the service is still starting.
        with _listen(self.folder) as listener:
            self._child = subprocess.Popen(
                [sys.executable, "-m", "harness.virtual.service", str(listener.fileno()), self.folder],
                cwd=Path(harness.__file__).parents[1],
                env=os.environ | _ONE_THREAD,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        assert self._child.stdin
        self._lifeline = self._child.stdin
        self._lifeline.write(msgspec.json.encode(self._profile) + b"\n")
        self._lifeline.flush()

    def _stop(self) -> None:
        self._child.kill()
        self._child.wait()
        with suppress(BrokenPipeError):
            self._lifeline.close()

    def revive(self) -> None:
        """Restarts the service if it has died, say for lack of memory, as Android restarts a driver."""
        with self._reviving, _explained():
            if self._child.poll() is not None:
                self._stop()
                (self.folder / _SOCKET).unlink(missing_ok=True)
                self._start()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def environment(self) -> dict[str, str]:
        """What the libraries of `build_libraries` need in a process that is to use this driver."""
        profile = self._profile
        properties = system_properties(profile).items()
        variables = {f"ANDROID_PROPERTY_{name.replace('.', '_')}": value for name, value in properties}
        return {**variables, **profile.environment, "NNAPI_VIRTUAL_DRIVER": str(self.folder / _SOCKET)}

    def close(self) -> None:
        self._stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LabError(f"virtual: cannot start the driver ({error}). Check TMPDIR and its free space.") from None


def _listen(folder: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    # The folder's path may be longer than a socket address.
    handle = os.open(folder, os.O_RDONLY)
    try:
        listener.bind(f"/proc/self/fd/{handle}/{_SOCKET}")
    finally:
        os.close(handle)
    listener.listen()
    return listener


class VirtualTransport(LocalTransport):
    """Runs Android programs under glibc's loader, with a driver process of its own."""

    def __init__(self, spec: str, profile: Profile) -> None:
        launcher = [str(LOADER), "--library-path", str(build_libraries())]
        service = self.service = DriverService(profile)
        # Batches go where the service removes them, even if this process is killed.
        properties = system_properties(profile)
        super().__init__(spec, DeviceKind.VIRTUAL, launcher, properties, service.environment, service.folder)

    def start(self, program: str, arguments: Sequence[str], libraries: str = "") -> Process:
        self.service.revive()
        return _CheckedProcess(super().start(program, arguments, libraries), self.service.folder)

    def library_options(self, folder: str) -> list[str]:
        return ["--library-path", f"{folder}:{build_libraries()}"]

    def describe_gpu(self) -> str:
        return describe_opencl(self.spec, build_libraries())

    def close(self) -> None:
        super().close()
        self.service.close()


class _CheckedProcess(Process):
    """A runner whose output is refused once a defect written in Python has raised, since that is no driver's fault."""

    def __init__(self, process: Process, folder: Path) -> None:
        self.process, self._folder = process, folder

    def read(self, timeout: float) -> bytes:
        output = self.process.read(timeout)
        check_defects(self._folder)
        return output

    def status(self) -> int:
        return self.process.status()

    def close(self) -> None:
        self.process.close()
