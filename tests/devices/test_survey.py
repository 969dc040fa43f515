import json

import pytest
from msgspec.structs import replace

from harness.devices import lock
from harness.devices.survey import RELAXED, Status, describe, survey
from harness.judge.record import Accelerator
from tests.support import cli


def test_devices_lists_each_one_with_its_accelerators_or_its_problem(host):
    host.add_phone()
    host.add_phone().set_properties({"ro.build.version.sdk": "25"})
    result = cli("devices", "--check", "--json")
    good, old = json.loads(result.stdout)["devices"]
    assert [found["name"] for found in good["info"]["accelerators"]] == ["virtual-npu", "nnapi-reference"]
    assert [check["ok"] for check in good["checks"]] == [True, True]
    assert (old["info"], result.returncode) == (None, 3) and "API 25" in old["problem"]


def test_a_phone_that_has_two_serials_is_not_held_by_the_survey_itself(host, monkeypatch):
    phone = host.add_phone()
    host.shell(f"adb connect {phone.serial.replace('127.0.0.1', 'localhost')}")
    monkeypatch.setattr(lock, "_PATIENCE_SECONDS", 0)
    assert [status.problem for status in survey()] == ["", ""]


def test_a_check_with_no_device_fails_and_says_how_to_attach_one(host):
    result = cli("devices", "--check")
    assert result.returncode == 3 and "No device is attached" in result.stderr


@pytest.mark.parametrize(
    ("profile", "line"),
    [
        ('arithmetic = "8-bit"', "ok virtual-npu: takes uint8, int8"),
        ('arithmetic = "relaxed"', "ok virtual-npu: takes floats only relaxed to fp16, uint8, int8. `run` tests it as"),
        ("api_level = 27", "ok auto: takes float32"),
        ('[[defect]]\nops = ["ADD", "MUL"]\neffect = "unsupported"', "ok virtual-npu: takes float32, uint8, int8"),
        ('[[defect]]\nops = ["*"]\neffect = "unsupported"', "FAILED virtual-npu: takes nothing"),
        ('[[defect]]\nops = ["ADD"]\neffect = "nan"', "FAILED virtual-npu: ADD of float32: gave [nan"),
        ('[[defect]]\nops = ["ADD"]\neffect = "crash"', "FAILED virtual-npu: ADD of float32: crashed in invoke"),
    ],
)
def test_a_check_says_what_is_taken_and_fails_on_a_fault(profile, line, tmp_path):
    (tmp_path / "profile.toml").write_text(profile)
    (status,) = survey(f"virtual:{tmp_path / 'profile.toml'}", check=True)
    assert line in "\n".join(describe(status))


def test_an_accelerator_that_takes_nothing_is_no_failure_beside_one_that_takes_something():
    (status,) = survey("virtual:mixed", check=True)
    assert all(check.ok for check in status.checks)
    assert [check.takes[:1] for check in status.checks[:4]] == [("float32",), ("uint8",), (RELAXED,), ()]


def test_a_feature_level_is_shown_by_its_number_and_a_code_that_names_none_as_it_is():
    (status,) = survey("virtual")
    accelerators = tuple(Accelerator("npu", feature_level=code) for code in (27, 31, 1_000_006, 1000))
    _, _, *lines = describe(Status(status.spec, replace(status.info, accelerators=accelerators)))
    assert [line.split(", ")[1].removeprefix("feature level ") for line in lines] == ["1", "5", "6", "code 1000"]
