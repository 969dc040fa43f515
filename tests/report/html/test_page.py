"""The pages as a person uses them, in headless Chromium."""

import re
import shlex

import msgspec
import pytest
from msgspec.structs import replace

from harness import api
from harness.analysis.results import Analysis, Flake
from harness.analysis.stored import store_analysis
from harness.analysis.support import SUPPORT, Decline, OperatorSupport, TargetSupport
from harness.judge.outcome import NodeRef, Verdict
from harness.report.html import details, table
from harness.report.pages import refresh_pages, write_pages, write_trend
from tests.lists.runs import result, save_run, target, write
from tests.report.browser import MARKUP, labels, open_first
from tests.report.nights import finding, save_accepted, save_night
from tests.support import profile


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flawed")
    device = profile(
        folder, {"ops": ["TANH"], "effect": "scale", "amount": 0.5}, {"ops": ["CONV_2D"], "effect": "unsupported"}
    )
    inputs = "tanh/*float32*", "fused/*float32*first='conv'*", "abs"
    return api.run(*inputs, device=device, out=folder / "run", policy=api.Policy(probe_seconds=0))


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
    assert "CONV_2D" in graph.locator("tr", has_text="CPU").inner_text()
    assert "TANH" in graph.locator("tr", has_text="culprit").inner_text()
    page.fill("[name=search]", "")
    page.select_option("[name=outcome]", "partial")
    assert "CONV_2D" in open_first(page).locator("tr", has_text="CPU").first.inner_text()


def test_the_reduce_command_of_a_page_puts_its_report_on_that_page_and_is_then_gone(flawed, visit):
    page = visit(flawed.path / "report.html")
    *_, run, _, out = shlex.split(page.locator("#steps code", has_text="reduce ").inner_text())
    api.reduce(run, out=out, only=["tanh/*"])
    page.reload()
    assert page.inner_text("#steps a") == "TANH: mismatch on virtual/virtual-npu"
    assert "nnapi-harness reduce" not in page.inner_text("#steps")


def test_the_support_table_has_operators_by_type_with_their_conditions(tmp_path, visit):
    pool = {"uint8": OperatorSupport(3, 5, ["stride>=2,rank=4"]), "int8": OperatorSupport(0, 2)}
    operators = {"ADD": {"int8": OperatorSupport(4), "bool": OperatorSupport(0, 1)}, "MAX_POOL_2D": pool}
    operators[MARKUP] = {"uint8": OperatorSupport(0, 1)}
    run = save_run(tmp_path, [result("a/1", "unsupported"), result("a/2", "partial")])
    declines = [Decline("MAX_POOL_2D[stride=2]", "MAX_POOL_2D, stride 2", ["a/1", "a/2"])]
    (tmp_path / SUPPORT).write_bytes(msgspec.json.encode({"phone/npu": TargetSupport(operators, declines=declines)}))
    write_pages(run)
    page = visit(tmp_path / "report.html")
    page.get_by_text("takes 2 of 3 operators, in uint8, int8").click()
    page.reload()
    rows = [" ".join(text.split()) for text in page.locator(".support tr").all_inner_texts()]
    assert rows == ["Operator uint8 int8", "ADD ✓ 4", "MAX_POOL_2D ◐ 3 of 8 not if stride>=2 and rank=4 ✕ 0 of 2"]
    assert page.locator("#support dd").all_inner_texts() == ["bool", MARKUP]
    page.locator(".cause", has_text="MAX_POOL_2D, stride 2").get_by_role("button", name="Show").click()
    assert labels(page) == ["a/1", "a/2"]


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


def test_a_long_list_comes_in_parts_with_failures_first_and_says_what_it_lacks(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 1_000)
    monkeypatch.setattr(details, "MAX_DETAILS", 200)
    results = [result(f"add/{n}") for n in range(800)] + [result(f"mul/{n}", "crash") for n in range(201)]
    write_pages(save_run(tmp_path, results))
    page = visit(tmp_path / "report.html")
    assert (page.inner_text("#count"), len(labels(page))) == ("201 of 1,000 results", 30)
    page.press("#more", "Enter")
    page.keyboard.press("Tab")
    assert (len(labels(page)), page.inner_text(":focus .label")) == (180, "mul/31")
    page.press("#more", "Enter")
    assert (page.inner_text(":focus .label"), page.is_visible("#more")) == ("mul/180", False)
    assert "1,000 of 1,001" in page.inner_text("#left-out")
    assert "Only 200 results" in page.inner_text("#left-out")


def test_only_what_passed_gets_a_tick_and_a_partly_delegated_model_counts_its_nodes(tmp_path, visit):
    listed = {"red": False, "verdict": Verdict.EXPECTED}
    on_cpu = tuple(NodeRef("GATHER", index) for index in range(400))
    results = [result("abs/a", "unsupported", **listed), result("add/a", "crash", **listed)]
    results += [result("m/a", "partial", dtype="uint8", nodes=31, delegated=30, **listed)]
    results += [result("big/a", "partial", dtype="int8", nodes=401, delegated=1, cpu_nodes=on_cpu, **listed)]
    write_pages(save_run(tmp_path, results))
    page = visit(tmp_path / "report.html")
    assert page.locator(".matrix td").all_inner_texts()[:2] == ["○ 1 declined", "○ 1 fail, as listed"]
    assert "✓" not in page.inner_text(".matrix") + page.inner_text("#targets")
    assert page.locator(".placement tr", has_text="uint8").inner_text() == "uint8\t1 in part, of 1\t30 of 31"
    page.fill("[name=search]", "GATHER")
    open_first(page).get_by_text("Show the rest").click()
    assert re.findall(r"GATHER #(\d+)", page.inner_text("#rows dl")) == [str(index) for index in range(400)]


def test_a_cause_says_whether_it_is_confirmed_a_lead_a_flake_or_within_cts(tmp_path, visit):
    run = save_run(tmp_path, [result("a/1", "mismatch", within_cts=True), result("b/1", "crash")])
    confirmed = finding("TANH", "a/1", confirmed=True, probes=12, flake=Flake(1, 4), within_cts=True)
    store_analysis(run, Analysis(findings=[confirmed, finding("ABS", "b/1", lead=True, passing=9)]))
    write_pages(run)
    page = visit(tmp_path / "report.html")
    lead, cause = (page.locator(".cause", has_text=op) for op in ("ABS", "TANH"))
    assert cause.locator(".tag").all_inner_texts() == ["confirmed", "flaky", "1 within CTS's limits"]
    assert "25% of attempts fail (1 of 4). Confirmed by running 12 variants." in cause.inner_text()
    assert lead.locator(".tag").all_inner_texts() == ["only a lead"]


def test_a_night_tells_of_a_known_bug_that_came_back_and_links_to_the_index(tmp_path, visit):
    for day, outcome in enumerate(["mismatch", "pass", "mismatch"], 1):
        save_accepted(tmp_path, day, {"tanh/a": outcome, "abs/a": "pass"}, cause="TANH[dtype=float32]")
        write_trend(tmp_path)
    page = visit(tmp_path / "2025-01-03/report.html")
    assert page.inner_text("h1") == "Passed: 2 results, nothing unexpected; 1 known bug came back"
    assert page.inner_text(".bug h3") == "Came back: TANH, float32"
    assert "on phone/npu: 1 case failing again, with driver 3.0 (was 2.0)" in page.inner_text(".bug p")
    page.click(".bug button")
    assert labels(page) == ["tanh/a"]
    page.get_by_role("link", name="Latest run").click()
    assert page.url == (tmp_path / "index.html").as_uri()
    assert "phone/npu: the driver went from 1.0 to 2.0" in page.text_content("#runs")
    page.locator(".nights a").nth(1).click()
    assert page.inner_text(".bug h3") == "Fixed: TANH, float32"


def test_bug_reports_open_as_pages_with_titles_that_differ(tmp_path, visit):
    run = save_run(tmp_path, [result("a", "mismatch")])
    text = f"# CONV\\_2D: mismatch\n\n    0 ± 1\n\n**Blame.** {MARKUP} ![a](a.png) [b](javascript:alert(1))"
    write(tmp_path, {f"reduced/{device}/1-conv/report.md": text for device in ("phone", "tablet")})
    refresh_pages(run)
    page = visit(tmp_path / "report.html")
    titles = ["CONV_2D: mismatch (phone/1-conv)", "CONV_2D: mismatch (tablet/1-conv)"]
    assert page.locator("#steps a").all_inner_texts() == titles
    page.locator("#steps a").last.click()
    assert [page.inner_text(tag) for tag in ("h1", "pre", "strong")] == ["CONV_2D: mismatch", "0 ± 1\n", "Blame."]
    assert page.locator("img, script, a[href^=javascript]").count() == 0
    page.get_by_role("link", name="The run's report").click()
    assert page.inner_text("h1").startswith("Failed")
