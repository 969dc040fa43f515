"""The progress bar and the summary of a run."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from harness.execute.folder import Run
from harness.execute.progress import Progress
from harness.judge.outcome import Outcome, Result, Verdict
from harness.report.summary import Group, Summary, TargetSummary
from harness.text import counted, printable

if TYPE_CHECKING:
    import rich.progress

_GROUPS_SHOWN = 12
_FINDINGS_SHOWN = 8
_LOG_SECONDS = 30
_KINDS = {"virtual": "the virtual device, not a phone", "qemu": "under qemu, not a phone"}


class ProgressBar(Progress):
    """On stderr: a bar in a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._total = self._done = self._red = 0
        self._logged = time.monotonic()

    def started(self, run: Run, remaining: int) -> None:
        self._total = remaining
        for warning in dict.fromkeys(warning for target in run.info.targets for warning in target.device.warnings):
            print(f"warning: {printable(warning)}", file=sys.stderr)
        if sys.stderr.isatty():
            from rich import console, progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
            self._bar = progress.Progress(
                *columns, "{task.description}", console=console.Console(stderr=True), transient=True
            )
            self._task = self._bar.add_task("", total=remaining)
            self._bar.start()

    def recorded(self, result: Result) -> None:
        self._done += 1
        self._red += result.red
        if self._bar:
            self._bar.update(
                self._task, completed=self._done, description=f"[red]{self._red} unexpected" * bool(self._red)
            )
        elif time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            print(f"{self._done:,} of {self._total:,} done, {self._red:,} unexpected", file=sys.stderr, flush=True)

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()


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


def target_notes(target: TargetSummary) -> Iterator[str]:
    if not target.placement_proven:
        yield "No accelerator was named, so NNAPI may have fallen back to its own CPU code."
    if target.computes_in_fp16:
        yield "Every mismatch is within fp16's precision: this driver computes in fp16. Pass --fp16 to accept that."
    if target.seeded:
        yield f"{counted(target.seeded, 'model')} ran on seeded random inputs. Put your own in NAME.npz beside a model."
    if own := max(0, target.models - target.seeded):
        yield f"{counted(own, 'model')} ran on your own inputs."
    if target.weak:
        yield f"{counted(target.weak, 'weak case')}: an unwritten output would not show."
    if target.unjudged:
        yield f"{counted(target.unjudged, 'node')} could not run alone, and had only the whole model's check."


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
