"""What each accelerator of a run supports, and the causes of its unexpected declines. A run folder keeps it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from harness.analysis.results import Decline, Finding
from harness.errors import InputError
from harness.execute.folder import Run
from harness.files import write_atomically
from harness.graph.outline import Description
from harness.graph.patterns import ANY_OP, Pattern, PatternNode, Relation
from harness.grouping import grouped
from harness.judge.outcome import Result, Verdict
from harness.judge.record import Target
from harness.lists.case_graph import CaseGraph, accepts
from harness.lists.expectations import Expectations
from harness.lists.learning import Placements, by_operator, joined, learn_rules, value_of
from harness.lists.pattern_lines import PatternLines
from harness.lists.placements import can_fold, needing_rules, placed, placements_of, saved_graphs, saved_probes

SUPPORT = "support.json"


class OperatorSupport(msgspec.Struct):
    """How many different nodes of one operator and type the accelerator took and declined."""

    taken: int = 0
    declined: int = 0
    unless: list[str] = []
    """Where it did both: the conditions under which it declines, as far as they are known."""


class TargetSupport(msgspec.Struct):
    """What one target takes and declines."""

    operators: dict[str, dict[str, OperatorSupport]] = {}
    """By operator, and by type."""
    rules: list[str] = []
    """Patterns for all that it declined in this run."""
    declines: list[Decline] = []
    """The causes of the declines that fail the run, the largest first."""


def support_of(run: Run) -> dict[str, TargetSupport]:
    """By the target's name. It is derived again if the file is missing or damaged. A run of format 1 has none."""
    try:
        return msgspec.json.decode((run.path / SUPPORT).read_bytes(), type=dict[str, TargetSupport])
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _derive(run)


def declines_of(run: Run, known: bool = False) -> list[Decline]:
    """The causes of every target's unexpected declines. `known` also takes those that the lists expected."""
    support = _derive(run, known) if known else support_of(run)
    return [msgspec.structs.replace(each, target=name) for name in support for each in support[name].declines]


def store_support(run: Run) -> None:
    write_atomically(run.path / SUPPORT, msgspec.json.encode(_derive(run)))


def open_nodes(
    run: Run, target: Target, results: Sequence[tuple[Result, CaseGraph]], *, foldable: bool = False
) -> Iterator[tuple[Result, dict[int, Description]]]:
    """The nodes on the CPU that the lists do not expect.

    `foldable` adds those whose line `update` may replace: an exact line that it wrote, or a rule that no longer holds.
    """
    lists = _lists(run, target)
    patterns = lists.patterns
    if foldable:
        taken = [
            graph.describe(n) for each, graph in results if each.verdict is Verdict.FIXED for n in graph.taken(each)
        ]
        patterns = PatternLines(rule for rule in patterns.rules if not any(accepts(rule.node, node) for node in taken))
    for result, graph in results:
        if result.cpu_nodes and (foldable or result.red):
            entry = lists.lookup(result.case, result.kind, result.origin)
            lines = [line for line in ((entry, *entry.beneath) if entry else ()) if not can_fold(line, result.case)]
            if nodes := needing_rules(result, graph, lines, patterns, target.backend.max_partitions):
                yield result, nodes


def may_need_rules(run: Run) -> bool:
    """A quick look at whether `open_nodes` can find any."""
    lists = {target.name: _lists(run, target) for target in run.info.targets}
    for result in run.results():
        if result.verdict is Verdict.FIXED and result.target in lists and lists[result.target].patterns.rules:
            return True
        if not result.cpu_nodes or result.target not in lists:
            continue
        entry = lists[result.target].lookup(result.case, result.kind, result.origin)
        if result.red or (entry and can_fold(entry, result.case)):
            return True
    return False


def _lists(run: Run, target: Target) -> Expectations:
    with suppress(InputError):  # They may have been moved or broken since the run.
        return Expectations.load(Path(run.info.directory, run.info.policy.lists), target)
    return Expectations()


def name_declines(seen: Placements, nodes: Mapping[str, Set[Description]]) -> list[Decline]:
    """The causes of these cases' declined nodes, the largest first. `seen` has the nodes to tell them from."""
    holders = defaultdict(list)
    for case, own in nodes.items():
        for node in own:
            holders[node].append(case)
    left, order, groups = by_operator(holders), {case: place for place, case in enumerate(nodes)}, []
    rules = joined(learn_rules(seen, holders.keys(), min_nodes=0))
    for rule in (*rules, *(PatternNode("0", (op,)) for op in sorted(left))):
        ops = [op for op in left if rule.accepts_op(op)]
        if covered := {node for op in ops for node in left[op] if accepts(rule, node)}:
            left.update({op: [node for node in left[op] if node not in covered] for op in ops})
            pattern = Pattern((_tightened(rule, covered),))
            cases = sorted({case for node in covered for case in holders[node]}, key=order.__getitem__)
            title = Finding.of(pattern).title + ("" if rule in rules else ", under unknown conditions")
            groups.append(Decline(str(pattern), title, cases))
    return sorted(groups, key=lambda group: -len(group.cases))


def _tightened(rule: PatternNode, nodes: Set[Description]) -> PatternNode:
    """Says `stride=2` for `stride>=2`, if that is all that these nodes have."""
    conditions = []
    for condition in rule.conditions:
        equal = replace(condition, relation=Relation.IS)
        conditions.append(equal if all(equal.accepts(value_of(node, equal.attribute)) for node in nodes) else condition)
    return replace(rule, conditions=tuple(conditions))


def _derive(run: Run, known: bool = False) -> dict[str, TargetSupport]:
    if run.info.format == 1 or not (graphs := saved_graphs(run.path)):
        return {}
    probes = saved_probes(run.path)
    results = run.results_by_target()
    found = {}
    for target in run.info.targets:
        own = placed(sorted(results[target.name], key=lambda result: result.nodes), graphs)
        seen = placements_of(own, target.backend.max_partitions)
        seen.update(probes[target.name])
        rules = learn_rules(seen, seen.declined, min_nodes=0)
        declined = [(result, graph) for result, graph in own if result.outcome.declined]
        every = ((result, needing_rules(result, graph, (), PatternLines(), 0)) for result, graph in declined)
        red = every if known else open_nodes(run, target, declined)
        declines = name_declines(seen, {result.case: set(nodes.values()) for result, nodes in red})
        found[target.name] = TargetSupport(_operators(seen, rules), list(map(str, joined(rules))), declines)
    return found


def _operators(seen: Placements, rules: Sequence[PatternNode]) -> dict[str, dict[str, OperatorSupport]]:
    table: dict[str, dict[str, OperatorSupport]] = defaultdict(lambda: defaultdict(OperatorSupport))
    by_op = grouped(rules, lambda rule: rule.ops[0])
    for node in seen.taken:
        table[node[0]][str(value_of(node, "dtype") or "unknown")].taken += 1
    for node in seen.declined:
        cell = table[node[0]][str(value_of(node, "dtype") or "unknown")]
        cell.declined += 1
        if cell.taken and (found := next((r for r in (*by_op[ANY_OP], *by_op[node[0]]) if accepts(r, node)), None)):
            text = ",".join(str(condition) for condition in found.conditions if condition.attribute != "dtype")
            cell.unless = sorted({*cell.unless, text})
    return {op: dict(sorted(table[op].items())) for op in sorted(table)}
