"""Test names for GoogleTest's protocol, which gives a meaning to the punctuation that labels are full of."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from harness.cases.case import Recipe
from harness.cases.kind import family_of
from harness.scratch import ScratchDict, ScratchList, ScratchSorter

_SUITE_LENGTH, _STEM_LENGTH, _HASH_LENGTH = 40, 100, 10


def suite_of(label: str) -> str:
    """Tradefed lists only suites that start with a letter."""
    suite = _words(family_of(label))[:_SUITE_LENGTH]
    return suite if suite[:1].isalpha() else f"model_{suite}"


def name_of(label: str) -> str:
    """`suite.name_hash`, which depends on nothing but the label."""
    suite = suite_of(label)
    stem = _words(label).removeprefix(f"{suite}_").removeprefix(f"{suite}_")[:_STEM_LENGTH]
    digest = hashlib.sha256(label.encode(errors="backslashreplace")).hexdigest()[:_HASH_LENGTH]
    return f"{suite}.{stem}_{digest}"


def by_suite(recipes: Iterable[Recipe]) -> Sequence[Recipe]:
    """GoogleTest keeps a suite's tests together. The order is otherwise kept."""
    starts, ordered = ScratchDict[int](), ScratchSorter[int, Recipe]()
    for position, recipe in enumerate(recipes):
        ordered.add(starts.setdefault(suite_of(recipe.label), position), recipe)
    return ScratchList(recipe for _, recipe in ordered)


def _words(text: str) -> str:
    """Lower case keeps clear of `DISABLED_`, and of the runner's own suite, `Setup`."""
    return "_".join(re.findall(r"[a-z0-9]+", text.lower()))
