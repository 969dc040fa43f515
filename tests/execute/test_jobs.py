"""Several cases in flight on the virtual device."""

from dataclasses import replace

import pytest

from harness import api
from harness.cases.case import Recipe
from harness.devices.device import open_device
from harness.devices.support import default_jobs
from harness.devices.transport import Capacity
from harness.execute.executor import Executor
from harness.execute.target_runner import TargetRunner, run_side_by_side
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria
from harness.judge.record import Target
from harness.lists.expectations import Expectations
from harness.options import Backend, Policy
from harness.workers.pool import Workers
from tests.devices.models import NPU, chain, floats
from tests.support import profile

SLOW = {"effect": "compile_delay", "amount": 0.06}
DEFECTS = """
import threading, time

running, kills = [], []
together = threading.Barrier(4, timeout=20)

def needs_four(op):
    together.wait()

def wrong_in_company(op):
    running.append(op)
    time.sleep(0.1)
    if len(running) > 1 and op.name == "TANH":
        op.outputs[0].values[...] += 1
    time.sleep(0.1)
    running.pop()

def kills_twice(op):
    if op.name == "TANH":
        kills.append(op)
        return "dead_object" if len(kills) in (1, 3) else None
    time.sleep(0 if kills[1:] else 1)

def kills_in_company(op):
    running.append(op)
    time.sleep(0.1)
    is_fatal = len(running) > 1 and not kills
    if is_fatal:
        kills.append(op)
    time.sleep(0.02 if is_fatal else 0.2)
    running.pop()
    return "dead_object" if is_fatal else None
"""


@pytest.fixture(scope="module")
def workers():
    with Workers(1) as pool:
        yield pool


def python_defect(tmp_path, name, **more):
    (tmp_path / "defects.py").write_text(DEFECTS)
    return {"python": f"defects.py:{name}", **more}


def cases(*chains):
    built = (
        replace(chain(*ops.split(), inputs=[floats(1, -2, 3, n / 8)]), label=f"{ops.replace(' ', '_')}/{n}=")
        for n, ops in enumerate(chains)
    )
    return [(Recipe(case.label, None, case.label), prepare(Criteria(), case)) for case in built]


def results(device, batch, workers, backends=(NPU,), jobs=4, lists=None):
    executor, work = Executor(device, 5, jobs), []
    for backend in backends:
        target = Target(device.info, backend)
        expectations = Expectations.load(lists, target) if lists else Expectations()
        work.append((TargetRunner(executor, target, expectations, Policy(), workers), batch))
    found = [result for result, _ in run_side_by_side(work)]
    assert len({(result.target, result.case) for result in found}) == len(found) == len(batch) * len(backends)
    return found


def failures(found):
    return {result.case: set(result.attempts) for result in found if set(result.attempts) != {"pass"}}


def test_jobs_and_accelerators_run_at_the_same_time_and_their_times_are_marked(tmp_path, workers):
    both = ["virtual-npu", "nnapi-reference"]
    with open_device(profile(tmp_path, python_defect(tmp_path, "needs_four", accelerators=both))) as device:
        found = results(device, cases("ADD", "ADD"), workers, [Backend(accelerator=name) for name in both], jobs=2)
    assert not failures(found) and all(result.in_company for result in found)


@pytest.mark.parametrize("is_listed", [False, True])
@pytest.mark.parametrize(("effect", "outcome"), [("dead_object", "crash"), ("crash", "crash"), ("hang", "timeout")])
def test_a_neighbours_fault_is_recorded_against_no_other_case(tmp_path, workers, effect, outcome, is_listed):
    (tmp_path / "known_failures.txt").write_text(f"TANH/* {outcome}\nNEG/* crash\n" if is_listed else "")
    defect = {"ops": ["TANH"], "effect": effect} | ({"amount": 0.1} if effect == "dead_object" else {})
    batch = cases("ADD", "NEG", "TANH", "ADD ABS", "NEG", "ADD", "ADD")
    with open_device(profile(tmp_path, SLOW, defect)) as device:
        found = results(device, batch, workers, [Backend(accelerator="virtual-npu", timeout=1)], lists=tmp_path)
    assert failures(found) == {"TANH/2=": {outcome}}
    assert [result.case for result in found if result.red or result.incident] == ([] if is_listed else ["TANH/2="])


def test_wrong_values_that_need_company_are_reported_as_that(tmp_path, workers, monkeypatch):
    monkeypatch.setattr("harness.execute.target_runner._RETRIES_ALONE", 1)
    with open_device(profile(tmp_path, python_defect(tmp_path, "wrong_in_company"))) as device:
        (red,) = (result for result in results(device, cases("TANH", "ADD", "ADD", "ADD"), workers) if result.red)
    assert (red.outcome, red.only_in_company, red.attempts) == ("mismatch", True, ("mismatch", "pass", "pass"))
    assert "wrong values only while other cases run" in red.reason


def test_a_wrong_node_is_confirmed_alone(tmp_path, workers):
    with open_device(profile(tmp_path, SLOW, {"ops": ["TANH"], "effect": "offset", "amount": 1})) as device:
        (red,) = (result for result in results(device, cases("ADD", "NEG TANH ABS"), workers) if result.red)
    assert (red.attempts, red.culprit.op, red.only_in_company) == (("mismatch", "mismatch"), "TANH", False)


def test_a_flaky_case_that_kills_the_driver_is_found_among_its_neighbours(tmp_path, workers):
    with open_device(profile(tmp_path, SLOW, python_defect(tmp_path, "kills_twice", amount=0.1))) as device:
        found = results(device, cases("ADD", "NEG", "TANH"), workers)
    assert failures(found) == {"TANH/2=": {"crash", "pass"}} and not any(result.incident for result in found)


def test_a_driver_that_dies_only_in_company_fails_the_run_and_no_case(tmp_path):
    device = profile(tmp_path, python_defect(tmp_path, "kills_in_company", amount=0.1))
    run = api.run(
        *(f"abs/abs_dtype=tf.float32,shape=[{n}]" for n in (4, 5)),
        device=device,
        out=tmp_path / "run",
        policy=Policy(jobs=4, lists=str(tmp_path)),
    )
    assert not failures(run.results()) and run.exit_code == 1
    (problem,) = run.info.problems
    assert "while several cases ran at once" in problem and "abs/" in problem


def test_cases_that_the_devices_memory_cannot_hold_together_run_one_at_a_time(tmp_path, workers):
    with open_device(profile(tmp_path, SLOW)) as device:
        device.capacity = Capacity(8, 200 << 20)
        found = results(device, cases("ADD", "NEG", "ABS"), workers)
    assert not failures(found) and not any(result.in_company for result in found)


def test_a_case_may_have_the_device_to_itself_between_two_results(tmp_path):
    batch = [prepared for _, prepared in cases(*["ADD"] * 6)]
    with open_device(profile(tmp_path, SLOW)) as device:
        executor = Executor(device, 0, 3)
        attempts = executor.attempts(batch, NPU)
        found = [next(attempts)]
        alone = executor.attempt(batch[0], NPU).judgement
        found += attempts
    assert (alone.outcome, alone.in_company) == ("pass", False)
    assert [(position, attempt.judgement.outcome) for position, attempt in found] == [(n, "pass") for n in range(6)]


def test_by_default_only_a_driver_that_compiles_slowly_gets_several_jobs(tmp_path):
    with open_device(profile(tmp_path, SLOW, arithmetic="8-bit")) as device:
        assert default_jobs(device, NPU) > 1
        device.compile_times(NPU).extend([1.0] * 3)
        assert default_jobs(device, NPU) == 1


def test_a_devices_capacity_is_read_from_proc_and_is_small_if_that_says_nothing():
    text = "processor\t: 0\r\nBogoMIPS: 38\r\n\r\nprocessor\t: 1\r\nprocessor\t: 2\r\nMemAvailable:  2048 kB\r\n"
    assert (Capacity.parse(text), Capacity.parse("cat: denied")) == (Capacity(3, 2 << 20), Capacity())
