"""Cases prepared ahead of the device, in batches of a bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from harness.cases.case import Recipe
from harness.judge.prepared import Criteria, Prepared
from harness.options import Backend
from harness.workers.pool import Failure, Workers, deferred

MAX_CASES = 256
MAX_BYTES = 24 << 20
_FIRST_CASES = 32
"""Batches start small, so that the device need not wait for the host."""

_prepare_recipe = deferred("harness.judge.prepare", "prepare_recipe")
_prepare_case = deferred("harness.judge.prepare", "prepare")


PreparedRecipe = tuple[Recipe, Prepared | Failure]
"""A recipe and its prepared case. A failure means that the host cannot judge the case."""


def preparing_workers(backend: Backend, count: int | None = None) -> Workers:
    return Workers(count, preload=["harness.judge.prepare"], loop_timeout=backend.timeout)


def prepare_cases(recipes: Sequence[Recipe], criteria: Criteria, workers: Workers) -> Iterator[PreparedRecipe]:
    for prepared, recipe in zip(workers.map(partial(_prepare_recipe, criteria), recipes), recipes, strict=True):
        yield recipe, prepared


def prepare_again(prepared: Prepared, criteria: Criteria, workers: Workers) -> Prepared | None:
    """The same case under other criteria."""
    again = workers.call(partial(_prepare_case, criteria), prepared.whole.case)
    return None if isinstance(again, Failure) else again


def batches(cases: Iterable[PreparedRecipe], most: int = MAX_CASES) -> Iterator[list[PreparedRecipe]]:
    batch: list[PreparedRecipe] = []
    size, limit = 0, min(most, _FIRST_CASES)
    for recipe, prepared in cases:
        batch.append((recipe, prepared))
        size += prepared.size if isinstance(prepared, Prepared) else 0
        if len(batch) >= limit or size >= MAX_BYTES:
            yield batch
            batch, size, limit = [], 0, min(most, 2 * limit)
    if batch:
        yield batch
