import random
from importlib.util import find_spec

import numpy as np
import pytest

from harness.cases.case import Recipe
from harness.cases.kind import family_of
from harness.errors import InputError
from harness.generate import suite, tensorflow_models
from harness.generate.tensorflow_models import convert
from harness.generate.write import Via, for_tensorflow, write_tests
from harness.judge import reference
from harness.judge.node_bounds import Criteria
from harness.judge.prepare import prepare
from tests.cases.samples import listed, load
from tests.support import require


@pytest.fixture
def tf():
    require(find_spec("tensorflow"), "the tensorflow extra is not installed")
    import tensorflow

    return tensorflow


@pytest.fixture(scope="module")
def families(data):
    texts = [(data / "aosp-2019" / name).read_text() for name in ("test_manifest.txt", "not_supported.txt")]
    found = {}
    for line in "\n".join(texts).split():
        label = line.removeprefix("DISABLED_")
        found.setdefault(family_of(label), []).append(label)
    return found


def test_the_direct_builders_compute_what_tensorflow_computes(tf, families):
    from harness.generate.tensorflow_cases import eager_outputs

    assert len(families) == 32
    for labels in families.values():
        for label in random.Random(0).sample(labels, min(len(labels), 25)):
            for (ours,), (theirs,) in zip(reference.outputs(suite.build(label)), eager_outputs(label), strict=True):
                if ours.dtype.kind == "f":
                    floor = 1e-6 * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
                    np.testing.assert_allclose(ours, theirs, 1e-5, floor, err_msg=label, strict=True)
                else:
                    np.testing.assert_array_equal(ours, theirs, label, strict=True)


def test_converted_cases_agree_with_tensorflow_and_nothing_is_logged(tf, families, tmp_path, capfd):
    labels = [families[name][-1] for name in ("concat", "conv", "lstm", "mean", "strided_slice", "sub")]
    capfd.readouterr()
    written = write_tests([suite.recipes(label)[0] for label in labels], tmp_path, via=Via.TENSORFLOW)
    assert (written.cases, written.left_out, capfd.readouterr()) == (6, {}, ("", ""))
    for recipe in listed(tmp_path):
        case = recipe.load()
        assert "min_runtime_version" in case.model.metadata
        assert all(invocation.expected for invocation in case.invocations)
        prepare(Criteria(), case)


def test_saved_models_and_keras_files_are_inputs(tf, tmp_path):
    import keras

    model = keras.Sequential([keras.Input((3,), name="x"), keras.layers.Dense(2)])
    model.save(tmp_path / "dense.keras")
    model.export(tmp_path / "saved", verbose=False)
    x = np.float32([[1, 2, 3], [4, 5, 6]])
    for name in ("dense", "saved"):
        np.savez(tmp_path / f"{name}.npz", x)
    cases = [recipe.load() for recipe in listed(tmp_path, convert=convert)]
    assert {case.label.partition("@")[0] for case in cases} == {"dense.keras", "saved"}
    for case in cases:
        np.testing.assert_allclose(reference.outputs(case)[0][0], model(x), atol=1e-5)


def test_code_in_a_keras_file_is_not_run(tf, tmp_path):
    import keras

    keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda x: x + 1)]).save(tmp_path / "code.keras")
    with pytest.raises(InputError, match=r"code\.keras: TensorFlow cannot convert it.*Lambda"):
        load(tmp_path / "code.keras", convert=convert)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorflow_models, "find_spec", lambda name: None)
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(InputError, match=r"nnapi-harness\[tensorflow\]"):
        listed(tmp_path, convert=convert)
    with pytest.raises(InputError, match=r"nnapi-harness\[tensorflow\]"):
        write_tests([], tmp_path, via=Via.TENSORFLOW)


def test_only_aosp_labels_go_through_tensorflow(families):
    model, aosp = Recipe("model.tflite", None, ""), suite.recipes(families["add"][0])
    assert [recipe.label for recipe in for_tensorflow([model, *aosp])] == [aosp[0].label]
    with pytest.raises(InputError, match="none of these cases has an AOSP label"):
        for_tensorflow([model])
