"""The summary of a run, as a terminal shows it."""

from __future__ import annotations

from collections.abc import Iterator

import typer

from harness.judge.outcome import Outcome, Verdict
from harness.judge.record import DeviceKind
from harness.lists.parts import describe_parts
from harness.report.summary import FamilyFailures, Summary, TargetSummary, tally, target_notes
from harness.text import counted, printable

_GROUPS_SHOWN = 12
_FINDINGS_SHOWN = 8
_PARTS_SHOWN = 5


def print_summary(summary: Summary) -> None:
    for text, colour in _lines(summary):
        typer.secho(printable(text), fg=colour or None, bold=bool(colour))


_Styled = tuple[str, str]
"""Text and its colour."""


def _plain(*texts: str) -> Iterator[_Styled]:
    return ((text, "") for text in texts)


def _lines(summary: Summary) -> Iterator[_Styled]:
    for target in summary.targets:
        yield from _target_lines(target)
        yield "", ""
    for heading, is_lead in (("What the failures have in common", False), ("Leads, which are not yet causes", True)):
        if findings := [finding for finding in summary.findings if finding.lead == is_lead]:
            yield heading, "cyan"
            for finding in findings[:_FINDINGS_SHOWN]:
                where = f" on {finding.target}" if len(summary.targets) > 1 else ""
                yield f"  {finding.outcome}{where}: {finding}", ""
            if rest := findings[_FINDINGS_SHOWN:]:
                yield f"  and {len(rest):,} more in the report", ""
            yield "", ""
    yield from ((problem, "red") for problem in summary.problems)
    yield from ((reason, "yellow") for reason in summary.stopped)
    yield from _plain(*(f"{purpose}: {command}" for purpose, command in summary.next_steps.items()))
    yield _closing_line(summary)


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


def _target_lines(target: TargetSummary) -> Iterator[_Styled]:
    device = target.device
    name = f"{device.model} ({device.spec})" if device.kind is DeviceKind.PHONE else f"{device.kind.label}, not a phone"
    about = [name, f"API {device.api}"]
    if target.driver:
        about.append(f"driver {target.driver}")
    yield f"{target.target}: {', '.join(about)}", "cyan"
    yield "  Ran on the accelerator:" if target.placement_proven else "  Ran through NNAPI, placement unproven:", ""
    for dtype, count in target.types.items():
        partly = f", {count.partly:,} more in part" if count.partly else ""
        yield f"    {dtype:<10}{count.accelerated:>7,} of {count.cases:,}{partly}", ""
    yield f"  Outcomes: {tally(target.outcomes, Outcome)}", ""
    yield f"  Verdicts: {tally(target.verdicts, Verdict)}", ""
    yield from _plain(*(f"  {note}" for note in target_notes(target)))
    if target.failures:
        yield f"  Failed: {sum(group.count for group in target.failures):,}", "red"
        for group in target.failures[:_GROUPS_SHOWN]:
            yield from _plain(*_failure_lines(group))
        if rest := target.failures[_GROUPS_SHOWN:]:
            yield f"    Also: {_brief(rest)}", ""
    if target.declined:
        yield f"  Only declined, with no wrong result: {sum(group.count for group in target.declined):,}", "yellow"
        yield f"    {_brief(target.declined)}", ""
        yield from _plain(*_failure_lines(target.declined[0])[1:])


def _failure_lines(group: FamilyFailures) -> list[str]:
    worst = group.worst
    lines = [f"    {group.family}: {_count(group)}", f"      {worst.message or worst.outcome}"]
    if worst.wrong_parts:
        lines.append(f"      wrong: {describe_parts(worst.wrong_parts, _PARTS_SHOWN)}")
    if worst.reason:
        lines.append(f"      {worst.verdict}: {worst.reason}")
    if worst.cpu_nodes and worst.outcome is Outcome.MISMATCH:
        lines.append(f"      on the CPU: {', '.join(map(str, worst.cpu_nodes))}")
    if worst.right_on:
        lines.append(f"      right with: {'; '.join(worst.right_on)}")
    return [*lines, f"      {group.command}"]


def _count(group: FamilyFailures) -> str:
    within = f" ({group.within_cts:,} within CTS's limits)" if group.within_cts else ""
    return f"{group.count:,} {group.outcome}{within}"


def _brief(groups: list[FamilyFailures]) -> str:
    shown = ", ".join(f"{group.family} {_count(group)}" for group in groups[:_GROUPS_SHOWN])
    return shown + (f", and {len(groups) - _GROUPS_SHOWN} more families" if len(groups) > _GROUPS_SHOWN else "")
