import pytest

from harness.lists.expectations import Expectations
from harness.lists.verdict import decide_verdict
from tests.lists.runs import PHONE, attempt, write

FILES = {
    "known": "phone/npu/known_failures.txt",
    "declined": "phone/npu/not_supported.txt",
    "wide_known": "known_failures.txt",
    "wide_declined": "not_supported.txt",
}
RULES = [
    ({}, "pass", "expected"),
    ({}, "partial", "unexpected red"),
    ({}, "invalid", "unexpected red"),
    ({}, "crash,timeout", "unexpected red"),
    ({}, "mismatch,pass", "flaky red"),
    ({}, "pass,unsupported", "flaky red"),
    ({"known": "a"}, "crash", "expected"),
    ({"known": "a"}, "unsupported", "expected"),
    ({"known": "a"}, "invalid", "unexpected red"),
    ({"known": "a"}, "pass", "fixed"),
    ({"known": "a invalid"}, "invalid", "expected"),
    ({"declined": "a"}, "error", "expected"),
    ({"declined": "a"}, "mismatch", "unexpected red"),
    ({"known": "a mismatch"}, "crash", "unexpected red"),
    ({"known": "a mismatch"}, "unsupported", "unexpected red"),
    ({"known": "a mismatch"}, "crash,mismatch", "unexpected red"),
    ({"known": "a mismatch"}, "mismatch,pass", "flaky"),
    ({"known": "a crash timeout"}, "crash,timeout", "expected"),
    ({"known": "a mismatch error=0.1"}, "mismatch error=0.2", "expected"),
    ({"known": "a mismatch error=0.1"}, "mismatch error=0.21", "unexpected red"),
    ({"known": "a mismatch error=0.1"}, "mismatch error=0.3,mismatch error=0.1", "unexpected red"),
    ({"known": "a mismatch error=inf"}, "mismatch error=1e9", "expected"),
    ({"known": "a mismatch error=3"}, "mismatch wrong=1:3;2:6", "expected"),
    ({"known": "a mismatch error=3"}, "mismatch wrong=1:3;whole:120", "unexpected red"),
    ({"known": "a mismatch wrong=1:9,2+3:4"}, "mismatch wrong=1:18;2+3:8", "expected"),
    ({"known": "a mismatch wrong=1:9,2+3:4"}, "mismatch wrong=2+3:4", "expected"),
    ({"known": "a mismatch wrong=1:9,2+3:4"}, "mismatch wrong=1:9;2+3:9", "unexpected red"),
    ({"known": "a mismatch wrong=1:9,2+3:4"}, "mismatch wrong=1:9;2:2", "unexpected red"),
    ({"known": "a mismatch wrong=1:inf"}, "mismatch wrong=1:1e9;whole:2", "unexpected red"),
    ({"known": "a mismatch wrong=1:9"}, "mismatch wrong=1:9,mismatch wrong=2:2", "unexpected red"),
    ({"known": "a mismatch flaky wrong=1:9"}, "pass,mismatch wrong=2:2", "flaky red"),
    ({"wide_known": "* mismatch wrong=1:9"}, "mismatch wrong=2:2", "unexpected red"),
    ({"known": "a mismatch cpu=0"}, "mismatch cpu=1", "unexpected red"),
    ({"known": "a mismatch flaky"}, "pass", "expected"),
    ({"known": "a mismatch flaky"}, "mismatch,pass", "flaky"),
    ({"known": "a mismatch flaky"}, "crash,pass", "flaky red"),
    ({"known": "a flaky"}, "crash,pass", "flaky"),
    ({"declined": "a partial cpu=2"}, "partial cpu=2", "expected"),
    ({"declined": "a partial cpu=2"}, "partial cpu=3", "unexpected red"),
    ({"declined": "a partial"}, "unsupported", "unexpected red"),
    ({"declined": "a unsupported"}, "partial", "fixed"),
    ({"known": "a mismatch", "declined": "a unsupported"}, "unsupported", "expected"),
    ({"known": "a crash", "declined": "a partial cpu=1"}, "partial", "fixed"),
    ({"known": "a crash", "declined": "a partial cpu=1"}, "partial cpu=2", "unexpected red"),
    ({"known": "a crash", "wide_declined": "*"}, "partial", "fixed"),
    ({"known": "a crash", "wide_declined": "*"}, "unsupported", "unexpected red"),
    ({"wide_known": "a mismatch"}, "pass", "expected"),
    ({"wide_known": "a mismatch"}, "unsupported", "expected"),
    ({"wide_known": "a mismatch"}, "crash", "unexpected red"),
    ({"wide_known": "a mismatch error=1"}, "mismatch error=3", "unexpected red"),
    ({"wide_declined": "a partial"}, "unsupported", "expected"),
    ({"wide_declined": "a partial cpu=1"}, "partial cpu=2", "unexpected red"),
    ({"wide_declined": "a unsupported"}, "error", "unexpected red"),
    ({"wide_declined": "*"}, "mismatch", "unexpected red"),
    ({"wide_declined": "*\na pass"}, "unsupported", "unexpected red"),
    ({"wide_known": "a mismatch", "known": "* crash"}, "mismatch", "unexpected red"),
    ({"known": "* mismatch\na crash"}, "mismatch", "unexpected red"),
    ({"known": "* mismatch\na* crash"}, "crash", "expected"),
    ({"known": "* mismatch"}, "pass", "fixed"),
    ({"known": "* mismatch\na pass"}, "pass", "expected"),
    ({"known": "* mismatch\na pass"}, "mismatch", "unexpected red"),
]


def load(folder, lists):
    write(folder, {FILES[name]: text for name, text in lists.items()})
    return Expectations.load(folder, PHONE)


def ruled(attempts, entry, **options):
    decision = decide_verdict([attempt(text) for text in attempts.split(",")], entry, **options)
    return decision.verdict + " red" * decision.red


@pytest.mark.parametrize(("lists", "attempts", "expected"), RULES, ids=str)
def test_the_verdict_follows_from_the_attempts_and_the_lists(tmp_path, lists, attempts, expected):
    assert ruled(attempts, load(tmp_path, lists).lookup("a")) == expected


@pytest.mark.parametrize(
    ("lists", "attempts", "expected"),
    [
        ({"known": "a mismatch"}, "pass", "fixed red"),
        ({"known": "a mismatch"}, "pass,mismatch", "flaky red"),
        ({"known": "a mismatch flaky"}, "pass,mismatch", "flaky"),
        ({"wide_known": "a mismatch"}, "pass", "expected"),
    ],
)
def test_strict_fails_on_a_stale_line_of_the_target(tmp_path, lists, attempts, expected):
    assert ruled(attempts, load(tmp_path, lists).lookup("a"), strict=True) == expected


def test_a_known_cause_excuses_its_own_kind_of_failure_only(tmp_path):
    cause = load(tmp_path, {"known": "CONV_2D[stride_w=2] > ADD mismatch"}).causes[0]
    assert decide_verdict([attempt("mismatch")], cause).cause == "CONV_2D[stride_w=2] > ADD"
    assert [ruled(each, cause) for each in ("mismatch", "crash")] == ["expected", "unexpected red"]


def test_the_reason_names_the_parts_that_are_new_or_worse(tmp_path):
    entry = load(tmp_path, {"known": "a mismatch wrong=0:3,1:3"}).lookup("a")
    reason = decide_verdict([attempt("mismatch wrong=0:3;1:7;2+3:120")], entry).reason
    assert reason.startswith("ADD #2 > ADD #3 is newly wrong, with error 120; the error of ADD #1 went from 3 to 7 (")


def test_the_reason_names_the_line_and_what_got_worse(tmp_path):
    entry = load(tmp_path, {"known": "\na mismatch error=0.1"}).lookup("a")
    reason = decide_verdict([attempt("mismatch error=0.5")], entry).reason
    assert reason == f"the error went from 0.1 to 0.5 ({tmp_path / FILES['known']}:2)"
