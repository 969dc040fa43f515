"""All that differs between a phone, an emulator, qemu and the virtual device."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import LabError
from harness.judge.record import DeviceKind


@dataclass(frozen=True, slots=True)
class Health:
    """A device's battery and temperature. None means unknown."""

    battery: int | None = None
    """Percent."""
    temperature: float | None = None
    """The battery's, in degrees Celsius."""
    thermal_status: int | None = None
    """Android's own scale, from 0 (not throttled) to 6 (shutting down)."""


@dataclass(frozen=True, slots=True)
class Capacity:
    """What a device has for running several cases at once. The defaults are those of a small one."""

    cores: int = 2
    memory: int = 512 << 20
    """Bytes that are free, or that the system can free."""

    @classmethod
    def parse(cls, text: str) -> "Capacity":
        """From the text of Linux's /proc/cpuinfo and /proc/meminfo."""
        kibibytes = re.search(r"^MemAvailable:\s*(\d{1,12}) kB", text, re.MULTILINE)
        cores = len(re.findall(r"^processor\s*:", text, re.MULTILINE))
        return cls(cores or cls().cores, int(kibibytes[1]) << 10 if kibibytes else cls().memory)


class Process(ABC):
    """A program on the device."""

    @abstractmethod
    def read(self, timeout: float) -> bytes:
        """Some of what it printed, or b"" once it has ended. What follows the last newline is not to be trusted.

        Raises DeviceLost on silence or a dropped link.
        """

    @abstractmethod
    def status(self) -> int:
        """Once it has ended: its exit code, or 128 plus the signal that killed it."""

    @abstractmethod
    def close(self) -> None:
        """Stops it if it still runs. Any thread may call it, and a `read` that is waiting then ends."""


class Transport(ABC):
    """Copies files to a device and starts programs on it.

    Any method may raise DeviceLost. Paths on the device are strings. Several threads may start and read programs
    at once.
    """

    spec: str
    kind: DeviceKind
    identity: str | None = None
    """What one run at a time may hold. None where each transport is a device of its own."""

    @abstractmethod
    def properties(self) -> dict[str, str]:
        """Android's system properties."""

    @abstractmethod
    def install(self, file: Path) -> str:
        """Puts a program or library on the device, unless it is there already."""

    def install_libraries(self, files: Sequence[Path]) -> str:
        """Puts these files in one folder under their own names, in place of the last such set. Returns the folder."""
        raise LabError(f"{self.spec}: a delegate's libraries cannot be put there. Attach the device to this host.")

    @abstractmethod
    def push(self, data: bytes, slot: int = 0) -> str:
        """Writes a file into the scratch folder, in place of the last one in that slot."""

    @abstractmethod
    def clean(self) -> None:
        """Empties the scratch folder, as `close` does too."""

    @abstractmethod
    def start(self, program: str, arguments: Sequence[str], libraries: str = "") -> Process:
        """`libraries` is a folder in which the program looks for libraries first."""

    @abstractmethod
    def close(self) -> None:
        """Never raises DeviceLost."""

    def reconnect(self) -> None:
        """One attempt to reach a lost device."""
        return

    def page_size(self) -> int:
        return 4096

    def free_bytes(self) -> int | None:
        return None

    def capacity(self) -> Capacity:
        return Capacity()

    def describe_gpu(self) -> str:
        """What the GPU delegate runs on, if that is not part of the device's build. Raises LabError if nothing."""
        return ""

    def crash_log(self) -> str:
        """What the system has logged about dying processes since the last call."""
        return ""

    def health(self) -> Health:
        return Health()

    def reboot(self) -> None:
        raise LabError(f"{self.spec}: {self.kind.label} cannot be rebooted. Open it again instead.")
