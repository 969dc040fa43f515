"""Which of a run's failures to reduce, and their cases from the run's own evidence."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from harness.analysis.comparison import wrong_parts
from harness.analysis.results import EXAMPLES, Finding
from harness.cases.case import Case, Recipe
from harness.cases.kind import CaseKind
from harness.cases.wildcard import matches
from harness.errors import InputError
from harness.execute.evidence import CASE
from harness.execute.folder import Run
from harness.execute.oracle import Symptom
from harness.execute.selection import select
from harness.graph.connectivity import Nodes, by_size
from harness.graph.matching import find_matches
from harness.graph.model import Model
from harness.judge.outcome import Judgement, Result
from harness.options import Selection


def stored_recipe(run: Run, result: Result) -> Recipe:
    """Raises InputError if the evidence is gone."""
    if not (folder := run.evidence_folder(result.evidence)):
        raise InputError(f"{run.path}: it has no folder {result.evidence}. Run the case again.")
    recipe = select(Selection(inputs=(str((folder / CASE).absolute()),)))[0]
    return replace(recipe, label=result.case, origin=result.origin or result.case, kind=result.kind)


def wrong_part(failure: Judgement, case: Case, pattern: str = "") -> Nodes | None:
    """The smallest part that was wrong alone. Of several faults, one that holds `pattern` goes first."""
    positions = {node: position for position, node in enumerate(case.graph.nodes)}
    parts = by_size(frozenset(node.index for node in part) for part in wrong_parts(failure))
    found = find_matches(pattern, Model([case.graph])) if pattern and parts else ()
    wanted = [{positions[node] for node in match.nodes.values()} for match in found]
    return min(parts, key=lambda part: not any(nodes <= part for nodes in wanted), default=None)


class Alike(NamedTuple):
    """A few failures that seem to have one cause, the best example first."""

    examples: list[Result]
    pattern: str = ""
    """That of their finding, if they have one."""


def distinct_failures(
    run: Run, findings: Sequence[Finding], only: Sequence[str] = (), new_only: bool = False
) -> list[Alike]:
    """For each finding, then for each kind of unexplained failure, a few examples.

    Listed failures that no finding explains are taken only if `only` names them or nothing else failed.
    """
    failures = {
        (result.target, result.case): result
        for result in run.results()
        if result.outcome.faulty and (result.red or not new_only) and _is_named(result.case, only)
    }
    take_listed = bool(only) or not any(result.red for result in failures.values())
    groups = []
    for finding in findings:
        own = filter(None, (failures.get((finding.target, label)) for label in finding.cases))
        groups.append(Alike(heapq.nsmallest(EXAMPLES, own, key=_urgency), finding.pattern))
    explained = {(finding.target, label) for finding in findings for label in finding.cases}
    groups += _alike(r for key, r in failures.items() if key not in explained and (r.red or take_listed))
    return sorted((group for group in groups if group.examples), key=lambda group: _urgency(group.examples[0]))


def _urgency(result: Result) -> tuple[bool, bool]:
    """New failures come first, and among them those beyond CTS's limits, which no vendor can call legal."""
    return not result.red, bool(result.within_cts)


def _is_named(label: str, only: Sequence[str]) -> bool:
    return not only or any(pattern == label or matches(pattern, label) for pattern in only)


def _alike(results: Iterable[Result]) -> list[Alike]:
    """The best examples of each kind of failure. The kind with the smallest model comes first."""
    groups: dict[object, list[Result]] = {}
    for result in results:
        # Where the culprit is a known cause, it is the reason that names the new one.
        key = result.target, Symptom.of(result), result.red and result.reason, _suspect(result)
        groups[key] = sorted([*groups.get(key, ()), result], key=lambda each: (_urgency(each), each.nodes))[:EXAMPLES]
    return [Alike(examples) for examples in sorted(groups.values(), key=lambda examples: examples[0].nodes)]


def _suspect(result: Result) -> str:
    """Without a wrong part, two models have nothing in common until they are reduced."""
    if result.after:
        return result.case
    if parts := wrong_parts(result):
        return " ".join(node.op for node in parts[0])
    return result.case if result.kind is CaseKind.MODEL or result.family == "random" else result.family
