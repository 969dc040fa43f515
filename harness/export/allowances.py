"""What the lists allow a case, as numbers that the runner only has to compare with."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.cases.case import Recipe
from harness.cases.kind import CaseKind
from harness.judge.outcome import Judgement, Outcome
from harness.lists.entry import Entry, ListKind, Scope
from harness.lists.expectations import Expectations
from harness.lists.verdict import ERROR_GROWTH, decide_verdict

NEVER = -1


@dataclass(frozen=True, slots=True)
class LineLimits:
    """What one line of a list allows."""

    most_on_cpu: Mapping[Outcome, int]
    """For each outcome, the most nodes that may stay on the CPU, or NEVER."""
    most_error: float
    """Of a mismatch."""
    reason: str


@dataclass(frozen=True, slots=True)
class Allowance:
    """What the lists say about one case on one accelerator."""

    own: LineLimits
    skip: bool = False
    """A known failure, which is not run."""
    causes: Sequence[Entry] = ()
    """The known causes that may excuse it."""


def allowance(recipe: Recipe, nodes: int, expectations: Expectations) -> Allowance:
    def may_excuse(line: Entry | None) -> bool:
        return line is not None and not (recipe.kind is CaseKind.MODEL and line.file.scope is Scope.PACKAGE)

    entry = expectations.lookup(recipe.label, recipe.kind, recipe.origin)
    own = line_of(entry if may_excuse(entry) else None, nodes)
    if entry and any(_is_failure(outcome, entry) for outcome, most in own.most_on_cpu.items() if most != NEVER):
        return Allowance(own, skip=True)
    causes = expectations.causes_for(recipe.label, recipe.kind, recipe.origin)
    return Allowance(own, causes=list(filter(may_excuse, causes)))


def line_of(entry: Entry | None, nodes: int) -> LineLimits:
    """For a model of that many nodes."""
    most_on_cpu = {outcome: _most_on_cpu(outcome, nodes, entry) for outcome in Outcome}
    error = entry.terms.error if entry else None
    return LineLimits(most_on_cpu, math.inf if error is None else ERROR_GROWTH * error, _reason(entry) if entry else "")


def _most_on_cpu(outcome: Outcome, nodes: int, entry: Entry | None) -> int:
    """Asks the rule that `run` uses. Once it is red, more nodes on the CPU never mend that."""

    def is_red(on_cpu: int) -> bool:
        return decide_verdict([Judgement(outcome=outcome, nodes=nodes, delegated=nodes - on_cpu)], entry).red

    return NEVER if is_red(0) else bisect_left(range(nodes + 1), True, key=is_red) - 1


def _is_failure(outcome: Outcome, entry: Entry) -> bool:
    """In not_supported.txt an error is one more way to decline."""
    if outcome is Outcome.ERROR:
        return entry.file.kind is ListKind.KNOWN_FAILURES
    return outcome.faulty or outcome is Outcome.INVALID


def _reason(entry: Entry) -> str:
    """Without the file's folder, which means nothing where the module runs."""
    terms = f" as {entry.terms}" if str(entry.terms) else ""
    return f"listed{terms} at {entry.file.kind}:{entry.line}" + (f" ({entry.reason})" if entry.reason else "")
