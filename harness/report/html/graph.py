"""A graph as a list of nodes in order of execution, with its edges as arcs in the margin."""

from __future__ import annotations

from dataclasses import dataclass

from harness.graph.matching import find_matches
from harness.graph.model import Graph, Model, Node
from harness.graph.patterns import parse_pattern, value_text
from harness.judge.outcome import Result

MAX_NODES = 24
ROW = 28
MARGIN = 44
"""Pixels. report.css gives each node the same height."""


@dataclass(frozen=True, slots=True)
class DrawnNode:
    """One node of a drawing, and how it is marked."""

    index: int
    op: str
    output: str
    on_cpu: bool
    culprit: bool
    wrong: bool
    """It is wrong alone, or together with its neighbours."""
    suspect: bool
    """It is part of the pattern that explains the failure."""


@dataclass(frozen=True, slots=True)
class Drawing:
    """The part of a graph that the page shows for a result."""

    steps: list[DrawnNode]
    arcs: str
    """An SVG path."""
    total: int
    subgraph: int
    options: str
    """Those of the node that matters most."""


def draw(model: Model, result: Result, pattern: str = "") -> Drawing:
    """A large graph is shown around its first wrong node, or else its first suspect or CPU node."""
    match = next(find_matches(parse_pattern(pattern, "analysis.json"), model), None) if pattern else None
    marked = result.culprit
    if not marked:
        marked = next((node for part in result.wrong_parts for node in part.nodes), None)
    if not marked and not match and result.cpu_nodes:
        marked = result.cpu_nodes[0]
    place = marked or match
    subgraph = place.graph if place else 0
    graph = model.graphs[subgraph]
    suspects = set(match.nodes.values()) if match and not result.culprit else set()
    focus = marked.index if marked else max((i for i, node in enumerate(graph.nodes) if node in suspects), default=0)
    first = max(0, min(focus - MAX_NODES // 2, len(graph.nodes) - MAX_NODES))
    shown = range(first, min(first + MAX_NODES, len(graph.nodes)))
    on_cpu = {node.index for node in result.cpu_nodes if node.graph == subgraph}
    wrong = {node.index for part in result.wrong_parts for node in part.nodes if node.graph == subgraph}
    steps = [
        DrawnNode(
            i, node.op, _output(node), i in on_cpu, bool(result.culprit) and i == focus, i in wrong, node in suspects
        )
        for i, node in zip(shown, graph.nodes[first:], strict=False)
    ]
    options = _options(graph.nodes[focus]) if marked or suspects or len(graph.nodes) == 1 else ""
    return Drawing(steps, _arcs(graph, shown), len(graph.nodes), subgraph, options)


def _output(node: Node) -> str:
    return "".join(f"{tensor.dtype}[{','.join(map(str, tensor.shape))}]" for tensor in node.outputs[:1])


def _options(node: Node) -> str:
    plain = {name: value for name, value in node.options.items() if isinstance(value, str | int | float)}
    return f"{node.op}: {', '.join(f'{name}={value_text(value)}' for name, value in plain.items())}" if plain else ""


def _arcs(graph: Graph, shown: range) -> str:
    """An edge to a node that is not shown runs off the top or the bottom."""

    def row(index: int) -> int:
        return min(max(index, shown.start - 1), shown.stop) - shown.start

    writers = {tensor: index for index, node in enumerate(graph.nodes) for tensor in node.outputs}
    edges = {
        (row(writers[tensor]), row(index))
        for index, node in enumerate(graph.nodes)
        for tensor in node.inputs
        if tensor in writers and (index in shown or writers[tensor] in shown)
    }
    x, arcs = MARGIN - 8, []
    for source, target in sorted(edges):
        top, bottom = source * ROW + ROW // 2, target * ROW + ROW // 2
        bend = x - min(46, 12 * (target - source - 1))
        arcs.append(f"M{x} {top}C{bend} {top} {bend} {bottom} {x} {bottom}")
    return "".join(arcs)
