import os

import numpy as np
import pytest

from harness.cases.case import Case, Invocation
from harness.cases.execution import Plan
from harness.devices.device import open_device
from harness.errors import InputError
from harness.options import Backend
from tests.devices.models import chain, values

ROOT = os.environ.get("NNAPI_HARNESS_ANDROID_ROOT")
REAL_FAULTS = {
    "conv_int16x8_int64_bias": ("failed", "compile", "INT64 is not supported"),
    "fc_int8_per_channel": ("failed", "compile", "BAD_DATA"),
    "scalar_input_abs": ("failed", "invoke", "BAD_DATA"),
    "reverse_negative_axis": ("failed", "invoke", "OP_FAILED"),
    "densify_f2_is_output": ("crashed", "compile", "SIGSEGV"),
    "dynamic_tensor_refused": ("declined", "compile", "dynamic tensor"),
}


def test_a_folder_that_is_no_android_root_is_refused(tmp_path):
    with pytest.raises(InputError, match="no system/bin/linker64"):
        open_device(f"qemu:{tmp_path}")


@pytest.mark.skipif(not ROOT, reason="NNAPI_HARNESS_ANDROID_ROOT is not set")
def test_real_faults_end_as_they_should_on_googles_nnapi_and_the_next_case_runs(data):
    cases = [Case(name, (data / f"real-faults/{name}.tflite").read_bytes(), []) for name in REAL_FAULTS]
    for case in cases:
        case.invocations = [Invocation([np.ones(tensor.shape, tensor.dtype.numpy) for tensor in case.graph.inputs])]
    with open_device(f"qemu:{ROOT}") as device:
        *faults, last = device.execute([*cases, chain("ADD")], Backend(accelerator=device.info.accelerators[0].name))
    for execution, (ending, phase, said) in zip(faults, REAL_FAULTS.values(), strict=True):
        assert (execution.ending, execution.phase) == (ending, phase) and said in execution.message
    assert (last.plans, values(last)) == ({0: Plan(1, ())}, [[2, -4, 6]])
