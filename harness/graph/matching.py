"""Finds a pattern's occurrences in a model, and acts on them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from harness.errors import InputError
from harness.graph.attributes import attributes
from harness.graph.editing import Editor
from harness.graph.model import Model, Node
from harness.graph.patterns import Edge, Pattern, PatternNode, parse_pattern

T = TypeVar("T")

MAX_LISTED = 10_000
MAX_STEPS = 1_000_000
"""Nodes tried in one graph. A pattern can occur exponentially often."""


@dataclass(frozen=True)
class Match:
    """One occurrence of a pattern in a graph."""

    editor: Editor
    """The graph's wiring, through which an action changes it."""
    graph: int
    """The subgraph's index."""
    nodes: dict[str, Node]
    """By the pattern's names, in its order."""

    def __getitem__(self, name: str) -> Node:
        return self.nodes[name]

    def used_outside(self, name: str) -> bool:
        """Whether an output of that node is an output of the graph, or is read by a node that is not in the match."""
        editor, inside = self.editor, set(self.nodes.values())
        return any(
            editor.is_output(tensor) or any(reader not in inside for reader in editor.readers(tensor))
            for tensor in self[name].outputs
        )


@dataclass(frozen=True, slots=True)
class Located:
    """One node of an occurrence, as `inspect --match` prints it."""

    role: str
    """Its name in the pattern."""
    op: str
    index: int
    name: str
    used_outside: bool


@dataclass(frozen=True, slots=True)
class Occurrence:
    """Where a pattern occurs in a model, by the positions of its nodes."""

    graph: int
    nodes: list[Located]


def find_matches(pattern: Pattern | str, model: Model) -> Iterator[Match]:
    """Every way to map the pattern's nodes to distinct nodes of one subgraph. Edges that it lacks do not matter."""
    if isinstance(pattern, str):
        pattern = parse_pattern(pattern)
    for index, graph in enumerate(model.graphs):
        yield from _matches(pattern, Editor(graph), index)


def locate(pattern: Pattern, model: Model) -> list[Occurrence]:
    """The first `MAX_LISTED` matches, by position."""
    positions = {node: index for graph in model.graphs for index, node in enumerate(graph.nodes)}

    def describe(match: Match) -> Occurrence:
        nodes = [
            Located(n, node.op, positions[node], node.name, match.used_outside(n)) for n, node in match.nodes.items()
        ]
        return Occurrence(match.graph, nodes)

    return [describe(match) for match in itertools.islice(find_matches(pattern, model), MAX_LISTED)]


def apply(pattern: Pattern, model: Model, action: Callable[[Match], bool]) -> int:
    """Calls `action` on each occurrence that no earlier call has destroyed. Counts the calls that return True."""
    changes = 0
    for index, graph in enumerate(model.graphs):
        with Editor(graph) as editor:
            for match in list(_matches(pattern, editor, index)):
                if _still_holds(pattern, match):
                    changes += action(match)
    return changes


def _matches(pattern: Pattern, editor: Editor, index: int) -> Iterator[Match]:
    return (Match(editor, index, nodes) for nodes in _Matcher(pattern, editor).run())


def _accepts(wanted: PatternNode, node: Node, editor: Editor) -> bool:
    if not wanted.accepts_op(node.op):
        return False
    return not wanted.conditions or wanted.accepts_attributes(attributes(node, editor))


def _at(tensors: list[T], port: int | None) -> list[T]:
    return tensors if port is None else tensors[port : port + 1]


def _connected(editor: Editor, edge: Edge, nodes: dict[str, Node]) -> bool:
    """Looks through the shorter side, as a concatenation or a split can have thousands of tensors."""
    source, target = nodes[edge.source], nodes[edge.target]
    outputs, inputs = _at(source.outputs, edge.output), _at(target.inputs, edge.input)
    if edge.input is None and len(outputs) <= len(inputs):
        return any(target in editor.readers(tensor) for tensor in outputs)
    if edge.output is None:
        return any(tensor and editor.writer(tensor) is source for tensor in inputs)
    return any(tensor in inputs for tensor in outputs)


def _still_holds(pattern: Pattern, match: Match) -> bool:
    editor = match.editor
    present = all(match[n.name] in editor and _accepts(n, match[n.name], editor) for n in pattern.nodes)
    return present and all(_connected(editor, edge, match.nodes) for edge in pattern.edges)


class _Matcher:
    def __init__(self, pattern: Pattern, editor: Editor) -> None:
        self.pattern, self.editor, self.steps = pattern, editor, 0
        self.candidates = {
            wanted.name: dict.fromkeys(node for node in editor.graph.nodes if _accepts(wanted, node, editor))
            for wanted in pattern.nodes
        }

    @cached_property
    def plan(self) -> list[tuple[str, list[Edge]]]:
        """The names in an order in which each touches an earlier one, with its edges to those and to itself."""
        edges, order = self.pattern.edges, [self.pattern.nodes[0].name]
        for name in order:
            touching = (e.target if e.source == name else e.source for e in edges if name in (e.source, e.target))
            order.extend(other for other in dict.fromkeys(touching) if other not in order)
        last = {edge: max(edge.source, edge.target, key=order.index) for edge in edges}
        ordered = sorted(edges, key=lambda edge: edge.source == edge.target)
        return [(name, [edge for edge in ordered if last[edge] == name]) for name in order]

    def run(self) -> Iterator[dict[str, Node]]:
        if all(self.candidates.values()):
            self.drop_dead_ends()
            yield from self.extend({})

    def drop_dead_ends(self) -> None:
        """Keeps the candidates from which the later nodes can be reached, so that a chain never backtracks."""
        for name, edges in reversed(self.plan[1:]):
            edge = edges[0]
            if edge.target == name:
                read = {tensor for node in self.candidates[name] for tensor in _at(node.inputs, edge.input)}
                sources = self.candidates[edge.source]
                self.candidates[edge.source] = {n: None for n in sources if read & set(_at(n.outputs, edge.output))}
            else:
                made = {tensor for node in self.candidates[name] for tensor in _at(node.outputs, edge.output)}
                targets = self.candidates[edge.target]
                self.candidates[edge.target] = {n: None for n in targets if made & set(_at(n.inputs, edge.input))}

    def extend(self, chosen: dict[str, Node]) -> Iterator[dict[str, Node]]:
        if len(chosen) == len(self.plan):
            yield {wanted.name: chosen[wanted.name] for wanted in self.pattern.nodes}
            return
        name, edges = self.plan[len(chosen)]
        for node in self.neighbours(name, edges[0], chosen) if chosen else self.candidates[name]:
            self.count_step()
            if node in self.candidates[name] and node not in chosen.values():
                tried = chosen | {name: node}
                if all(_connected(self.editor, edge, tried) for edge in edges):
                    yield from self.extend(tried)

    def neighbours(self, name: str, edge: Edge, chosen: dict[str, Node]) -> dict[Node, None]:
        if edge.target == name:
            outputs = _at(chosen[edge.source].outputs, edge.output)
            return dict.fromkeys(reader for tensor in outputs for reader in self.editor.readers(tensor))
        inputs = _at(chosen[edge.target].inputs, edge.input)
        return dict.fromkeys(writer for tensor in inputs if tensor and (writer := self.editor.writer(tensor)))

    def count_step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise InputError(
                f"pattern '{self.pattern}': matching it takes more than {MAX_STEPS:,} steps in this graph. "
                "Add conditions or ports to narrow it."
            )
