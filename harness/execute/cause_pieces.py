"""The pieces of a model that must run for a known cause to excuse it, and what their outcomes mean."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness.cases.case import Case
from harness.errors import InputError
from harness.graph.connectivity import CHAIN, Nodes, Wiring, by_size
from harness.graph.matching import find_matches
from harness.graph.model import Graph, Model
from harness.judge.outcome import Outcome
from harness.lists.entry import Entry

MAX_OCCURRENCES = 2000
MAX_CHAINS = 4000
"""Occurrences past the first limit are not known, and a model past the second is not excused."""


class Rest(NamedTuple):
    """A model apart from its known failures."""

    pieces: list[Nodes]
    """Each other node alone, each chain that overlaps a known failure, and the regions. The smallest come first."""
    regions: frozenset[Nodes]
    """The parts of several nodes that lie around the failures. Each must be cleared."""


def occurrences(causes: Sequence[Entry], case: Case) -> dict[Nodes, list[Entry]]:
    positions = {node: position for position, node in enumerate(case.graph.nodes)}
    model = Model([case.graph])
    matches = ((cause, match) for cause in causes if cause.pattern for match in find_matches(cause.pattern, model))
    found: dict[Nodes, list[Entry]] = {}
    with suppress(InputError):  # The matcher gave up. Occurrences that it missed are then part of the rest.
        for cause, match in itertools.islice(matches, MAX_OCCURRENCES):
            found.setdefault(frozenset(positions[node] for node in match.nodes.values()), []).append(cause)
    return found


def rest_of(graph: Graph, known: Sequence[Nodes]) -> Rest | None:
    """None if it is too large to check."""
    wiring, involved = Wiring(graph), frozenset[int]().union(*known)
    chains = (chain for chain in wiring.chains(wiring.computing) if len(chain) == 1 or chain & involved)
    small = list(itertools.islice((c for c in chains if not any(nodes <= c for nodes in known)), MAX_CHAINS + 1))
    if len(small) > MAX_CHAINS:
        return None
    everything = frozenset(range(len(graph.nodes)))
    parts = (part for rest in _without(everything, known) for part in wiring.components(rest))
    regions = {part for part in parts if part & wiring.computing}
    return Rest(by_size({*small, *regions}), frozenset(region for region in regions if len(region) > 1))


def _without(everything: Nodes, known: Sequence[Nodes]) -> Iterator[Nodes]:
    """The model with each known failure broken up: without its first node, then without its second, and so on."""
    ordered = [sorted(nodes) for nodes in known]
    for place in range(max(map(len, known))):
        yield everything - {nodes[place % len(nodes)] for nodes in ordered}


def name_nodes(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= CHAIN else f"{len(names)} nodes from {names[0]} to {names[-1]}"


def is_new_failure(piece: Outcome, model_finished: bool) -> bool:
    """As in any run, a piece of a model that ran to its end can only add a mismatch: other faults come of cutting."""
    return piece is Outcome.MISMATCH or (piece.faulty and not model_finished)


def clears_region(piece: Outcome) -> bool:
    return not piece.faulty and piece is not Outcome.INVALID
