"""Runs the cases that have no result yet on one device, and concludes a run."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from harness.cases.case import Recipe
from harness.errors import LabError
from harness.execute.batches import PreparedRecipe, Variants, batches, prepare_variants, variant
from harness.execute.folder import Run
from harness.execute.plan import RunPlan
from harness.execute.progress import Progress
from harness.execute.recorder import Recorder, now
from harness.execute.target_runner import TargetRunner, run_side_by_side
from harness.execute.targets import vanished_problems
from harness.files import safe_name
from harness.grouping import grouped
from harness.judge.outcome import Outcome, Verdict
from harness.lists.expectations import own_folder
from harness.text import first_few
from harness.workers.pool import Workers


def run_remaining(
    recorder: Recorder, plan: RunPlan, runners: Sequence[TargetRunner], workers: Workers, progress: Progress
) -> None:
    """However it ends, run.json says afterwards whether cases remain, and why."""
    recorder.begin(plan.info, plan.digests)
    run, recipes = recorder.run, plan.recipes
    done = run.finished_labels()
    remaining = unfinished(recipes, [done[runner.target.name] for runner in runners])
    progress.started(run, sum(len(recipes) - len(done[runner.target.name]) for runner in runners))
    criteria = [runner.criteria for runner in runners]
    reasons = []
    try:
        for batch in batches(prepare_variants(remaining, criteria, workers)):
            for _, variants in batch:
                recorder.record_outline(variants)
            work = [(runner, _own(batch, runner, done[runner.target.name])) for runner in runners]
            for result, evidence in run_side_by_side(work):
                recorder.record(result, evidence)
                progress.recorded(result)
            recorder.sync()
            if all(runner.stopped for runner in runners):
                break
    except LabError as error:
        reasons.append(str(error))
    except KeyboardInterrupt:
        reasons.append("The run was interrupted.")
    stopped = [f"{runner.target.name}: {runner.stopped}." for runner in runners if runner.stopped]
    conclude(recorder, [*reasons, *stopped])


def _own(batch: Iterable[tuple[Recipe, Variants]], runner: TargetRunner, done: set[str]) -> list[PreparedRecipe]:
    return [(recipe, variant(variants, runner.criteria)) for recipe, variants in batch if recipe.label not in done]


def unfinished(recipes: Sequence[Recipe], done: Sequence[set[str]]) -> Sequence[Recipe]:
    """Those that some target has no result for. `done` holds each target's finished labels."""
    return [recipe for recipe in recipes if any(recipe.label not in labels for labels in done)]


def conclude(
    recorder: Recorder, reasons: Iterable[str], *, missing: Sequence[str] = (), problems: Iterable[str] = ()
) -> None:
    """Completes run.json. `reasons` say why cases remain, if any do. `missing` devices leave the run unfinished."""
    run, info = recorder.run, recorder.run.info
    counts = run.counts()
    is_idle = not any(result.delegated or result.outcome.faulty for result in run.results())
    complete = [target.name for target in info.targets if counts[target.name] >= info.cases]
    info.problems = (
        *vanished_problems(Path(info.directory, info.policy.lists), info.targets),
        *(f"{name}: it ran nothing. No case was delegated to it." for name in complete if is_idle),
        *_incidents(run),
        *_lost_float32(run),
        *problems,
    )
    is_complete = len(complete) == len(info.targets)
    info.stopped = (*missing, *(() if is_complete else reasons))
    info.finished = now() if is_complete and not missing else None
    recorder.save()


def _incidents(run: Run) -> Iterator[str]:
    """Crashes and hangs in company that no case can be blamed for. They are faults of the driver all the same."""
    incidents = grouped((each for each in run.results() if each.incident), lambda each: (each.device, each.incident))
    for results in incidents.values():
        if not any({Outcome.CRASH, Outcome.TIMEOUT}.intersection(result.attempts) for result in results):
            targets = ", ".join(dict.fromkeys(result.target for result in results))
            yield (
                f"{targets}: the driver crashed or hung while several cases ran at once, and none of them does that "
                f"alone: {first_few([result.case for result in results], 4, ' and ')}. "
                "To look for a flake, run them with --jobs 1 --repeat 50. If the driver cannot serve several "
                "processes, always give --jobs 1."
            )


def _lost_float32(run: Run) -> Iterator[str]:
    """Lists from before a target became +fp16 must show that it declined float32 then too."""
    for target in run.info.targets:
        old = own_folder(Path(run.info.directory, run.info.policy.lists), target)
        if old.name != safe_name(target.backend.name):
            own = (result for result in run.results() if result.target == target.name)
            verdicts = {result.verdict for result in own if result.dtype == "float32" and result.delegated}
            if verdicts and Verdict.FIXED not in verdicts:
                yield (
                    f"{target.name}: it takes float32 only with fp16 allowed, but the lists in {old} do not say that "
                    "it declines float32. If the driver has not lost that support, run `update`, which renames them."
                )
