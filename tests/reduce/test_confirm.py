import json

import numpy as np
import pytest

from harness import api
from harness.analysis.findings import analyze_run
from harness.analysis.stored import stored_findings
from harness.devices.device import open_device
from harness.execute.executor import Executor
from harness.execute.oracle import Oracle
from harness.generate import layers
from harness.generate.builder import Builder
from harness.graph.model import DType
from harness.judge.outcome import Outcome
from harness.judge.prepared import Criteria
from harness.reduce.generalizing import pattern_of
from harness.reduce.probing import Probe
from harness.workers.pool import Workers
from tests.graphs import wire
from tests.reduce.planted import save
from tests.support import cli

DEFECTS = """
def strike(op):
    x, y = op.inputs[0], op.outputs[0]
    wide = op.name == "NEG" and x.values.shape[-1] >= 11
    read_again = op.name == "SIN" and y.model_output and y.consumers
    large = op.name == "FLOOR" and abs(x.values).max() > 500
    pair = op.name == "EXP" and x.producer == "ABS"
    if wide or read_again or large or pair:
        y.values[...] = y.values + 7
"""
PROFILE = """
defect = [
    { python = "defects.py:strike" },
    { ops = ["LOGISTIC"], effect = "nan", probability = 0.4 },
    { ops = ["AVERAGE_POOL_2D"], effect = "unsupported", when = { stride = 2 } },
]
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("probing")
    (home / "defects.py").write_text(DEFECTS)
    (home / "profile.toml").write_text(PROFILE)
    return home


@pytest.fixture(scope="module")
def run(home):
    """One model for each fault. The first has two."""
    read_again = wire("a=SIN(x) b=RELU(a)", shape=(2, 8))
    read_again.main.outputs.append(read_again.main.nodes[0].outputs[0])
    save(home / "models" / "again.tflite", read_again)
    save(home / "models" / "two.tflite", wire("a=ABS(x) b=EXP(a) c=TANH(b) d=NEG(c)", shape=(2, 17)))
    save(home / "models" / "wide.tflite", wire("a=NEG(x)", shape=(3, 40)))
    save(home / "models" / "large.tflite", "a=FLOOR(x)")
    np.savez(home / "models" / "large.npz", x=np.linspace(-3000, 2000, 16, dtype=np.float32).reshape(2, 8))
    return api.run(home / "models", device=f"virtual:{home / 'profile.toml'}", out=home / "run")


def test_one_failing_case_gives_each_cause_with_its_true_boundary(run):
    confirmed = {finding.pattern: set(finding.cases) for finding in stored_findings(run) if finding.confirmed}
    assert confirmed == {
        "NEG[channels>=11]": {"two.tflite", "wide.tflite"},
        "ABS > EXP": {"two.tflite"},
        "SIN[model_output=true,readers>=1]": {"again.tflite"},
    }


def test_a_cause_in_the_values_is_named_and_its_pattern_is_not_called_exact(run):
    (finding,) = [finding for finding in stored_findings(run) if finding.values]
    assert (finding.pattern, finding.confirmed, finding.lead) == ("FLOOR", False, False)
    assert 500 <= float(finding.values.split()[3]) <= 510


def test_a_later_analysis_keeps_the_causes_and_finds_them_in_another_model(run, tmp_path):
    assert analyze_run(run).findings == stored_findings(run)
    model = save(tmp_path / "mine.tflite", wire("a=RELU(x) b=NEG(a)", shape=(1, 11)))
    findings = json.loads(cli("analyze", run.path, "--model", model, "--json").stdout)["findings"]
    assert [each["pattern"] for each in findings if each["occurrences"]] == ["NEG[channels>=11]"]
    (wide,) = [finding for finding in stored_findings(run) if finding.ops == ("NEG",)]
    assert str(wide).startswith("NEG, channels >=11: all 2 such cases fail")
    assert str(wide).endswith(f"Confirmed by running {wide.probes} variants. Blame: the driver.")


def findings_of(folder, condition, model):
    (folder / "defects.py").write_text(
        f"def strike(op):\n    x, y = op.inputs[0].values, op.outputs[0].values\n    y += 7 * bool({condition})\n"
    )
    (folder / "profile.toml").write_text('defect = [{ python = "defects.py:strike" }]')
    return stored_findings(api.run(model, device=f"virtual:{folder / 'profile.toml'}", out=folder / "run"))


def test_a_fault_that_no_pattern_can_state_gives_a_lead(tmp_path):
    model = save(tmp_path / "m.tflite", wire("a=NEG(x)", shape=(20, 31)))
    (finding,) = findings_of(tmp_path, "sum(x.shape) % 7 in (1, 2, 3, 5)", model)
    assert (finding.ops, finding.lead, finding.confirmed) == (("NEG",), True, False)
    assert "Confirmed" not in str(finding)


def test_a_fault_of_masked_rows_is_not_taken_for_one_of_sizes(tmp_path):
    label = "values/values_dtype=tf.float32,op='SOFTMAX',shape=[1,5,6,8],values='lowest_mask'"
    (finding,) = findings_of(tmp_path, "op.name == 'SOFTMAX' and (x < -1e38).all(axis=-1).any()", label)
    assert finding.values.startswith("inputs of magnitude") and not finding.lead
    assert not finding.when.keys() & {"size", "height", "width"}


def test_a_flake_is_called_one_with_its_rate(home, tmp_path):
    model, device = save(tmp_path / "m.tflite", "a=LOGISTIC(x)"), f"virtual:{home / 'profile.toml'}"
    (finding,) = stored_findings(api.run(model, device=device, out=tmp_path / "run", policy=api.Policy(repeat=30)))
    assert finding.ops == ("LOGISTIC",) and 0.15 < finding.flake.rate < 0.8
    assert "It is a flake: " in str(finding)


def test_the_predicate_may_ask_what_is_declined(home):
    g = Builder("pool")
    case = g.case([layers.pool(g, "AVERAGE_POOL_2D", g.input((1, 6, 6, 2), DType.FLOAT32), (2, 2), (2, 2), "SAME")])
    answers = {Outcome.UNSUPPORTED: True, Outcome.PASS: False}
    with Workers(1) as workers, open_device(f"virtual:{home / 'profile.toml'}") as device:
        oracle = Oracle(Executor(device, 1), api.Backend(accelerator="virtual-npu"), Criteria(), workers)
        probe = Probe(oracle, case, lambda seen: answers.get(seen.symptom.outcome))
        rule = probe.find_rule()
    assert probe.is_exact(rule) and str(pattern_of(case.graph, rule)) == "AVERAGE_POOL_2D[stride=2]"


def test_a_limit_on_both_sides_of_an_image_is_not_taken_for_one_on_its_width(tmp_path):
    model = save(tmp_path / "m.tflite", wire("a=NEG(x)", shape=(1, 2, 300, 3)))
    (finding,) = findings_of(tmp_path, "op.name == 'NEG' and x.ndim == 4 and max(x.shape[1:3]) > 256", model)
    assert finding.pattern == "NEG[longest_side>=257]"


def test_a_variant_that_meets_a_known_fault_of_the_delegate_does_not_bend_the_cause(tmp_path):
    """In 8 bits this MEAN gets another output scale, which the delegate computes wrongly on any driver."""
    label = "form/form_axes=[1,2],dtype=tf.float32,op='MEAN',shape=[4,6,10]"
    (finding,) = findings_of(tmp_path, "op.name == 'MEAN' and x.dtype == 'float32'", label)
    assert (finding.pattern, finding.confirmed) == ("MEAN[dtype=float32]", True)
