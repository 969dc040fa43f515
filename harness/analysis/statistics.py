"""Fisher's exact test, in logarithms: a clear cause has a p-value far below the smallest float.

SciPy's gives 0 there, and importing it would add half a second and 70 MB to every failing run.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.graph.model import Array


class Counts(NamedTuple):
    """How many of some cases fail, and how many pass."""

    failing: int
    passing: int

    @classmethod
    def of(cls, failed: Array) -> Counts:
        failing = int(np.count_nonzero(failed))
        return cls(failing, len(failed) - failing)

    @property
    def total(self) -> int:
        return self.failing + self.passing

    @property
    def rate(self) -> float:
        return self.failing / max(self.total, 1)


class ExactTest:
    """Tells whether the cases that hold a candidate fail more often than the others."""

    def __init__(self, cases: int) -> None:
        self._log_factorial = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, cases + 1)))])

    def surprise(self, failing: Array, passing: Array, among: Counts) -> Array:
        """Minus the log of each table's own probability. It is close to minus `log_p`, and takes many at once."""
        enriched = failing * among.passing > passing * among.failing
        return np.where(enriched, -self._log_probability(failing, passing, among), 0.0)

    def log_p(self, holding: Counts, among: Counts) -> float:
        failing = np.arange(holding.failing, min(holding.total, among.failing) + 1)
        return min(0.0, float(np.logaddexp.reduce(self._log_probability(failing, holding.total - failing, among))))

    def stratified_p(self, strata: list[tuple[Counts, Counts]]) -> float:
        """The same test when cases are compared only within their stratum. Takes `holding` and `among` for each."""
        distribution, excess = np.ones(1), 0
        for holding, among in strata:
            least = max(0, holding.total - among.passing)
            failing = np.arange(least, min(holding.total, among.failing) + 1)
            chances = np.exp(self._log_probability(failing, holding.total - failing, among))
            distribution, excess = np.convolve(distribution, chances), excess + holding.failing - least
        return float(distribution[excess:].sum())

    def _log_probability(self, failing: Array, passing: Array, among: Counts) -> Array:
        ways = self._log_choose(among.failing, failing) + self._log_choose(among.passing, passing)
        return ways - self._log_choose(among.total, failing + passing)

    def _log_choose(self, n: int, k: Array) -> Array:
        return self._log_factorial[n] - self._log_factorial[k] - self._log_factorial[n - k]
