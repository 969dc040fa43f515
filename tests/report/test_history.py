import pytest

from harness.execute.folder import Run
from harness.report import digest
from harness.report.digest import DIGEST, Status
from harness.report.history import Transition, read_history, run_folders
from tests.lists.runs import result
from tests.report.nights import save_night


def history(lab):
    return read_history(run_folders(lab))


def trace_after(lab, *nights):
    """Each night is the attempts of case `a`, or None where it did not run. Each has a build of its own."""
    for day, attempts in enumerate(nights, 1):
        save_night(lab, day, {"other": "pass"} | ({"a": attempts} if attempts else {}), f"build/{day}")
    return history(lab).trace(result("a"))


@pytest.mark.parametrize(
    ("nights", "shift", "since", "before"),
    [
        (["pass", "pass", "mismatch"], Transition.REGRESSED, 3, 2),
        (["pass", "mismatch", "mismatch"], Transition.STILL, 2, 1),
        (["mismatch", "pass", "mismatch", "mismatch"], Transition.STILL, 3, 2),
        (["pass", None, "mismatch", None, "mismatch"], Transition.STILL, 3, 1),
        (["pass", None, "mismatch"], Transition.REGRESSED, 3, 1),
        (["unsupported", "crash"], Transition.REGRESSED, 2, 1),
        ([None, "mismatch"], Transition.NEW, 2, None),
        (["mismatch", "pass"], Transition.RECOVERED, 2, 1),
    ],
)
def test_a_case_is_traced_to_the_night_and_build_where_its_outcome_began(tmp_path, nights, shift, since, before):
    trace = trace_after(tmp_path, *nights)
    assert (trace.shift, trace.since.night, trace.since.build) == (shift, f"2025-01-0{since}", f"build/{since}")
    assert (trace.before and trace.before.build) == (before and f"build/{before}")


def test_a_case_that_has_long_passed_has_no_trace(tmp_path):
    assert trace_after(tmp_path, "mismatch", "pass", "pass") is None


def test_the_flake_rate_counts_the_recent_nights_on_which_the_case_ran(tmp_path):
    trace = trace_after(tmp_path, "crash,pass", *["pass"] * 26, "crash,pass", None, "mismatch,pass", "pass")
    assert (trace.flakes, trace.ran) == (2, 29)


def test_nights_are_ordered_by_time_and_a_link_to_one_is_not_another(tmp_path):
    save_night(tmp_path, 1, {"a": "pass"}).path.rename(tmp_path / "z")
    (tmp_path / "latest").symlink_to(save_night(tmp_path, 2, {"a": "pass"}).path)
    assert [night.name for night in history(tmp_path).nights] == ["z", "2025-01-02"]


@pytest.mark.parametrize(
    ("damage", "status"),
    [
        (lambda path: (path / "run.json").write_text("{"), Status.UNREADABLE),
        (lambda path: (path / "run.json").unlink(), Status.UNREADABLE),
        (lambda path: (path / "results.jsonl").write_bytes(b"\xff\0\n"), Status.UNREADABLE),
        (lambda path: (path / "results.jsonl").write_text(""), Status.INCOMPLETE),
        (lambda path: (path / "results.jsonl").unlink(), Status.INCOMPLETE),
    ],
)
def test_a_damaged_night_keeps_its_place_and_is_never_green(tmp_path, damage, status):
    runs = [save_night(tmp_path, day, {"a": outcome}) for day, outcome in enumerate(["pass", "pass", "crash"], 1)]
    history(tmp_path)
    damage(runs[1].path)
    after = history(tmp_path)
    assert [night.status for night in after.nights] == [Status.PASSED, status, Status.FAILED]
    assert after.trace(result("a")).before.night == "2025-01-01"


def test_an_unfinished_night_is_incomplete(tmp_path):
    save_night(tmp_path, 1, {"a": "pass"}, finished=None)
    assert history(tmp_path).nights[0].status is Status.INCOMPLETE


def test_results_are_read_again_only_when_they_or_their_digest_changed(tmp_path, monkeypatch):
    built, build = [], digest._build
    monkeypatch.setattr(digest, "_build", lambda *args: built.append(1) or build(*args))
    path = save_night(tmp_path, 1, {"a": "pass"}).path
    first = digest.load_digest(Run.open(path))
    assert (digest.load_digest(Run.open(path)), len(built)) == (first, 1)
    (path / DIGEST).write_bytes((path / DIGEST).read_bytes()[:-1] + b"\x14")
    assert (digest.load_digest(Run.open(path)), len(built)) == (first, 2)
    save_night(tmp_path, 1, {"a": "crash"})
    assert digest.load_digest(Run.open(path)).status is Status.FAILED
