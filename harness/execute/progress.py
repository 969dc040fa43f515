"""How a caller follows a run."""

from harness.execute.folder import Run
from harness.judge.outcome import Result


class Progress:
    """Does nothing. Override what you need."""

    def started(self, run: Run, remaining: int) -> None:
        """`remaining` counts the results that are still to come."""

    def recorded(self, result: Result) -> None:
        pass
