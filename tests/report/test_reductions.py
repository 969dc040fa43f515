import json
import shlex
import shutil

import pytest

from harness import api
from harness.errors import InputError
from harness.execute.selection import select
from harness.options import Selection
from harness.report.reductions import reduce, reduce_run
from tests.reduce.planted import device_spec, save
from tests.support import cli


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One finding, and three failures of two other causes. Its inputs are gone."""
    home = tmp_path_factory.mktemp("run")
    texts = ["a=SIN(x) b=EXP(a)"] * 8 + ["a=SIN(x) b=NEG(a)"] * 30 + ["a=MUL(x,y) b=NEG(a)"]
    for number, text in enumerate([*texts, "a=NEG(x) b=ELU(a)", "a=ELU(x) b=SIN(a)"]):
        save(home / "models" / f"{number}.tflite", text)
    run = api.run(home / "models", device=device_spec(home), out=home / "run", policy=api.Policy(probe_seconds=0))
    shutil.rmtree(home / "models")
    return run


def test_the_command_writes_a_report_whose_command_fails_again(tmp_path):
    model = save(tmp_path / "secret model.tflite", "secret=SIN(x) b=EXP(secret) c=NEG(b)")
    done = cli("reduce", model, "--device", device_spec(tmp_path), "--out", "bug report", "--json", cwd=tmp_path)
    found = json.loads(done.stdout)
    assert done.returncode == 0
    assert [found[key] for key in ("ops", "nodes", "outcome", "blame")] == [["EXP"], [1], "mismatch", "driver"]
    report = (tmp_path / "bug report" / "report.md").read_text()
    assert all(text in report for text in ("not a phone", "Driver version", "expected: ", "None of the original's"))
    assert not any(b"secret" in file.read_bytes() for file in (tmp_path / "bug report").iterdir())
    (command,) = [line for line in report.splitlines() if line.startswith("    nnapi-harness ")]
    again = cli(*shlex.split(command)[1:], "--json", cwd=tmp_path)
    assert json.loads(again.stdout)["targets"][0]["outcomes"] == {"mismatch": 1}


def test_a_model_in_the_working_directory_is_not_taken_for_a_generated_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "lr=3.tflite", "secret=EXP(x)")
    found = reduce("lr=3.tflite", device=device_spec(tmp_path), out="out")
    assert (found.generated, found.private) == (False, ())
    assert b"secret" not in select(Selection.of(["out/case.zip"]))[0].load().flatbuffer


def test_a_generated_case_keeps_its_data(tmp_path):
    assert reduce("exp/exp_dtype=tf.float32,shape=[2,3]", device=device_spec(tmp_path), out=tmp_path / "out").generated


def test_a_case_that_does_not_fail_says_so_and_writes_nothing(tmp_path):
    done = cli("reduce", save(tmp_path / "m.tflite", "a=NEG(x)"), "--device", "virtual", "--out", tmp_path / "out")
    assert done.returncode == 1 and "it does not fail in 20 attempts" in done.stdout
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("out", [".", "m.tflite", "m.tflite/below"])
def test_nobodys_files_are_overwritten(tmp_path, out):
    with pytest.raises(InputError, match="new or empty folder"):
        reduce(save(tmp_path / "m.tflite", "a=EXP(x)"), device="virtual", out=tmp_path / out)


def test_an_input_of_several_cases_asks_for_one(tmp_path):
    with pytest.raises(InputError, match="Pick one with --only"):
        reduce("tanh", device="virtual", out=tmp_path)


def test_a_run_gives_one_reduction_for_each_cause_from_its_own_evidence(run, tmp_path):
    done = reduce_run(run.path, out=tmp_path)
    assert sorted(each.ops for each in done.reductions) == [("ELU",), ("EXP",), ("MUL",)]
    assert sorted(map(str, tmp_path.iterdir())) == [each.folder for each in done.reductions]
    assert all("reduces to the same as" in each.message for each in done.skipped)


def test_what_the_time_budget_leaves_is_named(run, tmp_path):
    done = reduce_run(run, out=tmp_path, new_only=True, seconds=0)
    assert not done.reductions and {each.message for each in done.skipped} == {"time ran out"}


def test_a_failure_that_has_gone_is_named(run, tmp_path):
    (skipped,) = reduce_run(run, out=tmp_path, device="virtual", only=["0.tflite"]).skipped
    assert "does not fail with mismatch" in skipped.message
