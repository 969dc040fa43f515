"""Decides a case's verdict from all the lines that speak of it: its own, the rules and the known causes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from harness.cases.kind import CaseKind
from harness.graph.outline import Description
from harness.judge.outcome import Judgement, Outcome, Verdict
from harness.lists.case_graph import CaseGraph, accepts
from harness.lists.entry import Entry, ListKind, Scope
from harness.lists.index import specificity
from harness.lists.verdict import ERROR_GROWTH, Decision, combine, decide_once, explained, is_flake, is_slight
from harness.text import first_few

_ALWAYS_JUDGED = 2
"""A run judges each node alone, and each two that are adjacent."""


class PatternLines:
    """The lines that hold a graph pattern, the most specific first."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        lines = sorted((entry for entry in entries if entry.pattern), key=specificity)
        self.rules = [line for line in lines if line.file.kind is ListKind.NOT_SUPPORTED]
        """Each covers nodes that the accelerator declines."""
        self.causes = [line for line in lines if line.file.kind is ListKind.KNOWN_FAILURES]
        self._by_op: dict[str, list[Entry]] = {}

    def for_kind(self, kind: CaseKind) -> PatternLines:
        """A line of the package never excuses a user's model."""
        return self._of_user if kind is CaseKind.MODEL else self

    @cached_property
    def _of_user(self) -> PatternLines:
        return PatternLines(line for line in (*self.rules, *self.causes) if line.file.scope is not Scope.PACKAGE)

    def rule_for(self, node: Description) -> Entry | None:
        if (rules := self._by_op.get(node[0])) is None:
            rules = self._by_op[node[0]] = [rule for rule in self.rules if rule.node.accepts_op(node[0])]
        return next((rule for rule in rules if accepts(rule.node, node)), None)

    def covered(self, graph: CaseGraph, max_partitions: int) -> set[int]:
        """The nodes that may stay on the CPU. Those that unpack weights may stay with any of them."""
        declined = {node for node in range(graph.size) if self.rule_for(graph.describe(node))}
        return declined | graph.beyond_partitions(declined, max_partitions)

    def uncovered(self, graph: CaseGraph, attempt: Judgement, max_partitions: int) -> set[int]:
        """The nodes that stayed on the CPU, and that the rules do not account for."""
        on_cpu = graph.on_cpu(attempt)
        if attempt.dynamic:
            return {node for node in on_cpu - graph.unpacking if not self.rule_for(graph.describe(node, True))}
        return (on_cpu - graph.unpacking or on_cpu) - self.covered(graph, max_partitions) if on_cpu else on_cpu


@dataclass(frozen=True)
class CaseLines:
    """What the lists say about one case."""

    entry: Entry | None
    """The line that matches its label."""
    patterns: PatternLines
    graph: CaseGraph | None
    """None where no pattern applies."""
    kind: CaseKind = CaseKind.GENERATED
    max_partitions: int = 0
    trusts_the_rest: bool = False
    """A known mismatch may hide another in a long stretch of other nodes, which only running that shows."""

    def decide(
        self, attempts: Sequence[Judgement], *, strict: bool = False, by_cause: Decision | None = None
    ) -> Decision:
        """`by_cause` is what running parts of the model showed, where the attempts alone did not excuse its faults."""
        decision = combine(attempts, [self._decide_once(each, attempts, by_cause) for each in attempts], strict)
        if decision.red and self.entry and self.entry is not self._line:
            return explained(decision, attempts, self.entry)
        return decision

    def improvement(self, attempts: Sequence[Judgement], *, is_built_in: bool) -> Entry | None:
        """One of the target's pattern lines that no longer holds: a rule whose node was taken, or a fixed cause.

        A fault need not show in every graph that holds its cause, so only a built-in case can show that it is fixed.
        """
        if not self.graph or any(each.outcome.faulty for each in attempts):
            return None
        taken = set.intersection(*map(self.graph.taken, attempts))
        lines = [self._patterns.rule_for(self.graph.describe(node)) for node in sorted(taken)]
        if is_built_in and taken and not attempts[0].weak:
            lines += (c for c in self._patterns.causes if _is_steady(c) and any(map(taken.issuperset, self._found(c))))
        return next((line for line in lines if line and _is_steady(line)), None)

    @property
    def _line(self) -> Entry | None:
        is_ignored = self.entry and self.kind is CaseKind.MODEL and self.entry.file.scope is Scope.PACKAGE
        return None if is_ignored else self.entry

    @property
    def _patterns(self) -> PatternLines:
        return self.patterns.for_kind(self.kind)

    def _decide_once(self, attempt: Judgement, attempts: Sequence[Judgement], by_cause: Decision | None) -> Decision:
        decision = decide_once(attempt, self._line)
        if not decision.red or not self.graph or (self._line and Outcome.PASS in self._line.outcomes):
            return decision
        has_rules = bool(self._patterns.rules and attempt.cpu_nodes)
        left = self._patterns.uncovered(self.graph, attempt, self.max_partitions) if has_rules else set()
        if attempt.outcome.declined:
            return self._by_rules(attempt, left, decision) if has_rules else decision
        if not attempt.outcome.faulty:
            return decision
        if has_rules and not left:
            attempt = replace(attempt, delegated=attempt.nodes)  # What the rules cover does not count against `cpu=`.
            if not (decision := decide_once(attempt, self._line)).red:
                return decision
        decision = self._by_known_cause(attempt, attempts) or by_cause or decision
        if left and attempt.outcome is Outcome.MISMATCH and not decision.red:
            partial = decide_once(replace(attempt, outcome=Outcome.PARTIAL), self._line)
            return self._by_rules(attempt, left, partial) if partial.red else decision
        return decision

    def _by_rules(self, attempt: Judgement, left: set[int], otherwise: Decision) -> Decision:
        assert self.graph
        if left:
            reason = f"no rule covers {first_few([str(self.graph.ref(node)) for node in sorted(left)], 3)}"
            return Decision(Verdict.UNEXPECTED, True, "; ".join(filter(None, (otherwise.reason, reason))))
        nodes = (self.graph.describe(node, attempt.dynamic) for node in sorted(self.graph.on_cpu(attempt)))
        places = dict.fromkeys(rule.place for rule in map(self._patterns.rule_for, nodes) if rule)
        return Decision(Verdict.EXPECTED, reason=f"declined by rule ({first_few(list(places), 3) or 'partitions'})")

    def _by_known_cause(self, attempt: Judgement, attempts: Sequence[Judgement]) -> Decision | None:
        """Excuses a fault with no further run, where each part that failed is itself an occurrence of a cause.

        A flaky cause also accounts for a larger part that holds it, if that did not fail in every attempt. So
        does any cause, within its limit, if its own nodes were wrong too or it is slight.
        """
        assert self.graph
        on_cpu, shown, wrong = self.graph.on_cpu(attempt), [], set[int]()
        causes = [cause for cause in self._patterns.causes if _may_excuse(cause, attempt)]
        found = [(cause, nodes) for cause in causes for nodes in self._found(cause) if nodes.isdisjoint(on_cpu)]
        passes_at_times = is_flake([each.outcome for each in attempts])
        parts = dict(self.graph.wrong_parts(attempt)) if found else {}

        def spreads(cause: Entry, nodes: frozenset[int]) -> bool:
            return attempt.outcome is Outcome.MISMATCH and (nodes in parts or is_slight(cause, attempt.dtype))

        for part, error in parts.items():
            comes_and_goes = passes_at_times or not all(part in dict(self.graph.wrong_parts(a)) for a in attempts)
            fitting = (
                (cause, nodes)
                for cause, nodes in found
                if ((nodes == part or (nodes < part and spreads(cause, nodes))) and _allows(cause, error))
                or (nodes < part and cause.terms.flaky and comes_and_goes)
            )
            if not (fit := next(fitting, None)):
                return None
            shown.append(fit[0])
            wrong |= part if fit[0].terms.flaky else fit[1]
        hides_nothing = passes_at_times or all(is_slight(cause, attempt.dtype) for cause in shown)
        is_checked = hides_nothing or self.graph.longest_stretch(on_cpu | wrong) <= _ALWAYS_JUDGED
        return Decision.by_cause(shown[0]) if shown and (is_checked or self.trusts_the_rest) else None

    def _found(self, cause: Entry) -> set[frozenset[int]]:
        assert self.graph and cause.pattern
        has_ports = any(edge.arrow != ">" for edge in cause.pattern.edges)
        return set() if has_ports else self.graph.occurrences(cause.pattern)


def _is_steady(line: Entry) -> bool:
    return line.file.scope is Scope.TARGET and not line.terms.flaky and not line.terms.sometimes


def _may_excuse(cause: Entry, attempt: Judgement) -> bool:
    """Apart from the size of the error, which counts for each part."""
    return not decide_once(replace(attempt, error=None), cause).red


def _allows(cause: Entry, error: float) -> bool:
    return cause.terms.error is None or error <= ERROR_GROWTH * cause.terms.error
