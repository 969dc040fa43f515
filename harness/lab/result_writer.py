"""Writes what the devices' threads report into the night's folder."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.errors import LabError
from harness.execute.batches import Variants
from harness.execute.evidence import Evidence
from harness.execute.progress import Progress
from harness.execute.recorder import Recorder, now
from harness.judge.outcome import Result
from harness.judge.record import DeviceState, LabDevice

Notify = Callable[[str], None]
"""Takes a line for the job's log."""


class ResultWriter:
    """Writes each result once, from any thread. After `close` it writes nothing."""

    def __init__(self, recorder: Recorder, progress: Progress, notify: Notify) -> None:
        self.done = recorder.run.finished_labels()
        self.halted = threading.Event()
        self.reason = ""
        """Why the night was halted."""
        self._recorder, self._progress, self._notify = recorder, progress, notify
        self._lock = threading.Lock()
        self._closed = False

    def halt(self, reason: str) -> None:
        if not self.halted.is_set():
            self.reason = reason
        self.halted.set()

    def raise_if_halted(self) -> None:
        if self.halted.is_set():
            raise LabError(self.reason)

    def record(self, result: Result, evidence: Evidence | None) -> None:
        with self._writing():
            if not self._closed and result.case not in self.done[result.target]:
                self._recorder.record(result, evidence)
                self.done[result.target].add(result.case)
                self._progress.recorded(result)

    def record_outline(self, variants: Variants) -> None:
        with self._writing():
            if not self._closed:
                self._recorder.record_outline(variants)

    def note(self, device: LabDevice, event: str) -> None:
        with self._writing():
            if not self._closed:
                device.events.append(f"{now()} {event}")
                self._notify(f"{device.id}: {event}")
                self._recorder.save()

    def set_aside(self, device: LabDevice, reason: str) -> None:
        if not self.halted.is_set():
            device.state, device.reason = DeviceState.SET_ASIDE, reason
            self.note(device, f"set aside: {reason}")

    def sync(self) -> None:
        try:
            self._recorder.sync()
        except LabError as error:
            self.halt(str(error))

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.sync()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A full disk is no device's fault. It ends the night, and nothing may follow a line that it cut short."""
        with self._lock:
            try:
                yield
            except LabError as error:
                self._closed = True
                self.halt(str(error))
