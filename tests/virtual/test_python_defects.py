import os
import sys
import textwrap

import pytest

from harness.devices.device import open_device
from harness.errors import InputError
from harness.virtual import profile_file
from harness.virtual.driver import Driver
from harness.virtual.model import Lifetime, Status
from harness.virtual.profile_file import load_profile
from harness.virtual.python_defects import BrokenDefect
from tests.devices import models
from tests.virtual.client import NPU, REFERENCE, Client, given, result, scalar
from tests.virtual.test_defects import add, chain, status_of


def write(folder, source, keys="", name="bugs.py:bug"):
    folder.mkdir(exist_ok=True)
    (folder / "bugs.py").write_text(source)
    (folder / "p.toml").write_text(f'[[defect]]\npython = "{name}"\n{keys}')
    return folder / "p.toml"


@pytest.fixture
def unchecked(monkeypatch):
    """Saves the process that tries the import."""
    monkeypatch.setattr(profile_file, "_check_imports", lambda *_: None)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def planted(tmp_path, unchecked):
    def plant(body, keys=""):
        source = "seen = []\ndef bug(op):\n" + textwrap.indent(body, "    ")
        client = Client(driver=Driver(load_profile(write(tmp_path, source, keys))))
        client.seen = sys.modules["_defects_0"].seen
        return client

    return plant


@pytest.mark.parametrize("change", ["values[...] *= 2", "values *= 2", "values = [8, 12]"])
def test_a_function_changes_outputs_on_the_accelerator_alone(planted, change):
    client = planted(f"op.outputs[0].{change}")
    assert add(client).tolist() == [8, 12]
    assert add(client, on=REFERENCE).tolist() == [4, 6]


def test_a_function_sees_the_operands_and_their_places_in_the_model(planted):
    client = planted("seen.append(op)")
    operands = [given([3, 5], "uint8", 0.5, 2), scalar(0), result("uint8", 1.0, 7), result("uint8", 1.0, 7)]
    client.run(operands, [("ADD", [0, 0, 1], [2]), ("RELU", [2], [3])])
    first, second = client.seen
    data, again, activation = first.inputs
    assert (first.name, data.values.tolist(), data.values.dtype, data.scale) == ("ADD", [3, 5], "uint8", 0.5)
    assert (data.model_input, data.constant, data.producer, data.consumers) == (True, False, None, ["ADD"])
    assert again is data
    assert (activation.values.shape, activation.values.dtype, activation.constant) == ((), "int32", True)
    middle = second.inputs[0]
    assert (middle.model_output, middle.producer, middle.consumers, middle.zero_point) == (True, "ADD", ["RELU"], 7)


def test_changing_an_output_leaves_the_input_that_it_was_a_view_of(planted):
    client = planted("if op.name == 'CAST': op.outputs[0].values[...] = 0")
    operands = [given([-4]), result(shape=(1,), lifetime=Lifetime.TEMPORARY), result(), result()]
    assert client.run(operands, [("ABS", [0], [1]), ("CAST", [1], [2]), ("SQRT", [1], [3])]) == [0, 2]


def test_a_function_may_name_an_effect(planted):
    assert status_of(lambda: add(planted("return 'crash'"))) is Status.CRASH
    assert add(planted("return 'unwritten'")) is None
    assert add(planted("return 'offset'", "amount = 1")).tolist() == [5, 7]
    assert add(planted("return op.name == 'ABS' and 'crash'")).tolist() == [4, 6]


def test_a_function_of_the_compile_stage_can_decline_or_die(planted):
    client = planted(
        "if op.name == 'ABS' and op.inputs[0].values.shape == (1,): return 'unsupported'", "stage='compile'"
    )
    assert client.build(*chain("ABS", "SQRT")) == [REFERENCE, NPU | REFERENCE]
    client = planted("return 'dead_object'", "stage = 'compile'")
    client.build(*chain("ABS"))
    assert status_of(client.compile) is Status.DEAD_OBJECT


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", r"bugs.py:3: bug raised ZeroDivisionError .* on ADD"),
        ("raise SystemExit", "raised SystemExit"),
        ("op.inputs[0].values[...] = 0", "read-only"),
        ("return 'crsh'", "returned 'crsh' on ADD.*one of scale"),
        ("return op.outputs[0].values", "returned array"),
        ("return 'unsupported'", 'stage = "compile"'),
        ("return 'scale'", "Add `amount`"),
    ],
)
def test_a_mistake_in_a_function_is_not_a_drivers_error(planted, body, message):
    with pytest.raises(BrokenDefect, match=message):
        add(planted(body))


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("", "other.py:bug", "defect 1: .*other.py: No such file"),
        ("", "bugs.py", "FILE.py:FUNCTION"),
        ("def bug(op)\n", "bugs.py:bug", "bugs.py:1: importing it raised SyntaxError"),
        ("\nimport no_such_module", "bugs.py:bug", "bugs.py:2: importing it raised ModuleNotFoundError"),
        ("def bugs(op): pass", "bugs.py:bug", "no function 'bug'.*It defines bugs"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_profile(tmp_path, source, name, message):
    with pytest.raises(InputError, match=message):
        load_profile(write(tmp_path, source, name=name))


def test_a_device_runs_the_function_with_the_callers_environment_and_stops_at_a_mistake(tmp_path, monkeypatch):
    monkeypatch.setenv("WRONG_IN", "ABS")
    source = "import os\ndef bug(op):\n    op.outputs[0].values *= {os.environ['WRONG_IN']: 2}[op.name]\n"
    with open_device(f"virtual:{write(tmp_path, source)}") as device:
        assert models.values(*device.execute([models.chain("ABS")], models.NPU)) == [[2, 4, 6]]
        with pytest.raises(InputError, match=r"bugs\.py:3: bug raised KeyError"):
            list(device.execute([models.chain("NEG")], models.NPU))


def test_the_version_follows_the_files_content_and_not_its_place(tmp_path, unchecked):
    def version(folder, source, name="bugs.py:bug"):
        return load_profile(write(tmp_path / folder, source, name=name)).driver_version

    absolute = f"{tmp_path}{os.sep}b{os.sep}bugs.py:bug"
    assert version("a", "bug = id") == version("b", "bug = id", absolute) != version("a", "bug = str")
