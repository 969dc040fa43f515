"""A run in figures: what `run --json` prints, and what the terminal summary shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec

from harness.analysis.results import Finding
from harness.analysis.stored import stored_findings
from harness.cases.kind import CaseKind
from harness.execute.folder import Run
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.record import DeviceInfo, Target
from harness.options import AUTO, Delegate
from harness.report.commands import folder_command, repeat_command
from harness.report.drivers import driver_of
from harness.text import counted


class TypeCount(msgspec.Struct):
    cases: int = 0
    accelerated: int = 0
    """Every node ran on the accelerator."""
    partly: int = 0


class Group(msgspec.Struct):
    """The results of one family that fail the run with one outcome."""

    family: str
    outcome: Outcome
    count: int
    worst: Result
    command: str = ""


class TargetSummary(msgspec.Struct):
    target: str
    device: DeviceInfo
    driver: str
    cases: int = 0
    not_run: int = 0
    types: dict[str, TypeCount] = {}
    outcomes: Counter[Outcome] = msgspec.field(default_factory=Counter)
    verdicts: Counter[Verdict] = msgspec.field(default_factory=Counter)
    red: int = 0
    failures: list[Group] = []
    """Wrong results, errors, crashes, hangs, and cases that cannot be judged."""
    declined: list[Group] = []
    weak: int = 0
    seeded: int = 0
    """Models whose inputs were drawn at random. The other models ran on their `.npz`."""
    models: int = 0
    unjudged: int = 0
    computes_in_fp16: bool = False
    placement_proven: bool = True


class Summary(msgspec.Struct):
    run: str
    exit_code: int
    targets: list[TargetSummary]
    findings: list[Finding]
    problems: tuple[str, ...]
    stopped: tuple[str, ...]
    next_steps: dict[str, str]
    """Commands, by what they are for."""


def summarize(run: Run) -> Summary:
    """Counts a run's results by target, and says what to do next."""
    info = run.info
    tallies = {target.name: _Tally(target) for target in info.targets}
    for result in run.results():
        if tally := tallies.get(result.target):
            tally.add(result)
    targets = [tally.finish(run) for tally in tallies.values()]
    steps = {}
    if not info.finished or any(target.not_run for target in targets):
        steps["Run the rest"] = (
            folder_command("lab --resume", Path(info.directory, info.night.config))
            if info.night
            else folder_command("run --resume", run.path)
        )
    if any(group.outcome.faulty for target in targets for group in target.failures):
        steps["Find the smallest failing models"] = folder_command("reduce", run.path) + " --out reduced"
    if any(target.red or target.verdicts[Verdict.FIXED] for target in targets):
        steps["Accept these results into the lists"] = folder_command("update", run.path, info)
    return Summary(str(run.path), run.exit_code, targets, stored_findings(run), info.problems, info.stopped, steps)


class _Tally:
    def __init__(self, target: Target) -> None:
        backend = target.backend
        unproven = backend.delegate is Delegate.NNAPI and backend.accelerator == AUTO
        self._summary = TargetSummary(target.name, target.device, driver_of(target), placement_proven=not unproven)
        self._groups: dict[tuple[str, Outcome], Group] = {}
        self._fits_fp16: set[bool] = set()

    def add(self, result: Result) -> None:
        summary = self._summary
        summary.cases += 1
        summary.outcomes[result.outcome] += 1
        summary.verdicts[result.verdict] += 1
        summary.weak += result.weak
        summary.seeded += result.seeded
        summary.models += result.kind is CaseKind.MODEL
        summary.unjudged += result.unjudged
        count = summary.types.setdefault(result.dtype or "unknown", TypeCount())
        count.cases += 1
        if result.outcome in (Outcome.PASS, Outcome.PARTIAL, Outcome.MISMATCH):
            count.accelerated += result.delegated == result.nodes
            count.partly += result.delegated < result.nodes
        if result.red:
            self._add_red(result)

    def _add_red(self, result: Result) -> None:
        self._summary.red += 1
        family = result.family
        group = self._groups.setdefault((family, result.outcome), Group(family, result.outcome, 0, result))
        group.count += 1
        if (result.error or 0) > (group.worst.error or 0):
            group.worst = result
        if result.outcome is Outcome.MISMATCH:
            self._fits_fp16.add(result.fits_fp16)

    def finish(self, run: Run) -> TargetSummary:
        summary = self._summary
        summary.not_run = max(0, run.info.cases - summary.cases)
        summary.types = dict(sorted(summary.types.items(), key=lambda entry: -entry[1].cases))
        summary.computes_in_fp16 = self._fits_fp16 == {True}
        for group in sorted(self._groups.values(), key=lambda group: -group.count):
            group.command = repeat_command(run.info, group.worst)
            (summary.declined if group.outcome.declined else summary.failures).append(group)
        return summary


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
