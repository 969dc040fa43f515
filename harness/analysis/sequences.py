"""Mines operator sequences by growing them over sets of end nodes, so that no path is ever listed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.analysis.corpus import Corpus
from harness.graph.model import Array

MAX_ENDS = 6_000_000
"""Pairs of a sequence and a node where it ends, for one length. The number of sequences can be exponential."""


def starts_of_runs(*columns: Array) -> Array:
    """Marks each row that differs from the one before."""
    marks = np.zeros(len(columns[0]), bool)
    marks[:1] = True
    for column in columns:
        marks[1:] |= column[1:] != column[:-1]
    return marks


@dataclass(frozen=True)
class Level:
    """The sequences of one length."""

    corpus: Corpus
    ops: Array
    """A row for each sequence, in sorted order."""
    sequence: Array
    node: Array
    """With `sequence`: every node where a sequence ends, sorted by sequence and then by node."""

    @property
    def length(self) -> int:
        return self.ops.shape[1]

    @cached_property
    def occurrences(self) -> tuple[Array, Array]:
        """Each sequence and each case that holds it, once."""
        case = self.corpus.node_case[self.node]
        first = starts_of_runs(self.sequence, case)
        return self.sequence[first], case[first]

    def support(self, cases: Array) -> Array:
        """For each sequence, how many of the marked cases hold it."""
        sequence, case = self.occurrences
        return np.bincount(sequence[cases[case]], minlength=len(self.ops))

    def select(self, sequences: Array) -> Level:
        kept = sequences[self.sequence]
        numbers = np.cumsum(sequences, dtype=np.int32) - 1
        return Level(self.corpus, self.ops[sequences], numbers[self.sequence[kept]], self.node[kept])

    def names(self) -> list[tuple[str, ...]]:
        return [tuple(self.corpus.ops[op] for op in row) for row in self.ops.tolist()]


class Miner:
    """Iterates over the lengths from 1 up, giving the sequences that at least `support` of the marked cases hold."""

    def __init__(self, corpus: Corpus, cases: Array, support: int, max_length: int) -> None:
        self.corpus, self.cases, self.support, self.max_length = corpus, cases, support, max_length
        self.complete = False
        """Set when the iteration has ended because no longer sequence exists."""
        sources, self._targets = corpus.edges[corpus.live[corpus.edges].all(axis=1)].T
        self._degree = np.bincount(sources, minlength=len(corpus.live))
        self._first_edge = np.cumsum(self._degree) - self._degree

    def __iter__(self) -> Iterator[Level]:
        nodes = np.flatnonzero(self.corpus.live)
        level: Level | None = self._level(np.zeros((1, 0), np.int32), np.zeros(len(nodes), np.int64), nodes)
        while level and len(level.ops) and level.length <= self.max_length:
            yield level
            level = self._longer(level)
        self.complete = level is not None and not len(level.ops)

    def _longer(self, level: Level) -> Level | None:
        degree = self._degree[level.node]
        total = int(degree.sum())
        if total > MAX_ENDS or len(level.ops) * len(self.corpus.ops) * len(self._degree) >= 1 << 63:
            return None
        edge = np.repeat(self._first_edge[level.node] - (np.cumsum(degree) - degree), degree)
        edge += np.arange(total)
        return self._level(level.ops, np.repeat(level.sequence.astype(np.int64), degree), self._targets[edge])

    def _level(self, prefixes: Array, key: Array, node: Array) -> Level:
        """`key` comes in as each node's prefix, and is reused to sort by prefix, operator and node in one pass."""
        corpus = self.corpus
        ops, nodes = max(len(corpus.ops), 1), max(len(corpus.live), 1)
        key *= ops
        key += corpus.node_op[node]
        key *= nodes
        key += node
        key.sort()
        key, node = np.divmod(key[starts_of_runs(key)], nodes)
        first = starts_of_runs(key)
        prefix, op = np.divmod(key[first], ops)
        rows = np.column_stack([prefixes[prefix], op.astype(np.int32)])
        level = Level(corpus, rows, np.cumsum(first, dtype=np.int32) - 1, node.astype(np.int32))
        return level.select(level.support(self.cases) >= self.support)
