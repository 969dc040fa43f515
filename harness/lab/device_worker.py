"""One device's work in a night."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from harness.cases.case import Recipe
from harness.errors import DeviceLost, LabError
from harness.execute.batches import MAX_BYTES, MAX_CASES, Variants, variant
from harness.execute.evidence import Evidence
from harness.execute.executor import Executor
from harness.execute.target_runner import TargetRunner, run_side_by_side
from harness.judge.outcome import Outcome, Result
from harness.judge.prepared import Prepared
from harness.judge.record import Target
from harness.lab.config import HealthRules
from harness.lab.health import HealthMonitor
from harness.lab.inventory import OpenDevice, describe
from harness.lab.result_writer import ResultWriter
from harness.lab.shared_store import SharedStore
from harness.lab.work_queue import Job, PendingConfirmation, WorkQueue
from harness.lists.expectations import Expectations
from harness.options import Policy
from harness.workers.pool import Workers

JOB_SECONDS = 5.0
"""Jobs are sized to take about this long, so that a slow device never holds much work that others could do."""
MAX_LARGE_JOBS = 8
"""How many devices at once may have a case in memory that is larger than a batch."""
_FIRST_CASES = 8


@dataclass(frozen=True, slots=True)
class SharedState:
    """What all the device workers share."""

    writer: ResultWriter
    recipes: Sequence[Recipe]
    cases: SharedStore[Variants]
    """The prepared cases, numbered as `recipes` are."""
    failures: SharedStore[tuple[Result, Evidence | None]]
    """Those that wait for confirmation."""
    expectations: Mapping[str, Expectations]
    workers: Workers
    policy: Policy
    health: HealthRules
    large_jobs: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MAX_LARGE_JOBS))

    def room_for(self, numbers: Sequence[int]) -> AbstractContextManager[object]:
        return self.large_jobs if max(map(self.cases.size, numbers)) > MAX_BYTES else nullcontext()

    def record_unconfirmable(self, queue: WorkQueue) -> None:
        for pending in queue.unconfirmable():
            self.writer.record(*self.failures.get(pending.failure))


class DeviceWorker:
    """Takes jobs from its group's queue until none is left, or until the device is set aside."""

    def __init__(self, member: OpenDevice, targets: Sequence[Target], queue: WorkQueue, shared: SharedState) -> None:
        self._member, self._id, self._queue, self._shared = member, member.record.id, queue, shared
        self._executor = Executor(
            member.device, shared.policy.reconnect, shared.policy.jobs, shared.writer.raise_if_halted
        )
        self._note = partial(shared.writer.note, member.record)
        self._health = HealthMonitor(member.device, shared.health, self._note)
        self._runners = {target.name: self._new_runner(target) for target in targets}
        self._job_size = _FIRST_CASES

    def run(self) -> None:
        try:
            with self._member.in_use:
                while self._step():
                    pass
        except Exception as error:
            self._shared.writer.set_aside(self._member.record, describe(error))
        finally:
            self._queue.withdraw(self._id)
        if not self._shared.writer.halted.is_set():
            self._shared.record_unconfirmable(self._queue)

    def _step(self) -> bool:
        """Health comes before a job is taken, so that a device that waits holds no case."""
        try:
            self._health.wait_until_fit(partial(self._queue.wait_until_done, self._id))
            if not (job := self._queue.take(self._id, self._job_size)):
                return False
            jobs = [job, *self._queue.take_beside(self._id, job, self._job_size)]
            try:
                (self._test if job.cases else self._confirm_all)(jobs)
            finally:
                for each in jobs:
                    self._queue.finish(each)
            for each in jobs:
                self._check_for_hangs(self._runners[each.target])
        except DeviceLost as error:
            if self._shared.writer.halted.is_set() or not self._health.reboot(str(error)):
                raise
        return True

    def _new_runner(self, target: Target) -> TargetRunner:
        shared = self._shared
        return TargetRunner(self._executor, target, shared.expectations[target.name], shared.policy, shared.workers)

    def _check_for_hangs(self, runner: TargetRunner) -> None:
        """One accelerator that hangs leaves the device's others at work."""
        if not runner.stopped:
            return
        name = runner.target.name
        if self._health.reboot(problem := f"{name}: {runner.stopped}."):
            self._runners[name] = self._new_runner(runner.target)
            return
        del self._runners[name]
        if not self._runners:
            raise LabError(problem)
        self._note(f"gave up on {problem}")
        self._queue.withdraw(self._id, name)

    def _fitting(self, numbers: Sequence[int]) -> int:
        """How many of the first make a batch."""
        sizes = accumulate(map(self._shared.cases.size, numbers))
        return next((count for count, size in enumerate(sizes, 1) if size >= MAX_BYTES), len(numbers))

    def _test(self, jobs: Sequence[Job]) -> None:
        """Each job is for another accelerator, and they run side by side."""
        shared, start = self._shared, time.monotonic()
        for job in jobs:
            self._queue.shorten(job, self._fitting(job.cases))
        numbers = {shared.recipes[number].label: number for job in jobs for number in job.cases}
        by_target, largest = {job.target: job for job in jobs}, max(len(job.cases) for job in jobs)
        with shared.room_for(list(numbers.values())):
            cases = {number: shared.cases.get(number) for number in numbers.values()}
            runners = [(self._runners[job.target], job.cases) for job in jobs]
            work = [
                (runner, [(shared.recipes[number], variant(cases[number], runner.criteria)) for number in own])
                for runner, own in runners
            ]
            for result, evidence in run_side_by_side(work):
                self._report(result, evidence, numbers)
                by_target[result.target].cases.remove(numbers[result.case])
        fitting = int(largest * JOB_SECONDS / max(time.monotonic() - start, 1e-3))
        self._job_size = max(1, min(fitting, 2 * self._job_size, MAX_CASES))

    def _report(self, result: Result, evidence: Evidence | None, numbers: Mapping[str, int]) -> None:
        result.device = self._id
        is_repeatable = result.red and result.outcome.faulty and not result.only_in_company
        if is_repeatable and self._queue.has_identical_device(self._id, result.target):
            cases = tuple(numbers[label] for label in (result.after, result.case) if label)
            failure = self._shared.failures.put((result, evidence))
            self._queue.add_confirmation(PendingConfirmation(result.target, self._id, cases, failure))
        else:
            self._shared.writer.record(result, evidence)

    def _confirm_all(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            for pending in list(job.confirmations):
                with self._shared.room_for(pending.cases):
                    self._confirm(pending)
                job.confirmations.remove(pending)

    def _confirm(self, pending: PendingConfirmation) -> None:
        """It runs alone, as it did when its finder tried it again."""
        runner = self._runners[pending.target]
        *before, failing = (self._prepared(number, runner) for number in pending.cases)
        outcome = self._executor.attempt(failing, runner.target.backend, before).judgement.outcome
        result, evidence = self._shared.failures.get(pending.failure)
        _note_confirmation(result, self._id, outcome)
        self._shared.writer.record(result, evidence)

    def _prepared(self, number: int, runner: TargetRunner) -> Prepared:
        prepared = runner.with_bounds(variant(self._shared.cases.get(number), runner.criteria))
        assert isinstance(prepared, Prepared)
        return prepared


def _note_confirmation(result: Result, other: str, outcome: Outcome) -> None:
    """It fails the run either way: a phone that computes wrongly is a finding, whatever the other does."""
    if outcome.faulty and outcome in result.attempts:
        result.confirmed_by = other
    else:
        result.unconfirmed_by = other
        remark = f"only on {result.device}: the identical device {other} gave {outcome}"
        result.reason = "; ".join(filter(None, (remark, result.reason)))
