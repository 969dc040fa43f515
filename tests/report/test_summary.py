import pytest
from msgspec.structs import replace

from harness.analysis.results import Analysis, Finding, Flake
from harness.analysis.stored import store_analysis
from harness.cases.kind import CaseKind
from harness.judge.outcome import Outcome, Verdict
from harness.report.junit import write_junit
from harness.report.pages import write_pages
from harness.report.summary import summarize
from harness.report.terminal import print_summary
from tests.lists.runs import result, save_run, target


@pytest.fixture
def printed(tmp_path, capsys):
    def printed(*results, **fields):
        print_summary(summarize(save_run(tmp_path, results, **fields)))
        return capsys.readouterr().out.replace(str(tmp_path), "RUN")

    return printed


def written(tmp_path, results):
    run = save_run(tmp_path, results)
    write_pages(run)
    write_junit(run)
    return [(tmp_path / name).read_text() for name in ("report.html", "summary.md", "junit.xml")]


def model(name, attempts="pass", **fields):
    return result(name, attempts, kind=CaseKind.MODEL, **fields)


def test_only_a_model_that_was_computed_is_said_to_have_run(printed):
    never = [model(outcome, outcome, weak=True, unjudged=1) for outcome in ("invalid", "unsupported", "error")]
    text = printed(*never, model("crash", "crash", seeded=True))
    assert not [words for words in (" ran on ", "weak", "could not run alone") if words in text]
    text = printed(*never, model("own"), model("drawn", seeded=True))
    assert "1 model ran on your own" in text
    assert "1 model ran on seeded" in text


def test_weak_cases_are_named_with_models_first(printed):
    text = printed(*(result(f"add/{n}", weak=True) for n in range(5)), model("a=1.tflite", "mismatch", weak=True))
    assert "6 weak cases, where a wrong output could pass: a=1.tflite, add/0, add/1, and 3 more" in text


def test_a_steady_bias_is_said_once_and_weighted_by_elements(printed):
    fault = result("sub/a", "mismatch", bias=40, bias_elements=1_000)
    text = printed(result("add/a", bias=-0.5, bias_elements=900), result("mul/a", bias_elements=100), fault)
    assert text.count("bias") == 1
    assert "steady bias of -0.45 step, as from rounding down" in text


def test_the_bias_of_one_family_is_named_and_chance_is_not(printed):
    exact = result("add/a", bias=0.01, bias_elements=100_000)
    assert "bias" not in printed(exact, result("mul/a", bias=-0.5, bias_elements=6))
    assert "In steps: mul -0.50." in printed(exact, result("mul/a", bias=-0.5, bias_elements=600))


def test_mismatches_beyond_cts_come_first(printed, tmp_path):
    results = [
        *(result(f"mild/{n}", "mismatch error=2", within_cts=True) for n in range(3)),
        result("grave/large", "mismatch error=9", within_cts=True),
        result("grave/small", "mismatch error=3", within_cts=False),
    ]
    terminal = printed(*results)
    assert terminal.index("grave: 2 cases (1 within") < terminal.index("mild: 3 cases (3 within")
    for text in (terminal, *written(tmp_path, results)[:2]):
        assert "1 beyond the limits of Android" in text
        assert text.index("run grave/small") < text.index("run mild/0")
    assert "CTS" not in printed(result("old/a", "mismatch"))


def test_every_wrong_part_is_shown(printed, tmp_path):
    failure = model("a.tflite", "mismatch wrong=1:3;2+3:20;whole:1e9")
    page, _, junit = written(tmp_path, [failure])
    for text in (printed(failure), page, junit):
        parts = "ADD #1 (error 3), ADD #2 > ADD #3 (error 20), the whole model (error unbounded)"
        assert parts in text.replace("&gt;", ">")


def test_a_lead_has_its_own_heading_and_a_flake_is_repeated_often_enough(printed, tmp_path):
    about = {"ops": ("ADD",), "when": {}, "pattern": "ADD", "target": "phone/npu", "outcome": Outcome.CRASH}
    lead = Finding(**about, failing=1, passing=9, lead=True, flake=Flake(1, 10), cases=("add/a",))
    results = [result("add/a", "crash,pass"), result("mul/b", "crash,pass")]
    store_analysis(save_run(tmp_path, results), Analysis(findings=[lead]))
    terminal = printed(*results)
    assert "Leads, which are not yet causes\n  crash: ADD" in terminal
    for text in (terminal, *written(tmp_path, results)[:2]):
        assert [words for words in ("This is a lead", "--repeat 66", "--repeat 50") if words not in text] == []


def test_one_unrelated_mismatch_does_not_hide_fp16(printed):
    fitting = [result(f"add/{n}", "mismatch", dtype="float32", fits_fp16=True) for n in range(3)]
    text = printed(*fitting, result("mul/a", "mismatch", dtype="float32"), result("sub/a", "mismatch", dtype="int8"))
    assert "fit fp16's precision: 3 of 4. This driver seems to compute in fp16" in text


def test_a_listed_failure_is_shown_if_its_case_was_named(printed):
    listed = {"red": False, "verdict": Verdict.EXPECTED}
    named = result("add/a", "mismatch", named=True, message="expected 1, got 2", **listed)
    text = printed(named, result("mul/b", "mismatch", **listed))
    assert "mismatch: add/a\n    expected 1, got 2" in text
    assert "mul/b" not in text


def test_many_failures_on_several_targets_fit_a_screen(printed):
    targets = [target(accelerator=f"unit{n}") for n in range(4)]
    targets = [replace(each, device=targets[0].device) for each in targets]
    targets[0] = replace(targets[0], relaxed=True)
    results = [result(f"family{n}/a", "unsupported" if n % 2 else "crash", on) for on in targets for n in range(99)]
    text = printed(*results, targets=targets)
    assert len(text.splitlines()) <= 40
    assert text.count("unexpected") == 1
    assert "unit0: It takes float32 only where an app allows fp16" in text


def test_a_run_with_a_fixed_case_is_not_all_as_expected(printed):
    assert "PASSED: all as expected" in printed(result("a"))
    assert "PASSED: nothing unexpected" in printed(result("a", verdict=Verdict.FIXED))


@pytest.mark.parametrize(("api", "may_fall_back"), [(28, True), (29, False)])
def test_nnapi_falls_back_to_its_cpu_only_before_api_29(printed, api, may_fall_back):
    auto = target(accelerator="auto")
    auto = replace(auto, device=replace(auto.device, api=api))
    assert ("fallen back" in printed(result("a", on=auto), targets=[auto])) == may_fall_back
