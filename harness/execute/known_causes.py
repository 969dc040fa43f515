"""Whether a failing model fails for known causes, and for no other."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from harness.cases.case import Case
from harness.cases.kind import CaseKind
from harness.execute.candidates import subgraph
from harness.execute.cause_pieces import (
    clears_region,
    is_explained,
    is_new_failure,
    name_nodes,
    occurrences,
    rest_of,
    steady,
)
from harness.execute.oracle import FLAKE_ATTEMPTS, Observation, Oracle, Symptom
from harness.graph.connectivity import Nodes
from harness.judge.outcome import Judgement, NodeRef, Outcome, Verdict, WrongPart
from harness.lists.entry import Entry
from harness.lists.verdict import Decision, decide_verdict, is_flake


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """What the known causes say about a failing case."""

    decision: Decision | None = None
    """None where no known cause shows in the model."""
    new_failure: tuple[Nodes, Observation] | None = None
    """Nodes that fail, and that no line accounts for."""


def diagnose(
    oracle: Oracle,
    causes: Sequence[Entry],
    case: Case,
    attempts: Sequence[Judgement],
    kind: CaseKind = CaseKind.GENERATED,
) -> Diagnosis:
    """A model is excused if an occurrence of a cause fails alone as the model does, and nothing fails without one."""
    found = occurrences(causes, case)
    failing = _failing_alone(oracle, case, list(found))
    unexplained = {Symptom.of(attempt) for attempt in attempts if attempt.outcome.faulty}
    shown: list[Entry] = []
    for nodes, seen in failing.items():
        fitting = [cause for cause in found[nodes] if not decide_verdict([seen.attempt.judgement], cause).red]
        if not fitting:
            return _new(case, found[nodes][0], nodes, seen)
        shown += fitting
        unexplained.discard(seen.symptom)
    if not shown:
        return Diagnosis()
    if objection := _check_the_rest(oracle, case, list(failing), attempts, shown):
        return objection
    if part := _unexplained_part(case, attempts, failing, found):
        return Diagnosis(_red(shown[0], f"no line accounts for the mismatch in {part}"))
    if unexplained:
        return Diagnosis(_red(shown[0], "that fails in another way"))
    # The model's own error and placement must be within the line's limits too.
    return Diagnosis(
        min((decide_verdict(attempts, cause, kind=kind) for cause in shown), key=lambda decision: decision.red)
    )


def _unexplained_part(
    case: Case, attempts: Sequence[Judgement], known: Collection[Nodes], found: Mapping[Nodes, Sequence[Entry]]
) -> WrongPart | None:
    everything = frozenset(range(len(case.graph.nodes)))
    for attempt in attempts:
        parts = {frozenset(node.index for node in part.nodes) or everything: part for part in attempt.wrong_parts}
        for nodes, part in parts.items():
            if not is_explained(nodes, known, steady(known, found) & parts.keys()):
                return part
    return None


def _red(cause: Entry, why: str) -> Decision:
    return Decision(Verdict.UNEXPECTED, True, f"it holds {cause.label} ({cause.place}), but {why}")


def _new(case: Case, cause: Entry, nodes: Nodes, seen: Observation) -> Diagnosis:
    where = name_nodes([str(NodeRef(case.graph.nodes[position].op, position)) for position in sorted(nodes)])
    return Diagnosis(_red(cause, f"no line accounts for the {seen.symptom.outcome} in {where}"), (nodes, seen))


def _failing_alone(oracle: Oracle, case: Case, candidates: list[Nodes]) -> dict[Nodes, Observation]:
    """Those that pass are tried again, as the cause may be a flake."""
    failing: dict[Nodes, Observation] = {}
    for copies in (1, FLAKE_ATTEMPTS):
        left = [nodes for nodes in candidates if nodes not in failing]
        while left:
            left = _note_failures(oracle, case, left, copies, failing)
    return failing


def _note_failures(
    oracle: Oracle, case: Case, candidates: list[Nodes], copies: int, failing: dict[Nodes, Observation]
) -> list[Nodes]:
    """Stops at a hang, whose other copies would each cost a timeout, and returns what is still to be tried."""
    with closing(oracle.observe(case, [partial(subgraph, nodes) for nodes in candidates], copies)) as observations:
        for position, seen in observations:
            if seen.symptom.outcome.faulty:
                failing.setdefault(candidates[position], seen)
            if seen.symptom.outcome is Outcome.TIMEOUT:
                return candidates[position + 1 :]
    return []


def _check_the_rest(
    oracle: Oracle, case: Case, known: list[Nodes], attempts: Sequence[Judgement], shown: Sequence[Entry]
) -> Diagnosis | None:
    """Why the model is not excused, if it is not."""
    cause = shown[0]
    if not (rest := rest_of(case, known, shown)):
        return Diagnosis(_red(cause, "the rest of the model is too large to check"))
    finished = all(attempt.outcome is Outcome.MISMATCH for attempt in attempts if attempt.outcome.faulty)
    copies = FLAKE_ATTEMPTS if is_flake([attempt.outcome for attempt in attempts]) else 1
    unchecked = set(rest.regions)
    with closing(oracle.observe(case, [partial(subgraph, nodes) for nodes in rest.pieces], copies)) as observations:
        for position, seen in observations:
            if is_new_failure(seen.symptom.outcome, finished):
                return _new(case, cause, rest.pieces[position], seen)
            if clears_region(seen.symptom.outcome):
                unchecked.discard(rest.pieces[position])
    return Diagnosis(_red(cause, "the rest of the model cannot run without it")) if unchecked else None
