"""repro.c fails on the driver that it was made from, and passes on a right one."""

import os
import shutil
import subprocess

import pytest

from harness import api
from harness.devices.toolchain import COMPILER_HEADERS, zig
from harness.devices.virtual import DriverService, build_libraries
from harness.files import shipped
from harness.report.bug_report import _block
from harness.virtual.profile_file import load_profile
from tests.judge import models
from tests.support import profile, require


def reduced(folder, case, device, **options):
    api.reduce(case, device=device, out=folder / "bug", **options)
    (report,) = (folder / "bug").rglob("report.md")
    return report.parent


def built(folder):
    require(shutil.which("gcc"), "it needs gcc")
    library = build_libraries() / "libneuralnetworks.so"
    subprocess.run(["gcc", "-Wall", "-Wextra", "-Werror", "repro.c", library, "-o", "repro"], cwd=folder, check=True)
    return folder / "repro"


def ran(program, device):
    with DriverService(load_profile(device.partition(":")[2] or None)) as service:
        return subprocess.run([program], env=service.environment, capture_output=True, text=True, timeout=60)


def on_googles_nnapi(folder, root):
    flags = ["--target=aarch64-linux-android29", "-ffreestanding", "-fPIC", "-fno-stack-protector"]
    (folder / "empty.c").touch()
    start = shipped("device") / "runner" / "start.c"
    zig("clang", *flags, "-isystem", COMPILER_HEADERS, "-c", "repro.c", "empty.c", start, cwd=folder)
    for library in ("libc.so", "libneuralnetworks.so"):
        zig("ld.lld", "-shared", "-soname", library, "empty.o", "-o", library, cwd=folder)
    link = ["-pie", "--unresolved-symbols=ignore-all", "-dynamic-linker", "/system/bin/linker64"]
    zig("ld.lld", *link, "start.o", "repro.o", "libc.so", "libneuralnetworks.so", "-o", "arm", cwd=folder)
    return subprocess.run(
        ["qemu-aarch64", "-L", root, folder / "arm", "nnapi-sample_sl"], capture_output=True, text=True
    )


@pytest.fixture(scope="module", params=["DEPTHWISE_CONV_2D", "TANH", "L2_POOL_2D"])
def flawed(request, tmp_path_factory):
    labels = {
        "DEPTHWISE_CONV_2D": "boundary/boundary_dtype=tf.uint8,op='DEPTHWISE_CONV_2D',shape=[1,9,9,4],stride=[2,2]",
        "TANH": "form/form_dtype=tf.float32,op='CONV_2D',shape=[1,5,6,8],then='TANH'",
        "L2_POOL_2D": "boundary/boundary_dtype=tf.float32,op='L2_POOL_2D',shape=[1,9,9,4],stride=[2,2]",
    }
    folder = reduced(tmp_path_factory.mktemp("repro"), labels[request.param], "virtual:flawed")
    assert f"ANEURALNETWORKS_{request.param}" in (folder / "report.md").read_text()
    assert "(`within_cts`: true)" not in (folder / "report.md").read_text()
    return folder


def test_it_fails_on_the_flawed_driver_and_passes_on_a_right_one(flawed):
    program = built(flawed)
    failed, passed = ran(program, "virtual:flawed"), ran(program, "virtual")
    assert (failed.returncode, passed.returncode, passed.stdout) == (1, 0, "PASSED\n")
    assert "FAILED" in failed.stdout


def test_it_passes_on_googles_nnapi(flawed):
    if not (root := os.environ.get("NNAPI_HARNESS_ANDROID_ROOT")):
        pytest.skip("NNAPI_HARNESS_ANDROID_ROOT does not name an Android root folder")
    assert on_googles_nnapi(flawed, root).stdout == "PASSED\n"


def test_a_steady_step_in_int8_weights_by_channel_at_feature_level_29(tmp_path):
    old = {"api_level": 29, "feature_level": 29}
    device = profile(tmp_path, {"ops": ["CONV_2D"], "effect": "offset", "amount": 1}, **old)
    folder = reduced(tmp_path, "boundary/boundary_dtype=tf.int8,op='CONV_2D',shape=[1,9,9,4]", device)
    report = (folder / "report.md").read_text()
    assert "input TENSOR_QUANT8_ASYMM " in report and report.count("scales along axis 0 (0.") >= 1
    program = built(folder)
    assert (ran(program, device).returncode, ran(program, profile(tmp_path, **old)).returncode) == (1, 0)


def test_the_report_says_why_there_is_none(tmp_path):
    (tmp_path / "m.tflite").write_bytes(models.loop().flatbuffer)
    (tmp_path / "defect.py").write_text("def tanh(op):\n    return 'crash' if op.name == 'TANH' else None\n")
    folder = reduced(tmp_path, tmp_path / "m.tflite", profile(tmp_path, {"python": "defect.py:tanh"}))
    assert not (folder / "repro.c").exists()
    assert "There is no `repro.c`: the case is not one NNAPI model" in (folder / "report.md").read_text()


def test_a_drivers_log_cannot_steer_a_terminal():
    assert _block(["\x1b[2Jgone"]) == ["", "    \\x1b[2Jgone", ""]
