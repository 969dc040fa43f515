"""What a run shows of the nodes that an accelerator takes and declines, and which of them need a rule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.graph.outline import OUTLINES, Description, saved_outlines
from harness.judge.outcome import Judgement, Outcome, Result
from harness.lists.case_graph import PLACED, CaseGraph
from harness.lists.entry import Entry, Scope
from harness.lists.index import winner
from harness.lists.learning import Placements
from harness.lists.pattern_lines import PatternLines
from harness.lists.verdict import decide_verdict

PROBES = "probes.jsonl"
"""In a run folder: the outline of each one-node model that was tried, under a `probe_label`."""


def saved_graphs(folder: Path) -> dict[str, CaseGraph]:
    """Those of a run's cases, by label."""
    return {label: CaseGraph(outline) for label, outline in saved_outlines(folder / OUTLINES)}


def probe_label(target: str, taken: bool) -> str:
    return f"{'taken' if taken else 'declined'} {target}"


def saved_probes(folder: Path) -> defaultdict[str, Placements]:
    """By the target's name."""
    probes = defaultdict[str, Placements](Placements)
    for label, outline in saved_outlines(folder / PROBES):
        answer, _, target = label.partition(" ")
        (probes[target].taken if answer == "taken" else probes[target].declined).update(outline.descriptions)
        probes[target].probed.update(node[0] for node in outline.descriptions)
    return probes


def placed(results: Iterable[Result], graphs: dict[str, CaseGraph]) -> list[tuple[Result, CaseGraph]]:
    """The results that tell where each node ran, with their graphs."""
    pairs = ((result, graphs.get(result.case)) for result in results if result.outcome in PLACED)
    return [(result, graph) for result, graph in pairs if graph and graph.fits(result)]


def placements_of(results: Iterable[tuple[Result, CaseGraph]], max_partitions: int) -> Placements:
    """A node counts as declined only where nothing else can have kept it on the CPU."""
    seen = Placements()
    for result, graph in results:
        is_alone = result.nodes == 1 and Outcome.PASS in result.attempts
        seen.taken.update(
            map(graph.describe, range(graph.size) if is_alone and graph.size == 1 else graph.taken(result))
        )
        is_limited = max_partitions and result.delegated >= max_partitions
        if result.cpu_nodes and _is_steady(result) and not result.dynamic and not is_limited:
            on_cpu = graph.on_cpu(result)
            seen.declined.update(map(graph.describe, on_cpu - graph.unpacking or on_cpu))
    return seen


def needing_rules(
    result: Result, graph: CaseGraph, lines: Sequence[Entry], patterns: PatternLines, max_partitions: int
) -> dict[int, Description]:
    """The nodes on the CPU that neither a rule nor one of the case's `lines` accounts for."""
    if not result.cpu_nodes or not _is_steady(result):
        return {}
    partial = Judgement(outcome=Outcome.PARTIAL, nodes=result.nodes, delegated=result.delegated)
    attempts = [result, partial] if result.outcome is Outcome.MISMATCH else [result]
    if lines and not all(decide_verdict([each], winner(list(lines)), kind=result.kind).red for each in attempts):
        return {}
    left = patterns.for_kind(result.kind).uncovered(graph, result, max_partitions)
    return {node: graph.describe(node, result.dynamic) for node in left}


def can_fold(line: Entry, label: str) -> bool:
    """Whether `update` wrote the line for this one case, so that a pattern may take its place."""
    return line.label == label and line.file.scope is Scope.TARGET and not line.is_handwritten


def _is_steady(result: Result) -> bool:
    return set(result.attempts) <= {result.outcome} or result.outcome is Outcome.MISMATCH
