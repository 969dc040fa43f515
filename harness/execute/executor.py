"""One attempt at each case of a batch, on a device that may drop away."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

from harness.cases.case import Case
from harness.cases.execution import Ending, Execution, Plan
from harness.delegates import Delegate
from harness.devices.device import Device
from harness.errors import DeviceLost, LostMidCase
from harness.judge.judgement import Attempt, cuts_to_run, judge
from harness.judge.prepared import Prepared, Trial
from harness.options import Backend
from harness.workers.spill import SpillStore

MAX_PUSH_BYTES = 64 << 20

_LOSSES_IN_A_ROW = 3
_OUTSIDE_SIGNALS = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")


class Executor:
    """Runs batches of cases on one device. If the link drops, it reconnects and runs the case again, unrecorded."""

    def __init__(self, device: Device, reconnect: float) -> None:
        self.device, self._reconnect = device, reconnect

    def attempts(self, batch: Sequence[Prepared], backend: Backend) -> Generator[tuple[int, Attempt], None, None]:
        """Each with its position in the batch. Models come last, once their nodes have also run alone."""
        waiting = []
        with closing(self._execute_trials((prepared.whole for prepared in batch), backend)) as executions:
            for position, (prepared, execution) in enumerate(zip(batch, executions, strict=True)):
                if indices := cuts_to_run(prepared, execution):
                    waiting.append((position, execution, indices))
                else:
                    yield position, judge(prepared, execution, {})
        cuts = (batch[position].cuts[index] for position, _, indices in waiting for index in indices)
        with closing(self._execute_trials(cuts, backend)) as executions:
            for position, execution, indices in waiting:
                alone = SpillStore[Execution]()
                for index in indices:
                    alone.put(index, next(executions))
                yield position, judge(batch[position], execution, alone)

    def attempt(self, prepared: Prepared, backend: Backend, after: Sequence[Prepared] = ()) -> Attempt:
        """In a process of its own, alone or straight after the given cases."""
        return dict(self.attempts([*after, prepared], backend))[len(after)]

    def execute(self, cases: Sequence[Case], backend: Backend) -> Generator[Execution, None, None]:
        """One execution for each case. Raises DeviceLost only if the device stays away."""
        done = 0
        while done < len(cases):
            try:
                with closing(self.device.execute(cases[done:], backend)) as executions:
                    for execution in executions:
                        if _was_killed(execution):
                            break
                        done += 1
                        yield _placed(execution, cases[done - 1], backend)
            except DeviceLost:
                self.device.reconnect(self._reconnect)
            if done < len(cases):
                done += 1
                yield _placed(self._again_alone(cases[done - 1], backend), cases[done - 1], backend)

    def _execute_trials(self, trials: Iterable[Trial], backend: Backend) -> Generator[Execution, None, None]:
        """One batch, unless they are a large model's cuts or its copies."""
        batch, size = [], 0
        for trial in trials:
            batch.append(trial.case)
            if (size := size + trial.size) >= MAX_PUSH_BYTES:
                yield from self.execute(batch, backend)
                batch, size = [], 0
        yield from self.execute(batch, backend)

    def _again_alone(self, case: Case, backend: Backend) -> Execution:
        """The case that was in flight. If the same happens again, it is the cause."""
        for _ in range(_LOSSES_IN_A_ROW):
            try:
                (execution,) = self.device.execute([case], backend)
                return execution
            except DeviceLost as error:
                self.device.reconnect(self._reconnect)
                if isinstance(loss := error, LostMidCase):
                    return Execution(Ending.CRASHED, message="it takes the device down, also alone", log=str(loss))
        raise loss


def _placed(execution: Execution, case: Case, backend: Backend) -> Execution:
    """Where the device's CPU is what is tested, a node that stays on it is where it belongs."""
    if backend.delegate is Delegate.CPU:
        execution.plans = dict.fromkeys(range(len(case.model.graphs)), Plan(1, ()))
    return execution


def _was_killed(execution: Execution) -> bool:
    """By someone else, or by the low-memory killer."""
    last = execution.cached or execution
    return last.ending is Ending.CRASHED and last.signal in _OUTSIDE_SIGNALS
