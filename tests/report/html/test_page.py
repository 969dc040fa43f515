"""The pages as a person uses them, in headless Chromium."""

import shlex
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from harness import api
from harness.judge.outcome import NodeRef
from harness.report.html import details, table
from harness.report.pages import write_pages, write_trend
from tests.lists.runs import result, save_run, target
from tests.report.browser import CHROMIUM, chromium
from tests.report.nights import save_night
from tests.support import profile, require

MARKUP = """</script></template><img id=evil src=x onerror="document.title='evil'"><!--<script>{{7*7}}&amp;'"""


@pytest.fixture(scope="module")
def browser():
    require(CHROMIUM, "chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Any error in a page's console, or request for another file, fails the test."""
    complaints, opened = [], set()

    def visit(path, **options):
        page = stack.enter_context(browser.new_context(offline=True, **options)).new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: request.url in opened or complaints.append(request.url))
        opened.add(path.as_uri())
        page.goto(path.as_uri())
        return page

    with ExitStack() as stack:
        yield visit
    assert not complaints


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flawed")
    device = profile(
        folder, {"ops": ["TANH"], "effect": "scale", "amount": 0.5}, {"ops": ["CONV_2D"], "effect": "unsupported"}
    )
    inputs = "tanh/*float32*", "fused/*float32*first='conv'*", "abs"
    return api.run(*inputs, device=device, out=folder / "run")


def labels(page):
    return page.locator("#rows .label").all_inner_texts()


def open_first(page):
    page.locator("#rows summary").first.click()
    page.locator("#rows .detail").wait_for()
    return page.locator("#rows .detail")


def test_a_run_leads_from_its_cause_to_the_evidence_and_a_command_to_copy(flawed, visit):
    page = visit(flawed.path / "report.html", permissions=["clipboard-read", "clipboard-write"])
    assert page.inner_text("h1").startswith("Failed")
    assert "the virtual device, not a phone" in page.inner_text("#status")
    cause = page.locator(".cause").first
    assert (cause.locator("h3").inner_text(), cause.locator(".blame").inner_text()) == ("TANH", "Blame: the driver")
    cause.get_by_role("button", name="Show").click()
    assert set(labels(page)) == {each.case for each in flawed.results() if each.outcome == "mismatch"}
    detail = page.locator("#rows .detail")
    detail.get_by_role("button", name="Copy").click()
    detail.get_by_role("button", name="Copied").wait_for()
    assert shlex.split(page.evaluate("navigator.clipboard.readText()"))[:3] == ["nnapi-harness", "run", labels(page)[0]]
    assert detail.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True] * 3
    assert "NNAPI" in detail.locator("pre").inner_text()
    assert (flawed.path / detail.get_by_role("link", name="case.zip").get_attribute("href")).is_file()


def test_the_graph_marks_the_culprit_and_the_nodes_on_the_cpu(flawed, visit):
    page = visit(flawed.path / "report.html")
    page.fill("[name=search]", "fused then='tanh'")
    graph = open_first(page).locator(".graph")
    assert "CONV_2D" in graph.locator("li", has_text="CPU").inner_text()
    assert "TANH" in graph.locator("li", has_text="culprit").inner_text()
    page.fill("[name=search]", "")
    page.select_option("[name=outcome]", "partial")
    assert "CONV_2D" in open_first(page).locator("li", has_text="CPU").first.inner_text()


def test_a_narrow_dark_screen_needs_no_sideways_scrolling(flawed, visit):
    page = visit(flawed.path / "report.html", viewport={"width": 360, "height": 700}, color_scheme="dark")
    open_first(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 24)"


def test_the_matrix_search_and_filters_work_from_the_keyboard(tmp_path, visit):
    npu, dsp = target(), target(accelerator="dsp")
    results = [result("add/a", "crash", npu), result("add/b", "crash", dsp), result("mul/c", on=dsp)]
    write_pages(save_run(tmp_path, results, [npu, dsp]))
    page = visit(tmp_path / "report.html")
    assert labels(page) == ["add/a", "add/b"]
    page.locator(".matrix [data-family=add][data-target='phone/dsp']").press("Enter")
    assert labels(page) == ["add/b"]
    page.get_by_role("button", name="Clear").press("Enter")
    page.keyboard.type("/MUL")
    assert labels(page) == ["mul/c"]
    page.locator("#rows summary").press("Enter")
    assert page.locator("#rows details[open]").count() == 1
    assert "not a phone" not in page.inner_text("body")


def test_markup_stays_text_everywhere(tmp_path, visit):
    on, node = target(MARKUP, MARKUP, MARKUP, MARKUP), NodeRef(MARKUP, 0)
    on = replace(on, device=replace(on.device, model=MARKUP, warnings=(MARKUP,)))
    fields = {"message": MARKUP, "reason": MARKUP, "culprit": node, "cpu_nodes": (node,), "evidence": 'javascript:"<a>'}
    for name, attempts in (("<i id=evil>", "pass"), ("b\"'<i id=evil>", "crash,pass")):
        run = save_run(tmp_path / name, [result(MARKUP, attempts, on, **fields)], [on], problems=(MARKUP,))
    (run.path / fields["evidence"]).mkdir()
    (run.path / fields["evidence"] / "log.txt").write_text(f"log {MARKUP}")
    write_trend(tmp_path)
    page = visit(tmp_path / "index.html")
    page.locator(".matrix td button").click()
    assert labels(page) == [MARKUP]
    assert open_first(page).locator("pre").inner_text() == f"log {MARKUP}"
    assert page.inner_text("#notices li") == MARKUP
    assert (page.locator("#evil").count(), page.locator("script").count()) == (0, 2)
    assert set(page.locator("a").evaluate_all("links => links.map(link => link.protocol)")) == {"file:"}


def test_a_lab_page_puts_regressions_first_and_shows_trends(tmp_path, visit):
    old = {f"old/{n}": "crash" for n in range(5)}
    save_night(tmp_path, 1, old | {"add/a": "pass", "mul/b": "crash,pass"})
    (save_night(tmp_path, 2, old).path / "results.jsonl").write_text("garbage\n")
    save_night(tmp_path, 3, old | {"add/a": "mismatch", "mul/b": "pass"}, "build/2")
    write_trend(tmp_path)
    page = visit(tmp_path / "index.html")
    assert "1 regression" in page.inner_text("h1")
    assert "First mismatch in 2025-01-03, build build/2" in page.locator(".cause").first.inner_text()
    assert "1 run that cannot be read" in page.inner_text("#notices")
    assert "days ago" in page.inner_text("#notices")
    assert page.locator(".nights a").all_inner_texts() == ["✕", "?", "✕"]
    assert "50% (1 of 2)" in page.inner_text("#flakes")
    assert page.locator(".charts figcaption").nth(1).inner_text().split() == ["Fully", "delegated", "28.6%"]
    page.get_by_role("button", name="recovered").click()
    assert labels(page) == ["mul/b"]
    assert (tmp_path / page.locator(".nights a").last.get_attribute("href")).is_file()


def test_an_unfinished_run_under_qemu_says_both(tmp_path, visit):
    on = replace(target(), device=replace(target().device, kind="qemu"))
    write_pages(save_run(tmp_path, [result("a")], [on], cases=5, finished=None))
    status = visit(tmp_path / "report.html").inner_text("#status")
    assert "Incomplete: 4 not run" in status
    assert "under qemu, not a phone" in status


def test_a_long_list_comes_in_parts_with_failures_first_and_says_what_it_lacks(tmp_path, visit):
    results = [result(f"add/{n}") for n in range(table.MAX_ROWS - details.MAX_DETAILS)]
    results += [result(f"mul/{n}", "crash") for n in range(details.MAX_DETAILS + 1)]
    write_pages(save_run(tmp_path, results))
    page = visit(tmp_path / "report.html")
    assert (page.inner_text("#count"), len(labels(page))) == ("2,001 of 100,000 results", 30)
    page.click("#more")
    assert len(labels(page)) == 180
    assert "100,000 of 100,001" in page.inner_text("#left-out")
    assert "Only 2,000 results" in page.inner_text("#left-out")
