"""Drivers that are wrong in ways that a loose judge would pass, and right in ways that a strict one would fail."""

import numpy as np
import pytest

from harness.cases.case import Case
from harness.devices.device import open_device
from harness.execute.executor import Executor
from harness.execute.selection import select
from harness.generate import suite
from harness.generate.random_graphs import random_labels
from harness.judge.bounds import FILL_BYTE, filled
from harness.judge.judgement import judge
from harness.judge.outcome import Outcome
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria
from harness.options import Backend, Selection, Tolerance
from tests.judge import models
from tests.support import profile


def defect(ops, effect, amount=None):
    return {"ops": ops.split(" > "), "effect": effect, **({} if amount is None else {"amount": amount})}


def attempts(folder, cases, *defects, fp16=False, tolerance=Tolerance.DEFAULT, **settings):
    prepared = [prepare(Criteria(tolerance, fp16), case) for case in cases]
    with open_device(profile(folder, *defects, arithmetic="fp16" if fp16 else "full", **settings)) as device:
        found = dict(Executor(device, 0).attempts(prepared, Backend(accelerator="virtual-npu", fp16=fp16)))
    return [(each, found[position]) for position, each in enumerate(prepared)]


def judged(folder, case, *defects, **options):
    return attempts(folder, [case], *defects, **options)[0][1].judgement


def wrong_ops(judgement):
    return [" > ".join(node.op for node in part.nodes) for part in judgement.wrong_parts]


def load(path):
    return select(Selection(inputs=(str(path),)))[0].load()


@pytest.mark.parametrize("fp16", [False, True])
@pytest.mark.parametrize(
    ("case", "fault"),
    [
        (models.masked, defect("ADD", "offset", 1000)),
        (lambda: models.masked("NEG"), defect("ADD > NEG", "offset", 0.05)),
        (lambda: models.masked("NEG", "NEG", "NEG"), defect("ADD > NEG > NEG > NEG", "offset", 0.1)),
        (lambda: models.masked("SOFTMAX"), defect("ADD > SOFTMAX", "scale", 0)),
        (lambda: models.masked("SOFTMAX"), defect("ADD > SOFTMAX", "scale", 1.03)),
        (lambda: models.transformer(1), defect("RESHAPE > TANH", "scale", 0)),
    ],
)
def test_a_huge_element_does_not_loosen_the_others(tmp_path, case, fault, fp16):
    assert judged(tmp_path, case(), fault, fp16=fp16).outcome is Outcome.MISMATCH


def test_what_overflows_fp16_may_become_infinite(tmp_path):
    net = models.Net(4, 8)
    overflowing = net.op("EXP", net.op("MUL", net.input, [20.0]))
    cases = [net.case(overflowing), net.case(net.op("DIV", [1e5], overflowing)), models.transformer(1)]
    cases += [models.masked(*then, huge=huge) for then in ([], ["SOFTMAX"], ["NEG"]) for huge in (-1e9, -3e38)]
    assert {attempt.judgement.outcome for _, attempt in attempts(tmp_path, cases, fp16=True)} == {Outcome.PASS}


@pytest.mark.parametrize(
    ("case", "fault", "window"),
    [
        (models.classifier, defect("TANH > ARGMAX", "unwritten"), "TANH > ARG_MAX"),
        (models.classifier, defect("TANH > ARGMAX", "offset", 1), "TANH > ARG_MAX"),
        (models.classifier, defect("CONV_2D > TANH", "nan"), "CONV_2D > TANH"),
        (
            lambda: models.convolutions(1, ("ADD", "RELU")),
            defect("CONV_2D > ADD > RELU", "scale", 1.001),
            "CONV_2D > ADD > RELU",
        ),
    ],
)
def test_a_fault_between_nodes_is_found_in_its_window(tmp_path, case, fault, window):
    judgement = judged(tmp_path, case(), fault)
    assert (judgement.outcome, judgement.culprit, wrong_ops(judgement)) == (Outcome.MISMATCH, None, [window])


def test_a_window_and_not_the_depth_sets_the_limit_in_8_bits(tmp_path, data):
    resnet = load(data / "models/mlperf-tiny/pretrainedResnet_quant.tflite")
    faults = defect("FULLY_CONNECTED > SOFTMAX", "unwritten"), defect("ADD > AVERAGE_POOL_2D", "offset", 4)
    assert wrong_ops(judged(tmp_path, resnet, *faults)) == ["ADD > AVERAGE_POOL_2D", "FULLY_CONNECTED > SOFTMAX"]


@pytest.mark.parametrize("tolerance", list(Tolerance))
def test_an_unwritten_output_is_wrong_under_any_tolerance(tmp_path, tolerance):
    net = models.Net(1, 4, 4, 3)
    case = net.case(net.conv(net.input, 2))
    judgement = judged(tmp_path, case, defect("CONV_2D", "unwritten"), fp16=True, tolerance=tolerance)
    assert (judgement.outcome, judgement.within_cts) == (Outcome.MISMATCH, False)


def test_a_deep_fp16_model_is_held_to_the_errors_of_its_nodes(tmp_path):
    ((prepared, attempt),) = attempts(tmp_path, [models.convolutions(12)], fp16=True)
    assert (attempt.judgement.outcome, attempt.judgement.weak) == (Outcome.PASS, False)
    attempt.execution.outputs = [[array * np.float32(1.05) for array in row] for row in attempt.execution.outputs]
    assert wrong_ops(judge(prepared, attempt.execution, attempt.cuts).judgement) == [""]


def test_every_wrong_node_is_kept_and_none_that_only_follows_one(tmp_path):
    faults = defect("TANH", "scale", 1.001), defect("CONV_2D > RELU", "scale", 1.5)
    net = models.Net(1, 8, 8, 4)
    x = net.op("RELU", net.conv(net.op("TANH", net.conv(net.op("TANH", net.input), 4)), 4))
    judgement = judged(tmp_path, net.case(net.conv(x, 2)), *faults)
    assert [part.key for part in judgement.wrong_parts] == ["0", "2", "3+4"]
    assert (str(judgement.culprit), judgement.error) == ("TANH #0", pytest.approx(0.5, rel=0.01))


@pytest.mark.parametrize("name", ["RESHAPE", "MAXIMUM", "RELU"])
def test_a_quantized_copy_or_selection_is_exact(name):
    ((bounds,), _) = prepare(Criteria(), models.quantized(name)).whole.bounds
    assert bounds.wrong(bounds.expected ^ 1).all()


@pytest.mark.parametrize(("steps", "within_cts"), [(1, True), (-1, True), (3, False)])
def test_a_steady_step_is_a_mismatch_and_is_graded_by_cts(tmp_path, steps, within_cts):
    case, fault = models.quantized("QUANTIZE", 1.37), defect("QUANTIZE", "offset", steps)
    judgement = judged(tmp_path, case, fault)
    assert (judgement.outcome, judgement.error, judgement.within_cts) == (Outcome.MISMATCH, abs(steps), within_cts)
    assert (judged(tmp_path, case, fault, tolerance=Tolerance.CTS).outcome is Outcome.PASS) == within_cts


def test_rounding_down_is_legal_and_is_measured(tmp_path):
    judgement = judged(tmp_path, models.quantized("QUANTIZE", 1.37), rounding="down")
    assert (judgement.outcome, judgement.bias) == (Outcome.PASS, pytest.approx(-0.5, abs=0.1))


def test_rounding_down_is_legal_where_it_lowers_every_value(tmp_path):
    judgement = judged(tmp_path, models.quantized("QUANTIZE", 1.001), rounding="down")
    assert (judgement.outcome, judgement.bias) == (Outcome.PASS, pytest.approx(-1, abs=0.01))


def test_a_loop_with_unread_outputs_is_judged(tmp_path):
    assert judged(tmp_path, models.loop()).outcome is Outcome.PARTIAL
    assert judged(tmp_path, models.loop(), defect("TANH", "scale", 1.001)).outcome is Outcome.MISMATCH


def plainly_wrong(rows, position, zero):
    values = [row[position] for row in rows]
    yield [filled(array, 0) for array in values]
    yield values[::-1]
    if values[0].dtype.kind != "b":
        yield [filled(array, FILL_BYTE) for array in values]
        halves = ((array.astype(float) + zero) / 2 for array in values)
        yield [np.asarray(h if values[0].dtype.kind == "f" else np.rint(h), values[0].dtype) for h in halves]


def sample(kind, request) -> list[Case]:
    if kind == "suite":
        return list(map(suite.build, np.random.default_rng(0).choice(suite.builtin_labels(), 60).tolist()))
    if kind == "random":
        return list(map(suite.build, random_labels(12, 3)))
    folder = request.getfixturevalue("data") / "models"
    paths = [*folder.glob("mlperf-tiny/[kp]*.tflite"), *folder.glob("coral/mobilenet*")]
    return [*map(load, paths), models.transformer(1), models.classifier()]


@pytest.mark.parametrize("fp16", [False, True])
@pytest.mark.parametrize("kind", ["suite", "random", "models"])
def test_a_pass_must_have_been_able_to_fail(tmp_path, request, kind, fp16):
    """Only the whole model's outputs are replaced, so its nodes and windows cannot help."""
    ran = attempts(tmp_path, sample(kind, request), fp16=fp16)
    strong = [(p, a) for p, a in ran if a.judgement.outcome is Outcome.PASS and not a.judgement.weak]
    assert len(strong) > len(ran) / 2
    for prepared, attempt in strong:
        right = attempt.execution.outputs
        for position, bounds in enumerate(prepared.whole.bounds[0]):
            for wrong in plainly_wrong(right, position, bounds.zero_point or 0):
                attempt.execution.outputs = [
                    [*row[:position], array, *row[position + 1 :]] for row, array in zip(right, wrong, strict=True)
                ]
                outcome = judge(prepared, attempt.execution, attempt.cuts).judgement.outcome
                assert outcome is Outcome.MISMATCH, prepared.label


def test_a_window_that_only_ends_in_a_wrong_node_is_not_wrong_itself(tmp_path):
    case = suite.build("form/form_dtype=tf.uint8,op='RESHAPE',shape=[1,5,6,8],then='TANH'")
    assert wrong_ops(judged(tmp_path, case, defect("TANH", "offset", 2))) == ["TANH"]


def test_rounding_down_is_legal_where_a_leaky_relu_hardly_changes_the_scale_of_negative_values(tmp_path):
    case = suite.build("values/values_dtype=tf.int8,op='LEAKY_RELU',shape=[1,5,6,8],values='zero_point_high'")
    assert judged(tmp_path, case, rounding="down").outcome is Outcome.PASS


def test_an_element_whose_errors_cancel_in_the_trial_runs_may_still_be_a_step_off(tmp_path):
    cases = [recipe.load() for recipe in suite.recipes("form/*first='QUANTIZE',op='MUL'*then='DEQUANTIZE'")]
    outcomes = [attempt.judgement.outcome for _, attempt in attempts(tmp_path, cases, rounding="down")]
    assert outcomes == [Outcome.PASS] * 2
