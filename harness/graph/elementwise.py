"""Where a tensor with several consumers stops a driver from fusing elementwise operators into a matrix product."""

import msgspec

from harness.errors import InputError
from harness.graph.model import Graph, Model, Node, Tensor
from harness.graph.operators import Trait, operators_with

PRODUCTS = operators_with(Trait.MATRIX_PRODUCT)
ELEMENTWISE = operators_with(Trait.FUSES)
MAX_STEPS = 2_000_000
"""The walk takes every path, and their number can be exponential."""


class Stop(msgspec.Struct, frozen=True):
    """A node at which fusion into a matrix product must stop, because several nodes read its output."""

    node: str
    output: str
    runs: list[int]
    """For each path from the output, how many elementwise operators follow in a row."""


def elementwise_stops(model: Model, subject: object = "model") -> list[Stop]:
    """One for each matrix product that leads to a stop, in graph order."""
    walk = _FusionWalk(subject)
    return [stop for graph in model.graphs for stop in walk.stops(graph)]


class _FusionWalk:
    def __init__(self, subject: object) -> None:
        self.subject, self.steps = subject, 0
        self.consumers: dict[Tensor, list[Node]] = {}

    def stops(self, graph: Graph) -> list[Stop]:
        self.consumers = graph.consumers()
        positions = {node: index for index, node in enumerate(graph.nodes)}
        ends = [self.last_fused(node) for node in graph.nodes if node.op in PRODUCTS]
        return [
            Stop(node.name or f"{node.op}_{positions[node]}", node.outputs[0].name, self.runs(node))
            for node in ends
            if len(self.readers(node)) > 1
        ]

    def readers(self, node: Node) -> list[Node]:
        readers = self.consumers.get(node.outputs[0], []) if node.outputs else []
        self.steps += len(readers)
        if self.steps > MAX_STEPS:
            raise InputError(
                f"{self.subject}: listing its elementwise runs takes more than {MAX_STEPS:,} steps. "
                "Inspect a part of the model."
            )
        return readers

    def last_fused(self, node: Node) -> Node:
        while len(readers := self.readers(node)) == 1 and readers[0].op in ELEMENTWISE:
            node = readers[0]
        return node

    def runs(self, stop: Node) -> list[int]:
        runs, pending = [], [(reader, 0) for reader in reversed(self.readers(stop))]
        while pending:
            node, depth = pending.pop()
            if node.op not in ELEMENTWISE:
                runs.append(depth)
            elif readers := self.readers(node):
                pending.extend((reader, depth + 1) for reader in reversed(readers))
            else:
                runs.append(depth + 1)
        return runs
