from harness.devices.checks import nnapi_problem
from harness.devices.runner import Ready
from harness.judge.record import Accelerator
from harness.options import REFERENCE_ACCELERATOR


def test_a_device_with_only_nnapi_reference_runs_only_when_that_is_named():
    ready = Ready("2.16.1", True, (Accelerator(REFERENCE_ACCELERATOR),))
    assert "--accelerator nnapi-reference" in nnapi_problem(33, {}, ready)
    assert "--delegate gpu" in nnapi_problem(33, {}, ready)
    assert not nnapi_problem(33, {}, ready, REFERENCE_ACCELERATOR)
