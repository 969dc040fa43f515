"""Whether a failing model fails for known causes, and for no other."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from harness.cases.case import Case
from harness.cases.kind import CaseKind
from harness.execute.candidates import subgraph, subgraph_without_outputs
from harness.execute.cause_pieces import (
    IS_OUTPUT,
    clears_region,
    is_explained,
    is_new_failure,
    name_nodes,
    occurrences,
    rest_of,
    wrong_as_outputs,
)
from harness.execute.oracle import FLAKE_ATTEMPTS, Observation, Oracle, Symptom
from harness.graph.connectivity import Nodes, by_size
from harness.judge.outcome import Judgement, NodeRef, Outcome, Verdict, WrongPart
from harness.lists.entry import Entry
from harness.lists.verdict import Decision, combine, decide_verdict, is_flake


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
    check_the_rest = partial(_check_the_rest, oracle, case, wrong_as_outputs(causes, case), attempts)
    if parts := _known_parts(case, found, attempts):
        shown = [cause for nodes in parts for cause in parts[nodes]]
        objection = check_the_rest(list(parts), shown, only_regions=True)
        # A region may fail for a known cause that spans more nodes than a window, and so has not run alone yet.
        if not objection or found.keys() == parts.keys():
            return objection or _accepted(attempts, shown, kind)
    failing = _failing_alone(oracle, case, found, attempts)
    unexplained = {Symptom.of(attempt) for attempt in attempts if attempt.outcome.faulty}
    shown = []
    for nodes, seen in failing.items():
        fitting = [cause for cause in found[nodes] if not decide_verdict([seen.attempt.judgement], cause).red]
        if not fitting and not any(_fails_within(nodes, seen, other, failing[other]) for other in failing):
            return _new(case, found[nodes][0], nodes, seen)
        shown += fitting
        unexplained.discard(seen.symptom)
    if not shown:
        return _by_outputs(oracle, case, found, attempts, kind)
    if objection := check_the_rest(list(failing), shown):
        return objection
    if part := _unexplained_part(case, attempts, failing):
        return Diagnosis(_red(shown[0], f"no line accounts for the mismatch in {part}"))
    if unexplained:
        return Diagnosis(_red(shown[0], "that fails in another way"))
    return _accepted(attempts, shown, kind)


def _known_parts(
    case: Case, found: Mapping[Nodes, Sequence[Entry]], attempts: Sequence[Judgement]
) -> dict[Nodes, list[Entry]]:
    """Where each wrong part of a mismatch is a listed occurrence, none has to run alone again. Otherwise empty.

    A larger part may also be wrong, if it holds one and is within that line's limit.
    """
    parts: dict[Nodes, list[Entry]] = {}
    for attempt in attempts:
        if attempt.outcome is not Outcome.MISMATCH or not attempt.wrong_parts:
            return {}
        errors = {_nodes_of(case, part): part.error for part in attempt.wrong_parts}
        for nodes in by_size(errors):
            alone = Judgement(outcome=Outcome.MISMATCH, error=errors[nodes])
            if own := [cause for cause in found.get(nodes, ()) if not decide_verdict([alone], cause).red]:
                parts[nodes] = own
                continue
            inside = (cause for known in parts if known < nodes for cause in parts[known])
            if all(decide_verdict([alone], cause).red for cause in inside):
                return {}
    return parts


def _by_outputs(
    oracle: Oracle, case: Case, found: Mapping[Nodes, Sequence[Entry]], attempts: Sequence[Judgement], kind: CaseKind
) -> Diagnosis:
    """An output that is never written may hold the right values by chance, most often in a small model.

    So such a cause also excuses a model of which only the whole is wrong, and which is right without that output.
    """
    causes = [
        cause
        for cause in dict.fromkeys(cause for own in found.values() for cause in own)
        if cause.pattern and any(IS_OUTPUT in node.conditions for node in cause.pattern.nodes)
    ]
    only_whole = all(each.wrong_parts and not any(part.nodes for part in each.wrong_parts) for each in attempts)
    if causes and only_whole:
        everything = frozenset(range(len(case.graph.nodes)))
        maker = partial(subgraph_without_outputs, everything, wrong_as_outputs(causes, case))
        if [seen.symptom.outcome.right for _, seen in oracle.observe(case, [maker])] == [True]:
            return _accepted(attempts, causes, kind)
    return Diagnosis()


def _accepted(attempts: Sequence[Judgement], shown: Sequence[Entry], kind: CaseKind) -> Diagnosis:
    """The model's own error and placement must be within a line's limits too. Attempts may show different causes."""
    decisions = [
        min((decide_verdict([attempt], cause, kind=kind) for cause in shown), key=lambda decision: decision.red)
        for attempt in attempts
        if attempt.outcome.faulty
    ]
    return Diagnosis(combine(attempts, decisions, strict=False))


def _fails_within(nodes: Nodes, seen: Observation, inner: Nodes, seen_inner: Observation) -> bool:
    """Whether an occurrence fails as a smaller one inside it does. The smaller one's line then speaks for both."""
    return inner < nodes and seen.symptom == seen_inner.symptom


def _unexplained_part(case: Case, attempts: Sequence[Judgement], known: Collection[Nodes]) -> WrongPart | None:
    parts = (part for attempt in attempts for part in attempt.wrong_parts)
    return next((part for part in parts if not is_explained(_nodes_of(case, part), known)), None)


def _nodes_of(case: Case, part: WrongPart) -> Nodes:
    return frozenset(node.index for node in part.nodes) or frozenset(range(len(case.graph.nodes)))


def _red(cause: Entry, why: str) -> Decision:
    return Decision(Verdict.UNEXPECTED, True, f"it holds {cause.label} ({cause.place}), but {why}", beyond_cause=True)


def _new(case: Case, cause: Entry, nodes: Nodes, seen: Observation) -> Diagnosis:
    where = name_nodes([str(NodeRef(case.graph.nodes[position].op, position)) for position in sorted(nodes)])
    return Diagnosis(_red(cause, f"no line accounts for the {seen.symptom.outcome} in {where}"), (nodes, seen))


def _failing_alone(
    oracle: Oracle, case: Case, found: Mapping[Nodes, Sequence[Entry]], attempts: Sequence[Judgement]
) -> dict[Nodes, Observation]:
    """Those that pass are tried again if a flake is listed, or if a flake may be what the model showed."""
    failing: dict[Nodes, Observation] = {}
    outcomes = {attempt.outcome for attempt in attempts}
    for copies in (1, FLAKE_ATTEMPTS):
        missing = outcomes - {seen.symptom.outcome for seen in failing.values()}
        left = [
            nodes
            for nodes, causes in found.items()
            if nodes not in failing
            if copies == 1 or any(cause.terms.flaky or missing & cause.outcomes for cause in causes)
        ]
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
    oracle: Oracle,
    case: Case,
    hidden: Nodes,
    attempts: Sequence[Judgement],
    known: list[Nodes],
    shown: Sequence[Entry],
    only_regions: bool = False,
) -> Diagnosis | None:
    """Why the model is not excused, if it is not. `only_regions` is for one whose smaller parts have run."""
    cause = shown[0]
    if not (rest := rest_of(case, known, shown)):
        return Diagnosis(_red(cause, "the rest of the model is too large to check"))
    finished = all(attempt.outcome is Outcome.MISMATCH for attempt in attempts if attempt.outcome.faulty)
    copies = FLAKE_ATTEMPTS if is_flake([attempt.outcome for attempt in attempts]) else 1
    unchecked = set(rest.regions)
    pieces = by_size(rest.regions) if only_regions else rest.pieces
    makers = [partial(subgraph_without_outputs, nodes, hidden) for nodes in pieces]
    with closing(oracle.observe(case, makers, copies)) as observations:
        for position, seen in observations:
            if is_new_failure(seen.symptom.outcome, finished):
                return _new(case, cause, pieces[position], seen)
            if clears_region(seen.symptom.outcome):
                unchecked.discard(pieces[position])
    return Diagnosis(_red(cause, "the rest of the model cannot run without it")) if unchecked else None
