"""Whether a failing model fails for known causes, and for no other."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from harness.analysis.reduction.candidates import subgraph
from harness.analysis.reduction.oracle import FLAKE_ATTEMPTS, Observation, Oracle, Symptom
from harness.analysis.reduction.search import CHAIN, Nodes, Wiring
from harness.cases.case import Case
from harness.errors import InputError
from harness.graph.cuts import unpacking_nodes
from harness.graph.matching import find_matches
from harness.graph.model import Model
from harness.judge.outcome import Judgement, NodeRef, Outcome, Verdict
from harness.lists.entry import Entry
from harness.lists.verdict import Ruling, is_flake, rule

MAX_OCCURRENCES = 2000
MAX_CHAINS = 4000
"""Occurrences past the first limit are not known, and a model past the second is not excused."""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    ruling: Ruling | None = None
    """None where no known cause shows in the model."""
    new_failure: tuple[Nodes, Observation] | None = None
    """Nodes that fail, and that no line accounts for."""


def diagnose(oracle: Oracle, causes: Sequence[Entry], case: Case, attempts: Sequence[Judgement]) -> Diagnosis:
    """A model is excused if an occurrence of a cause fails alone as the model does, and nothing fails without one."""
    occurrences = _occurrences(causes, case)
    failing = _failing_alone(oracle, case, list(occurrences))
    unexplained = {Symptom.of(attempt) for attempt in attempts if attempt.outcome.faulty}
    shown: list[Entry] = []
    for nodes, seen in failing.items():
        fitting = [cause for cause in occurrences[nodes] if not rule([seen.attempt.judgement], cause).red]
        if not fitting:
            return _new(case, occurrences[nodes][0], nodes, seen)
        shown += fitting
        unexplained.discard(seen.symptom)
    if not shown:
        return Diagnosis()
    if objection := _check_the_rest(oracle, case, list(failing), attempts, shown[0]):
        return objection
    if unexplained:
        return Diagnosis(_red(shown[0], "that fails in another way"))
    # The model's own error and placement must be within the line's limits too.
    return Diagnosis(min((rule(attempts, cause) for cause in shown), key=lambda ruling: ruling.red))


def _red(cause: Entry, why: str) -> Ruling:
    return Ruling(Verdict.UNEXPECTED, True, f"it holds {cause.label} ({cause.place}), but {why}")


def _new(case: Case, cause: Entry, nodes: Nodes, seen: Observation) -> Diagnosis:
    names = [str(NodeRef(case.graph.nodes[position].op, position)) for position in sorted(nodes)]
    where = ", ".join(names) if len(names) <= CHAIN else f"{len(names)} nodes from {names[0]} to {names[-1]}"
    return Diagnosis(_red(cause, f"no line accounts for the {seen.symptom.outcome} in {where}"), (nodes, seen))


def _occurrences(causes: Sequence[Entry], case: Case) -> dict[Nodes, list[Entry]]:
    positions = {node: position for position, node in enumerate(case.graph.nodes)}
    model = Model([case.graph])
    matches = ((cause, match) for cause in causes if cause.pattern for match in find_matches(cause.pattern, model))
    found: dict[Nodes, list[Entry]] = {}
    try:
        for cause, match in itertools.islice(matches, MAX_OCCURRENCES):
            found.setdefault(frozenset(positions[node] for node in match.nodes.values()), []).append(cause)
    except InputError:  # The matcher gave up. Occurrences that it missed are then part of the rest.
        pass
    return found


def _failing_alone(oracle: Oracle, case: Case, occurrences: list[Nodes]) -> dict[Nodes, Observation]:
    """Those that pass are tried again, as the cause may be a flake."""
    failing: dict[Nodes, Observation] = {}
    for copies in (1, FLAKE_ATTEMPTS):
        left = [nodes for nodes in occurrences if nodes not in failing]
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
    oracle: Oracle, case: Case, known: list[Nodes], attempts: Sequence[Judgement], cause: Entry
) -> Diagnosis | None:
    """Runs each other node alone, each chain that overlaps a known failure, and the model around those failures."""
    graph = case.graph
    wiring, unpacking = Wiring(graph), set(unpacking_nodes(graph))
    everything = frozenset(range(len(graph.nodes)))
    computing = frozenset(position for position in everything if graph.nodes[position] not in unpacking)
    involved = frozenset[int]().union(*known)
    chains = (chain for chain in wiring.chains(computing) if len(chain) == 1 or chain & involved)
    small = list(itertools.islice((c for c in chains if not any(nodes <= c for nodes in known)), MAX_CHAINS + 1))
    regions = {part for rest in _without(everything, known) for part in wiring.components(rest) if part & computing}
    candidates = sorted({*small, *regions}, key=lambda nodes: (len(nodes), sorted(nodes)))
    if len(small) > MAX_CHAINS:
        return Diagnosis(_red(cause, "the rest of the model is too large to check"))

    # As in any run, a piece of a model that ran to its end can only add a mismatch: other faults come of the cutting.
    finished = all(attempt.outcome is Outcome.MISMATCH for attempt in attempts if attempt.outcome.faulty)
    copies = FLAKE_ATTEMPTS if is_flake([attempt.outcome for attempt in attempts]) else 1
    unchecked = {region for region in regions if len(region) > 1}
    with closing(oracle.observe(case, [partial(subgraph, nodes) for nodes in candidates], copies)) as observations:
        for position, seen in observations:
            outcome = seen.symptom.outcome
            if outcome is Outcome.MISMATCH or (outcome.faulty and not finished):
                return _new(case, cause, candidates[position], seen)
            if not outcome.faulty and outcome is not Outcome.INVALID:
                unchecked.discard(candidates[position])
    return Diagnosis(_red(cause, "the rest of the model cannot run without it")) if unchecked else None


def _without(everything: Nodes, known: list[Nodes]) -> Iterable[Nodes]:
    """The model with each known failure broken up: without its first node, then without its second, and so on."""
    ordered = [sorted(nodes) for nodes in known]
    for place in range(max(map(len, known))):
        yield everything - {nodes[place % len(nodes)] for nodes in ordered}
