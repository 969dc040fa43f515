"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

from __future__ import annotations

import sys
import time
from functools import cached_property
from typing import TYPE_CHECKING

from harness.execute.folder import Run
from harness.execute.progress import Progress
from harness.judge.outcome import Result
from harness.text import printable

if TYPE_CHECKING:
    import rich.progress

_LOG_SECONDS = 30


class ProgressBar(Progress):
    """Shows progress on stderr. A run calls it as a Progress, and other commands call `advance`."""

    def __init__(self) -> None:
        self._total = self._done = self._red = 0
        self._logged = self._began = time.monotonic()

    def started(self, run: Run, remaining: int) -> None:
        for warning in dict.fromkeys(warning for target in run.info.targets for warning in target.device.warnings):
            print(f"warning: {printable(warning)}", file=sys.stderr)
        self._total, self._began = remaining, time.monotonic()
        self._show()

    def recorded(self, result: Result) -> None:
        if result.red:
            self._red += 1
        self.advance(self._total)

    def advance(self, total: int) -> None:
        """One more of `total` is done."""
        self._done, self._total = self._done + 1, total
        self._show()

    def _show(self) -> None:
        red = f"{self._red:,} unexpected" if self._red else ""
        if self._bar:
            self._bar.start()
            left = f"about {self._time_left()} left" if self._done else ""
            self._bar.update(self._bar.task_ids[0], total=self._total, completed=self._done, description=red, left=left)
        elif time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            done = f"{self._done:,} of {self._total:,} done, about {self._time_left()} left"
            print(f"{done}, {red}" if red else done, file=sys.stderr, flush=True)

    def _time_left(self) -> str:
        """From the average so far. Results come in bursts, so the latest speed would mislead."""
        seconds = (time.monotonic() - self._began) * (self._total - self._done) / max(self._done, 1)
        return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"

    @cached_property
    def _bar(self) -> rich.progress.Progress | None:
        if not sys.stderr.isatty():
            return None
        from rich import console, progress

        columns = progress.BarColumn(), progress.MofNCompleteColumn(), "{task.fields[left]}"
        bar = progress.Progress(
            *columns, "[red]{task.description}", console=console.Console(stderr=True), transient=True
        )
        bar.add_task("", total=None, left="")
        return bar

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar and self._bar.live.is_started:
            self._bar.stop()
