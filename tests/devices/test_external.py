"""`--delegate external`, with a plug-in that these tests build."""

import json
import shutil
from pathlib import Path

import pytest

from harness.cases.execution import Plan
from harness.delegates import Delegate, check_settings, target_name
from harness.devices.adb import HOME
from harness.devices.build import runner_binary
from harness.devices.device import open_device
from harness.devices.runtime import tflite_library
from harness.errors import InputError
from harness.options import Backend
from tests.devices.models import NPU, chain, values
from tests.devices.tools import tool
from tests.support import cli


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """In two folders, so that only the harness can bring them together."""
    plugin, helper = (tmp_path_factory.mktemp(name) / f"lib{name}.so" for name in ("vendor", "helper"))
    here, tflite = Path(__file__).parent, tflite_library("x86_64")
    tool("gcc", "-shared", "-fPIC", here / "plugin_helper.c", "-Wl,-soname,libhelper.so", "-o", helper)
    tool("gcc", "-shared", "-fPIC", here / "plugin.c", helper, tflite, "-o", plugin)
    return plugin, helper


@pytest.fixture(scope="module")
def device():
    with open_device("virtual") as opened:
        yield opened


def external(*files, options=()):
    return Backend(delegate=Delegate.EXTERNAL, delegate_libraries=tuple(map(str, files)), delegate_options=options)


def test_the_plan_proves_what_the_delegate_took_and_its_options_reach_it(device, libraries):
    (taken,) = device.execute([chain("ADD", "COS")], external(*libraries, options=("take=a=b",)))
    (left,) = device.execute([chain("ADD")], external(*libraries, options=("take=nothing",)))
    assert (taken.plans, left.plans) == ({0: Plan(1, (1,))}, {0: Plan(0, (0,))})


def test_a_library_that_cannot_be_used_is_named_with_the_reason(device, libraries, tmp_path):
    plugin, helper = libraries
    (tmp_path / "text.so").write_text("text")
    (tmp_path / "cut.so").write_bytes(plugin.read_bytes()[:100])
    for backend, said in [
        (external(tmp_path / "absent.so"), "absent.so: no such file"),
        (external(tmp_path / "text.so"), "text.so: not a shared library"),
        (external(tmp_path / "cut.so"), "cut.so: it does not work on virtual"),
        (external(runner_binary("arm64-v8a")), "built for arm64-v8a, and the device is x86_64"),
        (external(helper), "libhelper.so: .*does not export tflite_plugin_create_delegate"),
        (external(plugin), "libvendor.so: .*libhelper.so: cannot open"),
        (external(plugin, helper, shutil.copy(helper, tmp_path)), "two libraries have this name"),
        (external(plugin, shutil.copy(helper, tmp_path / "a;b.so")), "Rename it"),
        (external(*libraries, options=("speed=9",)), "cannot be created with these options .*unknown option"),
    ]:
        with pytest.raises(InputError, match=said):
            device.require(backend)


@pytest.mark.parametrize(
    ("delegate", "files", "options", "said"),
    [
        ("external", [], [], "no library is named"),
        ("gpu", ["a.so"], [], "--delegate gpu does not take it"),
        ("external", ["a.so"], ["key"], "not KEY=VALUE"),
        ("external", ["a.so"], ["k=1", "k=2"], "given twice"),
    ],
)
def test_settings_that_do_not_suit_the_delegate_are_refused(delegate, files, options, said):
    with pytest.raises(InputError, match=said):
        check_settings(Delegate(delegate), files, options)


def test_each_library_and_each_set_of_options_is_a_target_of_its_own():
    def name(library, *options):
        return target_name(Delegate.EXTERNAL, [library], options)

    assert name("/x/libQnn.so", "b=2", "a=1") == name("/y/libQnn.so", "a=1", "b=2") == "delegate-external-Qnn+a=1+b=2"
    assert len({name("libA.so"), name("libB.so"), name("libA.so", "dir=/a"), name("libA.so", "dir=/b")}) == 4
    assert "/" not in name("libA.so", "dir=/a")


def test_a_run_names_the_library_and_its_digest(libraries, tmp_path):
    files = [word for file in libraries for word in ("--delegate-library", file)]
    label = "abs/abs_dtype=tf.float32,shape=[3,17]"
    result = cli("run", label, "--device", "virtual", "--delegate", "external", *files, "--out", "run", cwd=tmp_path)
    assert result.returncode == 0 and "delegate-external-vendor" in result.stdout
    (target,) = json.loads((tmp_path / "run/run.json").read_text())["targets"]
    assert target["driver"].startswith("libvendor.so ")


def test_over_adb_only_the_named_libraries_are_on_the_phone_and_they_outlast_other_batches(host, libraries):
    phone = host.add_phone()
    phone.shell(f"mkdir -p {HOME}/delegate; touch '{HOME}/delegate/old one.so'")
    with open_device(phone.tcp) as device:
        for backend in (external(*libraries), NPU, external(*libraries)):
            (execution,) = device.execute([chain("ADD")], backend)
            assert (execution.plans, values(execution)) == ({0: Plan(1, ())}, [[2, -4, 6]])
    assert phone.shell(f"ls {HOME}/delegate").split() == ["libhelper.so", "libvendor.so"]
