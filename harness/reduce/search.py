"""The search for the smallest failing set of nodes. It knows the wiring and a batch predicate, and nothing else."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from harness.graph.connectivity import Nodes, Wiring, by_size

FirstFailing = Callable[[Sequence[Nodes]], int | None]
"""Which of these candidates is the first to fail, if any does. One call is one batch."""

_FEW_CHAINS = 400
_MOST_CHAINS = 4000
_FEW_CONES = 64
_MOST_GAPS = 32


def smallest(wiring: Wiring, nodes: Nodes, first_failing: FirstFailing, cleared: Iterable[Nodes] = ()) -> Nodes:
    """`nodes` fail together, and the sets in `cleared` are known not to. Any smaller answer was seen to fail."""
    search = _NodeSearch(wiring, nodes, first_failing, set(cleared))
    search.narrow(frozenset([node]) for node in nodes)
    while not search.narrow(search.chains(_FEW_CHAINS)) and search.narrow(search.cones()):
        pass
    search.narrow(search.chains(_MOST_CHAINS))
    while search.narrow(search.without_ends()) or search.narrow(search.with_gaps()):
        pass
    return search.nodes


class _NodeSearch:
    def __init__(self, wiring: Wiring, nodes: Nodes, first_failing: FirstFailing, cleared: set[Nodes]) -> None:
        self.wiring, self.nodes, self.first_failing, self.cleared = wiring, nodes, first_failing, cleared

    def narrow(self, proposals: Iterable[Nodes]) -> bool:
        """Smallest first, so that the predicate can stop at its first failure: a hang is then paid for once."""
        parts = {part for proposal in proposals for part in self.wiring.components(proposal)}
        candidates = by_size(parts - self.cleared - {self.nodes})
        failing = self.first_failing(candidates) if candidates else None
        self.cleared.update(candidates[:failing])
        if failing is not None:
            self.nodes = candidates[failing]
        return failing is not None

    def chains(self, most: int) -> list[Nodes]:
        """All of them, or none if there are too many."""
        chains = list(itertools.islice(self.wiring.chains(self.nodes), most + 1))
        return chains if len(chains) <= most else []

    def cones(self) -> Iterator[Nodes]:
        """Overlapping regions, one of which holds any given chain."""
        count = len(self.nodes)
        return (self.wiring.cone(tips, self.nodes) for tips in self._runs(count if count <= _FEW_CONES else count**0.5))

    def without_ends(self) -> Iterator[Nodes]:
        order = sorted(self.nodes)
        for halvings in range(1, len(order).bit_length()):
            dropped = len(order) >> halvings
            yield from (frozenset(order[dropped:]), frozenset(order[:-dropped]))

    def with_gaps(self) -> Iterator[Nodes]:
        return (self.nodes.difference(gap) for gap in self._runs(_MOST_GAPS))

    def _runs(self, count: float) -> Iterator[list[int]]:
        """The nodes in order, in about that many pieces."""
        order = sorted(self.nodes)
        length = math.ceil(len(order) / count) if order else 1
        return (order[start : start + length] for start in range(0, len(order), length))
