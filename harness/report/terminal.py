"""The summary of a run, as a terminal shows it."""

from __future__ import annotations

from collections.abc import Iterator

import typer

from harness.judge.outcome import Outcome, Verdict
from harness.report.summary import Group, Summary, TargetSummary, target_notes
from harness.text import counted, printable

_GROUPS_SHOWN = 12
_FINDINGS_SHOWN = 8
_KINDS = {"virtual": "the virtual device, not a phone", "qemu": "under qemu, not a phone"}


def print_summary(summary: Summary) -> None:
    for text, colour in _lines(summary):
        typer.secho(printable(text), fg=colour or None, bold=bool(colour))


Line = tuple[str, str]
"""Text and its colour."""


def _plain(*texts: str) -> Iterator[Line]:
    return ((text, "") for text in texts)


def _lines(summary: Summary) -> Iterator[Line]:
    for target in summary.targets:
        yield from _target_lines(target)
        yield "", ""
    if summary.findings:
        yield "What the failures have in common", "cyan"
        for finding in summary.findings[:_FINDINGS_SHOWN]:
            where = f" on {finding.target}" * (len(summary.targets) > 1)
            yield f"  {finding.outcome}{where}: {finding}", ""
        yield "", ""
    yield from ((problem, "red") for problem in summary.problems)
    yield from ((reason, "yellow") for reason in summary.stopped)
    yield from _plain(*(f"{purpose}: {command}" for purpose, command in summary.next_steps.items()))
    yield _closing_line(summary)


def _closing_line(summary: Summary) -> Line:
    red, not_run = sum(t.red for t in summary.targets), sum(t.not_run for t in summary.targets)
    parts = [f"{red:,} unexpected"] * bool(red) + [f"{not_run:,} not run"] * bool(not_run)
    parts += [counted(len(summary.problems), "problem")] * bool(summary.problems)
    word, colour = {0: ("PASSED", "green"), 1: ("FAILED", "red")}.get(summary.exit_code, ("UNFINISHED", "yellow"))
    otherwise = "all as expected" if summary.exit_code == 0 else "see above"
    return f"{word}: {', '.join(parts) or otherwise}. The report and results are in {summary.run}", colour


def _target_lines(target: TargetSummary) -> Iterator[Line]:
    device = target.device
    about = [_KINDS.get(device.kind) or f"{device.model} ({device.spec})", f"API {device.api}"]
    yield f"{target.target}: {', '.join(about + [f'driver {target.driver}'] * bool(target.driver))}", "cyan"
    yield "  Ran on the accelerator:" if target.placement_proven else "  Ran through NNAPI, placement unproven:", ""
    for dtype, count in target.types.items():
        partly = f", {count.partly:,} more in part" * bool(count.partly)
        yield f"    {dtype:<10}{count.accelerated:>7,} of {count.cases:,}{partly}", ""
    outcomes = ", ".join(f"{target.outcomes[outcome]:,} {outcome}" for outcome in Outcome if target.outcomes[outcome])
    verdicts = ", ".join(f"{target.verdicts[verdict]:,} {verdict}" for verdict in Verdict if target.verdicts[verdict])
    yield from _plain(f"  Outcomes: {outcomes or 'none'}", f"  Verdicts: {verdicts or 'none'}")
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


def _failure_lines(group: Group) -> list[str]:
    worst = group.worst
    lines = [f"    {group.family}: {group.count:,} {group.outcome}", f"      {worst.message or worst.outcome}"]
    if worst.reason:
        lines.append(f"      {worst.verdict}: {worst.reason}")
    if worst.cpu_nodes and worst.outcome is Outcome.MISMATCH:
        lines.append(f"      on the CPU: {', '.join(map(str, worst.cpu_nodes))}")
    if worst.right_on:
        lines.append(f"      right with: {'; '.join(worst.right_on)}")
    return [*lines, f"      {group.command}"]


def _brief(groups: list[Group]) -> str:
    shown = ", ".join(f"{group.family} {group.count:,} {group.outcome}" for group in groups[:_GROUPS_SHOWN])
    return shown + (f", and {len(groups) - _GROUPS_SHOWN} more families" if len(groups) > _GROUPS_SHOWN else "")
