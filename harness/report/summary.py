"""A run in figures: what `run --json` prints, and what the terminal summary shows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from harness.analysis.results import Finding
from harness.analysis.stored import stored_findings
from harness.analysis.support import support_of
from harness.cases.kind import CaseKind
from harness.execute.folder import Run
from harness.grouping import grouped
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.record import DeviceInfo, RunInfo, Target
from harness.options import AUTO
from harness.report.bias import biased_families, steady_bias
from harness.report.causes import Cause, CauseGroups
from harness.report.commands import folder_command, quote, repeat_command
from harness.report.drivers import driver_of
from harness.report.model_text import model_lines
from harness.text import counted, first_few

RESUME = "Run the rest"
_MODELS_SHOWN = 3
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
    within_cts: int = 0
    """Mismatches that the limits of Android's CTS would accept."""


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
    beyond_cts: int = 0
    within_cts: int = 0
    """Unexpected mismatches that the limits of Android's CTS would reject, and accept. An older run has neither."""
    bias: float | None = None
    """The mean signed error of quantized results, in steps, if it is clearly not zero."""
    biased_families: dict[str, float] = {}
    """The same by family, where the target as a whole has none."""
    weak: int = 0
    weak_cases: list[str] = []
    """Models first."""
    seeded: int = 0
    """Models whose inputs were drawn at random. The other models ran on their `.npz`."""
    models: int = 0
    """Those that the target computed, wholly or in part."""
    unjudged: int = 0
    float_mismatches: int = 0
    fit_fp16: int = 0
    """Unexpected float32 mismatches, and those of them that fp16's limits would accept."""
    computes_in_fp16: bool = False
    """Most of them fit."""
    relaxed: bool = False
    """The run chose +fp16 by itself."""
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
    causes: list[Cause]
    """The unexpected results, each in one cause, the worst first."""
    listed: list[Result]
    """The cases that were named by their labels, and that failed as the lists expect."""
    model_lines: list[str]
    """The details of a few models, as text."""


def summarize(run: Run) -> Summary:
    """Counts a run's results by target, and says what to do next."""
    info = run.info
    results = run.results_by_target()
    findings = stored_findings(run)
    targets = [_summarize_target(info, target, results[target.name], findings) for target in info.targets]
    steps = {}
    if not info.finished or any(target.not_run for target in targets):
        steps[RESUME] = (
            folder_command("lab --resume", Path(info.directory, info.night.config))
            if info.night
            else folder_command("run --resume", run.path)
        )
    red = [result for own in results.values() for result in own if result.red]
    reduced = run.path / "reduced"
    if any(each.outcome.faulty and not each.only_in_company for each in red) and not any(reduced.rglob("report.md")):
        out = reduced / "more" if any(reduced.glob("*")) else reduced
        steps["Find the smallest failing models"] = f"{folder_command('reduce', run.path)} --out {quote(str(out))}"
    if any(target.red or target.verdicts[Verdict.FIXED] for target in targets):
        steps["Accept these results into the lists"] = folder_command("update", run.path, info)
    every = [result for own in results.values() for result in own]
    return Summary(
        *(str(run.path), run.exit_code, targets, findings, info.problems, info.stopped, steps),
        causes=_causes(run, red, findings),
        listed=[each for each in every if each.named and not each.red and each.outcome is not Outcome.PASS],
        model_lines=list(_model_lines(run, [result for result in every if result.details])),
    )


def _causes(run: Run, red: list[Result], findings: list[Finding]) -> list[Cause]:
    groups = CauseGroups(findings, support_of(run) if any(result.outcome.declined for result in red) else None)
    for result in red:
        groups.add(result, None)
    causes = groups.by_urgency()
    for cause in causes:
        cause.command = repeat_command(run.info, cause.example, cause.finding)
    return causes


def _model_lines(run: Run, results: list[Result]) -> Iterator[str]:
    """Of many models, only the first few that fail the run."""
    targets = {target.name: target for target in run.info.targets}
    shown = results if len(results) <= _MODELS_SHOWN else [result for result in results if result.red][:_MODELS_SHOWN]
    for result in shown:
        if result.target in targets and (details := run.details(result)):
            yield from model_lines(result, details, targets[result.target])
    if len(shown) < len(results):
        yield "The report has each model's nodes, accuracy and speed."


def _summarize_target(info: RunInfo, target: Target, results: list[Result], findings: list[Finding]) -> TargetSummary:
    red = [result for result in results if result.red]
    groups = _by_family(
        info, red, {case: each for each in findings if each.target == target.name for case in each.cases}
    )
    computed = [result for result in results if result.outcome.computed]
    models = [result for result in computed if result.kind is CaseKind.MODEL]
    weak = sorted((result for result in computed if result.weak), key=lambda result: result.kind is not CaseKind.MODEL)
    bias = steady_bias(results)
    fit = [
        each.fits_fp16
        for each in red
        if each.outcome is Outcome.MISMATCH and (each.fits_fp16 or each.dtype == "float32")
    ]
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
        beyond_cts=sum(result.within_cts is False for result in red),
        within_cts=sum(result.within_cts is True for result in red),
        bias=bias,
        biased_families={} if bias else biased_families(results),
        weak=len(weak),
        weak_cases=[result.case for result in weak],
        seeded=sum(result.seeded for result in models),
        models=len(models),
        unjudged=sum(result.unjudged for result in computed),
        float_mismatches=len(fit),
        fit_fp16=sum(fit),
        computes_in_fp16=2 * sum(fit) > len(fit),
        relaxed=target.relaxed,
        placement_proven=not target.backend.delegate.traits.has_accelerators or target.backend.accelerator != AUTO,
    )


def _by_type(results: list[Result]) -> dict[str, TypeCount]:
    """The commonest type first."""
    types: dict[str, TypeCount] = defaultdict(TypeCount)
    for result in results:
        count = types[result.dtype or "unknown"]
        count.cases += 1
        if result.outcome.computed:
            if result.delegated == result.nodes:
                count.accelerated += 1
            else:
                count.partly += 1
    return dict(sorted(types.items(), key=lambda entry: -entry[1].cases))


def _by_family(info: RunInfo, red: list[Result], explained: dict[str, Finding]) -> list[FamilyFailures]:
    """Mismatches beyond CTS's limits come first, and those within them last. Then the largest group comes first."""
    families = grouped(red, lambda result: (result.family, result.outcome))
    groups = []
    for (family, outcome), results in families.items():
        worst = max(results, key=lambda result: (not result.within_cts, result.error or 0))
        within_cts = sum(result.within_cts is True for result in results)
        command = repeat_command(info, worst, explained.get(worst.case))
        groups.append(FamilyFailures(family, outcome, len(results), worst, command, within_cts))
    places = {False: 0, None: 1, True: 2}
    return sorted(groups, key=lambda group: (places[group.worst.within_cts], -group.count))


def tally(counts: Counter[_Key], order: Iterable[_Key]) -> str:
    """As in `12 pass, 1 crash`."""
    return ", ".join(f"{counts[key]:,} {key}" for key in order if counts[key]) or "none"


def accuracy_notes(target: TargetSummary) -> Iterator[str]:
    """How grave the mismatches are, and what the passes leave open."""
    if target.beyond_cts or target.within_cts:
        yield (
            f"New mismatches: {target.beyond_cts:,} beyond the limits of Android's CTS, "
            f"and {target.within_cts:,} within them."
        )
    if target.bias:
        cause = ", as from rounding down" if abs(target.bias + 0.5) < 0.2 else ""
        yield f"Quantized results have a steady bias of {target.bias:+.2f} step{cause}. That is legal."
    if families := [f"{family} {bias:+.2f}" for family, bias in target.biased_families.items()]:
        yield f"Some families have a steady bias, which is legal. In steps: {first_few(families, 5)}."
    if target.weak:
        yield f"{counted(target.weak, 'weak case')}, where a wrong output could pass: {first_few(target.weak_cases, 3)}"


def target_notes(target: TargetSummary) -> Iterator[str]:
    """The sentences that follow a target's counts."""
    yield from accuracy_notes(target)
    if not target.placement_proven:
        if target.device.api >= 29:
            yield "No accelerator was named, so NNAPI chose, and it does not say which one ran."
        else:
            yield "No accelerator was named, so NNAPI may have fallen back to its own CPU code."
    if target.relaxed:
        yield "It takes float32 only where an app allows fp16, so it was tested as with --fp16."
    if target.fit_fp16:
        verdict = "This driver seems to compute in fp16, which" if target.computes_in_fp16 else "That is what"
        yield (
            f"Float mismatches that fit fp16's precision: {target.fit_fp16:,} of {target.float_mismatches:,}. "
            f"{verdict} --fp16 accepts."
        )
    if target.seeded:
        yield f"{counted(target.seeded, 'model')} ran on seeded random inputs. Put your own in NAME.npz beside a model."
    if own := target.models - target.seeded:
        yield f"{counted(own, 'model')} ran on your own inputs."
    if target.unjudged:
        yield f"{counted(target.unjudged, 'node')} could not run alone, and had only the whole model's check."
