"""What the manual of 0.2.0 shows keeps working, and `harness.api` has every command."""

import pkgutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from harness import api
from harness.cli.app import app
from tests.support import cli, profile

NAMES_IN_0_2_0 = {
    "analysis.findings": "analyze_run analyze_folders analyze_models",
    "analysis.simplify": "simplify",
    "api": "run resume select Backend Policy Selection Progress Run Result HarnessError InputError LabError",
    "devices.device": "open_device",
    "devices.survey": "survey",
    "execute.folder": "Run",
    "export.module": "export",
    "generate": "suite layers",
    "generate.builder": "FLOAT_AND_QUANTIZED Builder",
    "generate.random_graphs": "random_labels",
    "generate.registry": "family",
    "generate.suite": "recipes build builtin_labels",
    "generate.write": "write_tests",
    "graph.isomorphism": "isomorphic",
    "graph.loading": "load_model",
    "graph.matching": "find_matches",
    "graph.model": "DType Shape Tensor",
    "graph.patterns": "parse_pattern",
    "judge.record": "Backend",
    "lab.night": "run_lab",
    "lists.update": "plan_update",
    "report.compare": "compare",
    "report.reductions": "reduce reduce_run",
    "report.rewrite": "report",
}

PROGRAMS_IN_0_2_0 = """
from pathlib import Path
import sys

from harness import api
from harness.devices.device import open_device
from harness.execute.folder import Run
from harness.generate import suite
from harness.generate.builder import FLOAT_AND_QUANTIZED, Builder
from harness.generate.random_graphs import random_labels
from harness.generate.registry import family
from harness.generate.suite import builtin_labels, recipes
from harness.graph.loading import load_model
from harness.graph.matching import find_matches
from harness.graph.model import DType, Shape, Tensor
from harness.graph.patterns import parse_pattern
from harness.judge.record import Backend
from harness.lists.update import plan_update
from harness.report.reductions import reduce, reduce_run

cases = [recipe.load() for recipe in recipes("tanh/*float32*")]
with open_device("virtual") as device:
    for execution in device.execute(cases, Backend(accelerator="virtual-npu")):
        assert execution.ending and execution.plans

assert len([suite.build(label) for label in random_labels(3, seed=7)]) == 3

Path("model.tflite").write_bytes(cases[0].flatbuffer)
(match,) = find_matches(parse_pattern("node:TANH"), load_model("model.tflite"))
print(match["node"].options, match.used_outside("node"))

run = api.run("model.tflite", device=sys.argv[1], out="runs/first", policy=api.Policy(probe_seconds=0))
assert [(result.case, result.outcome) for result in run.results() if result.red] == [("model.tflite", "mismatch")]
found = reduce("model.tflite", device=sys.argv[1], out="bug")
assert list(found.ops) == ["TANH"] and found.blame
assert reduce_run("runs/first", out="bugs", new_only=True, seconds=600).reductions

update = plan_update([Run.open("runs/first")], Path("manifests"), suite=builtin_labels())
update.apply()
assert list(Path("manifests").rglob("known_failures.txt"))


@family(shape=[(1, 7, 5, 3), (2, 9)], dtype=FLOAT_AND_QUANTIZED)
def relu_tanh(g: Builder, shape: Shape, dtype: DType) -> Tensor:
    return g.op("TANH", g.op("RELU", g.input(shape, dtype, span=(-4, 4))))
"""


@pytest.mark.parametrize("module", NAMES_IN_0_2_0)
def test_the_names_of_0_2_0_still_import(module):
    for name in NAMES_IN_0_2_0[module].split():
        assert pkgutil.resolve_name(f"harness.{module}.{name}")


def test_the_programs_of_0_2_0_still_run(tmp_path):
    device = profile(tmp_path, {"ops": ["TANH"], "effect": "scale", "amount": 1.5})
    done = subprocess.run(
        [sys.executable, "-c", PROGRAMS_IN_0_2_0, device], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_every_command_is_a_function():
    assert all(callable(getattr(api, command.name)) for command in app.registered_commands)


def test_the_api_loads_no_heavy_library_until_it_is_used():
    code = "import sys, harness.api; print(*{'numpy', 'jinja2', 'rich', 'adbutils'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_results_have_the_types_that_the_api_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = api.Run.open(Path(__file__).with_name("stored") / "format-1/run")
    assert isinstance(api.generate("floor/*float32*", out="tests"), api.Written)
    model = next(Path("tests").rglob("*.bin"))
    assert isinstance(api.inspect(model), api.Inspection) and api.inspect(model, match="FLOOR").matches
    assert isinstance(api.compare(run, run), api.Comparison)
    assert api.update(run, dry_run=True).changes and not Path("manifests").exists()
    assert isinstance(api.update(run), api.Update) and not api.update(run).changes
    assert all(isinstance(getattr(api, name), type) for name in api._RESULT_TYPES)


def test_version_prints_the_release():
    assert cli("--version").stdout == f"nnapi-harness {version('nnapi-harness')}\n"
