import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cases.kind import CaseKind, as_label
from harness.cases.wildcard import matches
from harness.delegates import Delegate
from harness.errors import InputError
from harness.generate.suite import builtin_labels
from harness.lists import expectations
from harness.lists.document import Document
from harness.lists.entry import ListFile, ListKind, Scope
from harness.lists.expectations import Expectations, stack, vanished
from harness.lists.index import LabelIndex
from harness.lists.verdict import decide_verdict
from tests.lists.runs import PHONE, attempt, target, write


@pytest.fixture
def package(tmp_path, monkeypatch):
    write(tmp_path / "package", {"known_failures.txt": "a crash\nb crash\nc crash"})
    monkeypatch.setattr(expectations, "shipped", lambda name: tmp_path / "package")
    return tmp_path / "package"


def test_the_target_comes_before_the_top_and_the_top_before_the_package(tmp_path, package):
    write(tmp_path, {"not_supported.txt": "a\nb*", "phone/npu/known_failures.txt": "a*"})
    lists = Expectations.load(tmp_path, PHONE)
    assert [lists.lookup(label).file.scope for label in "abc"] == [Scope.TARGET, Scope.SHARED, Scope.PACKAGE]
    assert lists.lookup("d") is None


def test_the_package_counts_once_and_for_nnapi_only(tmp_path, package):
    assert Expectations.load(package, PHONE).lookup("a").beneath == ()
    for folder in (package, tmp_path / "missing"):
        assert Expectations.load(folder, target(delegate=Delegate.XNNPACK)).lookup("a") is None


def test_another_delegate_has_its_own_folder_in_the_package(tmp_path, package):
    write(package, {"delegate-gpu/known_failures.txt": "g crash"})
    for folder in (package, tmp_path / "missing"):
        lists = Expectations.load(folder, target(delegate=Delegate.GPU, fp16=True))
        assert (lists.lookup("g").file.scope, lists.lookup("a")) == (Scope.PACKAGE, None)


def test_a_line_of_the_package_explains_a_users_model_and_does_not_excuse_it(tmp_path, package):
    write(package, {"known_failures.txt": "MEAN crash # It reads past the end."})
    (cause,) = Expectations.load(tmp_path, PHONE).causes
    assert not decide_verdict([attempt("crash")], cause).red
    decision = decide_verdict([attempt("crash")], cause, kind=CaseKind.MODEL)
    assert (decision.red, decision.cause) == (True, "")
    assert decision.reason.endswith(f"MEAN ({cause.place}): It reads past the end.")


def test_known_causes_apply_to_every_case_unless_a_line_says_pass(tmp_path):
    write(tmp_path, {"known_failures.txt": "MEAN crash\nb.tflite pass"})
    lists = Expectations.load(tmp_path, PHONE)
    assert [len(lists.causes_for(label)) for label in ("a.tflite", "b.tflite", "mean/mean_axis=1")] == [1, 0, 1]


def test_every_example_line_of_the_manual_excuses_its_case(tmp_path):
    page = (Path(__file__).parents[2] / "docs/lists.md").read_text()
    lines = re.findall(r"(?m)^    (?!nnapi-harness|LABEL|#)(.+)$", page)
    write(tmp_path, {"phone/npu/known_failures.txt": "\n".join(lines)})
    lists = Expectations.load(tmp_path, PHONE)
    cases = {
        next(label for label in builtin_labels() if label.startswith("mean/") and "int8" in label): "mismatch error=4",
        as_label("models/detector.tflite"): "timeout",
        as_label("models/mobilenet.tflite"): "mismatch wrong=3:9;12+13:20",
        as_label("my models/v2.tflite"): "error",
    }
    for label, text in cases.items():
        assert not decide_verdict([attempt(text)], lists.lookup(label)).red
    assert len(lines) == len(cases) + len(lists.causes)
    assert {cause.label for cause in lists.causes} == {"MEAN[dtype=int8]", "CONV_2D[stride_w=2] > ADD"}


def test_names_from_the_device_stay_inside_the_folder(tmp_path):
    own = stack(tmp_path, target("../..", "/etc"))[0].path
    assert own.resolve().parents[2] == tmp_path


@pytest.mark.parametrize("text", ["\ufeffa mismatch\r\nb\r\n", "\n  a \t mismatch  \n\n\tb", "a\xa0mismatch#why\rb\r"])
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    write(tmp_path, {"known_failures.txt": text})
    lists = Expectations.load(tmp_path, PHONE)
    assert [str(lists.lookup(label).terms) for label in "ab"] == ["mismatch", ""]


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    write(tmp_path, {"known_failures.txt": ""})
    with pytest.raises(InputError, match="not a folder"):
        Expectations.load(tmp_path / "known_failures.txt", PHONE)


def test_the_aosp_lists_work_as_they_are(data):
    lists = Expectations.load(data / "aosp-2019", PHONE)
    labels = (data / "aosp-2019" / "not_supported.txt").read_text().split()
    assert len(labels) == 536
    for label in labels:
        assert not decide_verdict([attempt("error")], lists.lookup(label)).red
        assert decide_verdict([attempt("mismatch")], lists.lookup(label)).red


@given(st.lists(st.text("ab*", min_size=1, max_size=6), max_size=20), st.text("ab", max_size=6))
def test_the_index_finds_exactly_the_lines_that_match(patterns, label):
    entries = Document.parse(
        ListFile(None, ListKind.KNOWN_FAILURES, Scope.TARGET), "\n".join(patterns).encode()
    ).entries
    found = sorted(entry.line for entry in LabelIndex(entries).matching(label))
    assert found == [entry.line for entry in entries if matches(entry.label, label)]


def test_an_accelerator_with_lists_that_the_device_lacks_has_vanished(tmp_path):
    names = ["npu", "npu+fp16", "auto", "delegate-gpu+fp16", "delegate-external-qnn", "dsp", "dsp+fp16", "tpu+fp16"]
    write(tmp_path, {f"phone/{name}/not_supported.txt": "" for name in names})
    write(tmp_path, {"phone/notes/README": "", "tablet/gpu/known_failures.txt": ""})
    assert vanished(tmp_path, PHONE.device) == ["dsp", "tpu"]
    assert vanished(tmp_path / "missing", PHONE.device) == []
