"""Picks one candidate for each cause."""

import math
from typing import NamedTuple

import numpy as np

from harness.analysis.candidates import ALPHA, Candidate, Search
from harness.analysis.corpus import Corpus
from harness.analysis.statistics import Counts
from harness.graph.model import Array

MAX_CAUSES = 100
_MOST = 0.5
"""A cause that fails this share of its cases accounts for any failure among them."""
_NEARLY_ALL = 0.75
"""Below this share, a candidate may only be a sign of a large model."""


class Cause(NamedTuple):
    candidate: Candidate
    holding: Counts
    others: Counts
    """The cases that hold no cause."""
    log_p: float


def find_causes(corpus: Corpus, failed: Array, judged: Array) -> list[Cause]:
    """`failed` and `judged` mark cases. The best cause comes first."""
    search = Search(corpus.only(judged[corpus.node_case]), failed)
    rates = _cover(search, judged)
    for candidate in list(rates):
        _widen(search, judged, rates, candidate)
    _drop_redundant(search, judged, rates)
    others = _outside(judged, list(rates))
    causes = [
        Cause(found, search.counts(found.cases), search.counts(others), search.log_p(found, others | found.cases))
        for found in rates
    ]
    return sorted(causes, key=lambda cause: cause.log_p)


def _outside(cases: Array, candidates: list[Candidate]) -> Array:
    return cases & ~np.any([candidate.cases for candidate in candidates], axis=0)


def _cover(search: Search, cases: Array) -> dict[Candidate, float]:
    """Takes the best candidate, sets its cases aside and repeats. Gives each one's failure rate at its turn."""
    rates: dict[Candidate, float] = {}
    while len(rates) < MAX_CAUSES:
        found = _narrowed(search, cases, search.best(cases))
        if found and _only_marks_size(search, cases, found):
            found = _narrowed(search, cases, search.best(cases, _NEARLY_ALL))
        if not found:
            break
        rates[found] = search.counts(cases & found.cases).rate
        cases = cases & ~found.cases
    return rates


def _narrowed(search: Search, cases: Array, found: Candidate | None) -> Candidate | None:
    """A candidate that covers several causes beats each of them. It shows in that its own cases can be separated."""
    while found and (inner := search.best(cases & found.cases)):
        purer = search.counts(cases & inner.cases).rate > search.counts(cases & found.cases).rate
        if not purer or not search.significant(inner, cases):
            break
        found = inner
    return found


def _only_marks_size(search: Search, cases: Array, found: Candidate) -> bool:
    """Large models hold more of everything, and fail more often for any reason."""
    if search.counts(cases & found.cases).rate >= _NEARLY_ALL:
        return False
    _, magnitude = np.frexp(search.corpus.sizes)
    strata = [cases & (magnitude == value) for value in np.unique(magnitude)]
    p = search.test.stratified_p([(search.counts(each & found.cases), search.counts(each)) for each in strata])
    return p > ALPHA * math.exp(-found.cost)


def _widen(search: Search, judged: Array, rates: dict[Candidate, float], found: Candidate) -> None:
    """Drops conditions and leading operators for as long as most of the cases that this adds fail too."""
    while True:
        rest = _outside(judged, [other for other, rate in rates.items() if rate >= _MOST or other is found])
        wider = next((each for each in search.simpler(found) if _fails_too(search, rest, each)), None)
        if wider is None:
            return
        rates[wider] = rates.pop(found)
        found = wider


def _fails_too(search: Search, rest: Array, wider: Candidate) -> bool:
    added = search.counts(rest & wider.cases)
    return not added.passing or (
        added.rate >= _MOST and search.test.log_p(added, search.counts(rest)) <= math.log(ALPHA)
    )


def _drop_redundant(search: Search, judged: Array, rates: dict[Candidate, float]) -> None:
    for found in sorted(rates, key=lambda each: (search.counts(each.cases).failing, -each.cost)):
        rivals = [other for other, rate in rates.items() if other is not found and rate >= min(_MOST, rates[found])]
        if not search.significant(found, _outside(judged, rivals)):
            del rates[found]
