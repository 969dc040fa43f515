"""Runs the cases that have no result yet on one device, and concludes a run."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.cases.case import Recipe
from harness.errors import LabError
from harness.execute.batches import batches, prepare_variants, variant
from harness.execute.plan import Plan
from harness.execute.progress import Progress
from harness.execute.recorder import Recorder, now
from harness.execute.target_runner import TargetRunner
from harness.execute.targets import criteria_of, vanished_problems
from harness.workers.pool import Workers


def run_remaining(
    recorder: Recorder, plan: Plan, runners: Sequence[TargetRunner], workers: Workers, progress: Progress
) -> None:
    """However it ends, run.json says afterwards whether cases remain, and why."""
    recorder.begin(plan.info, plan.digests)
    run, recipes = recorder.run, plan.recipes
    done = run.finished_labels()
    remaining = unfinished(recipes, [done[runner.target.name] for runner in runners])
    progress.started(run, sum(len(recipes) - len(done[runner.target.name]) for runner in runners))
    criteria = [criteria_of(runner.target, run.info.policy) for runner in runners]
    reasons = []
    try:
        for batch in batches(prepare_variants(remaining, criteria, workers)):
            for _, variants in batch:
                recorder.record_outline(variant(variants, criteria[0]))
            for runner, wanted in zip(runners, criteria, strict=True):
                own = [
                    (recipe, variant(each, wanted))
                    for recipe, each in batch
                    if recipe.label not in done[runner.target.name]
                ]
                for result, evidence in runner.test(own):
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
        *problems,
    )
    is_complete = len(complete) == len(info.targets)
    info.stopped = (*missing, *(() if is_complete else reasons))
    info.finished = now() if is_complete and not missing else None
    recorder.save()
