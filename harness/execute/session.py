"""One device, from the first case that has no result to the last."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.cases.case import Recipe
from harness.errors import LabError
from harness.execute.batches import batches, prepare_items
from harness.execute.folder import Run
from harness.execute.progress import Progress
from harness.execute.recorder import Recorder, now
from harness.execute.targets import vanished_problems
from harness.execute.tester import Tester
from harness.judge.prepared import Rule
from harness.judge.workers import Workers


def run_remaining(
    recorder: Recorder, recipes: Sequence[Recipe], testers: Sequence[Tester], workers: Workers, progress: Progress
) -> None:
    """However it ends, run.json says afterwards whether cases remain, and why."""
    run = recorder.run
    done = finished_labels(run)
    remaining = [recipe for recipe in recipes if any(recipe.label not in done[t.target.name] for t in testers)]
    progress.started(run, sum(recipe.label not in done[t.target.name] for recipe in remaining for t in testers))
    rule = Rule(run.info.policy.tolerance, testers[0].target.backend.fp16)
    reasons = []
    try:
        for batch in batches(prepare_items(remaining, rule, workers)):
            for tester in testers:
                for finished in tester.test([item for item in batch if item.label not in done[tester.target.name]]):
                    recorder.record(finished)
                    progress.recorded(finished.result)
            recorder.sync()
            if all(tester.stopped for tester in testers):
                break
    except LabError as error:
        reasons.append(str(error))
    except KeyboardInterrupt:
        reasons.append("The run was interrupted.")
    conclude(recorder, [*reasons, *(f"{t.target.name}: {t.stopped}." for t in testers if t.stopped)])


def finished_labels(run: Run) -> dict[str, set[str]]:
    """By the target's name."""
    done = defaultdict(set)
    for result in run.results():
        done[result.target].add(result.case)
    return done


def conclude(
    recorder: Recorder, reasons: Iterable[str], *, missing: Sequence[str] = (), problems: Iterable[str] = ()
) -> None:
    """Completes run.json. `reasons` say why cases remain, if any do. `missing` devices leave the run unfinished."""
    run, info = recorder.run, recorder.run.info
    counts = dict.fromkeys((target.name for target in info.targets), 0)
    active = set()
    for result in run.results():
        counts[result.target] = counts.get(result.target, 0) + 1
        if result.delegated or result.outcome.faulty:
            active.add(result.target)
    complete = [name for name, count in counts.items() if count >= info.cases]
    info.problems = (
        *vanished_problems(Path(info.directory, info.policy.lists), info.targets),
        *(f"{name}: it ran nothing. No case was delegated to it." for name in complete if name not in active),
        *problems,
    )
    is_complete = len(complete) == len(counts)
    info.stopped = (*missing, *(() if is_complete else reasons))
    info.finished = now() if is_complete and not missing else None
    recorder.save()
