"""The section on a user's model, in headless Chromium."""

import msgspec
import pytest

from harness.explain.reasons import LEFT_OUT, NEVER_PLACED
from harness.judge.details import EXACT_SNR, Latency, ModelDetails, NodeDetails, OutputDetails
from harness.judge.outcome import UNBOUNDED
from harness.report.html import models
from harness.report.overview import build_overview
from harness.report.pages import write_pages
from tests.lists.runs import result, save_run
from tests.report.browser import MARKUP


def save_model(folder, count, outcome="pass", changes=None, **fields):
    """A chain of nodes. `changes` has, by index, the fields in which a node differs from the rest."""
    plain = {"op": "ADD", "delegated": True, "error": 1, "output": "int8 [1, 4]"}
    nodes = [
        NodeDetails(**{"index": n, "name": f"layer{n}", "inputs": (n - 1,)} | plain | (changes or {}).get(n, {}))
        for n in range(count)
    ]
    details = ModelDetails(**{"samples": 200, "partitions": 1, "nodes": nodes} | fields)
    (folder / "m.json").write_bytes(msgspec.json.encode(details))
    return save_run(folder, [result("m.tflite", outcome, details="m.json")])


def test_a_passing_model_shows_its_nodes_outputs_partitions_and_latency(tmp_path, visit):
    on_cpu = {
        "delegated": False,
        "error": None,
        "name": f"<i id=evil>;{MARKUP}",
        "reason": MARKUP,
        "remedy": "Export a fixed batch.",
    }
    outputs = [OutputDetails(name="scores", max_error=0.02, snr_db=41.52, top1_agreement=0.9999)]
    outputs += [OutputDetails(name=MARKUP, max_error=0, snr_db=EXACT_SNR)]
    times = Latency(accelerator=4.1, cpu=11.8, compile=300)
    write_pages(save_model(tmp_path, 3, changes={2: on_cpu}, outputs=outputs, latency_ms=times, partitions=4))
    page = visit(tmp_path / "report.html", viewport={"width": 360, "height": 700})
    assert page.locator(".outputs tr").all_inner_texts()[1:] == [
        "scores\t0.02\t41.5 dB\t99.9%",
        f"{MARKUP}\t0\tno error\tdoes not apply",
    ]
    assert page.locator("[data-row]").all_inner_texts()[1:] == [
        "ADD #1\t1 step\taccelerator\t\tlayer1\tint8 [1, 4]",
        f"ADD #2\tnot run alone\tCPU\t{MARKUP}\t<i id=evil>\tint8 [1, 4]",
    ]
    text = page.inner_text(".model")
    for words in ("at most 3 by default", "4.1 ms on the accelerator, 11.8 ms on the CPU", "Export a fixed batch."):
        assert words in text
    assert (page.locator("#evil").count(), page.evaluate("document.documentElement.scrollWidth")) == (0, 360)
    page.get_by_role("button", name="Its result").click()
    assert "nnapi-harness run" in page.inner_text("#rows .detail")


def test_in_2000_nodes_the_wrong_ones_are_a_click_away(tmp_path, visit):
    wrong = {"wrong": True, "error": 9}
    write_pages(save_model(tmp_path, 2_000, "mismatch", {500: wrong, 1_900: wrong}))
    page = visit(tmp_path / "report.html")
    last_row, graph = (page.locator(each).last.bounding_box() for each in ("[data-row]", ".graph svg"))
    assert abs(last_row["y"] + last_row["height"] - graph["y"] - graph["height"]) < 1
    page.click("[data-node='0.1900']")
    row, box = (page.locator(each).bounding_box() for each in (".chosen", ".graph"))
    assert box["y"] < row["y"] < box["y"] + box["height"]
    chart = page.locator(".errors svg")
    chart.click(position={"x": chart.bounding_box()["width"] / 4 + 1, "y": 50})
    assert page.inner_text(".chosen").startswith("ADD #500 wrong\t9 steps")
    page.click("[data-nodes=wrong]")
    assert (page.inner_text(".graph").count("ADD"), "nodes=wrong" in page.url) == (2, True)


@pytest.mark.parametrize(("outcome", "reason"), [("error cpu=4", NEVER_PLACED), ("partial", LEFT_OUT)])
def test_a_node_that_never_ran_is_not_said_to_be_on_the_cpu(tmp_path, outcome, reason):
    write_pages(save_model(tmp_path, 1, outcome, {0: {"delegated": False, "reason": reason}}))
    page = (tmp_path / "report.html").read_text()
    assert "<td>did not run</td>" in page
    assert "On the CPU (0)" in page
    assert NEVER_PLACED not in page


def test_the_chart_has_a_log_scale_that_a_nan_does_not_flatten(tmp_path):
    errors = {n: {"error": error} for n, error in enumerate([None, 0, 1e-6, 1e-4, 1e-2, UNBOUNDED])}
    (view,) = models.collect_models(build_overview(save_model(tmp_path, 6, changes=errors))).values()
    assert view.chart == models.ErrorChart([0, 0, 8, 54, 100, 100], 1e-6, 1e-2)


def test_details_that_are_damaged_or_too_large_are_left_out_with_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "MAX_NODES", 2)
    write_pages(run := save_model(tmp_path, 3))
    assert "no room for its 3 nodes" in (tmp_path / "report.html").read_text()
    (tmp_path / "m.json").write_text("{")
    write_pages(run)
    assert "details of 1 more result are not on this page" in (tmp_path / "report.html").read_text()
