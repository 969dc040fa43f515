"""A graph as a table of nodes in order of execution, with its edges as arcs in the margin."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from harness.explain.reasons import LEFT_OUT
from harness.graph.matching import find_matches
from harness.graph.model import Model, Node
from harness.graph.patterns import parse_pattern, value_text
from harness.judge.details import NodeDetails
from harness.judge.outcome import Result, WrongPart

ROW = 28
MARGIN = 44
"""Pixels. report.css gives each node the same height."""


@dataclass(frozen=True, slots=True)
class Drawing:
    """A whole graph, and the nodes that the page marks in it."""

    nodes: list[NodeDetails]
    result: Result
    suspects: frozenset[int] = frozenset()
    """The indices of the nodes that fit the pattern which explains the failure."""
    options: str = ""
    """Those of the node that matters most."""

    def mark(self, node: NodeDetails) -> str:
        """What is the matter with a node, if anything."""
        if (culprit := self.result.culprit) and (culprit.graph, culprit.index) == (node.graph, node.index):
            return "culprit"
        return "wrong" if node.wrong else "fits the cause" if node.index in self.suspects else ""

    def on_cpu(self, node: NodeDetails) -> bool:
        """A node that was left out ran nowhere. Nor did a model that failed before any node was delegated."""
        has_run = self.result.delegated > 0 or self.result.outcome.declined
        return has_run and not node.delegated and node.reason != LEFT_OUT

    @property
    def arcs(self) -> str:
        """An SVG path. A longer edge bends further out."""
        rows = {(node.graph, node.index): row for row, node in enumerate(self.nodes)}
        x, arcs = MARGIN - 8, []
        for row, node in enumerate(self.nodes):
            for source in {rows[node.graph, index] for index in node.inputs if (node.graph, index) in rows}:
                top, bottom = source * ROW + ROW // 2, row * ROW + ROW // 2
                bend = x - min(46, round(10 * math.log2(abs(row - source) or 1)))
                arcs.append(f"M{x} {top}C{bend} {top} {bend} {bottom} {x} {bottom}")
        return "".join(arcs)


def draw(model: Model, result: Result, pattern: str = "") -> Drawing:
    """Draws the graph that holds the first wrong node, or else the first suspect or CPU node."""
    match = next(find_matches(parse_pattern(pattern, "analysis.json"), model), None) if pattern else None
    marked = result.culprit or next((node for part in result.wrong_parts for node in part.nodes), None)
    if not marked and not match and result.cpu_nodes:
        marked = result.cpu_nodes[0]
    place = marked or match
    subgraph = place.graph if place else 0
    nodes = model.graphs[subgraph].nodes
    matched = set(match.nodes.values()) if match and not result.culprit else set()
    suspects = frozenset(index for index, node in enumerate(nodes) if node in matched)
    focus = marked.index if marked else max(suspects, default=0)
    options = _options(nodes[focus]) if marked or suspects or len(nodes) == 1 else ""
    return Drawing(list(_describe(nodes, subgraph, result)), result, suspects, options)


def wrong_only_together(result: Result) -> list[WrongPart]:
    """The wrong parts in which no node is wrong alone."""
    alone = {part.nodes[0] for part in result.wrong_parts if len(part.nodes) == 1}
    return [part for part in result.wrong_parts if alone.isdisjoint(part.nodes)]


def _describe(nodes: list[Node], subgraph: int, result: Result) -> Iterator[NodeDetails]:
    on_cpu = {node.index for node in result.cpu_nodes if node.graph == subgraph}
    alone = [part for part in result.wrong_parts if len(part.nodes) == 1]
    wrong = {
        node.index for part in alone + wrong_only_together(result) for node in part.nodes if node.graph == subgraph
    }
    writers = {tensor: index for index, node in enumerate(nodes) for tensor in node.outputs}
    for index, node in enumerate(nodes):
        yield NodeDetails(
            index=index,
            op=node.op,
            name="",
            delegated=index not in on_cpu,
            wrong=index in wrong,
            graph=subgraph,
            inputs=tuple(writers[tensor] for tensor in node.inputs if tensor in writers),
            output="".join(f"{tensor.dtype} {list(tensor.shape)}" for tensor in node.outputs[:1]),
        )


def _options(node: Node) -> str:
    plain = {name: value for name, value in node.options.items() if isinstance(value, str | int | float)}
    return f"{node.op}: {', '.join(f'{name}={value_text(value)}' for name, value in plain.items())}" if plain else ""
