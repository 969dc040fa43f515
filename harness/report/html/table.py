"""The results as the page's script lists them, and their counts by family and target."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from markupsafe import Markup

from harness.cases.case import family_of
from harness.judge.outcome import Outcome, Result, Verdict
from harness.report.history import Shift, Trace
from harness.report.overview import Overview

MAX_ROWS = 100_000
MAX_FAMILIES = 300
MAX_LABEL = 1_000
MAX_MESSAGE = 160


@dataclass(slots=True)
class Cell:
    cases: int = 0
    red: int = 0
    passed: int = 0


@dataclass
class Table:
    data: Markup = field(default_factory=Markup)
    """JSON that is safe inside a script element."""
    matrix: dict[str, dict[str, Cell]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(Cell)))
    """By family, then target."""
    tags: Counter[str] = field(default_factory=Counter)

    @property
    def red_families(self) -> int:
        return sum(any(cell.red for cell in row.values()) for row in self.matrix.values())

    def families(self) -> list[str]:
        """Those with the most unexpected results first."""
        return sorted(self.matrix, key=lambda family: (-sum(c.red for c in self.matrix[family].values()), family))


def tabulate(overview: Overview) -> Table:
    """A row is a position, a cause's number, and six numbers of strings. report.js names them."""
    table = Table()
    strings: dict[str, int] = {}
    rows = [
        (position, cause, *(strings.setdefault(text, len(strings)) for text in texts))
        for _, position, cause, texts in heapq.nsmallest(MAX_ROWS, _rows(overview, table))
    ]
    encoded = msgspec.json.encode({"strings": list(strings), "rows": rows})
    table.data = Markup(encoded.replace(b"<", rb"\u003c").decode())
    return table


def _rows(overview: Overview, table: Table) -> Iterator[tuple[Any, ...]]:
    urgency = {cause.number: place for place, cause in enumerate(overview.causes)}
    for position, result in enumerate(overview.run.results()):
        family, cause = family_of(result.case)[:MAX_LABEL], overview.grouping.of(result)
        cell = table.matrix[family][result.target]
        cell.cases += 1
        cell.red += result.red
        cell.passed += result.outcome is Outcome.PASS
        tags = list(_tags(result, overview.trace(result)))
        if tags:
            table.tags.update(tags)
        rank = urgency[cause.number] if cause else len(urgency) + (not result.outcome.faulty) + (not tags)
        message = result.message[:MAX_MESSAGE]
        texts = result.case[:MAX_LABEL], family, result.target, result.outcome.value, " ".join(tags), message
        yield rank, position, cause.number if cause else -1, texts


def _tags(result: Result, trace: Trace | None) -> Iterator[str]:
    if result.red:
        yield "unexpected"
    elif result.outcome is not Outcome.PASS:
        yield "listed"
    if result.verdict in (Verdict.FLAKY, Verdict.FIXED):
        yield result.verdict.value
    if trace and trace.shift is not Shift.NONE:
        yield trace.shift.value
