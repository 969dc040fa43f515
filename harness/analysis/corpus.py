"""Many models as a few flat arrays: all that mining needs, in a few bytes a node."""

from __future__ import annotations

import itertools
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from harness.analysis.descriptions import Descriptions, DescriptionsBuilder
from harness.analysis.groups import Groups
from harness.graph.model import Array
from harness.graph.outline import Outline
from harness.graph.patterns import Pattern
from harness.judge.outcome import NodeRef


@dataclass(frozen=True)
class Corpus:
    """The models to mine. Nodes are numbered case by case, and operators in the order of their names."""

    labels: list[str]
    """For each case."""
    ops: list[str]
    descriptions: Descriptions
    graph_starts: Groups
    """For each case, the number of each subgraph's first node, and of the node after its last."""
    sizes: Array
    """How many nodes each case has."""
    node_case: Array
    node_op: Array
    node_description: Array
    readers: Groups
    """For each node, those that it feeds."""
    live: Array
    """The nodes that take part."""

    @classmethod
    def of(cls, outlines: Iterable[tuple[str, Outline]]) -> Corpus:
        labels = []
        builder = DescriptionsBuilder()
        node_descriptions, readers, reader_counts, graph_starts, start_counts, sizes = (array("i") for _ in range(6))
        for label, model in outlines:
            labels.append(label)
            first, counts = len(node_descriptions), [0] * len(model.node_descriptions)
            own = list(map(builder.add, model.descriptions))
            node_descriptions.extend([own[description] for description in model.node_descriptions])
            for source, target in model.edges:
                counts[source] += 1
                readers.append(first + target)
            reader_counts.extend(counts)
            graph_starts.extend([first + start for start in model.graph_starts])
            start_counts.append(len(model.graph_starts))
            sizes.append(len(counts))
        descriptions, final_numbers = builder.finish()
        node_description = final_numbers[np.asarray(node_descriptions)]
        ops = {op: index for index, op in enumerate(sorted({table.op for table in descriptions.tables}))}
        table_ops = np.array([ops[table.op] for table in descriptions.tables], np.min_scalar_type(len(ops)))
        node_op = np.repeat(table_ops, descriptions.sizes)[node_description]
        return cls(
            labels=labels,
            ops=list(ops),
            descriptions=descriptions,
            graph_starts=Groups.of(np.asarray(graph_starts), np.asarray(start_counts)),
            sizes=np.asarray(sizes),
            node_case=np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
            node_op=node_op,
            node_description=node_description,
            readers=Groups.of(np.asarray(readers), np.asarray(reader_counts)),
            live=node_op != ops.get("Constant", -1),  # ONNX spells a constant as a node, but it computes nothing.
        )

    @property
    def cases(self) -> int:
        return len(self.sizes)

    def marks(self, cases: Iterable[int]) -> Array:
        marks = np.zeros(self.cases, bool)
        marks[np.fromiter(cases, np.int32)] = True
        return marks

    def nodes_of(self, case: int) -> slice:
        starts = self.graph_starts[case]
        return slice(starts[0], starts[-1])

    def numbers(self, case: int, nodes: Iterable[NodeRef]) -> list[int]:
        """Leaves out a reference to a node that the case does not have."""
        spans = [range(*span) for span in itertools.pairwise(self.graph_starts[case].tolist())]
        return [
            spans[n.graph][n.index] for n in nodes if 0 <= n.graph < len(spans) and 0 <= n.index < len(spans[n.graph])
        ]

    def only(self, nodes: Array) -> Corpus:
        return replace(self, live=self.live & nodes)

    def occurrences(self, pattern: Pattern) -> list[tuple[int, ...]]:
        """For each occurrence of a small pattern without ports, its nodes in the pattern's order."""
        names = [node.name for node in pattern.nodes]
        accepted = [self.live & self.descriptions.accepted_by(node)[self.node_description] for node in pattern.nodes]
        found = [{names[0]: node} for node in np.flatnonzero(accepted[0]).tolist()]
        sources, targets = np.repeat(np.arange(len(self.live)), self.readers.sizes), self.readers.items
        edges, placed = list(pattern.edges), {names[0]}
        while edges:
            edge = next(edge for edge in edges if placed & {edge.source, edge.target})
            edges.remove(edge)
            fits = accepted[names.index(edge.source)][sources] & accepted[names.index(edge.target)][targets]
            ends = {edge.source: sources[fits].tolist(), edge.target: targets[fits].tolist()}
            old, new = (edge.source, edge.target) if edge.source in placed else (edge.target, edge.source)
            neighbours = defaultdict(list)
            for a, b in zip(ends[old], ends[new], strict=True):
                neighbours[a].append(b)
            found = [each | {new: n} for each in found for n in neighbours[each[old]] if each.get(new, n) == n]
            placed.add(new)
        return [tuple(each[name] for name in names) for each in found if len(set(each.values())) == len(names)]
