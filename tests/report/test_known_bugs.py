import pytest

from harness.analysis.results import Analysis
from harness.analysis.stored import store_analysis
from harness.judge.outcome import Verdict
from harness.report.known_bugs import BugState
from harness.report.pages import refresh_pages, write_trend
from tests.lists.runs import result, save_run, write
from tests.report.nights import finding, save_accepted, save_night

CAUSE = "TANH[dtype=float32]"


def night(outcomes):
    return {f"tanh/{number}": outcome for number, outcome in enumerate(outcomes.split())}


@pytest.mark.parametrize("cause", [CAUSE, ""], ids=["cause line", "exact lines"])
def test_an_accepted_bug_is_told_by_cause_device_and_driver_when_it_is_fixed_and_when_it_returns(tmp_path, cause):
    first = save_night(tmp_path, 1, night("mismatch mismatch"))
    store_analysis(first, Analysis(findings=[finding(CAUSE, "tanh/0", "tanh/1")]))
    summaries = []
    for day, outcomes in enumerate(["mismatch mismatch", "pass pass", "pass pass", "mismatch mismatch"], 2):
        save_accepted(tmp_path, day, night(outcomes), cause)
        write_trend(tmp_path)
        summaries.append((tmp_path / "summary.md").read_text())
    accepted, fixed, quiet, back = summaries
    subject = "`TANH, float32` on `phone/npu` (mismatch): 2 cases"
    assert f"**Fixed:** {subject} recovered, with `driver 3.0 (was 2.0)`" in fixed
    assert f"**Came back:** {subject} failing again, with `driver 5.0 (was 4.0)`" in back
    assert "2 recovered" in fixed
    assert back.startswith("## ✅ Passed: 2 results, nothing unexpected; 1 known bug came back")
    assert "bug" not in accepted + quiet


@pytest.mark.parametrize(
    ("before", "after", "heading"),
    [
        ("crash crash", "crash pass", "Partly fixed"),
        ("crash pass", "crash crash", "Fails in more cases"),
        ("crash pass", "pass crash", "Comes and goes"),
        ("crash crash", "crash crash", "Still fails"),
        ("crash", "partial", "Fixed"),
        ("partial", "crash", "Came back"),
        ("unsupported", "pass", "Now supported"),
        ("pass", "unsupported", "Declined again"),
    ],
)
def test_each_change_of_a_listed_family_has_its_words(tmp_path, before, after, heading):
    save_accepted(tmp_path, 1, night(before))
    save_accepted(tmp_path, 2, night(after))
    assert write_trend(tmp_path).bugs[0].heading == heading


def test_a_flake_that_passes_once_on_the_same_driver_is_not_called_fixed(tmp_path):
    save_night(tmp_path, 1, night("crash,pass"))
    save_night(tmp_path, 2, night("pass"))
    assert [bug.state for bug in write_trend(tmp_path).bugs] == [BugState.FLAKY]


def test_a_fix_that_fails_a_strict_run_is_no_regression(tmp_path):
    save_accepted(tmp_path, 1, night("crash"))
    save_run(tmp_path / "new", [result("tanh/0", red=True, verdict=Verdict.FIXED)], started="2025-02-01T00:00:00Z")
    assert write_trend(tmp_path).headline == "1 of 1 result unexpected; 1 bug fixed"


def test_an_older_cause_is_not_given_to_a_later_failure_that_had_none(tmp_path):
    store_analysis(save_night(tmp_path, 1, night("crash")), Analysis(findings=[finding(CAUSE, "tanh/0")]))
    for day, outcome in enumerate(["pass", "crash", "pass"], 2):
        save_night(tmp_path, day, night(outcome))
    assert [bug.title for bug in write_trend(tmp_path).bugs] == ["Cases of tanh"]


@pytest.mark.parametrize(
    ("counts", "states"), [((6, 0), ["fixed"]), ((0, 6), ["returned"]), ((2, 0), []), ((6, 1), ["unchanged"])]
)
def test_a_cause_line_is_followed_through_random_graphs_that_differ_each_night(tmp_path, counts, states):
    for day, count in enumerate(counts, 1):
        save_accepted(tmp_path, day, {f"random/{day}.{n}": "crash" if n < count else "pass" for n in range(9)}, CAUSE)
    assert [bug.state for bug in write_trend(tmp_path).bugs] == states


@pytest.mark.parametrize("day", [2, 3])
def test_a_night_keeps_its_history_when_it_gains_a_bug_report(tmp_path, day):
    runs = [save_night(tmp_path, n, night(outcome)) for n, outcome in enumerate(["pass", "crash", "crash"], 1)]
    write_trend(tmp_path)
    write(runs[day - 1].path, {"reduced/1/report.md": "# A title"})
    refresh_pages(runs[day - 1])
    page = (runs[day - 1].path / "report.html").read_text()
    assert "A title" in page
    assert f"Since 2025-01-0{day - 1}" in page
    assert ("A title" in (tmp_path / "index.html").read_text()) == (day == 3)
