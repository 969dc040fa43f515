"""What an analysis gives, as `analyze --json` prints it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any

import msgspec

from harness.analysis.study import StudyTable
from harness.graph.matching import Occurrence, locate
from harness.graph.model import Model
from harness.graph.patterns import ANY_OP, Condition, Pattern, Relation, Value, parse_pattern, value_text
from harness.judge.outcome import NodeRef, Outcome

EXAMPLES = 3
"""Of one cause: the cases that are shown, blamed, and tried for a reduction."""
_OPS_NAMED = 4


class Blame(StrEnum):
    """Whose fault a failure is."""

    DRIVER = "driver"
    """The accelerator alone fails."""
    NNAPI = "nnapi"
    """The delegate or Android: nnapi-reference fails too, or the driver never saw the model."""
    DELEGATE = "delegate"
    """A delegate other than NNAPI's fails, and the device's CPU is right."""
    TFLITE = "tflite"
    """The device's CPU fails too."""
    UNKNOWN = "unknown"


BLAMED = {
    Blame.DRIVER: "the driver",
    Blame.NNAPI: "NNAPI or its delegate",
    Blame.DELEGATE: "the delegate",
    Blame.TFLITE: "TFLite",
    Blame.UNKNOWN: "unknown",
}


class Flake(msgspec.Struct, frozen=True):
    """How often a failure comes, where it does not come every time."""

    failed: int
    attempts: int

    @property
    def rate(self) -> float:
        return self.failed / self.attempts

    @property
    def repeats(self) -> int:
        """The attempts that show the failure with a chance of 99.9%, up to the most that `--repeat` takes."""
        return min(1000, math.ceil(math.log(0.001) / math.log(max(1 - self.rate, 0.5))))

    def __str__(self) -> str:
        return f"{self.rate:.0%} of attempts fail ({self.failed} of {self.attempts})"


class Finding(msgspec.Struct, kw_only=True):
    """One cause of failures, or one lead to a cause: a graph pattern, and the evidence for it."""

    ops: tuple[str, ...]
    when: dict[str, Any]
    """The conditions on the last operator. Anything but an equality is text, such as `>=64` or `!=NONE`."""
    failing: int = 0
    passing: int = 0
    p_value: float = 1.0
    """Fisher's exact test against the other cases. For a mined finding it is corrected for the number of candidates."""
    others_failing: int = 0
    others_passing: int = 0
    """The other cases are those that hold no finding."""
    pattern: str
    target: str = ""
    outcome: Outcome | None = None
    """Folders of models have no target and no outcome."""
    confirmed: bool = False
    """Probing on the device showed that the pattern matches just the nodes that fail."""
    probes: int = 0
    """How many variants ran to show that, or to find `values`."""
    values: str = ""
    """Probing showed that only such values fail. The pattern cannot say that, so it also matches nodes that pass."""
    lead: bool = False
    """Most cases that hold it pass, or some of its variants do, so it is not the whole cause."""
    flake: Flake | None = None
    within_cts: bool | None = None
    """For mismatches: whether the limits of Android's CTS fuzzer would accept all of them."""
    examples: tuple[str, ...] = ()
    """The first of `cases`."""
    cases: tuple[str, ...] = ()
    """The failing cases that it explains: those beyond CTS's limits first, then the smallest."""
    blame: Blame | None = None
    occurrences: list[Occurrence] | None = None
    """In the model that `Analysis.locate` was given."""

    @classmethod
    def of(cls, pattern: Pattern, **evidence: Any) -> Finding:
        ops = tuple("|".join(node.ops) for node in pattern.nodes)
        return cls(ops=ops, when=_when(pattern.nodes[-1].conditions), pattern=str(pattern), **evidence)

    @property
    def rank(self) -> tuple[bool, bool, float, int]:
        """The key by which `Analysis.findings` is sorted."""
        return self.lead, bool(self.within_cts), self.p_value, -self.failing

    @property
    def title(self) -> str:
        pattern = parse_pattern(self.pattern)
        *first, last = pattern.nodes
        if pattern.edges != Pattern.chain(self.ops).edges:
            return self.pattern
        names = [_op_name(n.ops) + (f" ({', '.join(_phrases(n.conditions))})" if n.conditions else "") for n in first]
        parts = [" > ".join([*names, _op_name(last.ops)]), *_phrases(last.conditions)]
        return ", ".join([*parts, f"with {self.values}"] if self.values else parts)

    @property
    def evidence(self) -> str:
        """The sentences that follow the title, up to the blame."""
        holding, others = self.failing + self.passing, self.others_failing + self.others_passing
        if self.passing:
            only = "only " if self.lead and self.passing > self.failing else ""
            text = f"{only}{self.failing} of {holding} such cases fail"
        else:
            text = "the one such case fails" if holding == 1 else f"all {holding} such cases fail"
        text += f", and {self.others_failing or 'none'} of the other {others}." if others else "."
        if self.flake:
            text += f" It is a flake: {self.flake}."
        if self.lead:
            text += " This is a lead, not a cause."
        if self.probes and self.lead:
            text += f" Of {self.probes} variants, only such ones fail, but some of those pass."
        elif self.probes:
            text += f" Confirmed by running {self.probes} variants."
        if self.within_cts:
            text += " Within CTS's limits."
        return text

    def __str__(self) -> str:
        return f"{self.title}: {self.evidence}" + (f" Blame: {BLAMED[self.blame]}." if self.blame else "")


def _op_name(ops: tuple[str, ...]) -> str:
    if len(ops) > _OPS_NAMED:
        return f"{', '.join(ops[: _OPS_NAMED - 1])} or {len(ops) - _OPS_NAMED + 1} other operators"
    return " or ".join(ops).replace(ANY_OP, "any operator")


def _when(conditions: Sequence[Condition]) -> dict[str, Value]:
    when: dict[str, Value] = {}
    for condition in conditions:
        name, test = condition.subject, str(condition).removeprefix(condition.subject)
        if name in when:
            when[name] = f"{when[name]},{test}"
        elif condition.relation is Relation.IS and len(condition.values) == 1:
            when[name] = condition.values[0]
        else:
            when[name] = test.removeprefix("=")
    return when


def _phrases(conditions: Sequence[Condition]) -> Iterator[str]:
    for name, value in _when(conditions).items():
        if isinstance(value, bool):
            yield name if value else f"not {name}"
        else:
            text = value if isinstance(value, str) else value_text(value)
            yield text if name == "dtype" and text[0].isalpha() else f"{name} {text}"


class Unexplained(msgspec.Struct, kw_only=True):
    """A failing case that holds no finding."""

    case: str
    target: str = ""
    outcome: Outcome | None = None
    culprit: NodeRef | None = None


class Decline(msgspec.Struct):
    """One cause of declines: a kind of node that stayed on the CPU."""

    pattern: str
    title: str
    cases: list[str]
    """Those that hold such a node, the smallest first. A case may hold several kinds."""
    target: str = ""


class Analysis(msgspec.Struct, kw_only=True):
    """The causes of a set of failures, and the failures that no cause explains."""

    findings: list[Finding] = []
    """Causes come before leads, and failures beyond CTS's limits before those within them."""
    unexplained: list[Unexplained] = []
    declines: list[Decline] = []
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
