"""A target's runner on a scripted device, for histories that no profile can plant."""

from dataclasses import replace

import pytest

from harness.cases.case import Recipe
from harness.cases.execution import Ending, Execution, Plan
from harness.errors import DeviceLost, LostMidCase
from harness.execute import target_runner as testing
from harness.execute.executor import Executor
from harness.judge.outcome import Outcome, Verdict
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria
from harness.judge.record import DeviceInfo, DeviceKind, Target
from harness.lists.expectations import Expectations
from harness.options import Backend, Policy
from harness.workers.pool import Failure
from tests.devices.models import chain

INFO = DeviceInfo(spec="scripted", kind=DeviceKind.VIRTUAL, name="scripted")
CRASH, HANG, KILLED = (
    Execution(Ending.CRASHED),
    Execution(Ending.TIMED_OUT),
    Execution(Ending.CRASHED, signal="SIGKILL"),
)
DECLINED = Execution(Ending.DECLINED)


@pytest.fixture(scope="module")
def items():
    """Fifty cases of each of two families."""
    cases = [
        replace(chain("ADD"), label=f"{name}/{name}_n={n}") for name in ("avg_pool", "max_pool") for n in range(50)
    ]
    return [prepare(Criteria(), case) for case in cases]


class Scripted:
    """`script(number, those_before_in_this_process, times_run_before)` gives an execution; None is a right one."""

    info = INFO

    def __init__(self, items, script, returns=True):
        self.items, self.script, self.returns, self.runs = items, script, returns, []
        self.numbers = {item.label: number for number, item in enumerate(items)}

    def execute(self, cases, backend):
        before = []
        for case in cases:
            number = self.numbers[case.label]
            self.runs.append(number)
            outputs = [[bounds.expected for bounds in row] for row in self.items[number].whole.bounds]
            yield self.script(number, before, self.runs.count(number) - 1) or Execution(
                Ending.FINISHED, {0: Plan(1, ())}, outputs
            )
            before.append(number)

    def reconnect(self, seconds):
        if not self.returns:
            raise DeviceLost("gone")


def new_runner(device, **policy):
    return testing.TargetRunner(Executor(device, 0), Target(INFO, Backend()), Expectations(), Policy(**policy), None)


def run(runner, batch):
    return testing.run_side_by_side([(runner, batch)])


def with_recipes(cases):
    return [(Recipe(case.label, None, case.label), case) for case in cases]


def results(items, script, **policy):
    device = Scripted(items, script)
    runner = new_runner(device, **policy)
    finished = [result for result, _ in run(runner, with_recipes(items))]
    assert len({result.case for result in finished}) == len(finished)
    return {device.numbers[result.case]: result for result in finished}, runner


def lose():
    raise LostMidCase("unplugged")


def failing(found):
    return {number: result.attempts for number, result in found.items() if result.attempts != (Outcome.PASS,)}


def test_a_failure_is_believed_once_it_fails_alone(items):
    found, _ = results(items[:5], lambda number, *_: number == 2 and CRASH)
    assert failing(found) == {2: (Outcome.CRASH, Outcome.CRASH)}
    assert found[2].verdict is Verdict.UNEXPECTED


def test_an_unlisted_flake_is_red(items):
    found, _ = results(items[:5], lambda number, _, times: number == 2 and not times and CRASH)
    assert (found[2].outcome, found[2].verdict, found[2].red, found[2].after) == (
        Outcome.CRASH,
        Verdict.FLAKY,
        True,
        "",
    )


def test_a_case_that_fails_only_after_another_names_it(items):
    found, _ = results(items[:12], lambda number, before, _: number == 10 and 3 in before and CRASH)
    assert (found[10].after, found[10].red) == (items[3].label, True)


@pytest.mark.parametrize("accident", [lose, lambda: KILLED])
def test_the_case_in_flight_is_run_again_unrecorded(items, accident):
    found, _ = results(items[:5], lambda number, _, times: number == 2 and not times and accident())
    assert (len(found), failing(found)) == (5, {})


def test_a_case_that_takes_the_device_down_again_is_a_crash(items):
    found, _ = results(items[:5], lambda number, *_: number == 2 and lose())
    assert (len(found), failing(found)) == (5, {2: (Outcome.CRASH, Outcome.CRASH)})


def test_a_link_that_drops_again_before_the_case_starts_is_not_the_cases_fault(items):
    def script(number, _, times):
        if number == 2 and times < 3:
            raise DeviceLost("it dropped during the push")

    found, _ = results(items[:5], script)
    assert (len(found), failing(found)) == (5, {})


def test_a_refusal_that_does_not_repeat_is_a_flake(items):
    found, _ = results(items[:5], lambda number, _, times: (number == 1 or (number, times) == (3, 0)) and DECLINED)
    assert (found[1].verdict, found[3].verdict, found[3].red) == (Verdict.UNEXPECTED, Verdict.FLAKY, True)


def test_results_before_a_device_stays_away_are_delivered(items):
    delivered = []
    with pytest.raises(DeviceLost):
        delivered.extend(
            run(new_runner(Scripted(items, lambda number, *_: number == 3 and lose(), False)), with_recipes(items))
        )
    assert [result.case for result, _ in delivered] == [item.label for item in items[:3]]


def test_only_a_sample_is_retried_where_many_fail_alike(items, monkeypatch):
    monkeypatch.setattr("harness.execute.limits.TRUSTED_AFTER", 10)
    found, _ = results(items, lambda *_: CRASH)
    assert len(found) == len(items)
    assert all(result.red for result in found.values())
    retried = [number for number, result in found.items() if len(result.attempts) > 1]
    assert retried[:10] == list(range(10))
    assert 10 < len(retried) < len(items) / 2


def test_a_target_that_hangs_on_everything_is_given_up(items):
    found, runner = results(items, lambda *_: HANG)
    assert len(found) == 10
    assert "keeps hanging" in runner.stopped


def test_a_target_that_hangs_on_one_operator_is_not(items):
    hanging = [item for item in items if item.label.startswith("avg_pool")][:22]
    batch = [*hanging, *items[-3:]]
    found, runner = results(batch, lambda number, *_: number < 22 and HANG)
    assert (len(found), set(failing(found)), runner.stopped) == (25, set(range(22)), "")


def test_max_failures_stops_at_that_many(items):
    found, runner = results(items, lambda number, *_: number % 2 and CRASH, max_failures=3)
    assert sorted(failing(found)) == [1, 3, 5]
    assert "--max-failures" in runner.stopped


def test_repeat_keeps_every_attempt(items):
    found, _ = results(items[:3], lambda number, _, times: (number, times) == (1, 2) and CRASH, repeat=4)
    assert [len(found[number].attempts) for number in range(3)] == [4, 5, 4]
    assert found[1].verdict is Verdict.FLAKY


def test_a_case_that_the_host_cannot_judge_is_invalid_and_red(items):
    ((result, _),) = run(
        new_runner(Scripted(items, lose)), [(Recipe("m.tflite", None, "m.tflite"), Failure("it crashed"))]
    )
    assert (result.outcome, result.red) == (Outcome.INVALID, True)
