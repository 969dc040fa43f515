"""A known cause excuses in a module the models that it excuses in a run, and no others."""

import pytest

from harness.export import causes
from harness.export.names import name_of
from harness.options import Policy
from tests.execute.test_known_causes import CAUSES, EXCUSED, RED
from tests.export.tradefed import parse, start
from tests.reduce.planted import device_spec, save
from tests.support import profile

MORE_EXCUSED = {
    "beside_an_innocent_occurrence": "a=TANH(x) b=EXP(a)",
    "five_times": "a=EXP(x) b=NEG(a) c=EXP(b) d=NEG(c) e=EXP(d) f=NEG(e) g=EXP(f) h=NEG(g) i=EXP(h) j=TANH(i)",
    "alone": "a=EXP(x)",
}


def run_module(build, home, models, lines, device):
    for name, text in models.items():
        save(home / "models" / f"{name}.tflite", text)
    (home / "known_failures.txt").write_text(lines)
    _, program = build(home / "models", policy=Policy(lists=str(home)))
    results = parse(start(program, device=device))
    names = {name: name_of(f"{name}.tflite") for name in models}
    return {name: (results.status[test], results.output[test]) for name, test in names.items()}


@pytest.fixture(scope="module")
def results(build, tmp_path_factory):
    home = tmp_path_factory.mktemp("causes")
    flakes = {f"flake{number}": "a=SIN(x) b=RELU(a) c=HARD_SWISH(b)" for number in range(6)}
    return run_module(build, home, EXCUSED | MORE_EXCUSED | RED | flakes, CAUSES, device_spec(home))


@pytest.mark.parametrize("name", EXCUSED | MORE_EXCUSED)
def test_a_model_that_reduces_to_known_causes_is_skipped(results, name):
    status, output = results[name]
    assert status == "skipped" and "expected: a known cause, listed as" in output, output


@pytest.mark.parametrize("name", RED)
def test_a_model_with_any_other_failure_fails(results, name):
    assert results[name][0] == "failed"


def test_a_known_flake_is_excused(results):
    assert not [output for name, (status, output) in results.items() if name.startswith("flake") and status == "failed"]


def test_the_failure_names_the_nodes_that_no_line_accounts_for(results):
    assert "no line accounts for this: mismatch: MUL #1 alone" in results["beside_a_new_node"][1]


def test_a_cause_excuses_neither_a_larger_error_nor_a_model_whose_rest_found_no_room(build, tmp_path, monkeypatch):
    monkeypatch.setattr(causes, "MAX_CUT_BYTES", 1)
    device = profile(tmp_path, *({"ops": [op], "effect": "scale", "amount": 1.5} for op in ("EXP", "TANH")))
    models = {
        "small": "a=EXP(x) b=NEG(a)",
        "worse": "a=TANH(x) b=NEG(a)",
        "large": "a=NEG(x) b=SIN(a) c=NEG(b) d=SIN(c) e=EXP(d) f=NEG(e) g=SIN(f) h=NEG(g) i=SIN(h)",
    }
    results = run_module(build, tmp_path, models, "EXP mismatch error=0.3\nTANH mismatch error=0.2\n", device)
    assert [status for status, _ in results.values()] == ["skipped", "failed", "failed"]
    assert "lacks the subgraphs" in results["large"][1]
