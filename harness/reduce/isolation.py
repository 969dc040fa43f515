"""Takes a failing case to the few nodes that probing starts from, and measures whether it is a flake."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from harness.analysis.results import Flake
from harness.cases.case import Case
from harness.execute.candidates import Source, subgraph
from harness.execute.oracle import Observation, Oracle
from harness.graph.connectivity import Nodes, Wiring, by_size
from harness.graph.model import Graph
from harness.reduce.knobs import NEIGHBOURS, Edit, Knob, Variant, turned
from harness.reduce.probing import Predicate
from harness.reduce.search import smallest
from harness.reduce.variants import build_variant

MAX_NODES = 6
_STEADY = 12
"""A case that fails this many times in a row is taken to fail every time."""
_ENOUGH_FAILURES = 20
_MOST_ATTEMPTS = 300


@dataclass(frozen=True)
class Isolated:
    """The nodes whose operators matter. `origin` gives them the neighbours that they need in order to fail."""

    case: Case
    origin: Variant
    flake: Flake | None


def isolate(
    oracle: Oracle, case: Case, nodes: Nodes, predicate: Predicate, maybe_rare: bool = False
) -> Isolated | None:
    """`nodes` are thought to fail together. None if they do not, or if too many of them are needed.

    With `maybe_rare` they get many attempts before that is believed.
    """
    start, flake = _measure(oracle, case, nodes, predicate, maybe_rare)
    if not start:
        return None
    copies, case = flake.repeats if flake else 1, start.case

    def first_failing(candidates: Sequence[Nodes]) -> int | None:
        makers = [partial(subgraph, each) for each in candidates]
        with closing(oracle.observe(case, makers, copies)) as observations:
            return next((position for position, seen in observations if predicate(seen)), None)

    wiring = Wiring(case.graph)
    nodes = smallest(wiring, frozenset(range(len(case.graph.nodes))), first_failing)
    choices = [(core, _neighbours(case.graph, core, nodes)) for core in by_size(set(wiring.chains(nodes)) - {nodes})]
    makers = [
        partial(_with_neighbours, core, turned(origin, {Knob(Edit.NEIGHBOUR): op}))
        for core, origin in choices
        for op in NEIGHBOURS
    ]
    failed = {position for position, seen in oracle.observe(case, makers, copies) if predicate(seen)}
    # If a part fails whichever operators stand around it, only their being there matters.
    width = len(NEIGHBOURS)
    enough = (each for i, each in enumerate(choices) if failed.issuperset(range(i * width, (i + 1) * width)))
    core, origin = next(enough, (nodes, frozenset()))
    (prepared,) = oracle.prepare(case, [partial(_copy_of, core)], 0)
    if not prepared or len(core) > MAX_NODES or len(prepared.whole.case.model.graphs) > 1:
        return None
    return Isolated(prepared.whole.case, origin, flake)


def _measure(
    oracle: Oracle, case: Case, nodes: Nodes, predicate: Predicate, maybe_rare: bool
) -> tuple[Observation | None, Flake | None]:
    """An attempt that fails, and how often they do unless it is every time."""
    (prepared,) = oracle.prepare(case, [partial(subgraph, nodes)], 0)
    first, failed, attempts = None, 0, 0
    for copies in (_STEADY, _MOST_ATTEMPTS - _STEADY) if prepared else ():
        assert prepared
        with closing(oracle.repeat(prepared, copies)) as observations:
            for seen in observations:
                if (shown := predicate(seen)) is None or oracle.out_of_time:
                    return None, None
                first, failed, attempts = first or (seen if shown else None), failed + shown, attempts + 1
                if failed == _ENOUGH_FAILURES:
                    break
        if failed == attempts or not (failed or maybe_rare):
            return first, None
    return first, Flake(failed, attempts) if failed else None


def _neighbours(graph: Graph, core: Nodes, nodes: Nodes) -> Variant:
    """The knobs that put simple operators where the other nodes stand."""
    edges, last = set(graph.edges()), max(core)
    readers = {b for a, b in edges if a == last}
    is_output = not readers <= nodes or not set(graph.nodes[last].outputs).isdisjoint(graph.outputs)
    knobs = {
        Knob(Edit.BEFORE): any(a in nodes - core and b in core for a, b in edges),
        Knob(Edit.READERS): len(readers & nodes),
        Knob(Edit.OUTPUT): is_output,
    }
    return frozenset(knobs.items())


def _copy_of(nodes: Nodes, source: Source) -> Case:
    cut = source.cut(nodes)
    return Case(cut.label, cut.flatbuffer, cut.invocations)


def _with_neighbours(nodes: Nodes, variant: Variant, source: Source) -> Case:
    return build_variant(variant, Source(_copy_of(nodes, source)))
