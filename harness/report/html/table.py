"""The results as the page's script lists them, and their counts by family and target."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from markupsafe import Markup

from harness.judge.outcome import Outcome, Result, Verdict
from harness.report.history import CaseHistory, Transition
from harness.report.overview import Overview

MAX_ROWS = 100_000
MAX_FAMILIES = 300
MAX_LABEL = 1_000
MAX_MESSAGE = 160

_Row = tuple[int, int, tuple[str, ...]]
"""A position in results.jsonl, a cause's number, and six texts. report.js names them."""


@dataclass(slots=True)
class Cell:
    """The counts of one family on one target."""

    cases: int = 0
    red: int = 0
    passed: int = 0


@dataclass
class Table:
    """Every result as a row, and the counts by family and target."""

    rows: list[_Row] = field(default_factory=list)
    """The most urgent first."""
    matrix: dict[str, dict[str, Cell]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(Cell)))
    """By family, then target."""
    tags: Counter[str] = field(default_factory=Counter)

    @property
    def red_families(self) -> int:
        return sum(any(cell.red for cell in row.values()) for row in self.matrix.values())

    def families(self) -> list[str]:
        """Those with the most unexpected results first."""
        return sorted(self.matrix, key=lambda family: (-sum(c.red for c in self.matrix[family].values()), family))

    def as_json(self) -> Markup:
        """The rows, safe inside a script element. Each text is stored once, and the rows give its number."""
        strings: dict[str, int] = {}
        rows = [
            (position, cause, *[strings.setdefault(text, len(strings)) for text in texts])
            for position, cause, texts in self.rows[:MAX_ROWS]
        ]
        return Markup(msgspec.json.encode({"strings": list(strings), "rows": rows}).replace(b"<", rb"\u003c").decode())


def tabulate(overview: Overview) -> Table:
    table = Table()
    ranks: list[tuple[int, ...]] = []
    urgency = {cause.number: place for place, cause in enumerate(overview.causes)}
    for position, result in enumerate(overview.results):
        family, cause = result.family[:MAX_LABEL], overview.grouping.of(result)
        cell = table.matrix[family][result.target]
        cell.cases += 1
        cell.red += result.red
        cell.passed += result.outcome is Outcome.PASS
        tags = list(_tags(result, overview.trace(result)))
        table.tags.update(tags)
        ranks.append(
            (0, urgency[cause.number], bool(result.within_cts)) if cause else (1, not result.outcome.faulty, not tags)
        )
        message = result.message[:MAX_MESSAGE]
        texts = result.case[:MAX_LABEL], family, result.target, result.outcome.value, " ".join(tags), message
        table.rows.append((position, cause.number if cause else -1, texts))
    table.rows.sort(key=lambda row: ranks[row[0]])
    return table


def _tags(result: Result, trace: CaseHistory | None) -> Iterator[str]:
    if result.red:
        yield "unexpected"
    elif result.outcome is not Outcome.PASS:
        yield "listed"
    if result.verdict in (Verdict.FLAKY, Verdict.FIXED):
        yield result.verdict.value
    if trace and trace.shift is not Transition.NONE:
        yield trace.shift.value
