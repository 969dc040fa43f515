"""Adds, widens, narrows and drops the known causes that `update` keeps in a known_failures.txt."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import msgspec

from harness.graph.outline import Description
from harness.graph.patterns import Condition, Pattern, Relation, parse_pattern
from harness.judge.outcome import Outcome, Result
from harness.lists.case_graph import CaseGraph, accepts
from harness.lists.document import Document, Edits
from harness.lists.entry import Entry, Terms, format_line
from harness.lists.expectations import is_built_in
from harness.lists.learning import separate, value_of
from harness.lists.observation import CaseResults, largest, note, round_up
from harness.lists.results import ConfirmedCause
from harness.lists.verdict import ERROR_GROWTH, is_flake

STEADY_ATTEMPTS = 200
"""A flaky cause is over when this many attempts at cases that hold it show no sign of it."""
_MAX_NARROWER = 2
_BY_CHANCE = (
    *("longest_axis", "longest_side", "size", "batch", "rows", "second_size", "height", "width", "channels"),
    *("output_size", "output_height", "output_width", "output_channels"),
    *("zero_point", "output_zero_point", "weights_zero_point", "scale_ratio", "scale_spread", "multiplier"),
    *("kernel", "kernel_size", "filter_height", "filter_width"),
)


@dataclass
class _Record:
    """What the runs show of one cause."""

    failures: list[Result] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    wrong: set[Description] = field(default_factory=set)
    right: set[Description] = field(default_factory=set)
    """Of a cause of one node: the nodes that failed, and those that passed."""
    shows_fixed: bool = False
    """A case passed that `run` would call fixed."""
    passes: int = 0


def revise_causes(
    document: Document, cases: Mapping[str, CaseResults], confirmed: Sequence[ConfirmedCause], ran_suite: bool
) -> tuple[Document, list[str]]:
    """Also returns notes on the lines that people wrote, which stay as they are."""
    edits, notes = Edits(), []
    lines = [entry for entry in document.entries if entry.pattern]
    for entry in lines:
        assert entry.pattern
        new = [cause for cause in confirmed if cause.pattern == entry.label and not entry.is_handwritten]
        record = _record(entry.pattern, entry.outcomes | {cause.outcome for cause in new}, cases, new)
        if not entry.is_handwritten:
            if (texts := _revised(entry, record, new, ran_suite)) is not None:
                edits.replaced[entry.line] = texts
        elif record.shows_fixed and not entry.terms.flaky and not entry.terms.sometimes:
            advice = "Narrow it, or add `sometimes`" if record.failures else "Delete it if it is fixed"
            notes.append(f"{entry.place}: cases that hold {entry.label} pass. {advice}.")
    for label in sorted({cause.pattern for cause in confirmed} - {entry.label for entry in lines}):
        new = [cause for cause in confirmed if cause.pattern == label]
        pattern = parse_pattern(label)
        record = _record(pattern, {cause.outcome for cause in new}, cases, new)
        if record.failures:
            seen = note(record.failures[0].message or record.failures[0].outcome)
            edits.added[label] = format_line(pattern, _terms(Terms(), record, new), seen)
    return _without_repeats(_widened(document.edited(edits), cases)), notes


def _widened(document: Document, cases: Mapping[str, CaseResults]) -> Document:
    """A small error shows only for some values, so a bound on a size or a scale may be chance.

    Such a bound goes where a node beyond it is as slightly wrong, and no other line matches that node.
    """
    lines = [entry for entry in document.entries if entry.pattern and not entry.pattern.edges]
    wrong = [
        (seen.graph.describe(min(part)), error, result.within_cts)
        for seen in cases.values()
        for result in seen.results
        if lines and seen.graph and result.outcome is Outcome.MISMATCH
        for part, error in seen.graph.wrong_parts(result)
        if len(part) == 1
    ]
    strays = [each for each in wrong if not any(accepts(line.node, each[0]) for line in lines)]
    edits = Edits()
    for line in lines:
        limit, conditions = line.terms.error, line.node.conditions
        if line.is_handwritten or not limit or not all(small for node, _, small in wrong if accepts(line.node, node)):
            continue
        plain = replace(line.node, conditions=tuple(each for each in conditions if each.attribute not in _BY_CHANCE))
        if alike := [n for n, error, small in strays if small and error <= ERROR_GROWTH * limit and accepts(plain, n)]:
            kept = tuple(each for each in conditions if all(each.accepts(value_of(n, each.attribute)) for n in alike))
            terms = msgspec.structs.replace(line.terms, sometimes=not line.terms.flaky)
            edits.replaced[line.line] = [format_line(replace(line.node, conditions=kept), terms, line.reason)]
    return document.edited(edits)


def _without_repeats(document: Document) -> Document:
    """Drops each line of `update` that another of its lines includes."""
    lines = [each for each in document.entries if each.pattern and not each.pattern.edges and not each.is_handwritten]
    edits = Edits()
    for line in lines:
        if any(other is not line and other.line not in edits.replaced and _includes(other, line) for other in lines):
            edits.replaced[line.line] = []
    return document.edited(edits)


def _includes(wide: Entry, narrow: Entry) -> bool:
    def implies(own: Condition, other: Condition) -> bool:
        is_alike = (own.subject, own.relation) == (other.subject, other.relation)
        return own == other or (
            is_alike and own.relation is not Relation.IS_NOT and all(map(other.accepts, own.values))
        )

    return (
        all(map(wide.node.accepts_op, narrow.node.ops))
        and all(any(implies(own, other) for own in narrow.node.conditions) for other in wide.node.conditions)
        and wide.outcomes >= narrow.outcomes
        and wide.terms.flaky >= narrow.terms.flaky
        and wide.terms.sometimes >= narrow.terms.sometimes
        and (wide.terms.error or math.inf) >= (narrow.terms.error or math.inf)
    )


def _revised(entry: Entry, record: _Record, new: Sequence[ConfirmedCause], ran_suite: bool) -> list[str] | None:
    """The lines in its place, or None if it stays."""
    old = entry.terms
    assert entry.pattern
    if not record.failures:
        if old.flaky:
            return [] if record.passes >= STEADY_ATTEMPTS else None
        return [] if record.shows_fixed and (ran_suite or not old.sometimes) else None
    terms = _terms(old, record, new)
    if terms.sometimes and not old.sometimes and (narrower := list(_narrower(entry.pattern, record))):
        return [format_line(each, msgspec.structs.replace(terms, sometimes=False), entry.reason) for each in narrower]
    return None if terms == old else [format_line(entry.pattern, terms, entry.reason)]


def _terms(old: Terms, record: _Record, new: Sequence[ConfirmedCause]) -> Terms:
    """Random graphs go on finding other sizes of the error, so a limit is never lowered."""
    error = largest(record.errors)
    if error and (old.error is None or error > ERROR_GROWTH * old.error):
        error = round_up(error) if old.error is not None or Outcome.MISMATCH not in old.outcomes else None
    else:
        error = old.error
    flaky = old.flaky or any(cause.flake for cause in new) or any(is_flake(each.attempts) for each in record.failures)
    outcomes = old.outcomes | {each.outcome for each in record.failures}
    return Terms(outcomes, flaky, error, old.cpu, sometimes=not flaky and (old.sometimes or record.shows_fixed))


def _narrower(pattern: Pattern, record: _Record) -> Iterator[Pattern]:
    """For a cause that was fixed in part: a few patterns that match just the nodes that still fail."""
    if pattern.edges or not record.wrong:
        return
    node, found = pattern.nodes[0], list(separate(record.wrong, record.right, usual_only=True))
    patterns = [Pattern((replace(node, conditions=node.conditions + more),)) for more in found]
    if len(found) <= _MAX_NARROWER and all(any(accepts(p.nodes[0], each) for p in patterns) for each in record.wrong):
        yield from patterns


def _record(
    pattern: Pattern, outcomes: Set[Outcome], cases: Mapping[str, CaseResults], new: Sequence[ConfirmedCause]
) -> _Record:
    record, label = _Record(), str(pattern)
    explained = {case for cause in new for case in cause.cases}
    for case, seen in cases.items():
        if not seen.graph or not (found := seen.graph.occurrences(pattern)):
            continue
        for result in seen.results:
            if result.outcome in outcomes and result.outcome.faulty:
                _add_failure(record, result, seen.graph, found, case in explained or result.cause == label)
                if case in explained and seen.is_trusted and _is_in_every_part(found, result, seen.graph):
                    seen.excused_by = seen.excused_by - {""} | {label}
            taken = list(filter(seen.graph.taken(result).issuperset, found))
            if taken and not any(outcome.faulty for outcome in result.attempts):
                record.passes += len(result.attempts)
                if is_built_in(case, result.kind) and not result.weak:
                    record.shows_fixed = True
                    record.right.update(seen.graph.describe(min(nodes)) for nodes in taken)
    return record


def _is_in_every_part(found: Set[frozenset[int]], result: Result, graph: CaseGraph) -> bool:
    """Then a new cause is taken to excuse the case. If the next run finds otherwise, the case gets a line."""
    return all(any(nodes <= part for nodes in found) for part, _ in graph.wrong_parts(result))


def _add_failure(
    record: _Record, result: Result, graph: CaseGraph, found: Set[frozenset[int]], is_explained: bool
) -> None:
    """A failure is the cause's if a part that failed is an occurrence, or if the run put it down to the cause."""
    parts = dict(graph.wrong_parts(result))
    own = [part for part in parts if part in found]
    if not own and is_explained:
        own = [part for part in parts if any(nodes < part for nodes in found)]
    if own:
        record.failures.append(result)
        record.wrong.update(graph.describe(node) for nodes in found for node in nodes if any(nodes <= p for p in own))
        if result.outcome is Outcome.MISMATCH:
            record.errors += (parts[part] for part in own)
