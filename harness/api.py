"""The Python API. Each command is a thin caller of this module, or of one that docs/python.md names."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from harness.arguments import checked
from harness.delegates import Delegate
from harness.devices.device import Device, open_device
from harness.errors import HarnessError, InputError, LabError
from harness.execute.batches import preparing_workers
from harness.execute.executor import Executor
from harness.execute.folder import Run
from harness.execute.progress import Progress
from harness.execute.recorder import Recorder, check_free, now, versions
from harness.execute.selection import run_recipes, select
from harness.execute.session import run_remaining
from harness.execute.target_runner import TargetRunner
from harness.execute.targets import check_unchanged, choose_targets
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.record import RunInfo, Target
from harness.lists.expectations import Expectations
from harness.options import Backend, Policy, Preference, Selection, Tolerance
from harness.report.publish import publish
from harness.workers.pool import Workers

__all__ = [
    "Backend",
    "Delegate",
    "HarnessError",
    "InputError",
    "LabError",
    "Outcome",
    "Policy",
    "Preference",
    "Progress",
    "Result",
    "Run",
    "Selection",
    "Tolerance",
    "Verdict",
    "resume",
    "run",
    "select",
]


def run(
    *inputs: str | Path | Selection,
    device: str | None = None,
    out: str | Path | None = None,
    accelerators: Sequence[str] = (),
    backend: Backend = Backend(),
    policy: Policy = Policy(),
    runtime: str | Path | None = None,
    progress: Progress | None = None,
    command: Sequence[str] = (),
) -> Run:
    """Runs INPUTs, or one Selection, and writes the run folder: `out`, or a new one under ./runs.

    Bad input, or a device that cannot be used, raises a HarnessError before anything is written. Once the run has
    started it is returned however it ends: see its `exit_code`.
    """
    selection, accelerators = Selection.of(inputs), checked(accelerators, tuple[str, ...], "accelerators")
    backend, policy = checked(backend, Backend, "backend"), checked(policy, Policy, "policy")
    progress = _checked_progress(progress)
    out, runtime = (Path(path) if path else None for path in (out, runtime))
    if out:
        check_free(out)
    with preparing_workers(backend) as workers:
        recipes = select(selection)
        with open_device(device, runtime) as opened:
            targets = choose_targets(opened, backend, accelerators)
            info = RunInfo(
                command=tuple(command),
                directory=str(Path.cwd()),
                started=now(),
                versions=versions(),
                runtime=str(runtime.resolve()) if runtime else None,
                selection=selection,
                policy=policy,
                targets=tuple(targets),
                cases=len(recipes),
            )
            runners = _runners(opened, targets, info, workers)
            with Recorder.create(out, info) as recorder:
                run_remaining(recorder, recipes, runners, workers, progress)
                publish(recorder.run, Executor(opened, policy.reconnect), workers)
                return recorder.run


def resume(folder: str | Path, *, device: str | None = None, progress: Progress | None = None) -> Run:
    """Runs the cases that have no result yet, with the run's own options. `device` is for one whose address changed."""
    progress = _checked_progress(progress)
    with Recorder(Path(folder)) as recorder:
        if recorder.run.complete:
            publish(recorder.run)
        else:
            _finish(recorder, device, progress)
        return recorder.run


def _finish(recorder: Recorder, device: str | None, progress: Progress) -> None:
    info = recorder.run.info
    first, runtime = info.targets[0], Path(info.runtime) if info.runtime else None
    with preparing_workers(first.backend) as workers:
        recipes = run_recipes(recorder.run)
        if not recorder.run.began_with(recipe.label for recipe in recipes):
            raise InputError(
                f"{recorder.run.path}: its inputs no longer give the same cases. Restore them, or start a new run."
            )
        with open_device(device or first.device.spec, runtime) as opened:
            check_unchanged(opened, info.targets)
            run_remaining(recorder, recipes, _runners(opened, info.targets, info, workers), workers, progress)
            publish(recorder.run, Executor(opened, info.policy.reconnect), workers)


def _checked_progress(progress: object) -> Progress:
    if not isinstance(progress, Progress | None):
        raise InputError(f"progress: a {type(progress).__name__} is not a Progress. docs/python.md says what it takes.")
    return progress or Progress()


def _runners(device: Device, targets: Sequence[Target], info: RunInfo, workers: Workers) -> list[TargetRunner]:
    executor, lists = Executor(device, info.policy.reconnect), Path(info.directory, info.policy.lists)
    return [
        TargetRunner(executor, target, Expectations.load(lists, target), info.policy, workers) for target in targets
    ]
