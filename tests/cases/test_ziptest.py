import hashlib
import re
import tarfile
from dataclasses import replace

import numpy as np
import pytest

from harness.cases.case import Case, Expected, Invocation
from harness.cases.layout import Layout
from harness.cases.ziptest import write_zip_tests
from harness.errors import InputError
from harness.graph.model import Graph, Model, Quantization, Signature
from tests.cases.samples import add_model, labels, listed, load, pack, tensor, zip_test

KINDS = ["folder", "a.zip", "a.tar"]
AWKWARD = [
    np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0, 1e-45, 1.1754942e-38, 3.4028235e38, 7.038531e-26], np.float32),
    np.array([[2**63 - 1, -(2**63)]], np.int64),
    np.array([b"", b'a"\0\n\xff'], object),
    np.array(True),
    np.zeros((2, 0), np.float16),
]


def simple(label):
    return Case.of(label, add_model(), [Invocation([np.ones(2, np.float32)] * 2)])


def awkward():
    """Its inputs are its outputs. They have no names but the quantized one's, and change shape."""
    tensors = [tensor("", a.shape, "string" if a.dtype.hasobject else a.dtype.name) for a in AWKWARD]
    tensors.append(tensor('odd "name"\\', (3,), "int8", quantization=Quantization((0.1,), (-3,))))
    first = [*AWKWARD, np.array([-128, 5, 127], np.int8)]
    second = [array.ravel()[:1] for array in first]
    invocations = [
        Invocation(first, {n: Expected(a.ravel(), a.shape) for n, a in enumerate(first)}),
        Invocation(second, {1: Expected(second[1]), 5: Expected(None, (1,))}),
    ]
    return Case.of("odd/odd_k='V',s=[1,2]", Model([Graph([], tensors, tensors)]), invocations)


def contents(case):
    def exact(array):
        return array is not None and (
            array.dtype,
            array.shape,
            array.tolist() if array.dtype.hasobject else array.tobytes(),
        )

    invocations = [
        ([exact(a) for a in each.inputs], {n: (exact(e.values), e.shape) for n, e in each.expected.items()})
        for each in case.invocations
    ]
    return case.label, case.flatbuffer, case.signature, invocations


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("layout", Layout)
@pytest.mark.parametrize("kind", KINDS)
def test_a_case_reads_back_bit_for_bit(tmp_path, kind, layout):
    assert write_zip_tests([awkward()], tmp_path / kind, layout) == 1
    assert contents(load(tmp_path / kind)) == contents(awkward())


@pytest.mark.parametrize("layout", Layout)
@pytest.mark.parametrize("signature", [None, "serving_default", "other"])
def test_the_signature_reads_back(tmp_path, layout, signature):
    graphs = [add_model().main for _ in range(3)]
    signatures = [
        Signature(key, n, {"x": graphs[n].inputs[1]}, {}) for n, key in ((1, "serving_default"), (2, "other"))
    ]
    case = Case.of("m", Model(graphs, signatures), [Invocation([np.ones(2, np.float32), np.zeros(2, np.float32)])])
    case.signature = signature
    write_zip_tests([case], tmp_path, layout)
    assert contents(load(tmp_path)) == contents(case)


@pytest.mark.parametrize("layout", Layout)
@pytest.mark.parametrize("kind", KINDS)
def test_labels_survive_that_cannot_be_file_names(tmp_path, kind, layout):
    wanted = ["f/f_" + "x" * 300, "../up", "/root", "a", "A", "a.bin/b", "DISABLED_a", "m:0#1*", "nul", "é", "mismatch"]
    write_zip_tests(map(simple, wanted), tmp_path / "in" / kind, layout)
    assert [recipe.load().label for recipe in listed(tmp_path / "in" / kind)] == wanted
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_scripts_have_the_form_that_upstream_parses(tmp_path):
    case = Case.of(
        "f/f_a=1", add_model(), [Invocation([np.float32([1, 2])] * 2, {0: Expected(np.float32([2, 4]), (2,))})]
    )

    def tokens(layout):
        write_zip_tests([case], tmp_path / layout, layout)
        assert (tmp_path / layout / layout.manifest).read_text() == "f/f_a=1\n"
        text = (tmp_path / layout / layout.prefix / "f/f_a=1_tests.txt").read_text()
        return " ".join(re.findall(r'"[^"]*"|[^\s"]+', text))

    assert tokens(Layout.AOSP) == (
        'load_model: "f_a=1.bin" reshape { input: "2" input: "2" } '
        'invoke { id: "0" input: "1.0,2.0" input: "1.0,2.0" output: "2.0,4.0" output_shape: "2" }'
    )
    assert tokens(Layout.CURRENT).endswith(
        'input { key: "right" value: "1.0,2.0" } output { key: "total" value: "2.0,4.0" } '
        'output_shape { key: "total" value: "2" } }'
    )


def test_models_tar_gets_its_manifest_beside_it(tmp_path):
    for label in ("f/a", "f/b"):
        write_zip_tests([simple(label)], tmp_path / "models.tar", Layout.AOSP)
    assert (tmp_path / "test_manifest.txt").read_text() == "f/b\n"
    with tarfile.open(tmp_path / "models.tar") as archive:
        assert archive.getnames()[:2] == ["models/f/b.bin", "models/f/b_tests.txt"]


def test_no_stale_manifest_stays_beside_models_tar(tmp_path):
    write_zip_tests([simple("f/a")], tmp_path / "models.tar", Layout.AOSP)
    write_zip_tests(map(simple, ["f/a", "f/b"]), tmp_path / "models.tar", Layout.CURRENT)
    assert labels(tmp_path / "models.tar") == ["f/a", "f/b"]


@pytest.mark.parametrize("layout", Layout)
@pytest.mark.parametrize("kind", KINDS)
def test_a_label_under_models_does_not_hide_its_namesake(tmp_path, kind, layout):
    cases = [simple("m"), replace(awkward(), label="models/m")]
    write_zip_tests(cases, tmp_path / kind, layout)
    assert [contents(recipe.load()) for recipe in listed(tmp_path / kind)] == list(map(contents, cases))


@pytest.mark.parametrize("kind", KINDS)
def test_a_second_write_replaces_the_first(tmp_path, kind):
    write_zip_tests(map(simple, ["old/a", "kept/b"]), tmp_path / kind, Layout.AOSP)
    write_zip_tests(map(simple, ["kept/b", "new/c"]), tmp_path / kind, Layout.CURRENT)
    assert labels(tmp_path / kind) == ["kept/b", "new/c"]
    assert not list(tmp_path.rglob("models")) + list(tmp_path.rglob("*.tmp"))


def test_other_files_in_a_folder_stay(tmp_path):
    pack(tmp_path, {"f/notes.txt": "mine"})
    for label in ("f/a", "g/b"):
        write_zip_tests([simple(label)], tmp_path, Layout.CURRENT)
    assert [path.name for path in (tmp_path / "f").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("theirs", "out"),
    [
        ("a.zip", "a.zip"),
        ("notes", "notes"),
        ("notes", "notes/a.tar"),
        ("test_manifest.txt", "models.tar"),
        ("manifest.txt", "."),
        ("models/a.bin", "."),
        ("models", "."),
    ],
)
def test_files_from_elsewhere_are_never_replaced(tmp_path, theirs, out):
    before = snapshot(pack(tmp_path, {theirs: "mine"}))
    with pytest.raises(InputError, match=r"did not write it|cannot be written"):
        write_zip_tests([simple("a")], tmp_path / out, Layout.AOSP)
    assert snapshot(tmp_path) == before


def test_an_edited_manifest_is_never_replaced(tmp_path):
    write_zip_tests([simple("a")], tmp_path, Layout.AOSP)
    pack(tmp_path, {"test_manifest.txt": "DISABLED_a\n"})
    with pytest.raises(InputError, match="changed since"):
        write_zip_tests([simple("a")], tmp_path, Layout.AOSP)


@pytest.mark.parametrize("kind", KINDS)
def test_an_interrupted_write_changes_nothing(tmp_path, kind):
    def interrupted():
        yield simple("new")
        raise KeyboardInterrupt

    write_zip_tests([simple("old")], tmp_path / kind, Layout.AOSP)
    before = snapshot(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_zip_tests(interrupted(), tmp_path / kind, Layout.AOSP)
    with pytest.raises(InputError, match="two cases have this label"):
        write_zip_tests(map(simple, "aa"), tmp_path / kind, Layout.AOSP)
    assert write_zip_tests([], tmp_path / kind, Layout.AOSP) == 0
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("kind", KINDS)
def test_an_edited_test_is_never_replaced(tmp_path, kind):
    write_zip_tests([simple("a")], tmp_path / "first", Layout.CURRENT)
    files = {path.name: path.read_bytes() for path in (tmp_path / "first").iterdir()}
    write_zip_tests([simple("a")], pack(tmp_path / kind, files), Layout.CURRENT)
    pack(tmp_path / kind, files | {"a_tests.txt": "mine"})
    with pytest.raises(InputError, match="changed since"):
        write_zip_tests([simple("a")], tmp_path / kind, Layout.CURRENT)


@pytest.mark.parametrize("kind", KINDS)
def test_the_output_of_release_0_2_0_is_replaced(tmp_path, kind):
    receipt = hashlib.sha256(b"t\n").hexdigest() + "\nt.bin\nt_tests.txt\nmanifest.txt"
    write_zip_tests([simple("a")], pack(tmp_path / kind, zip_test() | {".nnapi-harness": receipt}), Layout.CURRENT)
    assert labels(tmp_path / kind) == ["a"]
    assert not list(tmp_path.rglob("t.bin"))
