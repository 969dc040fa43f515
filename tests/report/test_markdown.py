from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.judge.record import DeviceState, LabDevice, Night
from harness.report.markdown import markdown_summary
from harness.report.overview import build_overview
from harness.report.pages import write_trend
from tests.lists.runs import result, save_run, target
from tests.report.nights import save_night


def test_a_night_says_what_regressed_on_which_build_and_which_device_was_lost(tmp_path):
    save_night(tmp_path, 1, {"add/a": "pass", "mul/b": "crash"})
    lost = LabDevice(id="R58M", state=DeviceState.SET_ASIDE, reason="too hot")
    night = Night(name="n", config="lab.toml", devices=[lost])
    run = save_night(tmp_path, 2, {"add/a": "mismatch", "mul/b": "pass"}, "build/2", night=night)
    (run.path / "reduced/1-add").mkdir(parents=True)
    (run.path / "reduced/1-add/report.md").write_text("# CONV\\_2D: mismatch\nmore")
    write_trend(tmp_path)
    text = (tmp_path / "summary.md").read_text()
    assert text.startswith("## ❌ Failed: 1 regression")
    for words in ("1 recovered", "from build/1 to build/2", "R58M is set aside: too hot", "`CONV_2D: mismatch`"):
        assert words in text


def test_thousands_of_failures_give_a_short_summary(tmp_path):
    run = save_run(tmp_path, [result(f"family{n}/a", "crash") for n in range(2_000)])
    text = markdown_summary(build_overview(run))
    assert len(text) < 3_000
    assert "and 1,992 more" in text


@settings(max_examples=30)
@given(st.text("`*_[]()<>!#|\\&@ \n\ra/:", min_size=1))
@example("`` <img src=x> [a](b)\n# @all `")
def test_markup_in_any_name_stays_text(tmp_path_factory, text):
    on = target(text, text)
    run = save_run(tmp_path_factory.mktemp("run"), [result(text, "crash", on)], [on], problems=(text,))
    blocks = MarkdownIt().parse(markdown_summary(build_overview(run)))
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text", "code_inline"}
    assert not set("`<@[#") & set("".join(token.content for token in inline if token.type == "text"))


def test_an_incomplete_night_gives_each_notice_once(tmp_path):
    lost = LabDevice(id="R58M", state=DeviceState.SET_ASIDE, reason="too hot")
    stopped = ("phone/npu: 4 of 5 cases were not run. R58M was set aside: too hot",)
    night = Night(name="n", config="lab.toml", devices=[lost])
    save_night(tmp_path, 1, {"a": "pass"}, cases=5, finished=None, stopped=stopped, night=night)
    assert write_trend(tmp_path).notices == list(stopped)
