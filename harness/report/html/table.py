"""The results as the page's script lists them, and their counts by family and target."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import msgspec
from markupsafe import Markup

from harness.judge.outcome import Outcome, Result, Verdict
from harness.report.history import Shift, Trace
from harness.report.overview import Overview
from harness.scratch import ScratchSorter

MAX_ROWS = 100_000
MAX_FAMILIES = 300
MAX_LABEL = 1_000
MAX_MESSAGE = 160

_PART_ROWS = 2_000
_Row = tuple[int, int, tuple[str, ...]]
"""A position in results.jsonl, a cause's number, and six texts. report.js names them."""


@dataclass(slots=True)
class Cell:
    cases: int = 0
    red: int = 0
    passed: int = 0


@dataclass
class Table:
    rows: ScratchSorter[int, _Row] = field(default_factory=ScratchSorter)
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

    def parts(self) -> Iterator[Markup]:
        """The rows as JSON objects that are safe inside a script element."""
        rows = (row for _, row in islice(self.rows, MAX_ROWS))
        while part := list(islice(rows, _PART_ROWS)):
            yield _encode(part)


def _encode(part: list[_Row]) -> Markup:
    """Each text stands once, and the rows give its number."""
    strings: dict[str, int] = {}
    rows = [
        (position, cause, *[strings.setdefault(text, len(strings)) for text in texts])
        for position, cause, texts in part
    ]
    return Markup(msgspec.json.encode({"strings": list(strings), "rows": rows}).replace(b"<", rb"\u003c").decode())


def tabulate(overview: Overview) -> Table:
    table = Table()
    urgency = {cause.number: place for place, cause in enumerate(overview.causes)}
    for position, result in enumerate(overview.run.results()):
        family, cause = result.family[:MAX_LABEL], overview.grouping.of(result)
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
        table.rows.add(rank, (position, cause.number if cause else -1, texts))
    return table


def _tags(result: Result, trace: Trace | None) -> Iterator[str]:
    if result.red:
        yield "unexpected"
    elif result.outcome is not Outcome.PASS:
        yield "listed"
    if result.verdict in (Verdict.FLAKY, Verdict.FIXED):
        yield result.verdict.value
    if trace and trace.shift is not Shift.NONE:
        yield trace.shift.value
