"""Which of a run's failures to reduce, and their cases from the run's own evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.analysis.reduction.oracle import Symptom
from harness.analysis.results import Finding
from harness.cases.case import Recipe, family_of, has_parameters
from harness.cases.wildcard import matches
from harness.errors import InputError
from harness.execute.evidence import CASE
from harness.execute.folder import Run
from harness.execute.selection import select
from harness.judge.outcome import Result
from harness.judge.record import Selection

EXAMPLES = 3


def stored_recipe(run: Run, result: Result) -> Recipe:
    """Raises InputError if the evidence is gone."""
    if not (folder := run.evidence_folder(result.evidence)):
        raise InputError(f"{run.path}: it has no folder {result.evidence}. Run the case again.")
    recipe, *_ = select(Selection(inputs=(str((folder / CASE).absolute()),)))
    return replace(recipe, label=result.case, origin=result.origin or result.case)


def distinct_failures(
    run: Run, findings: Sequence[Finding], only: Sequence[str] = (), new_only: bool = False
) -> list[list[Result]]:
    """For each finding, then for each kind of unexplained failure, a few examples, the best first.

    Listed failures that no finding explains are taken only if `only` names them or nothing else failed.
    """
    failures = {
        (result.target, result.case): result
        for result in run.results()
        if result.outcome.faulty and (result.red or not new_only) and _is_named(result.case, only)
    }
    take_listed = bool(only) or not any(result.red for result in failures.values())
    groups = [
        [failures[key] for label in finding.cases if (key := (finding.target, label)) in failures]
        for finding in findings
    ]
    explained = {(result.target, result.case) for group in groups for result in group}
    groups += _alike([r for key, r in failures.items() if key not in explained and (r.red or take_listed)])
    red_first = (sorted(group, key=lambda result: not result.red)[:EXAMPLES] for group in groups if group)
    return sorted(red_first, key=lambda group: not group[0].red)


def _is_named(label: str, only: Sequence[str]) -> bool:
    return not only or any(pattern == label or matches(pattern, label) for pattern in only)


def _alike(results: list[Result]) -> Iterator[list[Result]]:
    groups: dict[object, list[Result]] = {}
    for result in sorted(results, key=lambda result: result.nodes):
        family = family_of(result.case)
        # Without a culprit, two models have nothing in common until they are reduced.
        suspect = result.culprit.op if result.culprit else family if has_parameters(result.case) else None
        alone = result.after or suspect in (None, "random")
        # Where the culprit is a known cause, it is the reason that names the new one.
        key = result.target, Symptom.of(result), result.red and result.reason, result.case if alone else suspect
        groups.setdefault(key, []).append(result)
    return iter(groups.values())
