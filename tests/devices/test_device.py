"""The real runner and TFLite library, on the virtual device."""

import fcntl
import os
import signal
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from harness.cases.case import Case, Invocation
from harness.cases.execution import Ending, Plan
from harness.delegates import Delegate
from harness.devices import device as device_module
from harness.devices.device import Device, open_device
from harness.devices.runtime import tflite_library
from harness.devices.virtual import VirtualTransport
from harness.errors import DeviceLost, InputError
from harness.graph.model import DType, Graph, Model, Node, Signature, Tensor
from harness.options import Backend
from harness.virtual.profile import Condition, Profile
from tests.adbd import wait_until
from tests.devices.models import NPU, chain, endings, flawed, floats, values
from tests.devices.tools import tool

CPU = Backend(delegate=Delegate.CPU)


class Watched(VirtualTransport):
    def __init__(self, profile):
        super().__init__("virtual", profile)
        self.pushes, self.started = [], []

    def push(self, data, slot=0):
        self.pushes.append(Path(super().push(data, slot)))
        return str(self.pushes[-1])

    def start(self, program, arguments, libraries=""):
        self.started.append(super().start(program, arguments, libraries))
        return self.started[-1]

    def unread_bytes(self):
        return int.from_bytes(fcntl.ioctl(self.started[-1].process._output, termios.FIONREAD, bytes(4)), "little")

    def watchdog_and_worker(self):
        pid = self.started[-1].process._child.pid
        return pid, int(wait_until(Path(f"/proc/{pid}/task/{pid}/children").read_text))


def is_asleep(pid):
    return Path(f"/proc/{pid}/stat").read_text().split()[2] == "S"


def is_gone(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    return True


@pytest.fixture(scope="module")
def device():
    with open_device("virtual") as opened:
        yield opened


def one(device, case, backend=NPU):
    (execution,) = device.execute([case], backend)
    return execution


def test_a_delegated_case_comes_back_with_its_plan_times_and_outputs(device):
    execution = one(device, chain("ADD", inputs=[floats(1, 2), floats(3, 4)]))
    assert (execution.ending, execution.plans) == (Ending.FINISHED, {0: Plan(1, ())})
    assert values(execution) == [[2, 4], [6, 8]]
    assert execution.compile_ms > 0 and execution.invoke_ms > 0
    assert device.info.runtime == "2.16.1"


def test_a_batch_is_one_push_and_one_process():
    transport = Watched(Profile())
    with Device(transport) as device:
        transport.started.clear()
        executions = list(device.execute([chain("ADD", inputs=[floats(n)]) for n in range(20)], NPU))
    assert [values(execution) for execution in executions] == [[[2 * n]] for n in range(20)]
    assert len(transport.pushes) == len(transport.started) == 1


def test_nodes_that_stay_on_the_cpu_are_named_and_partitions_can_be_limited(device):
    case = chain("ADD", "ADD", "ROUND", "ADD")
    assert one(device, case).plans == {0: Plan(2, (2,))}
    assert one(device, case, replace(NPU, max_partitions=1)).plans == {0: Plan(1, (2, 3))}


def test_inputs_are_resized_between_invocations_and_still_delegated(device):
    execution = one(device, chain("ADD", inputs=[floats(1), floats([1, 2], [3, 4])]))
    assert (execution.plans, values(execution)) == ({0: Plan(1, ())}, [[2], [[2, 4], [6, 8]]])


@pytest.mark.parametrize("shape", [(), (0, 3), (300, 1001)])
def test_scalar_empty_and_long_tensors_come_back_exactly(device, shape):
    array = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    ((output,),) = one(device, chain("NEG", inputs=[array]), CPU).outputs
    assert output.shape == shape and np.array_equal(output, -array)


def test_strings_go_both_ways(device):
    words, picked = Tensor("words", DType.STRING, (1,)), Tensor("picked", DType.STRING, (2,))
    indices = Tensor("indices", DType.INT32, (2,), np.array([2, 0], np.int32).tobytes())
    model = Model([Graph([Node("GATHER", [words, indices], [picked])], [words], [picked])])
    case = Case.of("gather", model, [Invocation([np.array([b"", b"b", b'"\x00\n'], object)])])
    assert values(one(device, case, CPU)) == [[b'"\x00\n', b""]]


def test_a_dynamic_output_is_declined_every_time_and_runs_on_the_cpu(device):
    mask, found = Tensor("mask", DType.BOOL, (3,)), Tensor("found", DType.INT64, (1, 1))
    model = Model([Graph([Node("WHERE", [mask], [found])], [mask], [found])])
    case = Case.of("where", model, [Invocation([np.array(bits, bool)]) for bits in ([1, 0, 1], [0, 0, 0])])
    assert endings(device.execute([case, case], NPU)) == ["declined", "declined"]
    assert values(one(device, case, CPU)) == [[[0], [2]], []]


def test_a_signature_gets_its_tensors_in_the_order_of_its_graph(device):
    a, b, difference, negated = (Tensor(name, DType.FLOAT32, (1,), shape_signature=(-1,)) for name in "abdn")
    graph = Graph([Node("SUB", [a, b], [difference]), Node("NEG", [a], [negated])], [a, b], [difference, negated])
    signature = Signature("second", 1, {"z": a, "y": b}, {"x": difference, "w": negated})
    case = Case.of("two", Model([chain("ADD").graph, graph], [signature]), [Invocation([floats(5, 7), floats(1, 2)])])
    execution = one(device, Case(case.label, case.flatbuffer, case.invocations, "second"))
    assert [output.tolist() for output in execution.outputs[0]] == [[4, 5], [-5, -7]]
    assert execution.plans[1] == Plan(1, ())


def test_state_starts_at_zero_and_carries_between_invocations(device, data):
    case = Case("lstm", (data / "models/litert/lstm.bin").read_bytes(), [])
    case.invocations = [Invocation([np.ones(t.shape, np.float32) for t in case.graph.inputs])] * 2
    first, again = map(values, device.execute([case, case], NPU))
    assert first == again and first[0] != first[1]


def test_an_output_that_nothing_writes_is_poisoned_but_an_input_that_is_an_output_is_not(device):
    tensors = {name: Tensor(name, DType.FLOAT32, (1,)) for name in ("given", "left out")}
    echo = Graph([], [*tensors.values()], [*tensors.values()])
    case = Case.of("echo", Model([chain("ADD").graph, echo], [Signature("echo", 1, tensors, tensors)]), [])
    (outputs,) = one(device, Case(case.label, case.flatbuffer, [Invocation([floats(3)])], "echo"), CPU).outputs
    assert outputs[0].tolist() == [3] and outputs[1][0] > 1e30


def test_what_tflite_itself_cannot_run_is_unloadable(device):
    custom = chain("NEG").model
    custom.main.nodes[0].op, custom.main.nodes[0].custom_options = "VENDOR_OP", b""
    good, dangling = chain("ADD"), chain("ADD").model
    dangling.main.outputs.append(Tensor("never computed", DType.FLOAT32, (1,)))
    cases = [
        Case("noise", b"not a model", [], "signature"),
        Case.of("custom", custom, good.invocations),
        Case("too few inputs", good.flatbuffer, [Invocation([])]),
        Case("wrong type", good.flatbuffer, [Invocation([np.zeros(3, np.int8)])]),
        Case.of("dangling", dangling, good.invocations),
        good,
    ]
    executions = list(device.execute(cases, NPU))
    assert endings(executions) == ["unloadable"] * 5 + ["finished"]
    assert "VENDOR_OP" in executions[1].message


@pytest.mark.parametrize(
    ("effect", "ending", "phase", "said"),
    [
        ("compile_error", "failed", "compile", "ANEURALNETWORKS_OP_FAILED"),
        ("crash", "crashed", "invoke", "SIGSEGV"),
        ("hang", "timed out", "invoke", "time limit"),
        ("dead_object", "crashed", "invoke", "ANEURALNETWORKS_DEAD_OBJECT"),
    ],
)
def test_a_fault_costs_only_its_own_case_and_no_new_push(effect, ending, phase, said):
    transport = Watched(flawed("TANH", effect))
    with Device(transport) as device:
        one(device, chain("ADD"))
        before, fault, after, last = device.execute(
            [chain("ADD"), chain("TANH"), chain("ADD"), chain("TANH")], replace(NPU, timeout=0.7)
        )
        next_batch = one(device, chain("ADD"))
    assert endings([fault, last]) == [ending] * 2 and fault.phase == phase and said in fault.message
    assert phase == "compile" or fault.plans == {0: Plan(1, ())}
    assert [(e.plans, values(e)) for e in (before, after, next_batch)] == [({0: Plan(1, ())}, [[2, -4, 6]])] * 3
    assert len(transport.pushes) == 3


@pytest.mark.parametrize(("api", "backend"), [(29, NPU), (34, NPU), (34, Backend())], ids=["29", "34", "auto"])
def test_a_case_that_a_dead_driver_declines_is_a_crash_and_the_next_one_waits(api, backend):
    profile = replace(flawed("TANH", "dead_object", amount=0.4), api_level=api)
    # The runner stops at the long output until it is read, and meanwhile another client kills the driver.
    cases = [chain("ADD"), chain("NEG", inputs=[np.zeros(1 << 18, np.float32)]), chain("ADD"), chain("ADD")]
    ours, theirs = Watched(profile), Watched(profile)
    theirs._environment = ours._environment
    with Device(ours) as device, Device(theirs) as other:
        executions = device.execute(cases, backend)
        next(executions)
        wait_until(lambda: ours.unread_bytes() > 10000)
        one(other, chain("TANH"))
        _, declined, after = executions
    assert (declined.ending, declined.message) == (Ending.CRASHED, "the driver's service died")
    assert after.plans == {0: Plan(1, ())}


def test_the_wait_for_a_driver_ends_even_if_add_is_what_kills_it():
    with Device(Watched(flawed("ADD", "dead_object", amount=0.1))) as device:
        executions = list(device.execute([chain("ADD"), chain("TANH")] * 2, NPU))
    assert endings(executions) == ["crashed", "finished"] * 2
    assert executions[1].plans == executions[3].plans == {0: Plan(1, ())}


def test_a_driver_that_stays_dead_is_a_lost_device_and_blames_no_other_case(monkeypatch):
    monkeypatch.setattr(device_module, "SERVICE_SECONDS", 0.1)
    with Device(Watched(flawed("TANH", "dead_object", amount=1000))) as device:
        one(device, chain("ADD"))
        executions = device.execute([chain("TANH"), chain("ADD")], replace(NPU, timeout=0.2))
        assert next(executions).ending is Ending.CRASHED
        with pytest.raises(DeviceLost, match="virtual-npu has not come back"):
            next(executions)
        with pytest.raises(DeviceLost, match="virtual-npu has not come back"):
            device.reconnect(0)


def test_a_running_case_has_told_the_host_only_that_it_began_and_the_watchdog_tells_the_rest():
    transport = Watched(flawed("TANH", "hang", when=Condition(rank=2)))
    case = chain("TANH", inputs=[floats(0), floats([0])])
    with Device(transport) as device:
        executions = device.execute([chain("ADD"), case], NPU)
        next(executions)
        watchdog, worker = transport.watchdog_and_worker()
        wait_until(lambda: is_asleep(worker))
        os.kill(watchdog, signal.SIGKILL)
        (untold,) = executions
        told = one(device, case, replace(NPU, timeout=0.7))
    assert (untold.signal, untold.phase, untold.plans, untold.outputs) == ("SIGKILL", "", {}, [])
    assert (told.ending, told.phase, told.plans, values(told)) == (Ending.TIMED_OUT, "invoke", {0: Plan(1, ())}, [[0]])


@pytest.mark.parametrize("victim", [0, 1], ids=["watchdog", "worker"])
def test_a_runner_killed_from_outside_is_a_crash_and_leaves_no_process(victim):
    transport = Watched(flawed("TANH", "hang"))
    with Device(transport) as device:
        executions = device.execute([chain("ADD"), chain("TANH"), chain("ADD")], NPU)
        next(executions)
        pids = transport.watchdog_and_worker()
        os.kill(pids[victim], signal.SIGKILL)
        killed, after = executions
    assert (killed.ending, killed.signal, after.ending) == (Ending.CRASHED, "SIGKILL", Ending.FINISHED)
    wait_until(lambda: all(map(is_gone, pids)))


def test_closing_the_generator_stops_a_runner_that_hangs():
    transport = Watched(flawed("TANH", "hang"))
    with Device(transport) as device:
        executions = device.execute([chain("ADD"), chain("TANH")], NPU)
        next(executions)
        pids = transport.watchdog_and_worker()
        executions.close()
        wait_until(lambda: all(map(is_gone, pids)))
        assert one(device, chain("ADD")).ending is Ending.FINISHED


def test_a_slow_reader_is_not_a_timeout(device):
    long = chain("NEG", inputs=[np.zeros(1 << 18, np.float32)])
    executions = device.execute([chain("NEG"), long], replace(CPU, timeout=0.3))
    next(executions)
    time.sleep(0.6)
    assert endings(executions) == ["finished"]


def test_another_batch_may_run_between_two_results(device):
    outer = device.execute([chain("ADD", inputs=[floats(n)]) for n in (1, 2)], NPU)
    assert values(next(outer)) == [[2]]
    assert endings(device.execute([chain("NEG")] * 2, NPU)) == ["finished"] * 2
    assert [values(execution) for execution in outer] == [[[4]]]


def test_only_the_second_compilation_comes_from_the_cache_and_none_is_kept():
    transport = Watched(flawed("ADD", "scale", amount=10, when=Condition(cached=True)))
    backend, case = replace(NPU, compilation_cache=True), chain("ADD", inputs=[floats(1)])
    with Device(transport) as device:
        executions = [*device.execute([case, case], backend), one(device, case, backend)]
        assert [(values(e), values(e.cached)) for e in executions] == [([[2]], [[20]])] * 3
        assert one(device, case).cached is None
        assert list(transport.pushes[-1].parent.iterdir()) == transport.pushes[-1:]


def test_a_crash_in_the_cached_compilation_keeps_the_first_result():
    with Device(Watched(flawed("ADD", "crash", when=Condition(cached=True)))) as device:
        first, second = device.execute([chain("ADD"), chain("NEG")], replace(NPU, compilation_cache=True))
    assert endings([first, first.cached, second, second.cached]) == ["finished", "crashed", "finished", "finished"]


def test_xnnpack_and_auto_delegate_too(device):
    for backend in (Backend(delegate=Delegate.XNNPACK), Backend(timeout=float("inf"))):
        execution = one(device, chain("ADD"), backend)
        assert (execution.plans, values(execution)) == ({0: Plan(1, ())}, [[2, -4, 6]])


def test_an_unknown_accelerator_is_refused_with_the_known_ones(device):
    with pytest.raises(InputError, match="virtual-npu, nnapi-reference, auto"):
        one(device, chain("ADD"), Backend(accelerator="npu"))


def test_on_api_28_a_case_runs_unnamed_with_a_warning():
    with Device(Watched(Profile(api_level=28))) as device:
        assert device.info.accelerators == () and "cannot be ruled out" in device.info.warnings[0]
        assert one(device, chain("ADD"), Backend()).plans == {0: Plan(1, ())}
        with pytest.raises(InputError, match="--accelerator auto"):
            device.require(NPU)


def test_a_driver_that_floods_stdout_with_forged_messages_only_fills_the_log(tmp_path, monkeypatch):
    source = Path(__file__).with_name("chatty_driver.c")
    tool("gcc", "-shared", "-fPIC", source, "-o", tmp_path / "chatty.so")
    transport = Watched(Profile())
    monkeypatch.setitem(transport._environment, "LD_PRELOAD", str(tmp_path / "chatty.so"))
    with Device(transport) as device:
        executions = list(device.execute([chain("NEG")] * 3, CPU))
    assert [values(execution) for execution in executions] == [[[-1, 2, -3]]] * 3
    assert "ending: finished" in executions[0].log and len(executions[0].log) <= 1 << 16
    assert [execution.log for execution in executions[1:]] == ["", ""]


@pytest.fixture(scope="module")
def other_runtime(tmp_path_factory):
    library, source = tmp_path_factory.mktemp("runtime") / "other.so", Path(__file__).with_name("other_runtime.c")
    real = tflite_library("x86_64")
    tool("gcc", "-shared", "-fPIC", source, real, f"-Wl,-rpath,{real.parent}", "-o", library)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device_module, "tflite_library", lambda *_: library)
        opened = open_device("virtual")
    with opened:
        yield opened


def test_a_runtime_that_applies_xnnpack_by_itself_never_passes_for_the_accelerator(other_runtime):
    execution = one(other_runtime, chain("ADD"))
    assert execution.ending is Ending.UNLOADABLE and "XNNPACK" in execution.message


def test_what_the_process_tells_logcat_is_also_in_the_cases_log(other_runtime):
    assert "logcat: a reason\nstderr: a reason" in one(other_runtime, chain("ADD"), CPU).log


def test_devices_run_side_by_side_in_threads():
    def work(number):
        with open_device("virtual") as device:
            return [values(e) for e in device.execute([chain("ADD", inputs=[floats(number)])] * 10, NPU)]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(work, range(3))) == [[[[2 * number]]] * 10 for number in range(3)]
