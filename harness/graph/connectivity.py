"""How the nodes of a graph are connected: chains, cones and connected parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import rustworkx

from harness.graph.cuts import unpacking_nodes
from harness.graph.model import Graph, Tensor

Nodes = frozenset[int]
"""Positions in a graph."""

CHAIN = 4
"""Chains up to this long are tried outright. Wider causes are found by deleting nodes."""


class Wiring:
    """Finds the chains and the connected parts among a graph's nodes."""

    def __init__(self, graph: Graph) -> None:
        unpacking = set(unpacking_nodes(graph))
        self.computing = frozenset(index for index, node in enumerate(graph.nodes) if node not in unpacking)
        """The nodes that do more than unpack weights."""
        self._feeders: list[set[int]] = [set() for _ in graph.nodes]
        for feeder, node in graph.edges():
            self._feeders[node].add(feeder)
        self._tensors = [[t for t in (*node.operands, *node.outputs) if t.data is None] for node in graph.nodes]

    def chains(self, nodes: Nodes) -> Iterator[Nodes]:
        """Nodes that each feed the next, up to `CHAIN` of them."""

        def ending_in(chain: tuple[int, ...]) -> Iterator[Nodes]:
            yield frozenset(chain)
            if len(chain) < CHAIN:
                for feeder in self._feeders[chain[0]] & nodes:
                    yield from ending_in((feeder, *chain))

        return (chain for node in sorted(nodes) for chain in ending_in((node,)))

    def cone(self, tips: Iterable[int], nodes: Nodes) -> Nodes:
        """Holds every chain that ends in one of the tips."""
        found = set(tips)
        for _ in range(CHAIN - 1):
            found |= {feeder for node in found for feeder in self._feeders[node] & nodes}
        return frozenset(found)

    def components(self, nodes: Nodes) -> Iterator[Nodes]:
        """Nodes that share a run-time tensor are connected."""
        links: rustworkx.PyGraph[int, None] = rustworkx.PyGraph()
        first_users: dict[Tensor, int] = {}
        for node in nodes:
            user = links.add_node(node)
            links.add_edges_from_no_data([(first_users.setdefault(t, user), user) for t in self._tensors[node]])
        return (frozenset(links[user] for user in part) for part in rustworkx.connected_components(links))


def by_size(sets: Iterable[Nodes]) -> list[Nodes]:
    return sorted(sets, key=lambda nodes: (len(nodes), sorted(nodes)))
