"""Filters, search and the page's address, in headless Chromium."""

import pytest

from harness.analysis.results import Analysis
from harness.analysis.stored import store_analysis
from harness.report.pages import write_pages
from tests.lists.runs import result, save_run, target
from tests.report.browser import labels, open_first
from tests.report.nights import finding

ODD = "odd/a b&on=c#d?%20+é"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    npu, dsp = target(), target(accelerator="dsp")
    results = [result("fused/a", "mismatch", within_cts=False), result("add/a", "crash"), result(ODD, "crash", dsp)]
    results += [result(f"mul/{n}", on=dsp) for n in range(100)]
    run = save_run(tmp_path_factory.mktemp("run"), results, [npu, dsp])
    store_analysis(run, Analysis(findings=[finding("CONV_2D > TANH[dtype=float32]", "fused/a", blame="driver")]))
    write_pages(run)
    return run.path / "report.html"


def shown(page):
    """The chosen target, the rows, and the rows that are open."""
    return page.input_value("[name=target]"), labels(page), page.locator("#rows [open] .label").all_inner_texts()


def test_a_link_reload_back_and_forward_all_give_the_same_page(report, visit):
    page = visit(report)
    states = [shown(page)]
    for step in (
        lambda: page.select_option("[name=target]", "phone/npu"),
        lambda: page.select_option("[name=target]", "phone/dsp"),
        lambda: open_first(page),
    ):
        step()
        states.append(shown(page))
    assert states[1:] == [
        ("phone/npu", ["fused/a", "add/a"], []),
        ("phone/dsp", [ODD], []),
        ("phone/dsp", [ODD], [ODD]),
    ]
    page.get_by_role("link", name="Targets").click()
    page.go_back()
    page.reload()
    for state in reversed(states):
        page.evaluate("new Promise(requestAnimationFrame)")
        assert shown(page) == state
        if state is not states[0]:
            page.go_back()
    page.go_forward()
    page.goto("about:blank")
    page.go_back()
    assert shown(page) == states[1]


def test_a_link_opens_a_case_that_is_far_down_and_says_if_the_run_lacks_it(report, visit):
    page = visit(report, "#results?show=&case=mul/99&on=phone/dsp")
    assert (shown(page)[2], page.is_visible("#absent")) == (["mul/99"], False)
    page.click("#more")
    assert len(labels(page)) == len(set(labels(page))) == 103
    page.goto(report.as_uri() + "#results?target=gone/npu&case=a&on=gone/npu")
    page.locator("#absent").wait_for()
    assert shown(page) == ("gone/npu", [], [])


def test_typing_a_search_is_one_step_back(report, visit):
    page = visit(report)
    page.keyboard.type("/add")
    assert labels(page) == ["add/a"]
    page.go_back()
    page.locator("#count", has_text="3 of").wait_for()
    assert page.input_value("[name=search]") == ""


def test_the_newest_filter_wins_over_those_that_leave_it_no_result(report, visit):
    page = visit(report)
    page.select_option("[name=outcome]", "pass")
    assert (page.inner_text("#count"), page.input_value("[name=show]")) == ("100 of 103 results", "")
    page.select_option("[name=show]", "unexpected")
    assert (page.inner_text("#count"), page.input_value("[name=outcome]")) == ("3 of 103 results", "")
    page.locator(".cause", has_text="CONV_2D").get_by_role("button", name="Show").click()
    page.select_option("[name=outcome]", "crash")
    assert labels(page) == ["add/a"]


def test_the_search_finds_the_words_of_the_page(report, visit):
    page = visit(report)
    for words in ("CONV_2D > TANH", "CONV_2D > TANH, float32", "TANH[dtype=float32]", "mismatch", "Blame: the driver"):
        page.fill("[name=search]", words)
        assert labels(page) == ["fused/a"], words
    page.fill("[name=search]", "phone/dsp")
    page.get_by_role("button", name="Show 100 more with another verdict").click()
    assert page.inner_text("#count") == "101 of 103 results"


def test_a_chosen_family_shows_and_can_be_dropped_alone(report, visit):
    page = visit(report)
    page.click(".matrix [data-family=add][data-target='phone/npu']")
    page.get_by_role("button", name="Family: add").click()
    assert shown(page) == ("phone/npu", ["fused/a", "add/a"], [])
    assert not page.is_visible(".chips")
