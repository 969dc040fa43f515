import os
import subprocess
import sys

import pytest

from harness.errors import InputError
from harness.generate import registry, suite
from harness.generate.registry import Each, family

PLUGIN = """
from harness.generate.builder import FLOAT_AND_QUANTIZED, Builder
from harness.generate.registry import family
from harness.graph.model import DType, Shape, Tensor


@family(shape=[(1, 7, 5, 3), (2, 9)], dtype=FLOAT_AND_QUANTIZED)
def relu_tanh(g: Builder, shape: Shape, dtype: DType) -> Tensor:
    return g.op("TANH", g.op("RELU", g.input(shape, dtype, span=(-4, 4))))
"""


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_families", registry.all_families())


def negate(g, n, m=1, k=1):
    return g.op("NEG", g.input((n, m, k)))


def labels(text):
    return [recipe.label for recipe in suite.recipes(text)]


def test_a_family_of_ones_own_is_selected_by_name_but_is_not_built_in():
    family(n=[1, 2])(negate)
    assert labels("negate") == labels("nega*") == ["negate/negate_n=1", "negate/negate_n=2"]
    assert "negate/negate_n=1" not in suite.builtin_labels()


def test_each_value_of_an_each_gets_every_pair():
    family(n=Each([1, 2]), m=[1, 2], k=[1, 2])(negate)
    assert len(labels("negate")) == 8


def test_more_values_leave_a_labels_meaning_alone():
    family(n=[2])(negate)
    before = suite.build("negate/negate_n=2")
    family(n=[5, 2], m=[3])(negate)
    after = suite.build("negate/negate_n=2")
    assert after.flatbuffer == before.flatbuffer
    assert (after.invocations[1].inputs[0] == before.invocations[1].inputs[0]).all()


def test_a_family_without_values_builds_labels_but_has_none():
    family()(negate)
    assert suite.build("negate/negate_n=3").graph.inputs[0].shape == (3, 1, 1)
    with pytest.raises(InputError, match="no labels of its own"):
        suite.recipes("negate")


@pytest.mark.parametrize(
    ("name", "grid", "fact"),
    [
        ("tanh", {"n": [1]}, "built-in family"),
        ("My-Op", {"n": [1]}, "cannot name a family"),
        ("mine", {"size": [1]}, "unknown key 'size' and lacks 'n'"),
        ("mine", {"n": 3}, "no list of values for 'n'"),
    ],
)
def test_a_bad_family_is_refused_where_it_is_defined(name, grid, fact):
    with pytest.raises(InputError, match=fact):
        family(name, **grid)(negate)


def test_an_installed_package_adds_families_and_is_loaded_only_when_needed(tmp_path):
    (tmp_path / "acme.py").write_text(PLUGIN)
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[nnapi_harness.families]\nacme = acme\n")
    script = (
        "import sys; from harness.generate import suite; suite.builtin_labels(); suite.recipes('add')[0].load();"
        "print('acme' in sys.modules, [len(r.load().graph.nodes) for r in suite.recipes('relu_tanh')])"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == "False [2, 2, 2, 2, 2, 2]", done.stderr
