"""What the lists allow a case, as numbers that the runner only has to compare with."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.cases.case import Recipe
from harness.cases.kind import CaseKind
from harness.graph.outline import read_line
from harness.judge.outcome import Judgement, NodeRef, Outcome
from harness.judge.prepared import Prepared
from harness.lists.case_graph import CaseGraph
from harness.lists.entry import Entry, ListKind, Scope
from harness.lists.expectations import Expectations
from harness.lists.pattern_lines import PatternLines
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
class Cover:
    """What the rules of not_supported.txt allow one case."""

    nodes: bytes = b""
    """An `enum cover` of device/runner/module.h for each node. Empty where there are no rules."""
    refusal: bool = False
    """The delegate may refuse the model as a whole."""


@dataclass(frozen=True, slots=True)
class Allowance:
    """What the lists say about one case on one accelerator."""

    own: LineLimits
    skip: bool = False
    """A known failure, which is not run."""
    causes: Sequence[Entry] = ()
    """The known causes that may excuse it."""
    cover: Cover = Cover()


def allowance(recipe: Recipe, prepared: Prepared | None, expectations: Expectations, max_partitions: int) -> Allowance:
    def may_excuse(line: Entry | None) -> bool:
        return line is not None and not (recipe.kind is CaseKind.MODEL and line.file.scope is Scope.PACKAGE)

    entry = expectations.lookup(recipe.label, recipe.kind, recipe.origin)
    own = line_of(entry if may_excuse(entry) else None, prepared.nodes if prepared else 0)
    if entry and any(_is_failure(outcome, entry) for outcome, most in own.most_on_cpu.items() if most != NEVER):
        return Allowance(own, skip=True)
    causes = expectations.causes_for(recipe.label, recipe.kind, recipe.origin)
    patterns = expectations.patterns.for_kind(recipe.kind)
    has_rules = patterns.rules and not (entry and Outcome.PASS in entry.outcomes)
    cover = _cover(prepared, patterns, max_partitions) if prepared and has_rules else Cover()
    return Allowance(own, causes=list(filter(may_excuse, causes)), cover=cover)


def _cover(prepared: Prepared, patterns: PatternLines, max_partitions: int) -> Cover:
    graph = CaseGraph(read_line(prepared.outline))
    nodes = [graph.number(NodeRef(op, i, each)) for each, ops in prepared.ops.items() for i, op in enumerate(ops)]
    covered = patterns.covered(graph, max_partitions)
    refusal = all(patterns.rule_for(graph.describe(node, True)) for node in set(nodes) - graph.unpacking)
    return Cover(bytes((node in covered) + 2 * (node in graph.unpacking) for node in nodes), refusal)


def line_of(entry: Entry | None, nodes: int) -> LineLimits:
    """For a model of that many nodes."""
    most_on_cpu = {outcome: _most_on_cpu(outcome, nodes, entry) for outcome in Outcome}
    error = entry.terms.error if entry else None
    return LineLimits(most_on_cpu, math.inf if error is None else ERROR_GROWTH * error, _reason(entry) if entry else "")


def _most_on_cpu(outcome: Outcome, nodes: int, entry: Entry | None) -> int:
    """Asks the rule that `run` uses. Once it is red, more nodes on the CPU never change that."""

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
