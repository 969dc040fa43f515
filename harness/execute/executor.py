"""One attempt at each case of a batch, on a device that may drop away."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from harness.cases.case import Case
from harness.cases.execution import Ending, Execution, Plan
from harness.delegates import Delegate
from harness.devices.company import Turn
from harness.devices.device import Device
from harness.devices.runner import BROKEN, last_of
from harness.devices.support import default_jobs, default_total
from harness.errors import DeviceLost, LostMidCase
from harness.judge.judgement import Attempt, cuts_to_run, judge, shown_right
from harness.judge.outcome import Outcome
from harness.judge.prepared import Prepared, Trial
from harness.options import Backend
from harness.workers.spill import SpillStore

MAX_PUSH_BYTES = 64 << 20

_LOSSES_IN_A_ROW = 3
_OUTSIDE_SIGNALS = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")
_FLAKE_ROUNDS = 4
"""Further attempts alone at each suspect, when none broke the driver in its first. The cause may be a flake."""
_SLOW_SHARE = 0.1
"""A case that takes this share of the time limit may make others time out, only by making them wait."""


@dataclass(frozen=True, slots=True)
class _Done:
    """The execution of the case at `position` among those for the backend numbered `share`."""

    share: int
    position: int
    execution: Execution
    in_company: bool = False
    incident: str = ""


class Executor:
    """Runs batches of cases on one device. If the link drops, it reconnects and runs the case again, unrecorded.

    `attempts` and `attempts_together` keep up to `jobs` cases in flight on each accelerator, where None suits the
    device. Every other method has the device to itself, even if it is called between two of their results.
    `check` is called after each case, and may raise to stop the work.
    """

    def __init__(
        self, device: Device, reconnect: float, jobs: int | None = 1, check: Callable[[], None] = lambda: None
    ) -> None:
        self.device, self._reconnect, self._jobs, self._check = device, reconnect, jobs, check
        self.unsafe_in_company: set[Backend] = set()
        """A case failed in company on these and passed alone, so `attempts` runs one case at a time there."""

    def attempts_together(
        self, work: Sequence[tuple[Sequence[Prepared], Backend]]
    ) -> Generator[tuple[int, int, Attempt], None, None]:
        """Runs several backends' batches side by side. Yields each attempt with its batch's number and its position."""
        return self._attempts(work, self._jobs, in_order=False)

    def attempts(self, batch: Sequence[Prepared], backend: Backend) -> Generator[tuple[int, Attempt], None, None]:
        """Each with its position, in order. Models come last, once their nodes have also run on their own."""
        jobs = 1 if backend in self.unsafe_in_company else self._jobs
        with closing(self._attempts([(batch, backend)], jobs, in_order=True)) as attempts:
            yield from ((position, attempt) for _, position, attempt in attempts)

    def attempt(self, prepared: Prepared, backend: Backend, after: Sequence[Prepared] = ()) -> Attempt:
        """In a process of its own, alone or straight after the given cases."""
        attempts = self._attempts([([*after, prepared], backend)], 1, in_order=True)
        return {position: attempt for _, position, attempt in attempts}[len(after)]

    def attempt_again(self, prepared: Prepared, backend: Backend, first: Attempt) -> Attempt:
        """Alone. After a mismatch in company, the parts that were right are not compiled again."""
        if not first.judgement.in_company or first.judgement.outcome is not Outcome.MISMATCH or not first.cuts:
            return self.attempt(prepared, backend)
        (execution,) = self.execute([prepared.whole.case], backend)
        wrong = {node.index for part in first.judgement.wrong_parts for node in part.nodes}
        cuts = SpillStore[Execution]()
        for number in cuts_to_run(prepared, execution):
            if number in first.cuts and wrong.isdisjoint(prepared.cuts.parts[number]):
                cuts.put(number, first.cuts[number])
            else:
                cuts.put(number, *self.execute([prepared.cuts[number].case], backend))
        return judge(prepared, execution, cuts)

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
                        self._check()
            except DeviceLost:
                self.device.reconnect(self._reconnect)
            if done < len(cases):
                done += 1
                yield self._again_alone(cases[done - 1], backend)

    def _attempts(
        self, work: Sequence[tuple[Sequence[Prepared], Backend]], jobs: int | None, in_order: bool
    ) -> Generator[tuple[int, int, Attempt], None, None]:
        backends = [backend for _, backend in work]
        waiting = [deque[_Waiting]() for _ in work]
        wholes = [(prepared.whole for prepared in batch) for batch, _ in work]
        with closing(self._execute_trials(wholes, backends, jobs)) as results:
            for whole in _in_order(results) if in_order else results:
                prepared = work[whole.share][0][whole.position]
                if (case := _Waiting(prepared, whole)).to_run:
                    waiting[whole.share].append(case)
                else:
                    yield whole.share, whole.position, case.judged()

        cuts = [[(case.prepared, number) for case in cases for number in case.to_run] for cases in waiting]
        trials = [(prepared.cuts[number] for prepared, number in each) for each in cuts]
        with closing(self._execute_trials(trials, backends, jobs)) as results:
            for cut in _in_order(results):
                case = waiting[cut.share][0]
                case.add(cut)
                if not case.to_run:
                    yield cut.share, case.whole.position, waiting[cut.share].popleft().judged()

    def _execute_trials(
        self, trials: Sequence[Iterator[Trial]], backends: Sequence[Backend], jobs: int | None
    ) -> Generator[_Done, None, None]:
        """One push for each backend, unless they are a large model's cuts or its copies."""
        counts = [0] * len(trials)
        while any(cases := [dict(enumerate(_one_push(each), n)) for each, n in zip(trials, counts, strict=True)]):
            counts = [count + len(own) for count, own in zip(counts, cases, strict=True)]
            chosen = self._choose_jobs(cases, backends, jobs)
            if max(chosen) > 1:
                while any(cases):
                    yield from self._execute_together(cases, backends, chosen)
                continue
            for share, own in enumerate(cases):
                with closing(self.execute(list(own.values()), backends[share])) as executions:
                    for position, execution in zip(own, executions, strict=True):
                        yield _Done(share, position, execution)

    def _choose_jobs(
        self, cases: Sequence[Mapping[int, Case]], backends: Sequence[Backend], jobs: int | None
    ) -> list[int]:
        if sum(map(len, cases)) == 1:
            return [1] * len(cases)
        try:
            return [
                jobs or default_jobs(self.device, each) if own else 1 for own, each in zip(cases, backends, strict=True)
            ]
        except DeviceLost:
            self.device.reconnect(self._reconnect)
            return [1] * len(cases)

    def _execute_together(
        self, cases: Sequence[dict[int, Case]], backends: Sequence[Backend], jobs: Sequence[int]
    ) -> Generator[_Done, None, None]:
        """Until all are done or something breaks. It removes from `cases` those that it yields."""
        shares = [share for share, own in enumerate(cases) if own]
        positions = [list(cases[share]) for share in shares]
        work = [(list(cases[share].values()), backends[share], jobs[share]) for share in shares]

        def done(turn: Turn, execution: Execution, incident: str = "") -> _Done:
            share, position = shares[turn.share], positions[turn.share][turn.index]
            execution = _placed(execution, cases[share].pop(position), backends[share])
            return _Done(share, position, execution, turn.in_company and execution is turn.execution, incident)

        held, slowest = [], 0.0
        try:
            most = sum(jobs) if self._jobs else default_total(self.device, backends[0])
            with closing(self.device.execute_together(work, most)) as turns:
                for turn in turns:
                    slowest = max(slowest, _seconds(turn.execution))
                    if turn.execution and _is_all_delegated(turn.execution):
                        yield done(turn, turn.execution)
                    else:
                        held.append(turn)  # A neighbour may yet turn out to have killed the driver.
                    self._check()
        except DeviceLost:
            self.device.reconnect(self._reconnect)
            # If no case was in flight, one goes alone, so that a link that drops at every push ends the run.
            if not held and (first := cases[shares[0]]):
                held.append(Turn(0, positions[0].index(min(first)), None, 0, 0, False))

        broken = [turn for turn in held if turn.broke]
        since = min((turn.began for turn in broken), default=float("inf"))
        for turn in held:
            if turn.execution and (turn.ended < since or _is_own_fault(turn, broken)):
                yield done(turn, turn.execution)
        # Other declines and errors stay for the next round. What broke runs alone, and only that attempt counts.
        doubtful = [turn for turn in broken if not _is_own_fault(turn, broken)]
        suspects = {turn: (work[turn.share][0][turn.index], work[turn.share][1]) for turn in doubtful}
        alone, unexplained = self._settle(suspects, slowest)
        for turn in doubtful:
            yield done(turn, alone[turn], suspects[unexplained[0]][0].label if turn in unexplained else "")

    def _settle(
        self, suspects: Mapping[Turn, tuple[Case, Backend]], slowest: float
    ) -> tuple[dict[Turn, Execution], list[Turn]]:
        """Runs each case that broke in company alone. Also returns those that are left with no cause for that."""
        alone = {turn: self._again_alone(*suspect) for turn, suspect in suspects.items()}
        if any(last_of(execution).ending in BROKEN for execution in alone.values()):
            return alone, []
        slowest = max([slowest, *map(_seconds, alone.values())])
        unexplained = [
            turn
            for turn, (_, backend) in suspects.items()
            if _needs_a_cause(turn, was_slow=slowest > _SLOW_SHARE * backend.timeout)
        ]
        for turn in unexplained * _FLAKE_ROUNDS:
            if last_of(execution := self._again_alone(*suspects[turn])).ending in BROKEN:
                return alone | {turn: execution}, []
        return alone, unexplained

    def _again_alone(self, case: Case, backend: Backend) -> Execution:
        """A case that was in flight when something broke. If the same happens again, it is the cause."""
        self._check()
        for _ in range(_LOSSES_IN_A_ROW):
            try:
                (execution,) = self.device.execute([case], backend)
                return _placed(execution, case, backend)
            except DeviceLost as error:
                self.device.reconnect(self._reconnect)
                if isinstance(loss := error, LostMidCase):
                    return Execution(Ending.CRASHED, message="it takes the device down, also alone", log=str(loss))
        raise loss


class _Waiting:
    """A case that has run as a whole. It collects the executions of its cuts, which come in order."""

    def __init__(self, prepared: Prepared, whole: _Done) -> None:
        self.prepared, self.whole = prepared, whole
        self.to_run = deque[int]()
        self._cuts = SpillStore[Execution]()
        self._in_company, self._incident = whole.in_company, whole.incident
        for number in cuts_to_run(prepared, whole.execution):
            if shown := shown_right(prepared, whole.execution, number):
                self._cuts.put(number, shown)
            else:
                self.to_run.append(number)

    def add(self, cut: _Done) -> None:
        self._cuts.put(self.to_run.popleft(), cut.execution)
        self._in_company |= cut.in_company
        self._incident = self._incident or cut.incident

    def judged(self) -> Attempt:
        attempt = judge(self.prepared, self.whole.execution, self._cuts)
        attempt.judgement.in_company, attempt.judgement.incident = self._in_company, self._incident
        return attempt


def _one_push(trials: Iterator[Trial]) -> Iterator[Case]:
    size = 0
    for trial in trials:
        yield trial.case
        if (size := size + trial.size) >= MAX_PUSH_BYTES:
            return


def _in_order(results: Iterable[_Done]) -> Iterator[_Done]:
    """Each backend's, by position."""
    early: dict[tuple[int, int], _Done] = {}
    counts = Counter[int]()
    for result in results:
        early[result.share, result.position] = result
        while ready := early.pop((result.share, counts[result.share]), None):
            counts[result.share] += 1
            yield ready


def _is_own_fault(turn: Turn, broken: Sequence[Turn]) -> bool:
    """It crashed while nothing else broke, or it hung with the device to itself."""
    if list(broken) != [turn] or not turn.execution or _was_killed(turn.execution):
        return False
    return last_of(turn.execution).ending is Ending.CRASHED or not turn.in_company


def _needs_a_cause(turn: Turn, was_slow: bool) -> bool:
    """Whether it shows a fault of the driver. A lost link, a kill or a wait behind slow cases does not."""
    if not turn.execution or _was_killed(turn.execution):
        return False
    return last_of(turn.execution).ending is Ending.CRASHED or not was_slow


def _is_all_delegated(execution: Execution) -> bool:
    last = last_of(execution)
    return last.ending is Ending.FINISHED and not any(plan.cpu_nodes for plan in last.plans.values())


def _seconds(execution: Execution | None) -> float:
    if not execution or last_of(execution).ending is not Ending.FINISHED:
        return 0.0
    return ((execution.compile_ms or 0) + (execution.invoke_ms or 0) * len(execution.outputs)) / 1000


def _placed(execution: Execution, case: Case, backend: Backend) -> Execution:
    """Where the device's CPU is what is tested, a node that stays on it is where it belongs."""
    if backend.delegate is Delegate.CPU:
        execution.plans = dict.fromkeys(range(len(case.model.graphs)), Plan(1, ()))
    return execution


def _was_killed(execution: Execution) -> bool:
    """By someone else, or by the low-memory killer."""
    last = last_of(execution)
    return last.ending is Ending.CRASHED and last.signal in _OUTSIDE_SIGNALS
