"""Mines operator sequences by growing them over sets of end nodes, so that no path is ever listed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.analysis.corpus import Corpus
from harness.analysis.groups import Groups, starts_of_runs
from harness.graph.model import Array

MAX_ENDS = 6_000_000
"""Pairs of a sequence and a node where it ends, for one length. The number of sequences can be exponential."""
_MAX_ENDS_PER_NODE = 4
"""Where this gives more, so that a large corpus is not cut short for its size alone."""


@dataclass(frozen=True)
class Level:
    """The operator sequences of one length, and where they occur."""

    corpus: Corpus
    ops: Array
    """A row for each sequence, in sorted order."""
    ends: Groups
    """For each sequence, the nodes where it ends, in order."""

    @classmethod
    def joined(cls, parts: Sequence[Level]) -> Level:
        ops, ends = np.concatenate([part.ops for part in parts]), Groups.joined([part.ends for part in parts])
        return cls(parts[0].corpus, ops, ends)

    @property
    def length(self) -> int:
        return self.ops.shape[1]

    @cached_property
    def holders(self) -> Groups:
        """For each sequence, each case that holds it, once."""
        case = self.corpus.node_case[self.ends.items]
        again = np.zeros(len(case), bool)
        again[1:] = case[1:] == case[:-1]
        again[self.ends.starts[:-1]] = False
        # Few are repeats, so their places take less room than a running count would.
        repeats_before = np.searchsorted(np.flatnonzero(again), self.ends.starts).astype(np.int32)
        return Groups(case[~again], self.ends.starts - repeats_before)

    def support(self, cases: Array) -> Array:
        """For each sequence, how many of the marked cases hold it."""
        return self.holders.sums(cases, np.int32)

    def select(self, sequences: Array) -> Level:
        return Level(self.corpus, self.ops[sequences], self.ends.select(sequences))

    def names(self) -> list[tuple[str, ...]]:
        return [tuple(self.corpus.ops[op] for op in row) for row in self.ops.tolist()]


class Miner:
    """Iterates over the lengths from 1 up, giving the sequences that at least `support` of the marked cases hold."""

    def __init__(self, corpus: Corpus, cases: Array, support: int) -> None:
        self.corpus, self.cases, self.support = corpus, cases, support
        self.complete = False
        """Set when the iteration has ended because the models hold no sequence of greater length."""

    def __iter__(self) -> Iterator[Level]:
        level: Level | None = self._single_operators()
        while level and len(level.ops):
            yield level
            level = self._longer(level)
        self.complete = level is not None

    def _single_operators(self) -> Level:
        corpus = self.corpus
        ops = corpus.node_op[corpus.live]
        nodes = np.arange(len(corpus.live), dtype=np.int32)[corpus.live][np.argsort(ops, kind="stable")]
        present, sizes = np.unique(ops, return_counts=True)
        return self._frequent(Level(corpus, present[:, None], Groups.of(nodes, sizes)))

    def _longer(self, level: Level) -> Level | None:
        readers = self.corpus.readers
        if level.ends.sums(readers.sizes, np.int64).sum() > max(MAX_ENDS, _MAX_ENDS_PER_NODE * len(readers)):
            return None
        return Level.joined([self._extended(level.ops[span], ends) for span, ends in level.ends.parts()])

    def _extended(self, prefixes: Array, ends: Groups) -> Level:
        """One key sorts by prefix, operator and node in one pass."""
        corpus, ops, nodes = self.corpus, len(self.corpus.ops), len(self.corpus.live)
        readers = corpus.readers.take(ends.items)
        prefix = np.repeat(np.arange(len(ends), dtype=np.int64), np.diff(readers.starts[ends.starts]))
        key = ((prefix * ops + corpus.node_op[readers.items]) * nodes + readers.items)[corpus.live[readers.items]]
        key.sort()
        sequence, node = np.divmod(key[starts_of_runs(key)], nodes)
        longer = Groups.by(sequence, node.astype(np.int32))
        prefix, op = np.divmod(sequence[longer.starts[:-1]], ops)
        return self._frequent(Level(corpus, np.column_stack([prefixes[prefix], op.astype(prefixes.dtype)]), longer))

    def _frequent(self, level: Level) -> Level:
        return level.select(level.support(self.cases) >= self.support)
