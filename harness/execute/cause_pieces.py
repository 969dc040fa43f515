"""The pieces of a model that must run for a known cause to excuse it, and what their outcomes mean."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from harness.cases.case import Case
from harness.errors import InputError
from harness.graph.connectivity import CHAIN, Nodes, Wiring, by_size
from harness.graph.cuts import Cutter
from harness.graph.matching import find_matches
from harness.graph.model import Model
from harness.graph.patterns import Condition, Pattern, Relation
from harness.judge.outcome import Outcome
from harness.lists.entry import Entry

MAX_OCCURRENCES = 2000
MAX_CHAINS = 4000
"""Occurrences past the first limit are not known, and a model past the second is not excused."""
IS_OUTPUT = Condition("model_output", Relation.IS, (True,))
_ABOUT_NEIGHBOURS = ("model_input", "model_output", "readers")


class Rest(NamedTuple):
    """A model apart from its known failures."""

    pieces: list[Nodes]
    """Each other node alone, each chain that overlaps a known failure, and the regions. The smallest come first."""
    regions: frozenset[Nodes]
    """The parts of several nodes that lie around the failures. Each must be cleared."""
    windows: frozenset[Nodes] = frozenset()
    """In a module: the pieces that count only for a mismatch, whose wrong parts a run would know."""


def occurrences(causes: Sequence[Entry], case: Case) -> dict[Nodes, list[Entry]]:
    """The smallest sets of nodes that show each cause when they are cut out."""
    found: dict[Nodes, list[Entry]] = {}
    matches = ((cause, nodes) for cause in causes if cause.pattern for nodes in _occurrences(cause.pattern, case))
    with suppress(InputError):  # The matcher gave up. Occurrences that it missed are then part of the rest.
        for cause, nodes in itertools.islice(matches, MAX_OCCURRENCES):
            found.setdefault(nodes, []).append(cause)
    return found


def _occurrences(pattern: Pattern, case: Case) -> Iterator[Nodes]:
    """A pattern such as `ADD[readers>=2]` may hold only with some neighbours, or only without them."""
    graph, relaxed = case.graph, _without_neighbours(pattern)
    positions = {node: position for position, node in enumerate(graph.nodes)}
    edges = graph.edges() if relaxed != pattern else []
    for match in find_matches(relaxed, Model([graph])):
        nodes = frozenset(positions[node] for node in match.nodes.values())
        if relaxed == pattern or _holds(pattern, case, nodes):
            yield nodes
            continue
        feeders = {feeder for feeder, reader in edges if reader in nodes} - nodes
        readers = {reader for feeder, reader in edges if feeder in nodes} - nodes
        one_more = [nodes | {neighbour} for neighbour in sorted(feeders | readers)]
        more = dict.fromkeys([nodes | feeders, nodes | readers, nodes | feeders | readers])
        for larger in (one_more, *([each] for each in more)):
            if holding := [each for each in larger if _holds(pattern, case, each)]:
                yield from holding
                break


def wrong_as_outputs(causes: Iterable[Entry], case: Case) -> Nodes:
    """The nodes whose result a cause says is wrong only while it is an output of the model."""
    positions, found = {node: position for position, node in enumerate(case.graph.nodes)}, set[int]()
    for pattern in filter(None, (cause.pattern for cause in causes)):
        if names := [node.name for node in pattern.nodes if IS_OUTPUT in node.conditions]:
            with suppress(InputError):
                matches = find_matches(_without_neighbours(pattern), Model([case.graph]))
                found.update(positions[match.nodes[name]] for match in matches for name in names)
    return frozenset(found)


def _without_neighbours(pattern: Pattern) -> Pattern:
    """The pattern with no condition on what lies around its nodes."""
    kept = (tuple(c for c in node.conditions if c.attribute not in _ABOUT_NEIGHBOURS) for node in pattern.nodes)
    return replace(pattern, nodes=tuple(replace(n, conditions=c) for n, c in zip(pattern.nodes, kept, strict=True)))


def _holds(pattern: Pattern, case: Case, nodes: Nodes) -> bool:
    """Whether the pattern is in the cut of these nodes."""
    cut = Cutter(case.model, case.graph, {}).cut([case.graph.nodes[position] for position in sorted(nodes)])
    return any(find_matches(pattern, Model([cut.model.main])))


def rest_of(case: Case, known: Sequence[Nodes], causes: Iterable[Entry]) -> Rest | None:
    """None if it is too large to check. It leaves out the pieces to which cutting would give one of the causes."""
    wiring, involved = Wiring(case.graph), frozenset[int]().union(*known)
    chains = (chain for chain in wiring.chains(wiring.computing) if len(chain) == 1 or chain & involved)
    small = set(itertools.islice((c for c in chains if not any(nodes <= c for nodes in known)), MAX_CHAINS + 1))
    if len(small) > MAX_CHAINS:
        return None
    everything = frozenset(range(len(case.graph.nodes)))
    parts = (part for rest in _without(everything, known) for part in wiring.components(rest))
    regions = {part for part in parts if part & wiring.computing}
    patterns = [p for cause in causes if (p := cause.pattern) and p != _without_neighbours(p)]
    pieces = {nodes for nodes in small | regions if not any(_holds(pattern, case, nodes) for pattern in patterns)}
    return Rest(by_size(pieces), frozenset(region for region in regions & pieces if len(region) > 1))


def _without(everything: Nodes, known: Sequence[Nodes]) -> Iterator[Nodes]:
    """The model with each known failure broken up: without its first node, then without its second, and so on."""
    ordered = [sorted(nodes) for nodes in known]
    for place in range(max(map(len, known))):
        yield everything - {nodes[place % len(nodes)] for nodes in ordered}


def is_explained(part: Nodes, known: Iterable[Nodes]) -> bool:
    """Whether known failures account for a wrong part of a model. A part that holds a wrong node may be wrong too."""
    return any(nodes <= part for nodes in known)


def name_nodes(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= CHAIN else f"{len(names)} nodes from {names[0]} to {names[-1]}"


def is_new_failure(piece: Outcome, model_finished: bool) -> bool:
    """As in any run, a piece of a model that ran to its end can only add a mismatch: other faults come of cutting."""
    return piece is Outcome.MISMATCH or (piece.faulty and not model_finished)


def clears_region(piece: Outcome) -> bool:
    return not piece.faulty and piece is not Outcome.INVALID
