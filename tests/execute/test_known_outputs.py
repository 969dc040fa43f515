"""Known causes about a result that is both an output and read again. Here it is lost only in a longer chain."""

import pytest

from harness import api
from tests.graphs import wire
from tests.reduce.planted import save

DEFECTS = """
def strike(op):
    x, y = op.inputs[0], op.outputs[0]
    chain[:] = [*(chain if x.producer else []), op.name]
    lost = chain[-3:] == ["SIN", "ABS", "TANH"] and y.model_output and y.consumers
    if lost or chain == ["NEG", "TANH", "ABS", "RELU"]:
        y.values[...] += 7

chain = []
"""
MODELS = {
    "lost": "a=SIN(x) b=ABS(a) c=TANH(b) d=NEG(c)",
    "beside_a_known_fault": "z=EXP(x) a=SIN(z) b=ABS(a) c=TANH(b) d=NEG(c)",
    "wrong_for_another_reason": "a=NEG(x) c=TANH(a) d=ABS(c) e=RELU(d)",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("outputs")
    for name, text in MODELS.items():
        model = wire(text, shape=(2, 8))
        model.main.outputs += [node.outputs[0] for node in model.main.nodes if node.op == "TANH"]
        save(home / "models" / f"{name}.tflite", model)
    (home / "defects.py").write_text(DEFECTS)
    profile = 'defect = [{ python = "defects.py:strike" }, { ops = ["EXP"], effect = "scale", amount = 1.5 }]'
    (home / "profile.toml").write_text(profile)
    (home / "known_failures.txt").write_text("TANH[model_output=true] > * mismatch\nEXP mismatch\n")
    policy = api.Policy(lists=str(home), probe_seconds=0, jobs=1)
    run = api.run(home / "models", device=f"virtual:{home / 'profile.toml'}", out=home / "run", policy=policy)
    return {result.case.removesuffix(".tflite"): result for result in run.results()}


@pytest.mark.parametrize("name", MODELS)
def test_the_cause_excuses_only_a_model_that_is_right_without_that_output(results, name):
    assert (results[name].outcome, results[name].red) == ("mismatch", name == "wrong_for_another_reason")
