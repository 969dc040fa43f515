"""Runs, updates and runs again, on a device that changes."""

import itertools

import pytest

from harness import api
from harness.judge.outcome import Verdict
from harness.lists.document import HEADERS
from harness.report.compare_text import comparison_lines
from harness.report.summary import summarize
from tests.support import profile


def pool(op, dtype="float32", **settings):
    more = "".join(f",{name}={value}" for name, value in settings.items())
    return f"boundary/boundary_dtype=tf.{dtype},op='{op}',shape=[1,12,12,3]{more}"


def strided(stride):
    return pool("MAX_POOL_2D", stride=f"[{stride},{stride}]", window="[3,3]")


def declines(lowest):
    strides = range(lowest, 20)
    return [{"ops": ["MAX_POOL_2D"], "effect": "unsupported", "when": {"stride": each}} for each in strides]


WRONG = {"ops": ["TANH"], "effect": "scale", "amount": 1.5}


class Phone:
    def __init__(self, path):
        self.path, self.lists, self.numbers = path, path / "lists", itertools.count()

    def run(self, labels, *defects, **policy):
        out, policy = self.path / f"run{next(self.numbers)}", api.Policy(lists=str(self.lists), **policy)
        return api.run(*labels, device=profile(self.path, *defects), out=out, policy=policy)

    def update(self, run):
        api.update(run, lists=self.lists)
        assert not api.update(run, lists=self.lists, dry_run=True).changes
        lines = (line for path in self.lists.rglob("*.txt") for line in path.read_text().splitlines())
        return [line.partition(" #")[0] for line in lines if line not in HEADERS]


@pytest.fixture
def phone(tmp_path):
    return Phone(tmp_path)


def test_exact_lines_are_folded_into_a_rule_that_follows_the_support(phone):
    labels = [strided(1), strided(2), strided(3)]
    unprobed = phone.run(labels, *declines(3), probe_seconds=0)
    assert phone.update(unprobed) == [f"{strided(3)} unsupported"]
    before = phone.run(labels, *declines(3))
    assert phone.update(before) == ["MAX_POOL_2D[stride>=3]"]

    lost = phone.run([*labels, strided(4)], *declines(2), probe_seconds=0)
    assert [(cause.title, cause.count) for cause in summarize(lost).causes] == [("MAX_POOL_2D, stride 2", 1)]
    assert [decline.pattern for decline in api.analyze(lost).declines] == ["MAX_POOL_2D[stride=2]"]
    assert "Worse: lost: MAX_POOL_2D, stride 2 (1 case)" in comparison_lines(api.compare(before, lost))

    arrived = phone.run([*labels, strided(4)], *declines(4))
    assert [result.case for result in arrived.results() if result.verdict is Verdict.FIXED] == [strided(3)]
    assert phone.update(arrived) == ["MAX_POOL_2D[stride>=4]"]


def test_a_confirmed_cause_is_one_line_until_it_is_fixed(phone):
    labels = [pool("TANH"), pool("RELU")]
    (line,) = phone.update(phone.run(labels, WRONG))
    assert line.startswith("TANH") and " mismatch error=0.5" in line
    assert phone.run([pool("TANH").replace("12,12", "5,7")], WRONG).exit_code == 0
    fixed = phone.run(labels)
    assert [result.verdict for result in fixed.results() if "TANH" in result.case] == [Verdict.FIXED]
    assert phone.update(fixed) == []


def test_a_flaky_operator_does_not_turn_an_unchanged_driver_red(phone):
    flake = WRONG | {"probability": 0.5}
    labels = [pool("TANH").replace("12,12", f"{size},7") for size in range(4, 14)]
    (line,) = phone.update(phone.run([*labels, pool("RELU")], flake))
    assert line.startswith("TANH") and " flaky " in line
    assert phone.run([label.replace(",7,", ",8,") for label in labels], flake, strict=True).exit_code == 0
