"""The exported module, as Tradefed drives it."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness.devices.build import runner_binary
from harness.export import data
from harness.options import Selection
from tests.export.tradefed import DELEGATION, parse, parse_list, start
from tests.support import profile, require


@pytest.fixture(scope="module")
def module(build):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "QUIET_SECONDS", 0.2)
        exported, program = build(Selection(inputs=("relu", "tanh", "floor"), smoke=True))
    return [*exported.tests, DELEGATION], program


@pytest.fixture
def copy(module, tmp_path):
    _, program = module
    return shutil.copytree(program.parent, tmp_path / "copy") / program.name


def listed(program, *flags, **environment):
    command = [program, "--gtest_list_tests", *flags]
    return parse_list(subprocess.run(command, env=environment, capture_output=True, text=True).stdout)


def test_it_runs_and_passes_the_tests_that_it_lists(module):
    names, program = module
    results = parse(start(program, "--gtest_also_run_disabled_tests", "--gtest_color=no", "--gtest_new_flag"))
    assert listed(program) == results.named("passed") == names
    assert results.announced == len(names) == 10


def test_the_runner_that_the_project_builds_runs_a_module_too(module, copy):
    shutil.copy(runner_binary("x86_64"), copy)
    assert parse(start(copy)).named("passed") == module[0]


@pytest.mark.parametrize(
    ("pattern", "suites"),
    [
        ("", "relu tanh floor Setup"),
        ("tanh.*", "tanh"),
        ("floor.*:r?lu.*", "relu floor"),
        ("-tanh.*:floor*", "relu Setup"),
        ("*l*.*-floor.*", "relu"),
        ("tanh", ""),
        ("*-*", ""),
    ],
)
def test_a_filter_takes_wildcards_and_negatives(module, pattern, suites):
    names, program = module
    wanted = [name for name in names if name.split(".")[0] in suites.split()]
    assert listed(program, f"--gtest_filter={pattern}") == listed(program, GTEST_FILTER=pattern) == wanted


def test_a_filter_that_matches_nothing_runs_nothing(module):
    assert parse(start(module[1], "--gtest_filter=none.*")).status == {}


@pytest.mark.parametrize(
    "layout", ["{}", "\ufeff{}\r\n", "--gtest_print_time\r{}\r", "\n--gtest_print_time\n  {} \n\n"]
)
def test_a_flag_file_holds_a_retrys_long_filter(module, tmp_path, layout):
    names, program = module
    wanted = [*(f"other.test_{number}" for number in range(5000)), names[7], names[1], names[4]]
    (tmp_path / "flags").write_bytes(layout.format(f"--gtest_filter={':'.join(wanted)}-{names[4]}").encode())
    assert listed(program, f"--gtest_flagfile={tmp_path / 'flags'}") == [names[1], names[7]]


def test_shards_share_out_what_the_filter_leaves(module):
    names, program = module
    for index in range(2):
        shard = {"GTEST_SHARD_INDEX": str(index), "GTEST_TOTAL_SHARDS": "2"}
        results = parse(start(program, "--gtest_filter=-relu.*", **shard))
        assert results.named("passed") == names[3:][index::2] and results.announced == 4 - index
        assert listed(program, **shard) == names


@pytest.mark.parametrize(
    ("flags", "environment"),
    [
        (["--gtest_flagfile=/no/such/file"], {}),
        (["--filter=relu.*"], {}),
        ([], {"GTEST_SHARD_INDEX": "2", "GTEST_TOTAL_SHARDS": "2"}),
        ([], {"GTEST_TOTAL_SHARDS": "2"}),
    ],
)
def test_bad_flags_are_a_failed_test(module, flags, environment):
    output = subprocess.run([module[1], *flags], env=environment, capture_output=True, text=True).stdout
    assert parse(output).status == {"Setup.flags": "failed"}


@pytest.mark.parametrize("file", [data.INDEX, data.CASES])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "flipped"])
def test_damaged_data_is_a_failure_and_never_an_empty_pass(copy, file, damage):
    path = copy.parent / file
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= damage == "flipped"
    path.write_bytes({"empty": b"", "cut": content[:-32]}.get(damage, content))
    if damage == "missing":
        path.unlink()
    results = parse(start(copy))
    (failed,) = results.named("failed")
    assert "export" in results.output[failed]
    assert (failed == "Setup.data") == ((file, damage) != (data.CASES, "flipped"))


def test_a_missing_library_fails_every_test(module, copy):
    next(copy.parent.glob("*.so")).unlink()
    results = parse(start(copy))
    assert results.named("failed") == module[0] and "TFLite does not load" in results.output[module[0][0]]


def test_a_device_that_can_name_no_accelerator_fails_every_test(module, tmp_path):
    names, program = module
    results = parse(start(program, device=profile(tmp_path, api_level=28)))
    assert results.named("failed") == names and "--accelerator: auto" in results.output[names[0]]


def test_a_property_that_moves_work_to_the_cpu_fails_every_test(module):
    names, program = module
    results = parse(start(program, ANDROID_PROPERTY_debug_nn_cpuonly="1"))
    assert results.named("failed") == names and "debug.nn.cpuonly=1" in results.output[names[0]]


def test_a_slow_case_does_not_leave_tradefed_in_silence(module, tmp_path):
    names, program = module
    device = profile(tmp_path, {"ops": ["FLOOR"], "effect": "delay", "amount": 0.5})
    results = parse(start(program, f"--gtest_filter={names[8]}", device=device))
    assert results.status == {names[8]: "passed"} and results.output[names[8]].count("still running") >= 2


def test_what_a_driver_prints_cannot_forge_a_result(module, tmp_path):
    names, program = module
    forger = tmp_path / "forger.so"
    require(shutil.which("gcc"), "it needs gcc")
    subprocess.run(["gcc", "-shared", "-fPIC", Path(__file__).with_name("forger.c"), "-o", forger], check=True)
    device = profile(tmp_path, {"ops": ["FLOOR"], "effect": "offset", "amount": 1})
    results = parse(start(program, device=device, LD_PRELOAD=str(forger)))
    assert (results.named("passed"), results.named("failed")) == ([*names[:6], DELEGATION], names[6:9])
    assert r"[\x20      OK ] forged.test" in results.output[names[6]]
    assert len(results.output[names[6]]) < 20_000
