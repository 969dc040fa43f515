"""One device's work in a night."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from harness.cases.case import Case, Recipe
from harness.cases.execution import Execution
from harness.errors import DeviceLost, LabError
from harness.execute.batches import MAX_BYTES, MAX_CASES
from harness.execute.evidence import Evidence
from harness.execute.executor import Executor
from harness.execute.target_runner import TargetRunner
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
from harness.options import Backend, Policy
from harness.workers.pool import Failure, Workers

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
    cases: SharedStore[Prepared | Failure]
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


class _HaltingExecutor(Executor):
    """An executor that stops after the current case when the night is halted."""

    def __init__(self, member: OpenDevice, shared: SharedState) -> None:
        super().__init__(member.device, shared.policy.reconnect)
        self._writer = shared.writer

    def execute(self, cases: Sequence[Case], backend: Backend) -> Generator[Execution, None, None]:
        with closing(super().execute(cases, backend)) as executions:
            for execution in executions:
                yield execution
                if self._writer.halted.is_set():
                    raise LabError(self._writer.reason)


class DeviceWorker:
    """Takes jobs from its group's queue until none is left, or until the device is set aside."""

    def __init__(self, member: OpenDevice, targets: Sequence[Target], queue: WorkQueue, shared: SharedState) -> None:
        self._member, self._id, self._queue, self._shared = member, member.record.id, queue, shared
        self._executor = _HaltingExecutor(member, shared)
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
            try:
                self._do(job)
            finally:
                self._queue.finish(job)
            self._check_for_hangs(self._runners[job.target])
        except DeviceLost as error:
            if self._shared.writer.halted.is_set() or not self._health.reboot(str(error)):
                raise
        return True

    def _do(self, job: Job) -> None:
        if job.cases:
            self._queue.shorten(job, self._fitting(job.cases))
            with self._shared.room_for(job.cases):
                self._test(job)
        for pending in list(job.confirmations):
            with self._shared.room_for(pending.cases):
                self._confirm(pending)
            job.confirmations.remove(pending)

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

    def _test(self, job: Job) -> None:
        shared = self._shared
        batch = [(shared.recipes[number], shared.cases.get(number)) for number in job.cases]
        numbers = {shared.recipes[number].label: number for number in job.cases}
        start = time.monotonic()
        for result, evidence in self._runners[job.target].test(batch):
            result.device = self._id
            if result.red and result.outcome.faulty and self._queue.has_identical_device(self._id, job.target):
                cases = tuple(numbers[label] for label in (result.after, result.case) if label)
                failure = shared.failures.put((result, evidence))
                self._queue.add_confirmation(PendingConfirmation(job.target, self._id, cases, failure))
            else:
                shared.writer.record(result, evidence)
            job.cases.remove(numbers[result.case])
        fitting = int(len(batch) * JOB_SECONDS / max(time.monotonic() - start, 1e-3))
        self._job_size = max(1, min(fitting, 2 * self._job_size, MAX_CASES))

    def _confirm(self, pending: PendingConfirmation) -> None:
        """It runs alone, as it did when its finder tried it again."""
        *before, failing = map(self._prepared, pending.cases)
        backend = self._runners[pending.target].target.backend
        outcome = self._executor.attempt(failing, backend, before).judgement.outcome
        result, evidence = self._shared.failures.get(pending.failure)
        _note_confirmation(result, self._id, outcome)
        self._shared.writer.record(result, evidence)

    def _prepared(self, number: int) -> Prepared:
        prepared = self._shared.cases.get(number)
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
