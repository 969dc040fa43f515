"""The summary of a run, as a terminal shows it: a row for each target, then the causes, the worst first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import typer

from harness.grouping import grouped
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.record import DeviceKind
from harness.lists.parts import describe_parts
from harness.report.causes import Cause
from harness.report.summary import Summary, TargetSummary, target_notes
from harness.text import counted, first_few, printable

_IN_FULL, _IN_BRIEF = 3, 5
"""Causes that are shown with an example, and those after them that get one line."""
_DECLINES_SHOWN = 3
_PARTS_SHOWN = 5
_COLUMNS = ("Cases", "Accelerated", "In part", "Declined", "Failed", "Fixed", "Unexpected")

_Styled = tuple[str, str]
"""Text and its colour."""


def print_summary(summary: Summary) -> None:
    for text, colour in _lines(summary):
        typer.secho(printable(text), fg=colour or None, bold=bool(colour))


def _plain(*texts: str) -> Iterator[_Styled]:
    return ((text, "") for text in texts)


def _lines(summary: Summary) -> Iterator[_Styled]:
    devices = grouped(summary.targets, lambda target: target.device)
    for targets in devices.values():
        yield from _device_lines(targets)
    faults = [cause for cause in summary.causes if not cause.outcome.declined]
    leads = [cause for cause in faults if cause.finding and cause.finding.lead]
    causes = [cause for cause in faults if not (cause.finding and cause.finding.lead)]
    yield from _section("Failures, the worst first", "red", _cause_lines(summary, causes, _IN_FULL))
    yield from _section("Leads, which are not yet causes", "red", _cause_lines(summary, leads, _IN_FULL - len(causes)))
    yield from _section("Only declined, with no wrong result", "yellow", _decline_lines(summary))
    yield from _section("Listed, so expected", "cyan", _listed_lines(summary))
    yield from _plain(*summary.model_lines, *([""] if summary.model_lines else []))
    yield from ((problem, "red") for problem in summary.problems)
    yield from ((reason, "yellow") for reason in summary.stopped)
    yield from _plain(*(f"{purpose}: {command}" for purpose, command in summary.next_steps.items()))
    yield _closing_line(summary)


def _section(heading: str, colour: str, lines: Iterator[str]) -> Iterator[_Styled]:
    if texts := [f"  {line}" for line in lines]:
        yield heading, colour
        yield from _plain(*texts, "")


def _closing_line(summary: Summary) -> _Styled:
    red, not_run = sum(t.red for t in summary.targets), sum(t.not_run for t in summary.targets)
    problems = len(summary.problems)
    counts = [(red, f"{red:,} unexpected"), (not_run, f"{not_run:,} not run"), (problems, counted(problems, "problem"))]
    parts = [text for count, text in counts if count]
    word, colour = {0: ("PASSED", "green"), 1: ("FAILED", "red")}.get(summary.exit_code, ("UNFINISHED", "yellow"))
    if summary.exit_code:
        otherwise = "see above"
    elif all(target.verdicts[Verdict.EXPECTED] == target.cases for target in summary.targets):
        otherwise = "all as expected"
    else:
        otherwise = "nothing unexpected"
    return f"{word}: {', '.join(parts) or otherwise}. The report and results are in {summary.run}", colour


def _device_lines(targets: Sequence[TargetSummary]) -> Iterator[_Styled]:
    device = targets[0].device
    name = f"{device.model} ({device.spec})" if device.kind is DeviceKind.PHONE else f"{device.kind.label}, not a phone"
    yield f"{device.name}: {name}, API {device.api}", "cyan"
    names = [_accelerator(t.target) + (f" ({t.driver})" if t.driver else "") for t in targets]
    width = max(map(len, ("Accelerator", *names)))
    rows: list[tuple[str, Sequence[str], str]] = [("Accelerator", _COLUMNS, "Types that it ran")]
    for name, target in zip(names, targets, strict=True):
        types = [dtype for dtype, count in target.types.items() if count.accelerated or count.partly]
        rows.append((name, tuple(f"{count:,}" for count in _counts(target)), first_few(types, 3) or "none"))
    for name, cells, types_text in rows:
        figures = "  ".join(cell.rjust(max(6, len(column))) for cell, column in zip(cells, _COLUMNS, strict=True))
        yield f"  {name:<{width}}  {figures}  {types_text}", ""
    notes = defaultdict(list)
    for target in targets:
        for note in target_notes(target):
            notes[note].append(_accelerator(target.target))
    for note, holders in notes.items():
        yield f"  {note}" if len(holders) == len(targets) else f"  {', '.join(holders)}: {note}", ""
    yield "", ""


def _counts(target: TargetSummary) -> list[int]:
    """Each case is in one of the four columns after the first."""
    right = [target.outcomes[outcome] for outcome in (Outcome.PASS, Outcome.PARTIAL, Outcome.UNSUPPORTED)]
    return [target.cases, *right, target.cases - sum(right), target.verdicts[Verdict.FIXED], target.red]


def _accelerator(target: str) -> str:
    return target.partition("/")[2]


def _where(summary: Summary, target: str) -> str:
    if len(summary.targets) == 1:
        return ""
    return f" on {_accelerator(target) if len({each.device for each in summary.targets}) == 1 else target}"


def _cause_lines(summary: Summary, causes: Sequence[Cause], in_full: int) -> Iterator[str]:
    shown = max(in_full, 0) + _IN_BRIEF
    for place, cause in enumerate(causes[:shown]):
        within = f" ({cause.within_cts:,} within CTS's limits)" if cause.within_cts else ""
        about = cause.finding or f"{cause.title}: {counted(cause.count, 'case')}{within}"
        yield f"{cause.outcome}{_where(summary, cause.target)}: {about}"
        if place < in_full:
            yield from (f"  {line}" for line in (*_failure_lines(cause.example), cause.command))
    if rest := causes[shown:]:
        yield f"and {len(rest):,} more in the report"


def _failure_lines(result: Result) -> Iterator[str]:
    yield result.message or result.outcome
    if result.wrong_parts:
        yield f"wrong: {describe_parts(result.wrong_parts, _PARTS_SHOWN)}"
    if result.reason:
        yield f"{result.verdict}: {result.reason}"
    if result.cpu_nodes and result.outcome is Outcome.MISMATCH:
        yield f"on the CPU: {first_few(list(map(str, result.cpu_nodes)), _PARTS_SHOWN)}"
    if result.right_on:
        yield f"right with: {'; '.join(result.right_on)}"


def _decline_lines(summary: Summary) -> Iterator[str]:
    """A few causes get an example each, and more get a line for each target."""
    causes = [cause for cause in summary.causes if cause.outcome.declined]
    if len(causes) <= _DECLINES_SHOWN:
        for cause in causes:
            yield f"declined{_where(summary, cause.target)}: {cause.title} ({counted(cause.count, 'case')})"
            yield from (f"  {line}" for line in (*_failure_lines(cause.example), cause.command))
        return
    for target in summary.targets:
        own = sorted((cause for cause in causes if cause.target == target.target), key=lambda cause: -cause.count)
        if named := [f"{cause.title} ({counted(cause.count, 'case')})" for cause in own]:
            yield f"declined{_where(summary, target.target)}: {first_few(named, _DECLINES_SHOWN, '; ')}"


def _listed_lines(summary: Summary) -> Iterator[str]:
    for result in summary.listed[:_IN_BRIEF]:
        yield f"{result.outcome}{_where(summary, result.target)}: {result.case}"
        yield from (f"  {line}" for line in _failure_lines(result))
    if rest := summary.listed[_IN_BRIEF:]:
        yield f"and {len(rest):,} more in the report"
