"""One runner process on a device, from its handshake to its death."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.cases.execution import Ending, Execution
from harness.cases.textproto import Message
from harness.devices.batch import MAX_TIMEOUT_SECONDS, PROTOCOL_VERSION
from harness.devices.messages import (
    Garbled,
    Lines,
    Transcript,
    Unreadable,
    read_accelerators,
    read_message,
    read_number,
)
from harness.devices.transport import Transport
from harness.errors import DeviceLost, LabError
from harness.judge.record import Accelerator

STARTUP_SECONDS = 30.0
"""The watchdog's own limit, in device/runner/stream.c."""
GRACE_SECONDS = 15.0
"""Silence this far past the watchdog's limit is the link's fault."""
BROKEN = (Ending.CRASHED, Ending.TIMED_OUT)

_MAX_NOISE_BYTES = 1 << 16
_MAX_PRINTED = 300
# Linux's numbers, which are not the host's on macOS or Windows.
_SIGNALS = {
    1: "HUP", 2: "INT", 3: "QUIT", 4: "ILL", 5: "TRAP", 6: "ABRT", 7: "BUS", 8: "FPE", 9: "KILL",
    11: "SEGV", 13: "PIPE", 14: "ALRM", 15: "TERM", 31: "SYS",
}  # fmt: skip


class FalseStart(Exception):
    """The runner died when no case was to blame. Another one may do better."""


class Refused(LabError):
    """The runner cannot load a library or the batch."""


@dataclass(frozen=True, slots=True)
class Ready:
    """What a runner reports when it starts: TFLite's version and NNAPI's accelerators."""

    runtime: str
    has_nnapi: bool
    accelerators: tuple[Accelerator, ...]


class Runner:
    """Starts the runner on a device and turns its messages into executions."""

    def __init__(self, transport: Transport, program: str, arguments: Sequence[str], libraries: str = "") -> None:
        self._transport = transport
        self._process = transport.start(program, arguments, libraries)
        self._lines = Lines(self._process)
        self.alive = True
        """It can go on to another case."""

    def close(self) -> None:
        """Any thread may call it."""
        self.alive = False
        self._process.close()

    def handshake(self) -> Ready:
        try:
            self._skip_to_hello()
            kind, message = self._next(STARTUP_SECONDS)
            if kind == "fatal":
                printed = " ".join(message.value("log").split())[-_MAX_PRINTED:]
                raise Refused(message.value("message") + (f" ({printed})" if printed else ""))
            if kind == "stopped":
                _, why, _ = _cause_of_death(message)
                if read_number(message, "timed_out"):
                    raise DeviceLost(
                        f"{self._transport.spec}: NNAPI or the delegate hangs as it starts. Reboot the device."
                    )
                raise FalseStart(f"{why} {message.value('log')}".strip())
            if kind != "ready":
                raise Garbled(f"'{kind[:20]}' in place of 'ready'")
            return Ready(message.value("runtime"), message.value("nnapi") == "1", read_accelerators(message))
        except Garbled as error:
            raise FalseStart(f"it sent {error}") from None

    def _skip_to_hello(self) -> None:
        noise = b""
        while (line := self._lines.next(STARTUP_SECONDS + GRACE_SECONDS)) is not None:
            if line.startswith(b"hello {"):
                if (version := read_number(read_message(line)[1], "version")) != PROTOCOL_VERSION:
                    raise Refused(f"it has version {version}, and this host needs {PROTOCOL_VERSION}")
                return
            noise += line + b"\n"
            if len(noise) > _MAX_NOISE_BYTES:
                raise Garbled(repr(noise[:80]))
        raise FalseStart(f"it ended with status {self._process.status()}: {noise.decode(errors='replace').strip()}")

    def _next(self, timeout: float) -> tuple[str, Message]:
        if (line := self._lines.next(min(timeout, MAX_TIMEOUT_SECONDS) + GRACE_SECONDS)) is not None:
            return read_message(line)
        # The watchdog itself is gone, so only the exit status is known.
        status = self._process.status()
        fields = {"timed_out": 0, "signal": max(status - 128, 0), "exit_code": status}
        return "stopped", Message([(name, str(value)) for name, value in fields.items()])

    def execution(self, case: int, invocations: int, timeout: float) -> Execution:
        """The next run of that case. Raises FalseStart if the runner ends before it has begun."""
        transcript = Transcript(case, invocations)
        execution = transcript.execution
        try:
            while not transcript.ended:
                kind, message = self._next(timeout)
                if kind == "fatal":
                    raise Refused(message.value("message"))
                if kind == "stopped":
                    self._record_death(transcript, case, message)
                    break
                transcript.add(kind, message)
        except Garbled as error:
            if not transcript.begun:
                raise FalseStart(f"it sent {error}") from None
            execution.message = f"the runner sent {error}"
        except Unreadable as error:
            execution.ending, execution.message = Ending.UNLOADABLE, str(error)
        if not transcript.ended or execution.ending is Ending.CRASHED:
            self.close()
        # Before Android 10, a driver that dies leaves its client waiting.
        if execution.ending in BROKEN:
            execution.log += self._transport.crash_log()
        return execution

    def _record_death(self, transcript: Transcript, case: int, stopped: Message) -> None:
        ending, why, signal = _cause_of_death(stopped)
        if not transcript.begun or stopped.value("case", str(case)) != str(case):
            raise FalseStart(why)
        execution = transcript.execution
        execution.ending, execution.message, execution.signal = ending, why, signal
        execution.log = stopped.value("log")
        if not stopped.value("case"):
            execution.phase = ""  # The messages about later phases were lost with the watchdog.


def last_of(execution: Execution) -> Execution:
    """The last compilation's, which is the one that says how the case ended."""
    return execution.cached or execution


def _cause_of_death(stopped: Message) -> tuple[Ending, str, str]:
    """The ending, the message and the signal."""
    if read_number(stopped, "timed_out"):
        return Ending.TIMED_OUT, "no answer within the time limit", ""
    # Where bionic cannot start debuggerd, as under qemu, it logs the signal and exits with code 1.
    logged = re.search(r"^libc: Fatal signal (\d\d?) ", stopped.value("log"), re.MULTILINE)
    code = read_number(stopped, "signal")
    if not code and logged:
        code = int(logged[1])
    if code:
        signal = f"SIG{_SIGNALS[code]}" if code in _SIGNALS else f"signal {code}"
        return Ending.CRASHED, f"the runner was killed by {signal}", signal
    return Ending.CRASHED, f"the runner exited with code {read_number(stopped, 'exit_code')}", ""
