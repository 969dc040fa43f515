"""Runs the remaining cases on all the devices at once."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress

from harness.cases.case import Recipe
from harness.errors import LabError
from harness.execute.batches import Variants, prepare_variants
from harness.execute.evidence import Evidence
from harness.execute.progress import Progress
from harness.execute.recorder import Recorder
from harness.execute.session import unfinished
from harness.judge.outcome import Result
from harness.judge.prepared import Criteria
from harness.lab.config import Config
from harness.lab.device_worker import DeviceWorker, SharedState
from harness.lab.inventory import DeviceGroup, describe
from harness.lab.result_writer import Notify, ResultWriter
from harness.lab.shared_store import SharedStore
from harness.lab.threads import ThreadGroup
from harness.lab.work_queue import WorkQueue
from harness.lists.expectations import Expectations
from harness.workers.pool import Workers

INTERRUPTED = "The night was interrupted."
_SYNC_SECONDS = 0.5
_GRACE_SECONDS = 3.0


class Scheduler:
    """Starts a worker for each device, and stops them when the work or the time runs out."""

    def __init__(self, config: Config, recorder: Recorder, progress: Progress, notify: Notify) -> None:
        self._config, self._run, self._progress = config, recorder.run, progress
        self._writer = ResultWriter(recorder, progress, notify)

    def work(
        self,
        groups: Sequence[DeviceGroup],
        recipes: Sequence[Recipe],
        expectations: Mapping[str, Expectations],
        workers: Workers,
        deadline: float,
    ) -> str:
        """Returns why it was halted, if it was. `deadline` is by `time.monotonic`."""
        writer, policy = self._writer, self._run.info.policy
        done = [writer.done[target.name] for group in groups for target in group.targets]
        remaining = unfinished(recipes, done)
        self._progress.started(self._run, sum(len(recipes) - len(labels) for labels in done))
        queues = {group: self._queue(group, remaining) for group in groups}
        criteria = [Criteria.of(policy.tolerance, target.backend) for group in groups for target in group.targets]
        prepared = prepare_variants(remaining, criteria, workers)
        cases = SharedStore[Variants](self._run.path)
        failures = SharedStore[tuple[Result, Evidence | None]](self._run.path)
        with closing(cases), closing(failures):
            shared = SharedState(
                writer, remaining, cases, failures, expectations, workers, policy, self._config.settings.health
            )
            device_workers = [
                DeviceWorker(each, group.targets, queues[group], shared) for group in groups for each in group.members
            ]
            ThreadGroup([lambda: self._prepare(prepared, cases)])
            threads = ThreadGroup(device_worker.run for device_worker in device_workers)
            try:
                self._watch(threads, deadline)
            except KeyboardInterrupt:
                writer.halt(INTERRUPTED)
            finally:
                self._stop(threads, shared, list(queues.values()))
        return writer.reason

    def _queue(self, group: DeviceGroup, remaining: Sequence[Recipe]) -> WorkQueue:
        cases = {}
        for target in group.targets:
            done = self._writer.done[target.name]
            cases[target.name] = [number for number, recipe in enumerate(remaining) if recipe.label not in done]
        return WorkQueue(cases, (member.record.id for member in group.members))

    def _prepare(self, prepared: Iterator[tuple[Recipe, Variants]], cases: SharedStore[Variants]) -> None:
        try:
            for _, case in prepared:
                self._writer.record_outline(case)
                cases.put(case)
        except Exception as error:
            self._writer.halt(describe(error))

    def _watch(self, threads: ThreadGroup, deadline: float) -> None:
        while not self._writer.halted.is_set() and not threads.wait(_SYNC_SECONDS):
            self._writer.sync()
            if time.monotonic() >= deadline:
                self._writer.halt(f"The budget of {self._config.settings.budget_minutes:g} minutes ran out.")

    def _stop(self, threads: ThreadGroup, shared: SharedState, queues: Sequence[WorkQueue]) -> None:
        """A failure that still waits for its confirmation is recorded as it is."""
        self._writer.halt("")
        shared.cases.close()
        for queue in queues:
            queue.close()
        with suppress(KeyboardInterrupt, LabError):
            threads.wait(_GRACE_SECONDS)
        for queue in queues:
            shared.record_unconfirmable(queue)
        self._writer.close()
