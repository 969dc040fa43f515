"""Many models as a few flat arrays: all that mining needs, in a few bytes a node."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harness.graph.model import Array
from harness.graph.outline import Kind, Outline, shared
from harness.judge.outcome import NodeRef


@dataclass(frozen=True)
class Corpus:
    """Nodes are numbered case by case. Operators are numbered in the order of their names."""

    ops: list[str]
    kinds: list[Kind]
    graph_starts: list[list[int]]
    """For each case, the number of each subgraph's first node, and of the node after its last."""
    node_case: Array
    node_op: Array
    node_kind: Array
    edges: Array
    """Rows of a node and one that it feeds, sorted."""
    live: Array
    """The nodes that take part."""

    @classmethod
    def of(cls, outlines: Iterable[Outline]) -> Corpus:
        numbers: dict[Kind, int] = {}
        node_kinds, ends, graph_starts = array("i"), array("i"), []
        for model in outlines:
            first = len(node_kinds)
            own = [numbers.setdefault((op, shared(names), values), len(numbers)) for op, names, values in model.kinds]
            node_kinds.extend([own[kind] for kind in model.node_kinds])
            ends.extend([first + node for edge in model.edges for node in edge])
            graph_starts.append([first + start for start in model.graph_starts])
        ops = {op: index for index, op in enumerate(sorted({op for op, _, _ in numbers}))}
        node_kind = np.array(node_kinds, np.int32)
        node_op = np.array([ops[op] for op, _, _ in numbers], np.int32)[node_kind]
        sizes = np.array([starts[-1] - starts[0] for starts in graph_starts], np.int64)
        node_case = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        # ONNX spells a constant as a node, but it computes nothing.
        live = node_op != ops.get("Constant", -1)
        pairs = np.array(ends, np.int32).reshape(-1, 2)
        return cls(list(ops), list(numbers), graph_starts, node_case, node_op, node_kind, pairs, live)

    @property
    def cases(self) -> int:
        return len(self.graph_starts)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.node_case, minlength=self.cases)

    def nodes_of(self, case: int) -> slice:
        return slice(self.graph_starts[case][0], self.graph_starts[case][-1])

    def numbers(self, case: int, nodes: Iterable[NodeRef]) -> list[int]:
        """Leaves out a reference to a node that the case does not have."""
        spans = [range(*span) for span in itertools.pairwise(self.graph_starts[case])]
        return [
            spans[n.graph][n.index] for n in nodes if 0 <= n.graph < len(spans) and 0 <= n.index < len(spans[n.graph])
        ]

    def only(self, nodes: Array) -> Corpus:
        return replace(self, live=self.live & nodes)
