"""How a caller follows a run."""

from harness.execute.folder import Run
from harness.judge.outcome import Result


class Progress:
    """Receives the events of a run. Its methods do nothing: override those that you need."""

    def started(self, run: Run, remaining: int) -> None:
        """`remaining` counts the results that are still to come."""

    def recorded(self, result: Result) -> None:
        pass
