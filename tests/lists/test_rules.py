"""Rules in not_supported.txt, in a run and in an exported module."""

import pytest
from msgspec.structs import replace

from harness import api
from harness.errors import InputError
from harness.export.names import name_of
from harness.graph.outline import outline
from harness.judge.outcome import Verdict
from harness.lists.case_graph import CaseGraph
from harness.lists.entry import ListFile, ListKind, Scope, parse_line
from harness.lists.pattern_lines import CaseLines, PatternLines
from tests.export.conftest import build  # noqa: F401
from tests.export.tradefed import parse, start
from tests.graphs import wire
from tests.lists.runs import attempt
from tests.reduce.planted import save
from tests.support import profile

DEFECTS = [
    *({"ops": [op], "effect": "unsupported"} for op in ("SIN", "FLOOR")),
    {"ops": ["EXP"], "effect": "scale", "amount": 1.5},
]
MODELS = {
    "covered": ("a=SIN(x)", False),
    "covered_in_part": ("a=SIN(x) b=NEG(a) c=SIN(b)", False),
    "lost": ("a=FLOOR(x)", True),
    "lost_beside_a_rule": ("a=SIN(x) b=NEG(a) c=FLOOR(b)", True),
    "cause_beside_a_rule": ("a=SIN(x) b=EXP(a)", False),
    "cause_beside_a_loss": ("a=FLOOR(x) b=EXP(a)", True),
    "more_than_its_line": ("a=SIN(x) b=NEG(a) c=SIN(b)", False),
    "must_pass": ("a=SIN(x)", True),
    "arrived": ("a=TANH(x)", False),
}
RULES = "SIN[dtype=float32]\nTANH\nmore_than_its_line.tflite partial cpu=1\nmust_pass.tflite pass\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("rules")
    for name, (text, _) in MODELS.items():
        save(home / "models" / f"{name}.tflite", text)
    (home / "lists/virtual/virtual-npu").mkdir(parents=True)
    (home / "lists/virtual/virtual-npu/not_supported.txt").write_text(RULES)
    (home / "lists/known_failures.txt").write_text("EXP mismatch cpu=0\n")
    return home


def policy(home):
    return api.Policy(lists=str(home / "lists"), probe_seconds=0)


@pytest.fixture(scope="module")
def results(home):
    run = api.run(home / "models", device=profile(home, *DEFECTS), out=home / "run", policy=policy(home))
    return {result.case.removesuffix(".tflite"): result for result in run.results()}


def test_a_case_is_expected_if_rules_cover_every_declined_node(results):
    assert {name: result.red for name, result in results.items()} == {name: red for name, (_, red) in MODELS.items()}
    assert results["lost_beside_a_rule"].reason == "no rule covers FLOOR #2"


def test_a_node_that_is_taken_in_spite_of_a_rule_is_fixed(results):
    assert results["arrived"].verdict is Verdict.FIXED
    assert "not_supported.txt:2" in results["arrived"].reason


def test_a_mismatch_that_is_an_occurrence_of_a_cause_is_not_run_again(results):
    assert (results["cause_beside_a_rule"].cause, results["cause_beside_a_rule"].attempts) == ("EXP", ("mismatch",))


def test_a_module_agrees(home, build):  # noqa: F811
    _, program = build(home / "models", policy=policy(home), device_name="virtual")
    status = parse(start(program, device=profile(home, *DEFECTS))).status
    failed = {name: status[name_of(f"{name}.tflite")] == "failed" for name in MODELS}
    assert failed == {name: red for name, (_, red) in MODELS.items()}


def test_partitions_past_the_limit_may_stay_on_the_cpu(home, tmp_path):
    save(tmp_path / "m" / "a.tflite", "a=NEG(x) b=ABS(a) c=SIN(b) d=NEG(c)")
    save(tmp_path / "m" / "b.tflite", "a=NEG(x) b=FLOOR(a) c=SIN(b) d=NEG(c)")
    options = {"backend": api.Backend(max_partitions=1), "policy": policy(home), "out": tmp_path / "run"}
    run = api.run(tmp_path / "m", device=profile(home, *DEFECTS), **options)
    assert {r.case: (r.delegated, r.red) for r in run.results()} == {"a.tflite": (2, False), "b.tflite": (1, True)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ADD > MUL", "one node"),
        ("ADD mismatch", "only declines"),
        ("ADD cpu=1", "no error="),
        ("a sometimes", "flaky"),
    ],
)
def test_what_a_rule_cannot_say_is_refused(line, message):
    with pytest.raises(InputError, match=message):
        parse_line(line, ListFile(None, ListKind.NOT_SUPPORTED, Scope.TARGET), 1)


@pytest.mark.parametrize(
    ("dtype", "wrong", "red"),
    [
        ("int8", "1:2;1+2:3", False),
        ("int8", "1:2;1+2:5", True),
        ("int8", "1:2;2+3:2", True),
        ("float32", "1:2;1+2:2", False),
        ("float32", "1+2:2", True),
        ("int8", "1+2:2", False),
    ],
)
def test_a_cause_also_accounts_for_the_windows_around_it(dtype, wrong, red):
    cause = parse_line("TANH mismatch error=2", ListFile(None, ListKind.KNOWN_FAILURES, Scope.TARGET), 1)
    graph = CaseGraph(outline(wire("a=NEG(x) b=TANH(a) c=RELU(b) d=NEG(c)")))
    failure = replace(attempt(f"mismatch wrong={wrong}"), dtype=dtype)
    assert CaseLines(None, PatternLines([cause]), graph).decide([failure]).red == red
