"""What one process costs, with all that it starts."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.02
_SAMPLES_A_SCAN = 5
"""Finding the descendants reads every process on the machine, so it is done less often."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    exit_code: int
    output: str


def measure(command: Sequence[str], folder: Path) -> Cost:
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        sampler = _Sampler(process.pid)
        sampler.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        sampler.ended.set()
        sampler.join()
        output.seek(0)
        text = output.read().decode(errors="replace")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, sampler.peak, process.returncode, text)


class _Sampler(threading.Thread):
    """The largest sum of resident memory. The kernel's own peak would be that of one process, not of the tree."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self._root = psutil.Process(pid)
        self.ended = threading.Event()
        self.peak = 0

    def run(self) -> None:
        with suppress(psutil.Error):
            while not self.ended.is_set():
                tree = [self._root, *filter(self._has_own_memory, self._root.children(recursive=True))]
                for _ in range(_SAMPLES_A_SCAN):
                    self.peak = max(self.peak, sum(map(_resident, tree)))
                    self.ended.wait(SAMPLE_SECONDS)

    def _has_own_memory(self, process: psutil.Process) -> bool:
        """Between vfork and exec a child shows its parent's memory, and its command line."""
        try:
            return process.cmdline() != self._root.cmdline()
        except psutil.Error:
            return False


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
