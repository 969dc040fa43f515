"""Searches sequences and conditions for the one that best separates failing cases from passing ones.

A candidate's cost is the log of the factor by which its p-value is corrected. The reciprocals of all factors sum to at
most 1, as Bonferroni's inequality needs, and none depends on which cases fail. Longer sequences and more conditions
cost more, so they win only on evidence.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness.analysis.conditions import OF_ANY_OPERATOR, ConditionTable
from harness.analysis.corpus import Corpus
from harness.analysis.groups import Groups
from harness.analysis.sequences import Level, Miner
from harness.analysis.statistics import Counts, ExactTest
from harness.graph.model import Array
from harness.graph.patterns import ANY_OP, Condition

ALPHA = 0.05
MIN_FAILING = 2
MAX_LENGTH = 6
MAX_CONDITIONS = 3
_BEAM = 4
_MAX_REFINED = 150
"""Sequences that get conditions in one search, the most promising first."""
_ANY_OP_COST = math.log(1000)
_CONDITIONS_COST = 1.0
"""Shares that sum to 1 have products, over all their subsets, that sum to at most e."""


class OpSequence(NamedTuple):
    """Operators that each feed the next, and the nodes where that occurs last."""

    ops: tuple[str, ...]
    ends: Array
    cost: float


@dataclass(frozen=True, eq=False)
class Candidate:
    """A possible cause: a sequence, and conditions on its last operator."""

    sequence: OpSequence
    chosen: tuple[int, ...]
    """Indices among its last operator's conditions."""
    conditions: tuple[Condition, ...]
    cost: float
    cases: Array = field(repr=False)
    """Marks the cases that hold it."""


class CandidateSearch:
    """Finds the candidate that best separates the failing cases of a corpus from the passing ones."""

    def __init__(self, corpus: Corpus, failed: Array) -> None:
        self.corpus, self.failed, self.test = corpus, failed, ExactTest(corpus.cases)
        self._conditions: dict[str, tuple[ConditionTable, Array]] = {}
        self._levels = list(self._distinct_levels())
        self._sizes = np.cumsum([0, *(len(level.ops) for level, _ in self._levels)])
        self._costs = np.repeat([cost for _, cost in self._levels], np.diff(self._sizes))
        every_node = np.flatnonzero(corpus.live).astype(np.int32)
        self._any = OpSequence((ANY_OP,), every_node, _ANY_OP_COST + self._costs[:1].sum())

    def _distinct_levels(self) -> Iterator[tuple[Level, float]]:
        """Leaves out a sequence that ends on just the nodes where a shorter one does, and one that hardly fails."""
        corpus = self.corpus
        salts = np.random.default_rng(0).integers(1 << 63, size=len(corpus.live), dtype=np.uint64)
        seen, most = np.zeros(0, np.uint64), 1
        for level in itertools.islice(Miner(corpus, np.ones(corpus.cases, bool), MIN_FAILING), MAX_LENGTH):
            digests = level.ends.sums(salts, np.uint64)
            new = ~np.isin(digests, seen)
            seen, most = np.append(seen, digests[new]), max(most, int(new.sum()))
            cost = math.log(most * level.length * (level.length + 1)) + _CONDITIONS_COST
            yield level.select(new & (level.support(self.failed) >= MIN_FAILING)), cost

    def counts(self, cases: Array) -> Counts:
        return Counts.of(self.failed[cases])

    def log_p(self, candidate: Candidate, cases: Array) -> float:
        """The corrected p-value among the marked cases."""
        return self.test.log_p(self.counts(cases & candidate.cases), self.counts(cases)) + candidate.cost

    def significant(self, candidate: Candidate, cases: Array) -> bool:
        enough = self.counts(cases & candidate.cases).failing >= MIN_FAILING
        return enough and self.log_p(candidate, cases) <= math.log(ALPHA)

    def best(self, cases: Array, min_rate: float = 0.0) -> Candidate | None:
        """The most significant candidate among the marked cases, if any is significant."""
        among = self.counts(cases)
        if among.failing < MIN_FAILING or not among.passing or not self._levels:
            return None
        best = _BestSoFar(self.test, among, min_rate)
        failing, passing = (
            np.concatenate([level.support(cases & marked) for level, _ in self._levels])
            for marked in (self.failed, ~self.failed)
        )
        scores = best.scores(failing, passing, self._costs)
        if (index := best.beaten_by(scores, failing, passing)) is not None:
            best.choice = self._sequence(index), ()
        # No condition can do better than to keep a sequence's failing cases and shed all its passing ones.
        bounds = np.where(passing > 0, best.bounds(failing, self._costs), -np.inf)
        for index in np.argsort(-bounds, kind="stable")[:_MAX_REFINED].tolist():
            if bounds[index] > best.score:
                self._refine(self._sequence(index), cases, best)
        if best.bounds(np.array([among.failing]), np.array([self._any.cost]))[0] > best.score:
            self._refine(self._any, cases, best)
        found = best.choice and self._candidate(*best.choice)
        return found if found and self.significant(found, cases) else None

    def simpler(self, candidate: Candidate) -> Iterator[Candidate]:
        """The candidate without one of its conditions, or with a part of its sequence."""
        sequence, chosen = candidate.sequence, candidate.chosen
        for dropped in chosen:
            if len(chosen) > 1 or sequence is not self._any:
                yield self._candidate(sequence, tuple(index for index in chosen if index != dropped))
        ops = np.array([self.corpus.ops.index(op) for op in sequence.ops if sequence is not self._any])
        for (level, _), first in zip(self._levels[: max(len(ops) - 1, 0)], self._sizes, strict=False):
            for index in np.flatnonzero((level.ops == ops[-level.length :]).all(axis=1)):
                yield self._candidate(self._sequence(first + index), chosen)

    def _sequence(self, index: int) -> OpSequence:
        length = int(np.searchsorted(self._sizes, index, "right"))
        (level, cost), index = self._levels[length - 1], index - self._sizes[length - 1]
        return OpSequence(tuple(self.corpus.ops[op] for op in level.ops[index]), level.ends[index], cost)

    def _conditions_of(self, sequence: OpSequence, ends: Array) -> tuple[ConditionTable, Array]:
        """The conditions on its last operator, and the row there of each of `ends`."""
        corpus, is_any = self.corpus, sequence is self._any
        key = "" if is_any else sequence.ops[-1]
        if key not in self._conditions:
            nodes = corpus.live if is_any else corpus.live & (corpus.node_op == corpus.ops.index(key))
            present = np.zeros(len(corpus.descriptions), bool)
            present[corpus.node_description[nodes]] = True
            conditions = ConditionTable.of(corpus.descriptions.select(present), OF_ANY_OPERATOR if is_any else None)
            self._conditions[key] = conditions, np.flatnonzero(present)
        conditions, descriptions = self._conditions[key]
        rows = np.zeros(len(corpus.descriptions), np.int32)
        rows[descriptions] = np.arange(len(descriptions))
        return conditions, rows[corpus.node_description[ends]]

    def _candidate(self, sequence: OpSequence, chosen: tuple[int, ...]) -> Candidate:
        table, rows = self._conditions_of(sequence, sequence.ends)
        holding = np.ones(len(rows), bool)
        for index in chosen:
            holding &= table.holds(rows, index)
        cases = np.zeros(self.corpus.cases, bool)
        cases[self.corpus.node_case[sequence.ends[holding]]] = True
        cost = sequence.cost + float(table.costs[list(chosen)].sum())
        return Candidate(sequence, chosen, tuple(table.conditions[index] for index in chosen), cost, cases)

    def _refine(self, sequence: OpSequence, cases: Array, best: _BestSoFar) -> None:
        """Adds conditions one at a time, following the few best sets at each step."""
        ends = sequence.ends[cases[self.corpus.node_case[sequence.ends]]]
        table, all_rows = self._conditions_of(sequence, ends)
        beam: list[tuple[tuple[int, ...], Array, Array]] = [((), all_rows, self.corpus.node_case[ends])]
        for _ in range(MAX_CONDITIONS if table.conditions and len(ends) else 0):
            promising = {}
            for chosen, rows, case in beam:
                by_case = Groups.by(case, rows)
                failing, passing = table.support(by_case, self.failed[case[by_case.starts[:-1]]])
                costs = table.costs + (sequence.cost + table.costs[list(chosen)].sum())
                narrows = failing + passing < len(by_case)
                scores = np.where(narrows, best.scores(failing, passing, costs), -np.inf)
                if (index := best.beaten_by(scores, failing, passing)) is not None:
                    best.choice = sequence, tuple(sorted((*chosen, index)))
                hopeful = (passing > 0) & (best.bounds(failing, costs + table.costs.min()) > best.score)
                scores = np.where(hopeful, scores, -np.inf)
                for index in np.argsort(-scores, kind="stable")[:_BEAM].tolist():
                    if scores[index] > -np.inf:
                        promising[tuple(sorted((*chosen, index)))] = scores[index], index, rows, case
            beam = []
            for chosen, (_, index, rows, case) in sorted(promising.items(), key=lambda item: -item[1][0])[:_BEAM]:
                holding = table.holds(rows, index)
                beam.append((chosen, rows[holding], case[holding]))


@dataclass
class _BestSoFar:
    """The best candidate so far. A score is close to minus the log of the corrected p-value."""

    test: ExactTest
    among: Counts
    min_rate: float
    score: float = -math.log(ALPHA)
    choice: tuple[OpSequence, tuple[int, ...]] | None = None

    def scores(self, failing: Array, passing: Array, costs: Array) -> Array:
        surprise = self.test.surprise(failing.astype(np.int64), passing.astype(np.int64), self.among)
        return np.where(failing >= MIN_FAILING, surprise - costs, -np.inf)

    def bounds(self, failing: Array, costs: Array) -> Array:
        return self.scores(failing, np.zeros_like(failing), costs)

    def beaten_by(self, scores: Array, failing: Array, passing: Array) -> int | None:
        """Takes the best of `scores` if it leads, and returns its index."""
        scores = np.where(failing >= self.min_rate * (failing + passing), scores, -np.inf)
        if not len(scores) or scores.max() <= self.score:
            return None
        self.score = float(scores.max())
        return int(scores.argmax())
