import json
import random

import msgspec
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from harness.cli.app import app
from harness.delegates import Delegate
from harness.errors import InputError
from harness.judge.outcome import NodeRef
from harness.judge.record import Accelerator
from harness.report.compare import compare, pair_targets
from harness.report.compare_text import comparison_lines
from tests.lists.runs import result, save_run, target

UPDATED = target(fingerprint="build/2", driver="2.0")


def compared(path, old, new):
    return compare(save_run(path / "old", old), save_run(path / "new", new, [UPDATED]))


def changes(comparison):
    return [(c.case, c.aspect, c.direction, c.old, c.new) for c in comparison.targets[0].changes]


def typed(device, name, kind):
    plain = target(device, name)
    return replace(plain, device=replace(plain.device, accelerators=(Accelerator(name, type=kind),)))


def test_outcomes_delegation_and_error_size_are_compared(tmp_path):
    cases = {
        "a": ("pass", "crash,pass"),
        "b": ("mismatch", "partial"),
        "c": ("partial cpu=1", "partial cpu=3"),
        "d": ("mismatch error=0.5", "mismatch error=0.1"),
        "e": ("mismatch error=0.5", "mismatch error=0.6"),
        "f": ("pass error=0", "pass error=1e-7"),
        "g": ("crash", "timeout"),
    }
    old, new = ([result(case, pair[side]) for case, pair in cases.items()] for side in (0, 1))
    comparison = compared(tmp_path, [*old, result("gone")], new)
    assert changes(comparison) == [
        ("a", "outcome", "worse", "pass", "flaky crash"),
        ("b", "outcome", "better", "mismatch", "partial"),
        ("c", "delegation", "worse", 1, 3),
        ("d", "error", "better", 0.5, 0.1),
        ("g", "outcome", "other", "crash", "timeout"),
    ]
    assert comparison.targets[0].only_old == ["gone"]


@pytest.mark.parametrize("before", ["partial", "partial,pass"])
def test_a_fault_on_a_later_attempt_is_a_regression(tmp_path, before):
    comparison = compared(tmp_path, [result("a", before)], [result("a", "partial,crash")])
    assert (comparison.targets[0].changes[0].new, comparison.regressed) == ("flaky crash", True)


def test_turning_flaky_does_not_hide_a_larger_error(tmp_path):
    assert compared(tmp_path, [result("a", "mismatch error=1")], [result("a", "mismatch error=9,pass")]).regressed


def part_changes(comparison):
    return [(c.part, c.direction, c.old, c.new) for c in comparison.targets[0].changes if c.aspect == "wrong_part"]


def test_a_new_worse_better_or_gone_part_is_a_change(tmp_path):
    old, new = "mismatch wrong=0:90;1:3;2:9;3:4", "mismatch wrong=0:90;1:7;1+2:5;2:2"
    comparison = compared(tmp_path, [result("a", old)], [result("a", new)])
    assert part_changes(comparison) == [
        ("ADD #1", "worse", 3, 7),
        ("ADD #1 > ADD #2", "worse", "right", 5),
        ("ADD #2", "better", 9, 2),
        ("ADD #3", "better", 4, "right"),
    ]
    assert comparison.regressed
    assert "    a, ADD #1 > ADD #2: right -> 5" in comparison_lines(comparison)


@pytest.mark.parametrize(
    ("parts", "forward", "backward"),
    [("1:3;2:4;2+3:5", [], []), ("1:3;whole:120", ["error"], []), ("0:2;1:3", ["wrong_part"], ["wrong_part"])],
)
def test_a_run_of_format_1_is_compared_on_what_it_recorded(tmp_path, parts, forward, backward):
    old = save_run(tmp_path / "old", [result("a", "mismatch error=3", culprit=NodeRef("ADD", 1))], format=1)
    new = save_run(tmp_path / "new", [result("a", f"mismatch wrong={parts}", weak=True)])
    assert [each[1:3] for each in changes(compare(old, new))] == [(aspect, "worse") for aspect in forward]
    assert [each[1:3] for each in changes(compare(new, old))] == [(aspect, "better") for aspect in backward]
    assert "older release" in list(comparison_lines(compare(old, new)))[-1]


def test_a_case_that_turns_weak_is_worse(tmp_path):
    comparison = compared(tmp_path, [result("a", "mismatch")], [result("a", "mismatch", weak=True)])
    assert changes(comparison) == [("a", "weak", "worse", "checked", "weak")]


@pytest.mark.parametrize(("prefix", "cases"), [("f", 100), ("f3/", 10), ("f3/0", 1)])
def test_a_change_of_bias_is_said_once(tmp_path, prefix, cases):
    def rounded(label, down):
        elements = 400 if label.endswith("0") else 20 if prefix != "f3/0" else 10_000
        return result(label, f"pass error={int(down)}", bias=-0.5 if down else 0, bias_elements=elements)

    labels = [f"f{family}/{case}" for family in range(10) for case in range(10)]
    old, new = [rounded(label, False) for label in labels], [rounded(x, x.startswith(prefix)) for x in labels]
    comparison = compared(tmp_path, old, new)
    assert [each[1:] for each in changes(comparison)] == [("bias", "worse", 0, -0.5)]
    assert (
        f"Worse: the steady bias went from +0.00 to -0.50 step in {cases} case"
        in list(comparison_lines(comparison))[-1]
    )
    assert not compare(tmp_path / "new", tmp_path / "old").regressed


def test_latency_noise_is_no_change_but_a_slower_family_or_model_is(tmp_path):
    draws = random.Random(1)

    def timed(case, ms):
        return result(case, invoke_ms=ms * draws.lognormvariate(0, 0.2) + 6 * (draws.random() < 0.02))

    labels = [f"f{family}/{case}" for family in range(50) for case in range(20)]
    old = [timed(label, 2) for label in labels] + [timed("model.tflite", 20)]
    new = [timed(label, 5 if label.startswith("f7/") else 2) for label in labels] + [timed("model.tflite", 90)]
    comparison = compared(tmp_path, old, new)
    assert [each[:3] for each in changes(comparison)] == [
        (name, "invoke_ms", "worse") for name in ("f7", "model.tflite")
    ]
    assert not comparison.regressed


def test_thousands_of_changes_fit_a_screen_with_both_builds_and_drivers(tmp_path):
    labels = [f"f{number % 40}/{number}" for number in range(3000)]
    comparison = compared(tmp_path, map(result, labels), [result(label, "crash") for label in labels])
    text = "\n".join(comparison_lines(comparison))
    assert len(text.splitlines()) < 12
    for fact in ("pass -> crash: 3000", "build build/1, driver 1.0", "build build/2, driver 2.0"):
        assert fact in text


@pytest.mark.parametrize(
    ("olds", "news", "expected"),
    [
        ([target("a", "x"), target("a", "y")], [target("a", "y")], ["a/y a/y"]),
        ([target("a", "x"), target("a", "y")], [target("b", "y"), target("b", "x")], ["a/x b/x", "a/y b/y"]),
        (
            [typed("a", "x", "gpu"), typed("a", "y", "other")],
            [typed("b", "p", "other"), typed("b", "q", "gpu")],
            ["a/x b/q", "a/y b/p"],
        ),
        (
            [target("a", "x"), target("a", "y")],
            [target("a", delegate=Delegate.GPU)],
            ["a/x a/delegate-gpu", "a/y a/delegate-gpu"],
        ),
        ([target("a", "x"), target("a", "y")], [target("b", "p"), target("b", "q")], []),
    ],
)
def test_targets_pair_by_their_closest_likeness(olds, news, expected):
    assert [f"{old.name} {new.name}" for old, new in pair_targets(olds, news)] == expected


def test_two_targets_of_one_run_can_be_chosen(tmp_path):
    dsp = target(accelerator="dsp")
    run = save_run(tmp_path, [result("a"), result("a", "crash", dsp)], [target(), dsp])
    assert compare(run, run, old_target="npu", new_target="phone/dsp").regressed
    with pytest.raises(InputError, match="Choose from phone/npu, phone/dsp"):
        compare(run, run, old_target="gpu")


def test_the_command_fails_on_a_regression_only_when_asked(tmp_path):
    compared(tmp_path, [result("a")], [result("a", "crash")])
    command = ["compare", str(tmp_path / "old"), str(tmp_path / "new")]
    done = CliRunner().invoke(app, [*command, "--json"])
    assert (done.exit_code, json.loads(done.stdout)["targets"][0]["new"]["driver"]) == (0, "2.0")
    assert CliRunner().invoke(app, [*command, "--check"]).exit_code == 1


def test_the_command_prints_what_the_function_returns(tmp_path):
    comparison = compared(
        tmp_path, [result("a"), result("b"), result("c")], [result("b", "crash"), result("a", "error")]
    )
    done = CliRunner().invoke(app, ["compare", str(tmp_path / "old"), str(tmp_path / "new"), "--json"])
    assert json.loads(done.stdout) == msgspec.to_builtins(comparison)
