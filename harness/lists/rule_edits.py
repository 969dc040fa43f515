"""Adds, narrows and drops the rules of a not_supported.txt."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from dataclasses import replace

from harness.graph.operators import OPERATORS
from harness.graph.outline import Description
from harness.graph.patterns import ANY_OP, PatternNode
from harness.lists.case_graph import DYNAMIC, accepts
from harness.lists.document import Document, Edits
from harness.lists.entry import Entry, Terms, format_line
from harness.lists.learning import Placements, by_operator, by_type, joined, learn_rules
from harness.lists.observation import note, with_remarks
from harness.lists.pattern_lines import PatternLines
from harness.lists.results import ResultSet

_NOTE = note("declined")
_MANY_OPS = 12
_OPS_IN_A_LINE = 16


def revise_rules(
    document: Document, results: ResultSet, needed: Callable[[list[Entry]], Set[Description]], ran_suite: bool
) -> Document:
    """`needed` gives the nodes of the cases that would be left open if this list had certain rules."""
    seen, probes = results.seen, results.probes
    document, narrowed = _without_taken(document, seen, ran_suite)
    rules = [entry for entry in document.entries if entry.pattern]
    if not (of_cases := needed(rules)):
        return document
    covering = PatternLines(rules)
    # A node that was not seen to be declined for its own sake gets a rule only if probes of it were declined.
    certain = {node for node in of_cases if node in seen.declined or DYNAMIC in node[1]}
    wanted = certain | {node for node in probes.declined if not covering.rule_for(node)}
    groups = by_operator(of_cases)

    def covered_by(rule: PatternNode) -> Iterable[Description]:
        nodes = of_cases if ANY_OP in rule.ops else (node for op in rule.ops for node in groups[op])
        return (node for node in nodes if accepts(rule, node))

    learned = [rule for rule in learn_rules(seen, wanted) if any(covered_by(rule))]
    # The lines that `update` wrote take in new operators with the same conditions.
    conditions = {rule.conditions for rule in learned}
    merged = [
        each
        for each in rules
        if each.reason == _NOTE
        and each.terms == Terms()
        and any(one.conditions in conditions for one in by_type(each.node))
    ]
    edits = Edits({each.line: [] for each in merged})
    for rule in _lines([*(each.node for each in merged), *learned]):
        earlier = [old for old in narrowed if any(accepts(old.node, node) for node in covered_by(rule))]
        edits.added[str(rule)] = format_line(rule, Terms(), with_remarks(_NOTE, earlier))
    return document.edited(edits)


def _lines(rules: Iterable[PatternNode]) -> list[PatternNode]:
    """The rules as a list holds them: joined, and split where a line would be long."""
    return [
        replace(rule, ops=rule.ops[start : start + _OPS_IN_A_LINE])
        for rule in joined(rules)
        for start in range(0, len(rule.ops), _OPS_IN_A_LINE)
    ]


def _without_taken(document: Document, seen: Placements, ran_suite: bool) -> tuple[Document, list[Entry]]:
    """Also returns the lines that it narrowed. What they no longer cover gets new rules as needed."""
    edits, narrowed, taken = Edits(), [], by_operator(seen.taken)

    def without(rule: PatternNode) -> PatternNode:
        """Takes out the operators of which the rule covers a node that was taken."""
        hit = {op for op in taken if rule.accepts_op(op) and any(accepts(rule, node) for node in taken[op])}
        ops = set(rule.ops)
        if hit and ANY_OP in ops:
            # A part of the suite must not drop what the rule says of the operators that did not run.
            still = {node[0] for node in seen.declined if accepts(rule, node)}
            is_over = ran_suite or len(hit) >= max(_MANY_OPS, len(still))
            ops = set() if is_over else {op for op, row in OPERATORS.items() if row.traits or row.cts}
        return replace(rule, ops=tuple(ops - hit)) if hit else rule

    for entry in document.entries:
        rules = by_type(entry.node) if entry.pattern and not entry.terms.flaky else []
        if (rest := list(map(without, rules))) != rules:
            edits.replaced[entry.line] = [format_line(each, entry.terms, entry.reason) for each in _lines(rest)]
            narrowed.append(entry)
    return document.edited(edits), narrowed
