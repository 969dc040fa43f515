import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from typer.testing import CliRunner

from harness.cases.layout import Layout
from harness.cli.app import app
from harness.generate import suite
from harness.generate.write import write_tests
from harness.judge import reference
from tests.cases.samples import SCRIPT, labels, listed, load, pack, zip_test


@pytest.mark.parametrize("layout", Layout)
def test_written_cases_hold_their_labels_inputs_and_the_references_outputs(tmp_path, layout):
    recipes = suite.recipes("*")[::61]
    steps = []
    written = write_tests(recipes, tmp_path / "a.zip", layout, advance=lambda: steps.append(1))
    assert (written.cases, written.left_out, len(steps)) == (len(recipes), {}, len(recipes))
    for ours, theirs in zip(listed(tmp_path / "a.zip"), recipes, strict=True):
        case, original = ours.load(), theirs.load()
        assert case.label == original.label
        assert layout is Layout.CURRENT or case.flatbuffer == original.flatbuffer
        np.testing.assert_equal(reference.inputs_of(case), reference.inputs_of(original))
        expected = [[e.values.reshape(e.shape) for e in each.expected.values()] for each in case.invocations]
        np.testing.assert_equal(expected, reference.outputs(original))
        np.testing.assert_equal(expected, reference.outputs(case))


def test_the_current_layout_gives_a_model_the_signature_that_upstream_needs(tmp_path):
    write_tests(suite.recipes("floor")[:1], tmp_path, Layout.CURRENT)
    assert list(Interpreter(model_content=load(tmp_path).flatbuffer).get_signature_list()) == ["serving_default"]


def test_a_zip_test_keeps_its_own_expected_values(tmp_path):
    write_tests(listed(pack(tmp_path / "a.zip", zip_test(SCRIPT.replace("4,6", "9,9")))), tmp_path / "out")
    assert load(tmp_path / "out").invocations[0].expected[0].values.tolist() == [9, 9]


def test_the_command_names_what_it_left_out(tmp_path):
    models = pack(tmp_path / "models", {"good.tflite": zip_test()["t.bin"], "bad.tflite": "text"})
    result = CliRunner().invoke(app, ["generate", str(models), "--out", str(tmp_path / "a.tar"), "--json"])
    report = json.loads(result.stdout)
    assert (result.exit_code, report["cases"], list(report["left_out"])) == (1, 1, ["bad.tflite"])
    assert labels(tmp_path / "a.tar") == ["good.tflite"]


def test_the_command_writes_a_family(tmp_path):
    result = CliRunner().invoke(app, ["generate", "floor", "--out", str(tmp_path), "--format", "current"])
    assert result.exit_code == 0
    assert (tmp_path / "manifest.txt").read_text().split() == [recipe.label for recipe in suite.recipes("floor")]
