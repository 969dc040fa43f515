"""The nodes of one case as the lists see them: what each is, and which of them the accelerator took."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from functools import cached_property

from harness.graph.operators import Trait, operator
from harness.graph.outline import Description, Outline
from harness.graph.patterns import Pattern, PatternNode
from harness.judge.outcome import Judgement, NodeRef, Outcome

DYNAMIC = "dynamic"
"""An attribute of every node of a model that the delegate refused as a whole, for a tensor of dynamic size."""
PLACED = (Outcome.PASS, Outcome.PARTIAL, Outcome.UNSUPPORTED, Outcome.MISMATCH)
"""The outcomes that tell where each node ran."""

_MAX_MATCHES = 2000


def accepts(wanted: PatternNode, node: Description) -> bool:
    op, names, values = node
    return wanted.accepts_op(op) and all(
        each.attribute in names and each.accepts(values[names.index(each.attribute)]) for each in wanted.conditions
    )


class CaseGraph:
    """A case's outline, with the questions that rules and known causes ask of it. Nodes are the outline's numbers."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self.size = len(outline.node_descriptions)

    def describe(self, node: int, dynamic: bool = False) -> Description:
        op, names, values = described = self._outline.descriptions[self._outline.node_descriptions[node]]
        return (op, (*names, DYNAMIC), (*values, True)) if dynamic else described

    def number(self, node: NodeRef) -> int:
        return self._outline.graph_starts[node.graph] + node.index

    def ref(self, node: int) -> NodeRef:
        graph = next(graph for graph, nodes in enumerate(self._graphs) if node in nodes)
        return NodeRef(self.describe(node)[0], node - self._graphs[graph].start, graph)

    def fits(self, attempt: Judgement) -> bool:
        """Whether the nodes that a stored result names are this graph's."""
        return attempt.nodes <= self.size and all(
            0 <= node.graph < len(self._graphs) and 0 <= node.index < len(self._graphs[node.graph])
            for node in _named(attempt)
        )

    def on_cpu(self, attempt: Judgement) -> set[int]:
        return set(map(self.number, attempt.cpu_nodes))

    def taken(self, attempt: Judgement) -> set[int]:
        """The nodes that are known to have run on the accelerator."""
        if attempt.outcome not in PLACED or not attempt.delegated:
            return set()
        return self._invoked(attempt) - self.on_cpu(attempt)

    def wrong_parts(self, attempt: Judgement) -> Iterator[tuple[frozenset[int], float]]:
        """Of a mismatch: the nodes and the error of each part."""
        whole = frozenset(self._invoked(attempt))
        for part in attempt.wrong_parts:
            yield frozenset(map(self.number, part.nodes)) or whole, part.error
        if not attempt.wrong_parts:
            yield whole, attempt.error or 0

    def _invoked(self, attempt: Judgement) -> set[int]:
        """A model with several signatures has subgraphs that a case does not run."""
        if attempt.nodes == self.size:
            return set(range(self.size))
        alike = [graph for graph, nodes in enumerate(self._graphs) if len(nodes) == attempt.nodes]
        graphs = {node.graph for node in _named(attempt)} or (alike if len(alike) == 1 else ())
        return {node for graph in graphs for node in self._graphs[graph]}

    @cached_property
    def unpacking(self) -> set[int]:
        """The nodes that only unpack weights. A delegate leaves them on the CPU if it leaves any other node there."""
        found: set[int] = set()
        for node in range(self.size):
            op, names, values = self.describe(node)
            if Trait.UNPACKS in operator(op).traits and found.issuperset(self._feeders[node]):
                found.update([node] if ("model_input", False) in zip(names, values, strict=True) else [])
        return found

    def beyond_partitions(self, declined: Set[int], limit: int) -> set[int]:
        """The nodes that `--max-partitions` may leave on the CPU: the delegate keeps only the largest partitions."""
        dropped: set[int] = set()
        for nodes in self._graphs if limit else ():
            partitions = self._partitions([node for node in nodes if node not in self.unpacking], declined)
            if len(partitions) > limit:
                largest_dropped = sorted(map(len, partitions), reverse=True)[limit]
                dropped.update(*(each for each in partitions if len(each) <= largest_dropped))
        return dropped

    def _partitions(self, nodes: list[int], declined: Set[int]) -> list[list[int]]:
        """As TFLite makes them: each step takes every node of one kind that is ready, and the kinds alternate."""
        steps: dict[int, int] = {}
        partitions = defaultdict(list)
        for node in nodes:
            ready = max((steps.get(feeder, 0) for feeder in self._feeders[node]), default=0)
            parity = (node in declined) != (nodes[0] in declined)
            steps[node] = ready + (ready % 2 != parity)
            if node not in declined:
                partitions[steps[node]].append(node)
        return list(partitions.values())

    def longest_stretch(self, without: Set[int]) -> int:
        """The most nodes that feed into one result, or a bound on that, when these are taken out of the graph."""
        reach: dict[int, int] = {}
        for node in range(self.size):
            if node not in without and node not in self.unpacking:
                reach[node] = min(self.size, 1 + sum(reach.get(feeder, 0) for feeder in self._feeders[node]))
        return max(reach.values(), default=0)

    def occurrences(self, pattern: Pattern) -> set[frozenset[int]]:
        """The sets of nodes that match. An outline has no ports, so those of the pattern's edges are not checked."""
        matches: list[dict[str, int]] = [{}]
        for wanted in pattern.nodes:
            ends = {(edge.source, edge.target) for edge in pattern.edges}
            nodes = [node for node in range(self.size) if accepts(wanted, self.describe(node))]
            tried = (each | {wanted.name: node} for each in matches for node in nodes if node not in each.values())
            matches = [each for each in tried if self._joins(each, ends)][:_MAX_MATCHES]
            if not matches:
                break
        return {frozenset(each.values()) for each in matches}

    def _joins(self, nodes: dict[str, int], ends: Iterable[tuple[str, str]]) -> bool:
        return all(nodes[a] in self._feeders[nodes[b]] for a, b in ends if a in nodes and b in nodes)

    @cached_property
    def _graphs(self) -> list[range]:
        starts = self._outline.graph_starts
        return list(map(range, starts, starts[1:]))

    @cached_property
    def _feeders(self) -> defaultdict[int, list[int]]:
        feeders = defaultdict(list)
        for feeder, reader in self._outline.edges:
            feeders[reader].append(feeder)
        return feeders


def _named(attempt: Judgement) -> Iterator[NodeRef]:
    yield from attempt.cpu_nodes
    yield from (node for part in attempt.wrong_parts for node in part.nodes)
