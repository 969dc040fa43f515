"""Names the cause of each change between two runs: the kind of node that was lost, gained, broken or fixed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from harness.analysis.results import Finding
from harness.analysis.stored import stored_findings
from harness.analysis.support import name_declines
from harness.execute.folder import Run
from harness.graph.patterns import parse_pattern
from harness.judge.outcome import Result
from harness.judge.record import Target
from harness.lists.case_graph import PLACED, CaseGraph
from harness.lists.placements import placed, placements_of, saved_probes
from harness.report.differences import Aspect, Change, Direction

_OF_FAULTS = (Aspect.OUTCOME, Aspect.ERROR, Aspect.PART)


@dataclass(frozen=True)
class Side:
    """One target of one of the two runs."""

    run: Run
    target: Target
    results: Mapping[str, Result]


def with_causes(changes: Sequence[Change], old: Side, new: Side, graphs: dict[str, CaseGraph]) -> list[Change]:
    """A change of a whole family's bias or latency has no cause, and neither has one of a case with no outline."""
    labels = {change.case for change in changes if change.cases == 1} & old.results.keys() & new.results.keys()
    moved = {
        Direction.WORSE: dict(_moved("lost: ", labels, old, new, graphs)),
        Direction.BETTER: dict(_moved("gained: ", labels, new, old, graphs)),
    }
    explained = [_explained(side) for side in (old, new)] if labels else []

    def cause(change: Change) -> str:
        if change.case not in labels:
            return ""
        results = old.results[change.case], new.results[change.case]
        is_fault = any(outcome.faulty for result in results for outcome in result.attempts)
        if change.aspect is Aspect.DELEGATION or (change.aspect is Aspect.OUTCOME and not is_fault):
            return moved.get(change.direction, {}).get(change.case, "")
        if change.aspect is Aspect.OUTCOME and results[1].outcome.declined and change.case in moved[Direction.WORSE]:
            return moved[Direction.WORSE][change.case]  # It is no longer wrong only because it no longer runs there.
        worse = change.direction is not Direction.BETTER
        found = explained[worse].get(change.case) if change.aspect in _OF_FAULTS else None
        return found or _operators(change, results[worse], graphs.get(change.case))

    def with_cause(change: Change) -> Change:
        found = cause(change)
        support = next((direction for direction in moved if moved[direction].get(change.case) == found), None)
        return replace(change, cause=found, support=support)

    return list(map(with_cause, changes))


def _moved(
    word: str, labels: set[str], taking: Side, declining: Side, graphs: dict[str, CaseGraph]
) -> Iterator[tuple[str, str]]:
    """For each case with nodes that one side takes and the other declines: the largest cause that it holds."""
    nodes = {}
    for result, graph in placed((declining.results[label] for label in sorted(labels)), graphs):
        other = taking.results[result.case]
        if result.cpu_nodes and graph.fits(other):
            moved = graph.on_cpu(result) - graph.on_cpu(other) if other.outcome in PLACED or other.nodes == 1 else set()
            if own := {graph.describe(node, result.dynamic) for node in moved - graph.unpacking or moved}:
                nodes[result.case] = own
    if nodes:
        seen = placements_of(placed(declining.results.values(), graphs), declining.target.backend.max_partitions)
        seen.update(saved_probes(declining.run.path)[declining.target.name])
        for decline in reversed(name_declines(seen, nodes)):
            yield from ((case, word + decline.title) for case in decline.cases)


def _explained(side: Side) -> dict[str, str]:
    """By case: the title of its finding, or of the known cause that excused it."""
    findings = [each for each in stored_findings(side.run) if each.target == side.target.name and not each.lead]
    titles = {case: title for each in reversed(findings) for title in [each.title] for case in each.cases}
    listed = {result.cause for result in side.results.values()} - {""}
    known = {pattern: Finding.of(parse_pattern(pattern)).title for pattern in listed}
    return {case: known[result.cause] for case, result in side.results.items() if result.cause} | titles


def _operators(change: Change, result: Result, graph: CaseGraph | None) -> str:
    """Where the analysis has no cause: the operators of the one part that can be to blame."""
    if not graph:
        return ""
    parts = (
        [part for part in result.wrong_parts if change.part in ("", str(part))] if change.aspect in _OF_FAULTS else []
    )
    if len(parts) == 1:
        return " > ".join(node.op for node in parts[0].nodes)
    return graph.describe(0)[0] if graph.size == 1 else ""
