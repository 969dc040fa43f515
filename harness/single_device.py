"""`run` and `run --resume`: one device, from the selection to the reports."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness.devices.device import Device, open_device
from harness.errors import HarnessError
from harness.execute.executor import Executor
from harness.execute.folder import Run
from harness.execute.plan import RunPlan, check_finished_inputs, new_plan, resumed_plan
from harness.execute.preparing import preparing_workers
from harness.execute.progress import Progress
from harness.execute.recorder import Recorder, check_free
from harness.execute.session import run_remaining
from harness.execute.target_runner import TargetRunner
from harness.execute.targets import check_unchanged, choose_targets
from harness.lists.expectations import Expectations
from harness.options import Backend, Policy, Selection
from harness.report.publish import publish
from harness.workers.pool import Workers


def start_run(
    selection: Selection,
    workers: Workers,
    *,
    device: str | None,
    out: Path | None,
    accelerators: Sequence[str],
    backend: Backend,
    policy: Policy,
    runtime: Path | None,
    progress: Progress,
    command: Sequence[str],
) -> Run:
    if out:
        check_free(out)
    plan = new_plan(selection, policy, Path(), runtime.resolve() if runtime else None, command)
    with open_device(device, runtime) as opened:
        plan.info.targets = tuple(choose_targets(opened, backend, accelerators))
        executor, runners = _runners(plan, opened, workers)
        with Recorder.create(out, plan.info) as recorder:
            run_remaining(recorder, plan, runners, workers, progress)
            return _publish(recorder.run, executor, workers)


def resume_run(folder: Path, device: str | None, jobs: int | None, progress: Progress) -> Run:
    with Recorder(folder) as recorder:
        run, info = recorder.run, recorder.run.info
        if run.complete:
            check_finished_inputs(run)
            publish(run)
            return run
        first, runtime = info.targets[0], Path(info.runtime) if info.runtime else None
        with preparing_workers(first.backend) as workers:
            info.policy = replace(info.policy, jobs=jobs or info.policy.jobs)
            plan = resumed_plan(run)
            with open_device(device or first.device.spec, runtime) as opened:
                check_unchanged(opened, info.targets)
                executor, runners = _runners(plan, opened, workers)
                run_remaining(recorder, plan, runners, workers, progress)
                return _publish(run, executor, workers)


def _runners(plan: RunPlan, device: Device, workers: Workers) -> tuple[Executor, list[TargetRunner]]:
    policy = plan.info.policy
    executor, lists = Executor(device, policy.reconnect, policy.jobs), Path(plan.info.directory, policy.lists)
    named = plan.info.selection.named
    runners = [
        TargetRunner(executor, each, Expectations.load(lists, each), policy, workers, named)
        for each in plan.info.targets
    ]
    return executor, runners


def _publish(run: Run, executor: Executor, workers: Workers) -> Run:
    def experiments() -> None:
        # The run is over. A lost device or Ctrl-C costs only the experiments that are still to come.
        with suppress(HarnessError, KeyboardInterrupt):
            from harness.reduce.declines import probe_declines

            targets = [target.name for target in run.info.targets]
            probe_declines(run, executor, workers, targets)
            if any(result.red and result.outcome.faulty for result in run.results()):
                from harness.reduce.confirm import confirm_causes

                confirm_causes(run, executor, workers, targets=targets)

    publish(run, experiments if run.info.finished else None)
    return run
