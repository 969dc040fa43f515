"""A run folder and lists as each released format wrote them. Never regenerate one: add the next beside it."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import api
from harness.analysis.findings import analyze_run
from harness.judge.record import FORMAT_VERSION
from harness.lists.update import plan_update
from harness.report.rewrite import report


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(f"format-{request.param}"), tmp_path / "stored"))
    return api.Run.open("run")


def test_a_stored_run_opens_whole(run):
    assert Counter(result.outcome for result in run.results()) == {"pass": 3, "error": 2, "mismatch": 2}
    assert run.exit_code == 1
    assert analyze_run(run).failing == 2
    report(run.path)
    assert "then='tanh'" in (run.path / "junit.xml").read_text().replace("&apos;", "'")


def test_its_lists_still_cover_its_failures(run):
    assert plan_update([run], Path("manifests")).changes == []
    again = api.run(run.path / "failures", device="virtual:flawed")
    assert Counter(result.outcome for result in again.results()) == {"error": 2, "mismatch": 2}
    assert again.exit_code == 0
