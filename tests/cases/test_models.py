import numpy as np
import pytest

from harness.errors import InputError
from harness.graph.model import DType
from harness.graph.tflite_writer import write_tflite
from harness.judge import reference
from tests.cases.samples import add_model, labels, listed, lists, load, pack

PAIR = np.float32([1, 2])


def model_file(tmp_path, model=None, **arrays):
    if arrays:
        np.savez(tmp_path / "m.npz", **arrays)
    return pack(tmp_path, {"m.tflite": write_tflite(model or add_model())}) / "m.tflite"


def test_labels_are_relative_and_fit_on_a_list_line(tmp_path):
    model = write_tflite(add_model())
    pack(tmp_path, {"my nets/#1*é.any": model, "top.bin": model, ".hidden/x.tflite": model, "README": "text"})
    assert labels(tmp_path) == ["top.bin", "my%20nets/%231%2Aé.any"]
    assert labels(tmp_path / "top.bin") == ["top.bin"]


def test_a_corrupt_model_costs_one_case_of_a_folder(tmp_path):
    pack(tmp_path, {"bad.tflite": "version https://git-lfs", "cut.bin": write_tflite(add_model())[:40]})
    model_file(tmp_path)
    *broken, good = listed(tmp_path)
    assert (len(broken), good.load().seeded) == (2, True)
    for recipe in broken:
        with pytest.raises(InputError, match=recipe.label):
            recipe.load()
        with pytest.raises(InputError, match=recipe.label):
            listed(tmp_path / recipe.label)


@pytest.mark.parametrize("names", [("left", "right"), ("a:0", "b"), ("arr_0", "arr_1")])
def test_npz_inputs_go_by_any_name_and_take_the_models_type(tmp_path, names):
    case = load(model_file(tmp_path, **{names[1]: np.array([3, 4]), names[0]: np.array([1.5, 2], ">f8")}))
    (invocation,) = case.invocations
    assert (lists(invocation.inputs), case.seeded) == ([[1.5, 2], [3, 4]], False)
    assert {array.dtype for array in invocation.inputs} == {np.dtype(np.float32)}


@pytest.mark.parametrize("stored", [(5, 1, 2), (5, 2)])
def test_an_array_with_a_leading_axis_holds_samples_and_the_others_are_shared(tmp_path, stored):
    left = np.arange(10).reshape(stored)
    case = load(model_file(tmp_path, add_model(shape=(1, 2)), left=left, right=PAIR[None]))
    assert list(map(lists, case.samples)) == [[[[2 * n, 2 * n + 1]], [PAIR.tolist()]] for n in range(5)]


def test_npz_strings_become_bytes(tmp_path):
    path = model_file(tmp_path, add_model(DType.STRING, ()), left=np.array("é"), right=np.array(b"x"))
    assert lists(load(path).invocations[0].inputs) == ["é".encode(), b"x"]


@pytest.mark.parametrize(
    ("dtype", "arrays", "error"),
    [
        ("float32", {"left": PAIR}, "input 'right' is missing"),
        ("float32", {"left": PAIR, "right": PAIR, "extra": PAIR}, "'extra' is not an input.*'left', 'right'"),
        ("float32", {"left": PAIR, "a": PAIR}, "under two names"),
        ("float32", {"left": PAIR[:, None], "right": PAIR}, r"shape \[2, 1\], but the model declares \[2\]"),
        ("float32", {"left": np.ones((3, 2)), "right": np.ones((4, 2))}, "3 and 4 samples"),
        ("float32", {"left": np.ones((0, 2)), "right": PAIR}, "holds 0 samples"),
        ("float32", {"left": np.ones((2, 3)).T, "right": PAIR}, "Fortran order"),
        ("float32", {"left": PAIR.astype(object), "right": PAIR}, "pickled objects"),
        ("float32", {"left": np.array([1e300, 0]), "right": PAIR}, "holds float64 values"),
        ("int8", {"left": PAIR, "right": PAIR}, "holds float32 values"),
        ("int8", {"left": np.array([1, 200]), "right": PAIR}, "holds int64 values"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, dtype, arrays, error):
    with pytest.raises(InputError, match=error):
        listed(model_file(tmp_path, add_model(dtype), **arrays))


def test_shapes_set_dynamic_sizes(tmp_path):
    path = model_file(tmp_path, add_model(shape=(1, 2), shape_signature=(-1, 2)))
    assert [a.shape for a in load(path, shapes={"left": (5, 2)}).invocations[1].inputs] == [(5, 2), (1, 2)]
    for shapes, error in [
        ({"left": (5, 3)}, r"declares \[-1, 2\], where only -1 may change"),
        ({"left": (5,)}, "declares"),
        ({"left": (10**12, 2)}, "more than the limit"),
    ]:
        with pytest.raises(InputError, match=error):
            load(path, shapes=shapes)


def test_each_signature_is_a_case(data):
    add, sub = (recipe.load() for recipe in listed(data / "models/litert/multi_signatures.bin"))
    assert (add.label, sub.label) == ("multi_signatures.bin@add", "multi_signatures.bin@sub")
    assert [case.graph.nodes[0].op for case in (add, sub)] == ["ADD", "SUB"]


@pytest.mark.parametrize(("folder", "count"), [("models", 24), ("real-faults", 9), ("int16-goldens", 12)])
def test_every_public_model_loads_and_runs(data, folder, count):
    recipes = listed(data / folder)
    assert len(recipes) == count
    for recipe in recipes:
        if recipe.label.endswith("with_metadata.bin"):
            with pytest.raises(InputError, match="only the custom operator NPU_OP"):
                recipe.load()
            continue
        case = recipe.load()
        assert case.seeded != (data / folder / case.label).with_suffix(".npz").exists()
        assert len(reference.outputs(case)) == len(case.invocations)
