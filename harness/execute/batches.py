"""Cases prepared ahead of the device, in batches of a bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from harness.cases.case import Case, Recipe
from harness.judge.prepared import Criteria, Prepared
from harness.workers.pool import Failure, Workers, deferred

MAX_CASES = 256
"""In a batch. Each cut of a model counts as a case."""
MAX_BYTES = 24 << 20
_FIRST_CASES = 32
"""Batches start small, so that the device need not wait for the host."""

_prepare_variants = deferred("harness.judge.prepare", "prepare_recipe")
_prepare_case = deferred("harness.judge.prepare", "prepare")


PreparedRecipe = tuple[Recipe, Prepared | Failure]
"""A recipe and its prepared case. A failure means that the host cannot judge the case."""
Variants = dict[Criteria, Prepared] | Failure
"""One case, prepared once for each of the criteria that a run's targets have."""


def prepare_variants(
    recipes: Sequence[Recipe], criteria: Iterable[Criteria], workers: Workers
) -> Iterator[tuple[Recipe, Variants]]:
    prepare = partial(_prepare_variants, tuple(dict.fromkeys(criteria)))
    for variants, recipe in zip(workers.map(prepare, recipes), recipes, strict=True):
        yield recipe, variants


def variant(variants: Variants, criteria: Criteria) -> Prepared | Failure:
    return variants if isinstance(variants, Failure) else variants[criteria]


def prepare_cases(recipes: Sequence[Recipe], criteria: Criteria, workers: Workers) -> Iterator[PreparedRecipe]:
    for recipe, variants in prepare_variants(recipes, [criteria], workers):
        yield recipe, variant(variants, criteria)


def prepare_case(case: Case, criteria: Criteria, workers: Workers) -> Prepared | None:
    prepared = workers.call(partial(_prepare_case, criteria), case)
    return None if isinstance(prepared, Failure) else prepared


def batches(cases: Iterable[tuple[Recipe, Variants]]) -> Iterator[list[tuple[Recipe, Variants]]]:
    batch: list[tuple[Recipe, Variants]] = []
    size, trials, limit = 0, 0, _FIRST_CASES
    for recipe, variants in cases:
        batch.append((recipe, variants))
        trials += 1
        if not isinstance(variants, Failure):
            largest = max(variants.values(), key=lambda each: each.size)
            size, trials = size + largest.size, trials + len(largest.cuts)
        if trials >= limit or size >= MAX_BYTES:
            yield batch
            batch, size, trials, limit = [], 0, 0, min(MAX_CASES, 2 * limit)
    if batch:
        yield batch
