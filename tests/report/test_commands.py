import shlex

import pytest

from harness.cases.kind import CaseKind
from harness.judge.record import Night, RunInfo
from harness.options import Selection
from harness.report.commands import case_command, quote
from harness.report.summary import summarize
from tests.lists.runs import result, save_run


@pytest.mark.parametrize(
    ("selection", "origin", "words"),
    [
        (Selection(inputs=("models",), seed=7), "models/a.tflite", "models/a.tflite --seed 7"),
        (Selection(inputs=("a.tflite",), seed=7), "", "a.tflite --seed 7"),
        (Selection(inputs=("all.zip",)), "all.zip", "all.zip --only a.tflite"),
        (
            Selection(inputs=("models",), shapes={"x": (1, 2)}),
            "models/a.tflite",
            "models --only a.tflite --shape x=1,2",
        ),
        (Selection(failed_from="runs/1"), "models/a.tflite", "--failed-from runs/1 --only a.tflite"),
    ],
)
def test_a_case_is_repeated_with_the_seed_and_shapes_that_it_had(selection, origin, words):
    failure = result("a.tflite", "crash", origin=origin, kind=CaseKind.MODEL, seeded=True)
    assert shlex.split(case_command(RunInfo(started="", selection=selection), failure, []))[2:] == words.split()


def test_a_night_that_lost_results_is_resumed_by_its_config_from_anywhere(tmp_path):
    run = save_run(tmp_path, [result("a")], cases=2, directory="/lab", night=Night(name="n", config="lab.toml"))
    assert summarize(run).next_steps == {"Run the rest": "nnapi-harness lab --resume /lab/lab.toml"}


@pytest.mark.parametrize(
    ("word", "quoted"),
    [("tanh", "tanh"), ("a/b_shape=[7]", '"a/b_shape=[7]"'), (r"C:\runs\a", r'"C:\runs\a"'), ("$(a)", "'$(a)'")],
)
def test_on_windows_double_quotes_are_used_where_nothing_expands_in_them(monkeypatch, word, quoted):
    monkeypatch.setattr("sys.platform", "win32")
    assert quote(word) == quoted
