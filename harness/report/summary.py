"""A run in figures: what `run --json` prints, and what the terminal summary shows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from harness.analysis.results import Finding
from harness.analysis.stored import stored_findings
from harness.cases.kind import CaseKind
from harness.execute.folder import Run
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.record import DeviceInfo, RunInfo, Target
from harness.options import AUTO
from harness.report.commands import folder_command, repeat_command
from harness.report.drivers import driver_of
from harness.text import counted

RESUME = "Run the rest"
_Key = TypeVar("_Key")


class TypeCount(msgspec.Struct):
    """How many cases of one data type there are, and how many of them the accelerator ran."""

    cases: int = 0
    accelerated: int = 0
    """Every node ran on the accelerator."""
    partly: int = 0


class FamilyFailures(msgspec.Struct):
    """The results of one family that fail the run with one outcome."""

    family: str
    outcome: Outcome
    count: int
    worst: Result
    command: str = ""


class TargetSummary(msgspec.Struct):
    """The counts and failures of one target."""

    target: str
    device: DeviceInfo
    driver: str
    cases: int = 0
    not_run: int = 0
    types: dict[str, TypeCount] = {}
    outcomes: Counter[Outcome] = msgspec.field(default_factory=Counter)
    verdicts: Counter[Verdict] = msgspec.field(default_factory=Counter)
    red: int = 0
    failures: list[FamilyFailures] = []
    """Wrong results, errors, crashes, hangs, and cases that cannot be judged."""
    declined: list[FamilyFailures] = []
    weak: int = 0
    seeded: int = 0
    """Models whose inputs were drawn at random. The other models ran on their `.npz`."""
    models: int = 0
    unjudged: int = 0
    computes_in_fp16: bool = False
    placement_proven: bool = True


class Summary(msgspec.Struct):
    """A run's counts, findings and next steps. `run --json` prints it."""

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
    results: dict[str, list[Result]] = defaultdict(list)
    for result in run.results():
        results[result.target].append(result)
    targets = [_summarize_target(info, target, results[target.name]) for target in info.targets]
    steps = {}
    if not info.finished or any(target.not_run for target in targets):
        steps[RESUME] = (
            folder_command("lab --resume", Path(info.directory, info.night.config))
            if info.night
            else folder_command("run --resume", run.path)
        )
    if any(group.outcome.faulty for target in targets for group in target.failures):
        steps["Find the smallest failing models"] = folder_command("reduce", run.path) + " --out reduced"
    if any(target.red or target.verdicts[Verdict.FIXED] for target in targets):
        steps["Accept these results into the lists"] = folder_command("update", run.path, info)
    return Summary(str(run.path), run.exit_code, targets, stored_findings(run), info.problems, info.stopped, steps)


def _summarize_target(info: RunInfo, target: Target, results: list[Result]) -> TargetSummary:
    red = [result for result in results if result.red]
    groups = _by_family(info, red)
    return TargetSummary(
        target.name,
        target.device,
        driver_of(target),
        cases=len(results),
        not_run=max(0, info.cases - len(results)),
        types=_by_type(results),
        outcomes=Counter(result.outcome for result in results),
        verdicts=Counter(result.verdict for result in results),
        red=len(red),
        failures=[group for group in groups if not group.outcome.declined],
        declined=[group for group in groups if group.outcome.declined],
        weak=sum(result.weak for result in results),
        seeded=sum(result.seeded for result in results),
        models=sum(result.kind is CaseKind.MODEL for result in results),
        unjudged=sum(result.unjudged for result in results),
        computes_in_fp16={result.fits_fp16 for result in red if result.outcome is Outcome.MISMATCH} == {True},
        placement_proven=not target.backend.delegate.traits.has_accelerators or target.backend.accelerator != AUTO,
    )


def _by_type(results: list[Result]) -> dict[str, TypeCount]:
    """The commonest type first."""
    types: dict[str, TypeCount] = defaultdict(TypeCount)
    for result in results:
        count = types[result.dtype or "unknown"]
        count.cases += 1
        if result.outcome in (Outcome.PASS, Outcome.PARTIAL, Outcome.MISMATCH):
            if result.delegated == result.nodes:
                count.accelerated += 1
            else:
                count.partly += 1
    return dict(sorted(types.items(), key=lambda entry: -entry[1].cases))


def _by_family(info: RunInfo, red: list[Result]) -> list[FamilyFailures]:
    """The largest group first."""
    families = defaultdict(list)
    for result in red:
        families[result.family, result.outcome].append(result)
    groups = []
    for (family, outcome), results in families.items():
        worst = max(results, key=lambda result: result.error or 0)
        groups.append(FamilyFailures(family, outcome, len(results), worst, repeat_command(info, worst)))
    return sorted(groups, key=lambda group: -group.count)


def tally(counts: Counter[_Key], order: Iterable[_Key]) -> str:
    """As in `12 pass, 1 crash`."""
    return ", ".join(f"{counts[key]:,} {key}" for key in order if counts[key]) or "none"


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
