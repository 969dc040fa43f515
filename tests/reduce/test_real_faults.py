import os

import pytest

from harness.report.reductions import reduce

ROOT = os.environ.get("NNAPI_HARNESS_ANDROID_ROOT")


@pytest.mark.parametrize("device", ["virtual", f"qemu:{ROOT}"], ids=["virtual", "qemu"])
@pytest.mark.parametrize(
    ("name", "op", "outcome"),
    [
        ("mean_int8_rescaled", "MEAN", "mismatch"),
        ("fc_int8_per_channel", "FULLY_CONNECTED", "error"),
        ("densify_f2_is_output", "DENSIFY", "crash"),
    ],
)
def test_the_delegates_own_faults_reduce_and_are_never_blamed_on_the_driver(data, tmp_path, device, name, op, outcome):
    if device != "virtual" and not ROOT:
        pytest.skip("NNAPI_HARNESS_ANDROID_ROOT is not set")
    found = reduce(data / "real-faults" / f"{name}.tflite", device=device, out=tmp_path)
    # Under qemu there is no nnapi-reference to ask.
    # Without nnapi-reference, only an error that no driver saw has a known blame.
    blame = "nnapi" if device == "virtual" or outcome == "error" else "unknown"
    assert (found.ops, found.outcome, found.blame) == ((op,), outcome, blame)
