"""Picks one candidate for each cause."""

import math
from typing import NamedTuple

import numpy as np

from harness.analysis.candidates import ALPHA, Candidate, CandidateSearch
from harness.analysis.corpus import Corpus
from harness.analysis.statistics import Counts
from harness.graph.model import Array

MAX_CAUSES = 100
_MOST = 0.5
"""A cause that fails this share of its cases accounts for any failure among them."""
_MIN_PEERS = 20
"""Sizes are pooled until each pool has this many cases to compare a candidate's with."""


class MinedCause(NamedTuple):
    """A candidate that mining kept, with the counts that support it."""

    candidate: Candidate
    holding: Counts
    others: Counts
    """The cases that hold no cause."""
    log_p: float


def find_causes(corpus: Corpus, failed: Array, judged: Array) -> list[MinedCause]:
    """`failed` and `judged` mark cases. The best cause comes first."""
    search = CandidateSearch(corpus.only(judged[corpus.node_case]), failed)
    rates = _cover(search, judged)
    for candidate in list(rates):
        _widen(search, judged, rates, candidate)
    _drop_unsupported(search, judged, rates)
    for candidate in list(rates) if len(rates) > 1 else ():
        _choose_again(search, judged, rates, candidate)
    others = _outside(judged, list(rates))
    causes = [
        MinedCause(found, search.counts(found.cases), search.counts(others), search.log_p(found, others | found.cases))
        for found in rates
    ]
    return sorted(causes, key=lambda cause: cause.log_p)


def _outside(cases: Array, candidates: list[Candidate]) -> Array:
    return cases & ~np.any([candidate.cases for candidate in candidates], axis=0)


def _cover(search: CandidateSearch, cases: Array) -> dict[Candidate, float]:
    """Takes the best candidate, sets its cases aside and repeats. Gives each one's failure rate at its turn."""
    rates: dict[Candidate, float] = {}
    while len(rates) < MAX_CAUSES and (found := _best(search, cases)):
        rates[found] = search.counts(cases & found.cases).rate
        cases = cases & ~found.cases
    return rates


def _best(search: CandidateSearch, cases: Array) -> Candidate | None:
    """A candidate that covers several causes beats each of them. It shows in that its own cases can be separated."""
    found = search.best(cases)
    while found and (inner := search.best(cases & found.cases)):
        # Among these cases `inner` can do without what they all share, so it only tells what rate is within reach.
        reached, within_reach = (search.counts(cases & found.cases & each.cases).rate for each in (found, inner))
        if not (purer := search.best(cases, (reached + within_reach) / 2)):
            break
        found = purer
    return found


def _only_marks_size(search: CandidateSearch, cases: Array, found: Candidate) -> bool:
    """Large models hold more of everything and fail more often for any reason, so like is compared with like."""
    _, magnitude = np.frexp(search.corpus.sizes)
    strata = [np.zeros_like(cases)]
    for value in np.unique(magnitude)[::-1]:
        if np.count_nonzero(strata[-1] & ~found.cases) >= _MIN_PEERS:
            strata.append(np.zeros_like(cases))
        strata[-1] |= cases & (magnitude == value)
    p = search.test.stratified_p([(search.counts(each & found.cases), search.counts(each)) for each in strata])
    # A candidate that no case survives gets the benefit of the doubt.
    return p > (ALPHA if search.counts(found.cases).passing else 1) * math.exp(-found.cost)


def _widen(search: CandidateSearch, judged: Array, rates: dict[Candidate, float], found: Candidate) -> None:
    """Drops conditions and leading operators for as long as most of the cases that this adds fail too."""
    while True:
        rest = _outside(judged, [other for other, rate in rates.items() if rate >= _MOST or other is found])
        wider = next((each for each in search.simpler(found) if _fails_too(search, rest, each)), None)
        if wider is None:
            return
        rates[wider] = rates.pop(found)
        found = wider


def _fails_too(search: CandidateSearch, rest: Array, wider: Candidate) -> bool:
    added = search.counts(rest & wider.cases)
    return not added.passing or (
        added.rate >= _MOST and search.test.log_p(added, search.counts(rest)) <= math.log(ALPHA)
    )


def _drop_unsupported(search: CandidateSearch, judged: Array, rates: dict[Candidate, float]) -> None:
    for found in sorted(rates, key=lambda each: (search.counts(each.cases).failing, -each.cost)):
        rivals = [other for other, rate in rates.items() if other is not found and rate >= min(_MOST, rates[found])]
        cases = _outside(judged, rivals)
        if not search.significant(found, cases) or _only_marks_size(search, cases, found):
            del rates[found]


def _choose_again(search: CandidateSearch, judged: Array, rates: dict[Candidate, float], found: Candidate) -> None:
    """An early choice was made among the failures of later causes, and may have been bent to take some in."""
    cases = _outside(judged, [other for other in rates if other is not found])
    own = cases & found.cases
    better = search.best(cases, search.counts(own).rate)
    is_same_cause = better and search.counts(own & better.cases).failing > _MOST * search.counts(own).failing
    if better and is_same_cause and search.log_p(better, cases) < search.log_p(found, cases):
        rates[better] = rates.pop(found)
