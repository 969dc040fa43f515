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
from tests.support import cli, profile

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


def boundary(op, shape, **settings):
    more = "".join(f",{key}={value}" for key, value in settings.items())
    return f"boundary/boundary_dtype=tf.float32,op='{op}',shape={shape}{more}".replace(" ", "")


SECOND = "op.inputs[1].values"
SCALES = "op.inputs[0].scale, op.inputs[1].scale"


@pytest.mark.parametrize(
    ("label", "condition", "pattern"),
    [
        (boundary("SPLIT", [2, 18], count=9), "len(op.outputs) > 4", "SPLIT[num_splits>=5]"),
        (boundary("TOPK_V2", [2, 275], count=69), f"{SECOND} > 64", "TOPK_V2[output_channels>=65]"),
        (boundary("SPACE_TO_DEPTH", [1, 16, 24, 2], block=8), f"{SECOND} > 4", "SPACE_TO_DEPTH[block_size>=5]"),
        (
            boundary("SPACE_TO_BATCH_ND", [1, 16, 24, 2], block=8),
            f"{SECOND}.max() > 4",
            "SPACE_TO_BATCH_ND[block_size>=5]",
        ),
        (boundary("PAD", [1, 4, 5, 2], margin=17), f"{SECOND}.max() > 7", "PAD[margin>=8]"),
        (boundary("TILE", [2, 3], count=40), f"{SECOND}.max() > 16", "TILE[repeats>=17]"),
        (boundary("GATHER", [9, 2], count=99), "op.inputs[2].values.size > 40", "GATHER[second_size>=41]"),
        (boundary("SLICE", [400], margin=300), f"{SECOND}.max() > 255", "SLICE[begin>=256]"),
        (boundary("SOFTMAX", [6, 9, 5]), "x.size > 32 * x.shape[-1]", "SOFTMAX[rows>=33]"),
        (
            "values/values_dtype=tf.uint8,op='FULLY_CONNECTED',shape=[18,8],values='weights_high'",
            "op.inputs[1].zero_point == 255",
            "FULLY_CONNECTED[weights_zero_point=255]",
        ),
        (boundary("FULLY_CONNECTED", [50, 5]), "len(y) > 32", "FULLY_CONNECTED[rows>=33]"),
        (boundary("NEG", [1, 72, 72, 16]), "x.size > 2**16", "NEG[size>=65537]"),
        (
            boundary("UNIDIRECTIONAL_SEQUENCE_LSTM", [2, 4, 3], filters=20),
            "y.shape[-1] > 12",
            "UNIDIRECTIONAL_SEQUENCE_LSTM[output_channels>=13]",
        ),
        (
            "values/values_dtype=tf.int8,op='ADD',shape=[1,5,6,8],values='second_wider'",
            f"op.inputs[0].scale and max({SCALES}) >= 99.9 * min({SCALES})",
            "ADD[scale_spread>=100.0]",
        ),
        (
            "form/form_dtype=tf.float32,op='ADD',shape=[1,5,6,8],then='RESHAPE'",
            "op.name == 'RESHAPE' and op.outputs[0].model_output and op.inputs[0].producer",
            "RESHAPE[model_input=false,model_output=true]",
        ),
    ],
    ids=lambda value: value.partition("[")[0] if value.split("[")[0].isupper() else "",
)
def test_a_limit_on_a_setting_is_found_at_its_true_boundary(tmp_path, label, condition, pattern):
    (finding,) = findings_of(tmp_path, f"op.name[:4] == '{pattern[:4].strip('[')}' and ({condition})", label)
    assert (finding.pattern, finding.confirmed) == (pattern, True)


def test_a_maximum_that_starts_at_zero_is_not_taken_for_a_limit_on_sizes(tmp_path):
    (finding,) = findings_of(tmp_path, "op.name == 'REDUCE_MAX' and y.min() < 0", boundary("REDUCE_MAX", [40, 3]))
    assert finding.values == "results below zero" and finding.when.keys() <= {"dtype"}


def test_a_condition_that_no_variant_can_test_is_not_confirmed(tmp_path):
    """No variant of an SVDF has other cells, so only the passing case speaks for the condition."""
    (tmp_path / "labels.txt").write_text("\n".join(boundary("SVDF", [2, 5], filters=n) for n in (4, 20)))
    findings = findings_of(tmp_path, "op.name == 'SVDF' and y.shape[-1] > 12", tmp_path / "labels.txt")
    assert findings and not any(finding.confirmed and finding.when for finding in findings)


def test_without_its_untested_condition_a_cause_that_several_cases_contradict_is_not_confirmed(tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(boundary("SVDF", [2, 5], filters=n) for n in (3, 4, 6, 20)))
    findings = findings_of(tmp_path, "op.name == 'SVDF' and y.shape[-1] > 12", tmp_path / "labels.txt")
    assert not any(finding.confirmed for finding in findings)


def test_a_small_error_in_a_few_elements_is_not_taken_for_a_limit_on_sizes(tmp_path):
    label = "boundary/boundary_dtype=tf.int8,op='AVERAGE_POOL_2D',shape=[1,7,9,8],window=[2,2]"
    device = profile(tmp_path, {"ops": ["AVERAGE_POOL_2D"], "effect": "inexact", "amount": 2})
    (finding,) = stored_findings(api.run(label, device=device, out=tmp_path / "run"))
    assert (finding.ops, finding.confirmed) == (("AVERAGE_POOL_2D",), True)
    assert finding.when.keys() <= {"quantized", "dtype"}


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
