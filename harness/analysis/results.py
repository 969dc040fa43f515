"""What an analysis gives, as `analyze --json` prints it."""

from __future__ import annotations

from enum import StrEnum
from typing import Any

import msgspec

from harness.analysis.study import StudyTable
from harness.graph.matching import Occurrence, locate
from harness.graph.model import Model
from harness.graph.patterns import Value, parse_pattern, value_text
from harness.judge.outcome import NodeRef, Outcome

EXAMPLES = 3
"""Of one cause: the cases that are shown, blamed, and tried for a reduction."""


class Blame(StrEnum):
    """Whose fault a failure is."""

    DRIVER = "driver"
    """The accelerator alone fails."""
    NNAPI = "nnapi"
    """nnapi-reference fails too: the delegate or Android."""
    TFLITE = "tflite"
    """The device's CPU fails too."""
    UNKNOWN = "unknown"


BLAMED = {
    Blame.DRIVER: "the driver",
    Blame.NNAPI: "NNAPI or its delegate",
    Blame.TFLITE: "TFLite",
    Blame.UNKNOWN: "unknown",
}


class Finding(msgspec.Struct, kw_only=True):
    """One cause: operators that each feed the next, and conditions on the last."""

    ops: tuple[str, ...]
    when: dict[str, Any]
    """By attribute. Anything but an equality is text, such as `>=64` or `!=NONE`."""
    failing: int
    passing: int
    p_value: float
    """Fisher's exact test against the other cases, corrected for the number of candidates."""
    others_failing: int
    others_passing: int
    """The other cases are those that hold no finding."""
    pattern: str
    target: str = ""
    outcome: Outcome | None = None
    """Folders of models have no target and no outcome."""
    examples: tuple[str, ...] = ()
    """The smallest of `cases`."""
    cases: tuple[str, ...] = ()
    """The failing cases that it explains, smallest first."""
    blame: Blame | None = None
    occurrences: list[Occurrence] | None = None
    """In the model that `Analysis.locate` was given."""

    @property
    def title(self) -> str:
        return ", ".join([" > ".join(self.ops).replace("*", "any operator"), *map(_phrase, self.when.items())])

    def __str__(self) -> str:
        holding, others = self.failing + self.passing, self.others_failing + self.others_passing
        line = f"{self.title}: {self.failing} of {holding} fail, {self.others_failing} of {others} others"
        if self.blame is Blame.UNKNOWN:
            return f"{line}; blame unknown"
        return f"{line}; {BLAMED[self.blame]}" if self.blame else line


def _phrase(condition: tuple[str, Value]) -> str:
    attribute, value = condition
    if isinstance(value, bool):
        return attribute if value else f"not {attribute}"
    text = value if isinstance(value, str) else value_text(value)
    return text if attribute == "dtype" and text.isidentifier() else f"{attribute} {text}"


class Unexplained(msgspec.Struct, kw_only=True):
    """A failing case that holds no finding."""

    case: str
    target: str = ""
    outcome: Outcome | None = None
    culprit: NodeRef | None = None


class Analysis(msgspec.Struct, kw_only=True):
    """The causes of a set of failures, and the failures that no cause explains."""

    findings: list[Finding] = []
    """Best first."""
    unexplained: list[Unexplained] = []
    failing: int = 0
    passing: int = 0
    """Cases that were compared, over all targets."""
    known: int = 0
    """Failures that were left out because the lists expected them."""
    tables: list[StudyTable] = []
    notes: list[str] = []
    """What was left out, and why."""

    def locate(self, model: Model) -> None:
        """Fills in where each finding occurs in a model."""
        for finding in self.findings:
            finding.occurrences = locate(parse_pattern(finding.pattern), model)
