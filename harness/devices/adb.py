"""A phone or an emulator, over either route to its adbd."""

import hashlib
import posixpath
import re
import secrets
import shlex
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol

from harness.devices.checks import MIN_FREE_BYTES, check_space
from harness.devices.transport import Capacity, Health, Process, Transport
from harness.errors import DeviceLost, LabError
from harness.judge.record import DeviceKind

HOME = "/data/local/tmp/nnapi-harness"
CACHED_FILES = 6
"""Two sets of runner, TFLite and GPU library."""
COMMAND_SECONDS = 30.0

_MAX_ANSWER_BYTES = 4 << 20
_STOCK_SERIALS = ("", "unknown", "0123456789ABCDEF")
"""What boards that were never given a serial number have in its place."""
_STATUS = re.compile(rb"<exit (\d{1,3})>\Z")


class Stream(Protocol):
    """The output of one shell command on the device."""

    def read(self, timeout: float) -> bytes:
        """b"" at its end, which may also be a dropped link."""

    def close(self) -> None:
        """Any thread may call it, and a `read` that is waiting then ends."""


class Route(ABC):
    """How bytes reach adbd. Any method may raise DeviceLost. Several commands may be open at once."""

    @abstractmethod
    def connect(self) -> None: ...

    @abstractmethod
    def open(self, command: str) -> Stream:
        """Starts a shell command. Closing the stream hangs up on it."""

    @abstractmethod
    def send(self, data: bytes, path: str) -> None:
        """Writes an executable file, and any folders above it."""

    @abstractmethod
    def close(self) -> None: ...


class _Command(Process):
    """A shell command on the device, with its exit code.

    Only adb's newer shell protocol has exit codes, and adb-shell lacks it. So the shell prints the code last,
    which also tells a command that ended from a link that dropped.
    """

    def __init__(self, spec: str, route: Route, command: str) -> None:
        self._spec, self._tail = spec, b""
        self._stream = route.open(f'exec 2>/dev/null; ({command}) 2>&1; echo -n "<exit $?>"')

    def read(self, timeout: float) -> bytes:
        chunk = self._stream.read(timeout)
        if not chunk:
            self.status()
        self._tail = (self._tail + chunk[-16:])[-16:]
        return chunk

    def status(self) -> int:
        if found := _STATUS.search(self._tail):
            return int(found[1])
        raise DeviceLost(f"{self._spec}: the link dropped. Check the cable or the network.")

    def close(self) -> None:
        self._stream.close()


class AdbTransport(Transport):
    """Reaches a phone or an emulator with shell commands and pushes, over a route to its adbd."""

    def __init__(self, spec: str, route: Route) -> None:
        self.spec, self._route = spec, route
        self._batch = f"{HOME}/scratch/{secrets.token_hex(8)}/batch"
        self._pushed = self._has_booted = False
        try:
            self.reconnect()
        except LabError:
            route.close()
            raise
        emulated = "1" in (self._properties.get("ro.kernel.qemu"), self._properties.get("ro.boot.qemu"))
        self.kind = DeviceKind.EMULATOR if emulated else DeviceKind.PHONE
        # A phone has one serial number by USB and by TCP. All emulators of a release share theirs.
        serial = self._properties.get("ro.serialno", "")
        self.identity = spec if emulated or serial in _STOCK_SERIALS else serial

    def reconnect(self) -> None:
        self._route.connect()
        self._installed: dict[Path, str] = {}
        now, _, properties = self._shell("date +%s; getprop").partition("\n")
        self._log_read_until = float(_integer(r"^(\d+)", now) or 0)
        self._properties = dict(re.findall(r"^\[([^\]\n]+)\]: \[(.*)\]\r?$", properties, re.MULTILINE))
        # adbd is up long before the drivers are. A board that runs without Android's framework never says so.
        if self._properties.get("sys.boot_completed") == "1":
            self._has_booted = True
        elif self._has_booted:
            raise DeviceLost(f"{self.spec}: it is still booting. Wait longer, or look at its screen.")

    def properties(self) -> dict[str, str]:
        return self._properties

    def page_size(self) -> int:
        # A release too old to have getconf has 4 KB pages.
        return _integer(r"\A(\d+)\s*\Z", self._shell("getconf PAGE_SIZE")) or 4096

    def free_bytes(self) -> int | None:
        kibibytes = _integer(r"(\d+)\s+\d+%", self._shell("df -k /data/local/tmp"))
        return None if kibibytes is None else kibibytes << 10

    def capacity(self) -> Capacity:
        return Capacity.parse(self._shell("cat /proc/cpuinfo /proc/meminfo"))

    def install(self, file: Path) -> str:
        if file not in self._installed:
            data = file.read_bytes()
            path = f"{HOME}/cache/{_sha1(data)[:16]}-{file.name}"
            if not self._holds(path, data):
                self._shell(f"cd {HOME}/cache && rm -f {path} $(ls -t | tail -n +{CACHED_FILES})")
                self._send_whole(data, path)
            self._installed[file] = path
        return self._installed[file]

    def install_libraries(self, files: Sequence[Path]) -> str:
        folder = f"{HOME}/delegate"
        # A library that an earlier run left could be loaded in place of one that is missing now.
        for name in set(self._shell(f"ls {folder} 2>/dev/null | cat").splitlines()) - {file.name for file in files}:
            self._shell(shlex.join(["rm", "-rf", f"{folder}/{name}"]))
        for file in files:
            data, path = file.read_bytes(), f"{folder}/{file.name}"
            if not self._holds(path, data):
                self._send_whole(data, path)
        return folder

    def _holds(self, path: str, data: bytes) -> bool:
        """The name proves nothing: a push that was cut short, or a power loss, leaves a part of the file."""
        return _sha1(data) in self._shell(f"touch -c {path}; sha1sum < {path}")

    def _send_whole(self, data: bytes, path: str) -> None:
        self._send(data, path)
        if not self._holds(path, data):
            raise LabError(f"{self.spec}: {path} is not what was pushed. Check the cable.")

    def push(self, data: bytes, slot: int = 0) -> str:
        self._pushed, path = True, f"{self._batch}{slot or ''}"
        self._send(data, path)
        return path

    def clean(self) -> None:
        """What a killed run left goes too."""
        self._shell(f"rm -rf {HOME}/scratch")
        self._pushed = False

    def start(self, program: str, arguments: Sequence[str], libraries: str = "") -> Process:
        command = shlex.join(["exec", program, *arguments])
        if libraries:
            search_path = shlex.quote(libraries) + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
            # Qualcomm's DSP finds its own libraries through the second variable.
            command = f"export LD_LIBRARY_PATH={search_path} ADSP_LIBRARY_PATH={shlex.quote(libraries)}; {command}"
        return _Command(self.spec, self._route, command)

    def crash_log(self) -> str:
        entries = re.findall(r"^ *(\d+\.\d+) +(.*)", self._shell("logcat -b crash -d -v epoch -t 500"), re.MULTILINE)
        new = [(float(stamp), text) for stamp, text in entries if float(stamp) > self._log_read_until]
        self._log_read_until = max((stamp for stamp, _ in new), default=self._log_read_until)
        return "".join(f"{text}\n" for _, text in new)

    def health(self) -> Health:
        report = self._shell("dumpsys battery; dumpsys thermalservice")
        thermal_status = _integer(r"^Thermal Status: (\d+)", report)
        if "present: false" in report:
            return Health(thermal_status=thermal_status)
        level, scale, tenths = (_integer(rf"^ +{name}: (-?\d+)", report) for name in ("level", "scale", "temperature"))
        return Health(
            battery=None if level is None else 100 * level // (scale or 100),
            temperature=None if tenths is None else tenths / 10,
            thermal_status=thermal_status,
        )

    def reboot(self) -> None:
        """Waits for the link to drop, so that a reconnect cannot find the system that is still going down."""
        self._shell("true")
        deadline = time.monotonic() + COMMAND_SECONDS
        try:
            answer = self._shell("/system/bin/reboot")
            while time.monotonic() < deadline:
                time.sleep(0.2)
                self._shell("true")
        except DeviceLost:
            return
        raise LabError(f"{self.spec}: it did not reboot ({answer.strip()[:80]}). Restart it by hand.")

    def close(self) -> None:
        with suppress(DeviceLost):
            if self._pushed:
                self.clean()
        self._route.close()

    def _send(self, data: bytes, path: str) -> None:
        try:
            self._route.send(data, path)
        except DeviceLost:
            # A file that adbd refuses looks like a lost link too, and its reason rarely arrives.
            with suppress(DeviceLost):
                check_space(self.spec, self.free_bytes(), len(data) + MIN_FREE_BYTES)
                self._check_writable(path)
            raise

    def _check_writable(self, path: str) -> None:
        if answer := self._shell(f"mkdir -p {posixpath.dirname(path)} && touch {path} && rm {path}").strip():
            raise LabError(
                f"{self.spec}: {answer[:200]}. If an earlier run had `adb root`, remove {HOME} as root."
            ) from None

    def _shell(self, command: str) -> str:
        answer = bytearray()
        with closing(_Command(self.spec, self._route, command)) as process:
            while len(answer) < _MAX_ANSWER_BYTES and (chunk := process.read(COMMAND_SECONDS)):
                answer += chunk
        return _STATUS.sub(b"", answer).decode(errors="replace")


def _sha1(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def _integer(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text, re.MULTILINE)
    return int(found[1][:20]) if found else None
