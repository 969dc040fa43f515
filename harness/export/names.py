"""Test names for GoogleTest's protocol, which gives a meaning to the punctuation that labels are full of."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from harness.cases.case import Recipe
from harness.cases.kind import CaseKind, family_of
from harness.grouping import grouped

_SUITE_LENGTH, _STEM_LENGTH, _HASH_LENGTH = 40, 100, 10


def _suite_of(family: str) -> str:
    """Tradefed lists only suites that start with a letter."""
    suite = _words(family)[:_SUITE_LENGTH]
    return suite if suite[:1].isalpha() else f"model_{suite}"


def name_of(label: str, kind: CaseKind = CaseKind.GENERATED) -> str:
    """`suite.name_hash`, which depends on nothing but the case's label and kind."""
    suite = _suite_of(family_of(label, kind))
    stem = _words(label).removeprefix(f"{suite}_").removeprefix(f"{suite}_")[:_STEM_LENGTH]
    digest = hashlib.sha256(label.encode(errors="backslashreplace")).hexdigest()[:_HASH_LENGTH]
    return f"{suite}.{stem}_{digest}"


def by_suite(recipes: Iterable[Recipe]) -> Sequence[Recipe]:
    """GoogleTest keeps a suite's tests together. The order is otherwise kept."""
    suites = grouped(recipes, lambda recipe: _suite_of(recipe.family))
    return [recipe for suite in suites.values() for recipe in suite]


def _words(text: str) -> str:
    """Lower case keeps clear of `DISABLED_`, and of the runner's own suite, `Setup`."""
    return "_".join(re.findall(r"[a-z0-9]+", text.lower()))
