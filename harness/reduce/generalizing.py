"""Sets a rule that probing found against the run's other cases: to learn from them, and to find its other operators."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.comparison import Comparison
from harness.analysis.results import Finding
from harness.graph.model import Graph
from harness.graph.patterns import ANY_OP, Condition, Edge, Pattern, PatternNode, Relation, parse_pattern
from harness.reduce.probing import Probe
from harness.reduce.rules import OF_VALUES, Example, Rule, Test, accepts

_MAX_KNOWN = 300
"""Of the failing occurrences, and of the passing ones."""
_MANY_OPERATORS = 4
_LARGE = 8
"""Two operators that fail from the same size up, and not from a smaller one than this, are taken to share a limit."""
_STRAY = 0.1
"""The share of a cause's cases that may pass. A fault does not show in every case, such as one with small results."""
_NO_OUTPUT = Condition("model_output", Relation.IS, (False,))
_OF_THE_OUTPUT = {name: f"output_{name}" for name in ("dtype", "size", "channels", "height", "width", "rank")}


def pattern_of(graph: Graph, rule: Rule) -> Pattern:
    """The graph's operators and edges, with the rule's conditions apart from those on values."""
    kept = [test for test in rule if test.condition.attribute not in OF_VALUES]
    edges = sorted(set(graph.edges()))
    is_chain = edges == [(index, index + 1) for index in range(len(graph.nodes) - 1)]
    names = [str(index) if is_chain else chr(ord("a") + index) for index in range(len(graph.nodes))]
    nodes = [
        PatternNode(names[index], (node.op,), tuple(test.condition for test in kept if test.node == index))
        for index, node in enumerate(graph.nodes)
    ]
    return Pattern(tuple(nodes), tuple(Edge(names[a], names[b]) for a, b in edges))


def is_connected(graph: Graph) -> bool:
    """Whether edges join all its nodes. A pattern cannot say that two nodes only share an input."""
    joined = {0}
    for _ in graph.nodes:
        joined.update(*(edge for edge in graph.edges() if not joined.isdisjoint(edge)))
    return len(joined) == len(graph.nodes)


def known_examples(comparison: Comparison, pattern: Pattern, with_passing: bool) -> list[Example]:
    """Occurrences in the run's cases. One that failed counts only if it is the only one that can be to blame."""
    corpus, (failing, passing) = comparison.corpus, comparison.occurrences(pattern)
    sure = [found[0] for case, found in failing.items() if len(found) == 1 and corpus.sizes[case] == len(found[0])]
    right = [nodes for found in passing.values() for nodes in found] if with_passing else []
    examples = []
    for failed, occurrences in ((True, sure), (False, right)):
        distinct = sorted({tuple(corpus.node_description[list(nodes)].tolist()) for nodes in occurrences})
        for numbers in random.Random(0).sample(distinct, min(len(distinct), _MAX_KNOWN)):
            examples.append(Example([corpus.descriptions[number][1] for number in numbers], failed, probed=False))
    return examples


def widened(
    comparison: Comparison, probe: Probe, graph: Graph, rule: Rule, steady: bool, least: float
) -> Pattern | None:
    """The rule's pattern, with the other operators that share it. None if the run's passing cases contradict it.

    A failure is `steady` unless it depends on chance or on values, so that cases which hold it may well pass.
    So may those whose output has fewer than `least` elements.
    """
    pattern = pattern_of(graph, rule)
    large = Test(len(graph.nodes) - 1, Condition("output_size", Relation.AT_LEAST, (least,)))
    failing, _ = comparison.occurrences(pattern)
    _, passing = comparison.occurrences(pattern_of(graph, (*rule, large)))
    # A result that is no output shows only through its readers, which may hide the fault.
    stray = 1 if _NO_OUTPUT in pattern.nodes[-1].conditions else _STRAY
    if steady and len(passing) > max(1, stray * (len(failing) + len(probe.examples) / 4)):
        return None
    if len(graph.nodes) > 1:
        return pattern
    others = probe.other_operators()
    choices = [_with_operators(comparison, graph, each, others, steady) for each in _equal_rules(probe, rule)]
    return max(choices, key=lambda choice: _worth(comparison, choice, steady))


def _equal_rules(probe: Probe, rule: Rule) -> list[Rule]:
    """For most operators the output is like the data. Across operators it may be the output that matters."""
    names = [_OF_THE_OUTPUT.get(test.condition.attribute, test.condition.attribute) for test in rule]
    twin = tuple(Test(0, replace(test.condition, attribute=name)) for test, name in zip(rule, names, strict=True))
    same = twin != rule and all(accepts(twin, each) == accepts(rule, each) for each in probe.examples)
    return [rule, twin] if same else [rule]


def _worth(comparison: Comparison, pattern: Pattern, steady: bool) -> tuple[int, bool]:
    failing, passing = comparison.occurrences(pattern)
    return len(failing) - (len(passing) if steady else 0), ANY_OP in pattern.nodes[0].ops


def _with_operators(
    comparison: Comparison, graph: Graph, rule: Rule, others: Sequence[Example], steady: bool
) -> Pattern:
    """`others` are experiments in which other operators failed too."""
    (node,) = pattern_of(graph, rule).nodes
    corpus, anywhere = comparison.corpus, Pattern((replace(node, ops=(ANY_OP,)),))
    shown = bool(others) and all(accepts(rule, each) for each in others if each.failed)
    if not steady:
        return anywhere if shown else Pattern((node,))
    failing, passing = comparison.occurrences(anywhere)
    wrong = Counter(corpus.ops[corpus.node_op[found[0][0]]] for found in failing.values() if len(found) == 1)
    right = Counter(corpus.ops[corpus.node_op[nodes[0]]] for found in passing.values() for nodes in found)
    alike = {op for op in wrong if right[op] <= _STRAY * wrong[op]}.union(node.ops)
    many = node.conditions and len(alike) >= max(_MANY_OPERATORS, len(right))
    if (shown or many) and len(passing) <= _STRAY * len(failing):
        return anywhere
    if not many:
        has_limit = any(c.relation is Relation.AT_LEAST and c.values >= (_LARGE,) for c in node.conditions)
        passes_below = {corpus.ops[op] for op in set(corpus.node_op[comparison.passed[corpus.node_case]].tolist())}
        alike = (alike & passes_below if has_limit else set()).union(node.ops)
    return Pattern((replace(node, ops=tuple(sorted(alike))),))


def merged(comparison: Comparison, findings: Sequence[Finding], cause: Finding) -> list[Finding]:
    """The findings and a new cause, without the earlier confirmed causes all of whose failing nodes it matches."""

    def failing_nodes(finding: Finding) -> set[tuple[int, ...]]:
        failing, _ = comparison.occurrences(parse_pattern(finding.pattern))
        return {nodes for found in failing.values() for nodes in found}

    def is_covered(other: Finding) -> bool:
        alike = (other.target, other.outcome, other.confirmed) == (cause.target, cause.outcome, True)
        return alike and cause.confirmed and failing_nodes(other) <= failing_nodes(cause)

    return [*(finding for finding in findings if not is_covered(finding)), cause]
