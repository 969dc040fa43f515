import shutil
from collections import Counter
from types import SimpleNamespace

import pytest

from harness.cases.kind import family_of
from harness.errors import InputError
from harness.execute.selection import run_recipes, select
from harness.graph.model import Graph, Model
from harness.graph.tflite_writer import write_tflite
from harness.options import Selection
from tests.cases.samples import add_model, pack, tensor, zip_test


def labels(*inputs, **options):
    return [recipe.label for recipe in select(Selection(inputs=inputs, **options))]


def test_a_case_that_two_inputs_name_runs_once():
    assert labels("floor", "floor/*", labels("floor")[0]) == labels("floor")


def test_shards_share_out_every_case_once():
    shards = [labels("add", shard=(number, 3)) for number in (1, 2, 3)]
    assert sorted(label for shard in shards for label in shard) == sorted(labels("add"))


def test_smoke_takes_a_few_cases_of_every_family():
    counts = Counter(map(family_of, labels(smoke=True)))
    assert set(counts) == set(map(family_of, labels()))
    assert max(counts.values()) == 3


def test_dtype_keeps_the_cases_that_compute_in_it():
    assert labels("add", dtypes=("uint8",)) == [label for label in labels("add") if "dtype=tf.uint8" in label]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (("models/missing.tflite",), {}, "no such file"),
        (("add",), {"only": ("mul/*",)}, "no case"),
        (("add",), {"dtypes": ("float",)}, "not a type"),
        (("add",), {"shard": (0, 2)}, "no such shard"),
        (("add",), {"failed_from": "nowhere"}, "not a run folder"),
    ],
)
def test_a_selection_that_gives_nothing_is_an_error(inputs, options, message):
    with pytest.raises(InputError, match=message):
        labels(*inputs, **options)


def test_two_files_cannot_share_a_label(tmp_path):
    first = pack(tmp_path / "a.zip", zip_test())
    assert labels(str(first), str(first), str(tmp_path)) == ["t"]
    second = shutil.copy(first, tmp_path / "b.zip")
    for inputs in [(first, second), (tmp_path,)]:
        with pytest.raises(InputError, match=r"t: both .*a\.zip and .*b\.zip"):
            labels(*map(str, inputs))


def test_two_tests_of_one_archive_cannot_share_a_label(tmp_path):
    files = {f"{folder}/{name}": data for folder in "xy" for name, data in zip_test().items()}
    with pytest.raises(InputError, match="two cases have the label t"):
        labels(str(pack(tmp_path / "a.zip", files)))


@pytest.fixture
def two_models(tmp_path, monkeypatch):
    x = tensor("x", (1,), shape_signature=(-1,))
    add = add_model(shape=(1, 2), shape_signature=(-1, 2))
    pack(tmp_path, {"add.tflite": write_tflite(add), "x.tflite": write_tflite(Model([Graph([], [x], [x])]))})
    monkeypatch.chdir(tmp_path)
    return "add.tflite", "x.tflite"


def test_a_model_in_the_working_directory_does_not_pass_for_a_generated_case(two_models):
    assert [recipe.origin for recipe in select(Selection(inputs=(*two_models, ".")))] == ["./add.tflite", "./x.tflite"]


def test_a_shape_needs_only_one_input_that_uses_it(two_models):
    add, x, *_ = select(Selection(inputs=(*two_models, "floor"), shapes={"left": (5, 2), "x": (3,)}))
    assert [recipe.load().invocations[0].inputs[0].shape for recipe in (add, x)] == [(5, 2), (3,)]


def test_a_shape_that_nothing_uses_is_an_error(two_models):
    with pytest.raises(InputError, match=r"--shape y: no model .* Use one of: 'left', 'right', 'x'"):
        labels(*two_models, shapes={"x": (3,), "y": (3,)})
    with pytest.raises(InputError, match="--shape x: no INPUT is a model"):
        labels("floor", shapes={"x": (3,)})


def test_a_stored_run_with_an_unused_shape_still_gives_its_cases():
    info = SimpleNamespace(selection=Selection(inputs=("floor",), shapes={"x": (3,)}), directory="", random_version=1)
    assert [recipe.label for recipe in run_recipes(SimpleNamespace(info=info, case_digests=lambda: None))] == labels(
        "floor"
    )
