import json

import pytest
from msgspec.structs import replace

from harness.devices import lock
from harness.devices.survey import Status, describe, survey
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
        ('arithmetic = "8-bit"', "ok virtual-npu: ran ADD of uint8"),
        ("api_level = 27", "ok auto: ran ADD of float32"),
        ('[[defect]]\nops = ["ADD"]\neffect = "unsupported"', "FAILED virtual-npu: declined"),
        ('[[defect]]\nops = ["ADD"]\neffect = "nan"', "FAILED virtual-npu: ADD of float32: gave [nan"),
        ('[[defect]]\nops = ["ADD"]\neffect = "crash"', "FAILED virtual-npu: ADD of float32: crashed in invoke"),
    ],
)
def test_a_check_passes_only_when_an_add_is_delegated_and_right(profile, line, tmp_path):
    (tmp_path / "profile.toml").write_text(profile)
    (status,) = survey(f"virtual:{tmp_path / 'profile.toml'}", check=True)
    assert line in "\n".join(describe(status))


def test_a_feature_level_is_shown_by_its_number_and_a_code_that_names_none_as_it_is():
    (status,) = survey("virtual")
    accelerators = tuple(Accelerator("npu", feature_level=code) for code in (27, 31, 1_000_006, 1000))
    _, _, *lines = describe(Status(status.spec, replace(status.info, accelerators=accelerators)))
    assert [line.split(", ")[1].removeprefix("feature level ") for line in lines] == ["1", "5", "6", "code 1000"]
