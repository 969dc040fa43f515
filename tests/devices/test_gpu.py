"""TFLite's real GPU delegate on the virtual device, over the host's OpenCL."""

import numpy as np
import pytest

from harness import api
from harness.cases.execution import Ending, Plan
from harness.delegates import Delegate
from harness.devices.device import open_device
from harness.errors import LabError
from harness.options import Backend
from tests.devices.models import chain, floats, values
from tests.support import require

GPU = Backend(delegate=Delegate.GPU, timeout=120)


@pytest.fixture(scope="module")
def device():
    with open_device("virtual") as opened:
        try:
            opened.require(GPU)
        except LabError as error:
            require(False, str(error))
        yield opened


def test_cases_run_on_opencl_and_the_device_is_named(device):
    first, again, partly = device.execute(
        [chain("ADD"), chain("ADD", inputs=[floats(5, 6, 7)]), chain("ADD", "ROUND")], GPU
    )
    assert (first.plans, values(first), values(again)) == ({0: Plan(1, ())}, [[2, -4, 6]], [[10, 12, 14]])
    assert partly.plans == {0: Plan(1, (1,))}
    assert device.driver(GPU).startswith("OpenCL ")


def test_the_message_is_the_cause_and_the_log_also_has_the_warning_before_it(device):
    (execution,) = device.execute([chain("FLOOR", "ROUND", inputs=[np.ones((1, 4), np.float32)])], GPU)
    assert (execution.ending, execution.message) == (Ending.FAILED, "No selector for floor")
    assert "Following operations are not supported" in execution.log


def test_without_opencl_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    with open_device("virtual") as device, pytest.raises(LabError, match="apt install pocl-opencl-icd"):
        device.require(GPU)


def test_a_real_fault_is_found_and_the_shipped_list_names_its_cause(device, tmp_path):
    label = "leaky_relu/leaky_relu_alpha=1.5,dtype=tf.float32,shape=[1,4,4,16]"
    policy = api.Policy(lists=str(tmp_path))
    (result,) = api.run(label, device="virtual", backend=GPU, policy=policy, out=tmp_path / "run").results()
    assert (result.outcome, result.red) == ("mismatch", False) and result.cause.startswith("LEAKY_RELU[alpha")
