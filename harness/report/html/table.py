"""The results as the page's script lists them, and their counts by family and target."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from markupsafe import Markup

from harness.judge.outcome import Outcome, Result, Verdict
from harness.report.causes import Cause
from harness.report.history import TRANSITION_WORDS, CaseHistory, Transition
from harness.report.known_bugs import bug_title
from harness.report.overview import Overview

MAX_ROWS = 100_000
MAX_FAMILIES = 300
MAX_LABEL = 1_000
MAX_MESSAGE = 300

_Row = tuple[int, tuple[str, ...]]
"""A position in results.jsonl, and texts. report.js names them."""


@dataclass(slots=True)
class Cell:
    """The counts of one family on one target."""

    cases: int = 0
    red: int = 0
    red_declines: int = 0
    passed: int = 0
    partial: int = 0
    declined: int = 0

    @property
    def accepted(self) -> int:
        """The listed failures of a cell with nothing unexpected."""
        return self.cases - self.passed - self.partial - self.declined


@dataclass(slots=True)
class Placement:
    """How much of one data type a target took. A case that then failed was still taken."""

    cases: int = 0
    whole: int = 0
    partly: int = 0
    nodes: int = 0
    delegated: int = 0


@dataclass
class Table:
    """Every result as a row, and the counts by family and target."""

    rows: list[_Row] = field(default_factory=list)
    """The most urgent first."""
    matrix: dict[str, dict[str, Cell]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(Cell)))
    """By family, then target."""
    placement: dict[str, dict[str, Placement]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Placement))
    )
    """By target, then data type."""
    tags: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[Outcome] = field(default_factory=Counter)

    @property
    def red_families(self) -> int:
        return sum(any(cell.red for cell in row.values()) for row in self.matrix.values())

    def families(self) -> list[str]:
        """Those with the most unexpected failures first, and then those with the most unexpected declines."""

        def urgency(family: str) -> tuple[int, int, str]:
            cells = self.matrix[family].values()
            return -sum(c.red - c.red_declines for c in cells), -sum(c.red for c in cells), family

        return sorted(self.matrix, key=urgency)

    def as_json(self) -> Markup:
        """The rows, safe inside a script element. Each text is stored once, and the rows give its number."""
        strings: dict[str, int] = {}
        rows = [
            (position, *[strings.setdefault(text, len(strings)) for text in texts])
            for position, texts in self.rows[:MAX_ROWS]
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
        cell.red_declines += result.red and result.outcome.declined
        cell.passed += result.outcome is Outcome.PASS
        cell.partial += result.outcome is Outcome.PARTIAL
        cell.declined += result.outcome is Outcome.UNSUPPORTED
        placed = table.placement[result.target][result.dtype or "unknown"]
        placed.cases += 1
        placed.whole += 0 < result.delegated == result.nodes
        placed.partly += 0 < result.delegated < result.nodes
        placed.nodes += result.nodes
        placed.delegated += result.delegated
        trace = overview.trace(result)
        tags = list(_tags(result, trace))
        table.outcomes[result.outcome] += 1
        table.tags.update(tags)
        ranks.append(
            (0, urgency[cause.number], bool(result.within_cts)) if cause else (1, not result.outcome.faulty, not tags)
        )
        message = result.message[:MAX_MESSAGE]
        texts = result.case[:MAX_LABEL], family, result.target, result.outcome.value, " ".join(tags), message
        titles = cause.title[:MAX_LABEL] if cause else "", bug_title(result, trace)[:MAX_LABEL]
        table.rows.append((position, (*texts, *titles, " ".join(_search_words(result, cause, trace)))))
    table.rows.sort(key=lambda row: ranks[row[0]])
    return table


def _search_words(result: Result, cause: Cause | None, trace: CaseHistory | None) -> Iterator[str]:
    """What else the page says about a result."""
    yield from (result.dtype, result.device, result.cause, result.signal, result.reason[:MAX_MESSAGE])
    if cause and cause.finding:
        yield f"{cause.finding.pattern} Blame: {cause.blame}" if cause.blame else cause.finding.pattern
    if result.within_cts is not None:
        yield f"{'within' if result.within_cts else 'beyond'} CTS's limits"
    if trace:
        yield TRANSITION_WORDS.get(trace.shift, "")
    if result.culprit:
        yield str(result.culprit)
    yield from dict.fromkeys(node.op for part in result.wrong_parts for node in part.nodes)
    yield from dict.fromkeys(node.op for node in result.cpu_nodes)


def _tags(result: Result, trace: CaseHistory | None) -> Iterator[str]:
    if result.red:
        yield "unexpected"
    elif result.outcome is not Outcome.PASS:
        yield "listed"
    if result.verdict in (Verdict.FLAKY, Verdict.FIXED):
        yield result.verdict.value
    if result.weak:
        yield "weak"
    if trace and trace.shift is not Transition.NONE:
        yield trace.shift.value
