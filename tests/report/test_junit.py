from xml.etree import ElementTree

from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness.judge.outcome import Verdict
from harness.report.junit import write_junit
from tests.lists.runs import PHONE, result, save_run, target


def junit(path, results, **fields):
    write_junit(save_run(path, results, **fields))
    return ElementTree.parse(path / "junit.xml").getroot()


def test_only_what_is_red_fails_and_what_is_listed_is_skipped(tmp_path):
    results = [
        result("add/pass"),
        result("add/new", "mismatch", message="3 of 4 wrong"),
        result("add/known", "crash", verdict=Verdict.EXPECTED, red=False),
        result("add/fixed", verdict=Verdict.FIXED),
        result("add/strict", verdict=Verdict.FIXED, red=True),
        result("add/broken", "invalid"),
    ]
    suite = junit(tmp_path, results).find("testsuite")
    tags = [[child.tag for child in case] for case in suite.iter("testcase")]
    assert tags == [[], ["failure"], ["skipped"], ["system-out"], ["failure"], ["error"]]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["6", "2", "1", "1"]
    assert "3 of 4 wrong" in suite.find("*/failure").text


def test_interleaved_targets_get_a_suite_each_that_names_the_device(tmp_path):
    other = target(accelerator="dsp-1.2")
    results = [result(case, on=on) for case in ("add/a", "mul/b") for on in (PHONE, other)]
    root = junit(tmp_path, results, targets=[PHONE, other])
    assert [(suite.get("name"), suite.get("tests")) for suite in root] == [("phone/npu", "2"), ("phone/dsp-1.2", "2")]
    assert root[1].find("testcase").get("classname") == "phone/dsp-1_2.add"
    assert root[0].find("properties/property[@name='kind']").get("value") == "phone"


def test_a_run_that_went_wrong_or_never_finished_shows_errors(tmp_path):
    assert junit(tmp_path, [result("a")], problems=("dsp has vanished",), stopped=("lost",)).get("errors") == "2"
    assert junit(tmp_path, [result("a")], finished=None).get("errors") == "1"


@settings(max_examples=25)
@given(st.text())
@example("</testcase>]]>&\"'\x00\x1b[31m\uffff")
def test_any_label_or_message_gives_valid_xml(tmp_path_factory, text):
    on = target(text, text)
    results = [result(text, "crash", on, message=text)]
    root = junit(tmp_path_factory.mktemp("run"), results, targets=[on], problems=(text,))
    assert len(root.findall("*/testcase")) == 2
    assert not text.isprintable() or root[1].find("testcase").get("name") == text
