import pytest

from harness import api
from harness.report.reductions import reduce_run
from tests.reduce.planted import device_spec, save

CAUSES = """
EXP mismatch
LOGISTIC > RELU6 mismatch
SIN > FLOOR crash
ELU mismatch
NEG > MUL mismatch
RELU > HARD_SWISH mismatch
TANH mismatch
must_pass.tflite pass
"""
EXCUSED = {
    "once": "a=SIN(x) b=EXP(a) c=NEG(b)",
    "twice": "a=EXP(x) b=NEG(a) c=EXP(b)",
    "chain": "a=SIN(x) b=LOGISTIC(a) c=RELU6(b) d=NEG(c)",
    "behind_a_known_crash": "a=EXP(x) b=SIN(a) c=FLOOR(b)",
}
RED = {
    "beside_a_new_node": "a=EXP(x) b=MUL(a,x)",
    "beside_a_new_chain": "a=EXP(x) b=ABS(a) c=SQRT(b) d=NEG(c) e=LOGISTIC(d)",
    "overlapping_a_new_chain": "a=LOGISTIC(x) b=RELU6(a) c=SIN(b)",
    "new_chain_between_two_known": "a=LOGISTIC(x) b=RELU6(a) c=SIN(b) d=FLOOR(c)",
    "new_behind_a_known_crash": "a=SIN(x) b=FLOOR(a) c=MUL(b,x)",
    "in_another_way": "a=SIN(x) b=ELU(a)",
    "smaller_than_the_pattern": "a=NEG(x) b=MUL(a,x)",
    "innocent_occurrence": "a=TANH(x) b=NEG(a) c=NEG(b) d=RELU(c)",
    "no_occurrence": "a=SIN(x) b=MUL(a,x)",
    "must_pass": "a=SIN(x) b=EXP(a)",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("known")
    flakes = {f"flake{number}": "a=SIN(x) b=RELU(a) c=HARD_SWISH(b)" for number in range(6)}
    for name, text in (EXCUSED | RED | flakes).items():
        save(home / "models" / f"{name}.tflite", text)
    (home / "known_failures.txt").write_text(CAUSES)
    return api.run(home / "models", device=device_spec(home), out=home / "run", policy=api.Policy(lists=str(home)))


@pytest.fixture(scope="module")
def results(run):
    return {result.case.removesuffix(".tflite"): result for result in run.results()}


@pytest.mark.parametrize("name", EXCUSED)
def test_a_model_that_reduces_to_known_causes_is_excused(results, name):
    assert results[name].outcome.faulty and not results[name].red
    assert results[name].reason.startswith("known cause")


@pytest.mark.parametrize("name", RED)
def test_a_model_with_any_other_failure_stays_red(results, name):
    assert results[name].outcome.faulty and results[name].red
    assert not results[name].reason.startswith("known cause")


def test_a_known_flake_is_excused(results):
    assert not any(result.red for name, result in results.items() if name.startswith("flake"))


def test_the_reason_names_the_new_failure(results):
    assert results["beside_a_new_node"].reason.endswith("no line accounts for the mismatch in MUL #1")


def test_reducing_the_run_gives_the_new_cause_and_not_the_known_one(run, tmp_path):
    (found,) = reduce_run(run, out=tmp_path, only=["new_behind_a_known_crash.tflite"]).reductions
    assert (found.ops, found.outcome) == (("MUL",), "mismatch")
