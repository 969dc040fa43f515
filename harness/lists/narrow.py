"""Replaces a wildcard that has become too wide with lines for the cases that still need it."""

import re
from collections import Counter
from collections.abc import Iterator

from harness.cases.kind import family_of
from harness.cases.wildcard import matches

MIN_CASES = 3
"""Fewer are clearer as exact lines."""

_PARAMETER = re.compile(r"(?<=[_,])[a-z]\w*=(?:\[[^=]*\]|[^,\[]*)")


def narrow(wildcard: str, keep: set[str], drop: set[str]) -> list[str]:
    """Labels and wildcards that match all of `keep`, none of `drop`, and nothing that `wildcard` does not."""
    counts = Counter(candidate for label in keep for candidate in set(_candidates(wildcard, label)))
    left, chosen = set(keep), []
    for candidate in sorted(counts, key=lambda candidate: (-counts[candidate], len(candidate), candidate)):
        if counts[candidate] < MIN_CASES or any(matches(candidate, label) for label in drop):
            continue
        covered = {label for label in left if matches(candidate, label)}
        if len(covered) >= MIN_CASES:
            chosen.append(candidate)
            left -= covered
    return chosen + sorted(left)


def _candidates(wildcard: str, label: str) -> Iterator[str]:
    """The wildcard with the label's family, one of its parameters or both in place of a star."""
    family = family_of(label)
    parameters = _PARAMETER.findall(label.replace(f"/{family}_", ",", 1))
    tails = ["*", *(f"*{parameter}*" for parameter in parameters)]
    pieces = [head + tail for head in ("", f"{family}/") for tail in tails]
    for star in re.finditer(r"\*", wildcard):
        for piece in pieces:
            candidate = wildcard[: star.start()] + piece + wildcard[star.end() :]
            if matches(candidate, label):
                yield candidate
