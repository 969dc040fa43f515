import os
import pickle
import threading
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cases.manifest import LIST_WORDS, format_line, parse_manifest
from harness.errors import InputError
from harness.judge.node_bounds import Criteria
from harness.judge.outcome import Outcome
from harness.judge.prepare import prepare
from tests.cases.samples import labels, listed, lists, load, pack, zip_test

FAMILY = [f"fam/fam_n={n}" for n in range(3)]


def manifest(tmp_path, text):
    return pack(tmp_path, {"list.txt": text}) / "list.txt"


def test_a_manifest_reads_as_people_save_it(tmp_path):
    text = "\ufeff# note\r\n\r\n  fam/fam_n=1  # why\r\nfam/fam_n=1\r\n\tfam/fam_n=0 mismatch error=0.5"
    assert labels(manifest(tmp_path, text)) == [FAMILY[1], FAMILY[0]]


def test_every_outcome_may_follow_a_label():
    assert {*Outcome, "flaky"} == LIST_WORDS


def test_disabled_lines_take_cases_out_of_other_lines(tmp_path):
    path = manifest(tmp_path, "fam\nDISABLED_fam/fam_n=0\nfam/*")
    assert labels(path) == FAMILY[1:]
    assert labels(path, include_disabled=True) == FAMILY
    assert labels(manifest(tmp_path, "DISABLED_*n=1\nfam")) == FAMILY[::2]
    with pytest.raises(InputError, match=r"DISABLED_.*--include-disabled"):
        labels(manifest(tmp_path, "fam/*\nDISABLED_fam"))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("fam\n\nfan", "list.txt:3: fan: no such family"),
        ("fam fam", "list.txt:1: cannot read 'fam fam'"),
        ("DISABLED_", "list.txt:1: cannot read"),
        ("", "holds no cases"),
        ("\n" * 1_000_001, "limit of 1,000,000 lines"),
        ("a " * 6000, "list.txt:1: longer than the limit"),
        ("fam".encode("utf-16"), "Save the file as UTF-8"),
        ("fam\n# café".encode("latin-1"), "list.txt:2: not UTF-8"),
        (b"\x08\x07\x00onnx", "no TFL3 identifier"),
    ],
    ids=range(9),
)
def test_a_bad_manifest_is_refused_at_once(tmp_path, text, error):
    with pytest.raises(InputError, match=error):
        listed(manifest(tmp_path, text))


@given(st.text("ab/=#* \n\r\0", max_size=20))
def test_any_manifest_is_read_or_refused(text):
    with suppress(InputError):
        for line in parse_manifest(text.encode(), "m"):
            (again,) = parse_manifest(format_line(line.stem, line.label).encode(), "m")
            assert again.label == line.label


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        listed(tmp_path / "absent")


def test_lines_without_files_are_generated_but_not_in_an_archive(tmp_path):
    files = zip_test() | {"manifest.txt": "t\nfam/fam_n=0"}
    stored, generated = listed(pack(tmp_path / "folder", files))
    assert (stored.load().label, generated.origin) == ("t", "fam/fam_n=0")
    _, absent = listed(pack(tmp_path / "a.zip", files))
    with pytest.raises(InputError, match=r"has no file fam/fam_n=0_tests\.txt"):
        absent.load()


def test_aosp_keeps_its_manifest_beside_the_tar(tmp_path):
    files = {f"models/{family}/{name}": data for family in "xy" for name, data in zip_test().items() if name[0] == "t"}
    tar = pack(tmp_path / "models.tar", files)
    assert labels(tar) == ["x/t", "y/t"]
    pack(tmp_path, {"test_manifest.txt": "DISABLED_x/t\ny/t"})
    for path in (tar, tmp_path, tmp_path / "test_manifest.txt"):
        assert load(path).label == "y/t"


def test_a_test_needs_no_manifest(tmp_path):
    files = zip_test()
    del files["manifest.txt"]
    pack(tmp_path, files)
    assert not load(tmp_path).seeded
    assert load(tmp_path / "t_tests.txt").label == "t"


def test_recipes_can_be_pickled_and_loaded_from_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = pack(tmp_path / "a.zip", zip_test()).relative_to(tmp_path)
    pickled = pickle.dumps(listed(path))
    monkeypatch.chdir(tmp_path.parent)
    assert len(pickled) < 1000
    assert lists(pickle.loads(pickled)[0].load().invocations[0].inputs) == [[1, 2], [3, 4]]


def test_upstream_zips_load_and_agree_with_litert(data):
    found = listed(data / "upstream-zips")
    assert len({recipe.label for recipe in found}) == 60
    assert all(recipe.label.startswith("out/zips/") and "=" in recipe.label for recipe in found)
    for recipe in found:
        case = recipe.load()
        assert case.invocations[0].expected
        prepare(Criteria(), case)


def test_upstream_inputs_files_say_what_their_scripts_say(data, tmp_path):
    for name in ("gather.zip", "mean.zip"):
        with zipfile.ZipFile(data / "upstream-zips" / name) as archive:
            files = {n: archive.read(n) for n in archive.namelist() if not n.endswith("_tests.txt")}
        for ours, theirs in zip(
            listed(pack(tmp_path / name, files)), listed(data / "upstream-zips" / name), strict=True
        ):
            (a,), (b,) = ours.load().invocations, theirs.load().invocations
            assert lists(a.inputs) == lists(b.inputs)
            np.testing.assert_array_equal(a.expected[0].values, b.expected[0].values)


def test_a_named_pipe_is_waited_for_only_until_something_opens_it(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.cases.manifest.PIPE_WAIT", 0.2)
    os.mkfifo(pipe := tmp_path / "pipe.zip")
    with pytest.raises(InputError, match="nothing opened this pipe"):
        listed(pipe)

    def write_late():
        with pipe.open("w") as file:
            time.sleep(0.3)
            file.write("fam")

    threading.Thread(target=write_late, daemon=True).start()
    assert labels(pipe) == FAMILY


def test_a_shells_process_substitution_is_a_manifest():
    reader, writer = os.pipe()
    os.write(writer, b"fam")
    os.close(writer)
    with os.fdopen(reader):
        assert labels(Path(f"/dev/fd/{reader}")) == FAMILY


def test_two_selections_on_one_line_do_not_pass_for_a_renamed_test(tmp_path):
    (tmp_path / "list.txt").write_text("fam/fam_n=0 fam/fam_n=1")
    with pytest.raises(InputError, match=r"list.txt:1: .* Write one label"):
        listed(tmp_path / "list.txt")


def test_a_manifest_of_too_many_cases_is_refused_before_any_is_looked_up(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.cases.manifest.MAX_CASES", 2)
    with pytest.raises(InputError, match="limit of 2 cases"):
        listed(manifest(tmp_path, "no\nsuch\nfamilies"))


def test_a_folder_nested_without_reason_is_refused(tmp_path):
    tmp_path.joinpath(*"d" * 101).mkdir(parents=True)
    with pytest.raises(InputError, match="deeper than the limit of 100"):
        listed(tmp_path)


def test_an_onnx_model_says_how_to_convert_it_unless_its_folder_has_cases(tmp_path):
    pack(tmp_path, {"m.onnx": b"\x08\x07"})
    for path in (tmp_path / "m.onnx", tmp_path):
        with pytest.raises(InputError, match=r"m\.onnx: an ONNX model.*onnx2tf -i"):
            listed(path)
    assert labels(pack(tmp_path, {"m.tflite": ""})) == ["m.tflite"]


@pytest.mark.parametrize("kind", ["folder", "a.zip", "a.tar"])
@pytest.mark.parametrize("changed", ["t_tests.txt", "t.inputs", "m 1.bin"])
def test_a_zip_tests_digest_follows_its_content_and_not_its_place(tmp_path, kind, changed):
    files = {"manifest.txt": "t", "t_tests.txt": '# load_model: old.bin\nload_model: "m 1.bin"', "m 1.bin": "model"}

    def digest(name, files):
        (recipe,) = pickle.loads(pickle.dumps(listed(pack(tmp_path / name, files))))
        return recipe.digest()

    assert digest(kind, files) == digest("moved", files) != digest(f"new{kind}", files | {changed: "other"})


def test_a_models_digest_covers_its_inputs_and_survives_its_removal(tmp_path):
    (recipe,) = listed(pack(tmp_path, {"m.tflite": "one"}))
    digests = [recipe.digest()]
    for files in ({"m.tflite": "two"}, {"m.npz": "inputs"}):
        pack(tmp_path, files)
        digests.append(recipe.digest())
    (tmp_path / "m.tflite").unlink()
    assert len({*digests, recipe.digest()}) == 4
