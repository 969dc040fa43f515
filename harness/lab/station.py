"""One device's night: it takes jobs from its twins' backlog until none is left, or until it is set aside."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from harness.cases.case import Case
from harness.cases.execution import Execution
from harness.errors import DeviceLost, LabError
from harness.execute.batches import MAX_BYTES, MAX_CASES, Item
from harness.execute.executor import Executor
from harness.execute.target_runner import Finished, TargetRunner
from harness.judge.outcome import Outcome, Result
from harness.judge.prepared import Prepared
from harness.judge.record import Target
from harness.lab.backlog import Backlog, Doubt, Job
from harness.lab.config import HealthRules
from harness.lab.health import Care
from harness.lab.ledger import Ledger
from harness.lab.roster import Member, describe
from harness.lab.spool import Spool
from harness.lists.expectations import Expectations
from harness.options import Backend, Policy
from harness.workers.pool import Workers

JOB_SECONDS = 5.0
"""Jobs are sized to take about this long, so that a slow device never sits on much that its twins could do."""
MAX_LARGE_JOBS = 8
"""How many devices at once may have a case in memory that is larger than a batch."""
_FIRST_CASES = 8


@dataclass(frozen=True, slots=True)
class Floor:
    """What all the stations share."""

    ledger: Ledger
    cases: Spool[Item]
    doubted: Spool[Finished]
    expectations: Mapping[str, Expectations]
    workers: Workers
    policy: Policy
    health: HealthRules
    large_jobs: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MAX_LARGE_JOBS))

    def room_for(self, numbers: Sequence[int]) -> AbstractContextManager[object]:
        return self.large_jobs if max(map(self.cases.size, numbers)) > MAX_BYTES else nullcontext()

    def record_orphans(self, backlog: Backlog) -> None:
        for doubt in backlog.orphans():
            self.ledger.record(self.doubted.get(doubt.finished))


class _HaltingExecutor(Executor):
    def __init__(self, member: Member, floor: Floor) -> None:
        super().__init__(member.device, floor.policy.reconnect)
        self._ledger = floor.ledger

    def execute(self, cases: Sequence[Case], backend: Backend) -> Generator[Execution, None, None]:
        with closing(super().execute(cases, backend)) as executions:
            for execution in executions:
                yield execution
                if self._ledger.halted.is_set():
                    raise LabError(self._ledger.reason)


class Station:
    def __init__(self, member: Member, targets: Sequence[Target], backlog: Backlog, floor: Floor) -> None:
        self._member, self._id, self._backlog, self._floor = member, member.record.id, backlog, floor
        self._executor = _HaltingExecutor(member, floor)
        self._note = partial(floor.ledger.note, member.record)
        self._care = Care(member.device, floor.health, self._note)
        self._runners = {target.name: self._new_tester(target) for target in targets}
        self._job_size = _FIRST_CASES

    def run(self) -> None:
        try:
            with self._member.in_use:
                while self._step():
                    pass
        except Exception as error:
            self._floor.ledger.set_aside(self._member.record, describe(error))
        finally:
            self._backlog.withdraw(self._id)
        if not self._floor.ledger.halted.is_set():
            self._floor.record_orphans(self._backlog)

    def _step(self) -> bool:
        """Health comes before a job is taken, so that a device that waits holds no case."""
        try:
            self._care.wait_until_fit(partial(self._backlog.wait_until_done, self._id))
            if not (job := self._backlog.take(self._id, self._job_size)):
                return False
            try:
                self._do(job)
            finally:
                self._backlog.hand_in(job)
            self._check_for_hangs(self._runners[job.target])
        except DeviceLost as error:
            if self._floor.ledger.halted.is_set() or not self._care.reboot(str(error)):
                raise
        return True

    def _do(self, job: Job) -> None:
        if job.cases:
            self._backlog.shorten(job, self._fitting(job.cases))
            with self._floor.room_for(job.cases):
                self._test(job)
        for doubt in list(job.doubts):
            with self._floor.room_for(doubt.cases):
                self._confirm(doubt)
            job.doubts.remove(doubt)

    def _new_tester(self, target: Target) -> TargetRunner:
        floor = self._floor
        return TargetRunner(self._executor, target, floor.expectations[target.name], floor.policy, floor.workers)

    def _check_for_hangs(self, runner: TargetRunner) -> None:
        """One accelerator that hangs leaves the device's others at work."""
        if not runner.stopped:
            return
        name = runner.target.name
        if self._care.reboot(problem := f"{name}: {runner.stopped}."):
            self._runners[name] = self._new_tester(runner.target)
            return
        del self._runners[name]
        if not self._runners:
            raise LabError(problem)
        self._note(f"gave up on {problem}")
        self._backlog.withdraw(self._id, name)

    def _fitting(self, numbers: Sequence[int]) -> int:
        """How many of the first make a batch."""
        sizes = accumulate(map(self._floor.cases.size, numbers))
        return next((count for count, size in enumerate(sizes, 1) if size >= MAX_BYTES), len(numbers))

    def _test(self, job: Job) -> None:
        floor = self._floor
        items = list(map(floor.cases.get, job.cases))
        numbers = {item.label: number for item, number in zip(items, job.cases, strict=True)}
        start = time.monotonic()
        for finished in self._runners[job.target].test(items):
            result = finished.result
            result.device = self._id
            if result.red and result.outcome.faulty and self._backlog.has_twin(self._id, job.target):
                cases = tuple(numbers[label] for label in (result.after, result.case) if label)
                self._backlog.add_doubt(Doubt(job.target, self._id, cases, floor.doubted.put(finished)))
            else:
                floor.ledger.record(finished)
            job.cases.remove(numbers[result.case])
        fitting = int(len(items) * JOB_SECONDS / max(time.monotonic() - start, 1e-3))
        self._job_size = max(1, min(fitting, 2 * self._job_size, MAX_CASES))

    def _confirm(self, doubt: Doubt) -> None:
        """It runs alone, as it did when its finder tried it again."""
        *before, failing = map(self._prepared, doubt.cases)
        outcome = self._executor.attempt(failing, self._runners[doubt.target].target.backend, before).judgement.outcome
        finished = self._floor.doubted.get(doubt.finished)
        _note_second_opinion(finished.result, self._id, outcome)
        self._floor.ledger.record(finished)

    def _prepared(self, number: int) -> Prepared:
        prepared = self._floor.cases.get(number).prepared
        assert isinstance(prepared, Prepared)
        return prepared


def _note_second_opinion(result: Result, twin: str, outcome: Outcome) -> None:
    """Either way it stays red: a phone that computes wrongly is a finding, whatever its twin does."""
    if outcome.faulty and outcome in result.attempts:
        result.confirmed_by = twin
    else:
        result.unconfirmed_by = twin
        remark = f"only on {result.device}: its twin {twin} gave {outcome}"
        result.reason = "; ".join(filter(None, (remark, result.reason)))
