"""The whole stack: the Android runner, the real delegate, the shim, libneuralnetworks.so and the driver service."""

import os
import platform
import re
import signal
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness.cases.execution import Ending
from harness.delegates import Delegate
from harness.devices.device import Device, open_device
from harness.devices.probes import probes, ran_delegated, stored_values
from harness.devices.virtual import DriverService, VirtualTransport, open_virtual
from harness.errors import InputError, LabError
from harness.generate import suite
from harness.graph.model import DType
from harness.judge.judgement import judge
from harness.judge.node_bounds import Criteria
from harness.judge.outcome import Outcome
from harness.judge.prepare import prepare
from harness.options import Backend
from harness.virtual.profile import Profile
from harness.virtual.profile_file import parse_profile

pytestmark = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux x86-64")

ADD, ADD_UINT8, MUL, _ = probes()
SUM = stored_values("ADD", DType.FLOAT32)


def transport(profile=""):
    return VirtualTransport("virtual", parse_profile(profile, "profile"))


def defect(effect, extra=""):
    return f'[[defect]]\nops = ["ADD"]\neffect = "{effect}"\n{extra}'


def execute(device, *cases, accelerator="virtual-npu", **options):
    return list(device.execute(cases, Backend(accelerator=accelerator, **options)))


def values(execution):
    return execution.outputs[0][0].ravel().tolist()


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.fixture(scope="module")
def device():
    with open_device("virtual") as opened:
        yield opened


@pytest.mark.parametrize("accelerator", ["virtual-npu", "nnapi-reference"])
def test_both_accelerators_add_through_the_real_delegate(device, accelerator):
    for execution in execute(device, ADD, ADD_UINT8, accelerator=accelerator):
        assert ran_delegated(execution)
        assert values(execution) == SUM


def test_the_shim_also_serves_xnnpack(device):
    (execution,) = execute(device, ADD, delegate=Delegate.XNNPACK)
    assert ran_delegated(execution)
    assert values(execution) == SUM


@pytest.mark.parametrize("family", ["quantized_lstm", "quantized_16bit_lstm", "transpose_conv"])
def test_operations_without_android_vectors_agree_with_tflite(device, family):
    labels = [label for label in suite.builtin_labels() if label.startswith(f"{family}/") and "tf.int8" not in label]
    prepared = [prepare(Criteria(), suite.build(label)) for label in labels]
    executions = execute(device, *(each.whole.case for each in prepared))
    assert {judge(*pair, {}).judgement.outcome for pair in zip(prepared, executions, strict=True)} == {Outcome.PASS}


def test_a_crash_kills_the_runner_and_spares_the_next_case():
    with Device(transport(defect("crash"))) as device:
        crashed, following = execute(device, ADD, MUL)
    assert (crashed.ending, crashed.signal) == (Ending.CRASHED, "SIGSEGV")
    assert ran_delegated(following)


def test_a_hang_ends_with_the_watchdog_and_leaves_no_thread_behind():
    with Device(link := transport(defect("hang"))) as device:
        execute(device, MUL)
        hung, following = execute(device, ADD, MUL, timeout=1)
        assert hung.ending is Ending.TIMED_OUT
        assert ran_delegated(following)
        threads = Path(f"/proc/{link.service.pid}/task")
        assert eventually(lambda: len(list(threads.iterdir())) == 2)


def test_a_dead_accelerator_comes_back():
    with Device(transport(defect("dead_object"))) as device:
        dead, following = execute(device, ADD, MUL)
    assert dead.ending is Ending.CRASHED
    assert "DEAD_OBJECT" in dead.message
    assert ran_delegated(following)


def test_a_killed_service_is_restarted():
    with Device(link := transport()) as device:
        os.kill(link.service.pid, signal.SIGKILL)
        assert ran_delegated(execute(device, ADD, MUL)[1])


def test_the_reason_for_an_error_reaches_the_log():
    with Device(transport(defect("compile_error"))) as device:
        (execution,) = execute(device, ADD)
    assert (execution.ending, execution.phase) == (Ending.FAILED, "compile")
    assert "cannot compile ADD" in execution.log


def test_an_operation_that_nnapi_rejects_is_rejected_each_time(device):
    case = suite.build("relu/relu_input_shape=[1,2,1,2,3]")
    for execution in execute(device, case, case):
        assert execution.ending is Ending.FAILED
        assert "rank 5 is above 4" in execution.log
        assert "adding operation" in execution.log


def test_the_service_keeps_nothing_of_a_finished_case():
    def kilobytes():
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{link.service.pid}/status").read_text())[1])

    case = suite.build(
        "fully_connected/fully_connected_constant_filter=True,shape1=[1,200],shape2=[200,200],"
        "transpose_a=False,transpose_b=True"
    )
    with Device(link := transport()) as device:
        sizes = [kilobytes() for _ in device.execute([case] * 100, Backend(accelerator="virtual-npu"))]
    assert max(sizes[20:]) - sizes[20] < 4000  # To keep each model would take 12,000.


def test_the_second_compilation_comes_from_the_cache():
    with Device(transport(defect("offset", "amount = 1\nwhen = { cached = true }"))) as device:
        (execution,) = execute(device, ADD, compilation_cache=True)
    assert values(execution) == SUM
    assert values(execution.cached) == [value + 1 for value in SUM]


@pytest.mark.parametrize("api", [27, 28])
def test_an_old_android_names_no_accelerator_and_still_delegates(api):
    with Device(transport(f"api_level = {api}")) as device:
        assert (device.info.api, device.info.accelerators) == (api, ())
        (execution,) = execute(device, ADD, accelerator="auto")
    assert ran_delegated(execution)
    assert values(execution) == SUM


def test_devices_of_one_profile_are_twins_and_a_changed_profile_is_a_new_driver(device):
    with open_device("virtual") as twin, Device(transport(defect("nan"))) as changed:
        assert twin.info == device.info
        assert changed.info.fingerprint == device.info.fingerprint
        assert changed.info.accelerators[0].version != device.info.accelerators[0].version


def test_a_temporary_folder_may_be_deeper_than_a_socket_address(tmp_path, monkeypatch):
    (deep := tmp_path / ("long " * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with open_device("virtual") as device:
        assert values(*execute(device, ADD)) == SUM
    assert list(deep.iterdir()) == []


def test_only_its_owner_can_reach_the_socket():
    with closing(VirtualTransport("virtual", Profile())) as link:
        assert stat.S_IMODE(link.service.folder.stat().st_mode) == 0o700


def test_the_service_and_its_files_die_with_a_killed_host(tmp_path):
    script = (
        "import os; from harness.devices.virtual import open_virtual; link = open_virtual('virtual'); "
        "link.push(b'batch'); os.kill(os.getpid(), 9)"
    )
    # The service shares the host's stderr, so this returns only when both are gone.
    host = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True, timeout=60
    )
    assert host.returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == []


def test_another_platform_gets_a_clear_message(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    with pytest.raises(InputError, match="needs Linux on x86-64"):
        open_virtual("virtual")


def test_a_driver_that_cannot_start_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("sys.executable", str(tmp_path / "absent"))
    with pytest.raises(LabError):
        DriverService(Profile())
    assert not list(tmp_path.iterdir())
