import pytest

from benchmarks.planted_causes import Defect, run_with
from harness.analysis.findings import analyze_run
from harness.generate.random_graphs import random_labels
from harness.graph.outline import OUTLINES
from harness.judge.outcome import Outcome

DEFECTS = [
    Defect(("SOFTMAX",), effect=("nan", None)),
    Defect(("DEPTHWISE_CONV_2D",), {"dtype": "uint8", "stride": 2}, ("offset", 20)),
    Defect(("CONV_2D", "TANH"), effect=("compile_error", None)),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    inputs = ["softmax", "tanh", "depthwise_conv_2d", "fused/*first='conv'*", *random_labels(30, 0)]
    return run_with(DEFECTS, inputs, tmp_path_factory.mktemp("planted"))


def test_three_defects_in_a_driver_give_three_exact_findings(run):
    analysis = analyze_run(run)
    assert len(analysis.findings) == 3
    outcomes = [next(each.outcome for each in analysis.findings if defect.is_named_by(each)) for defect in DEFECTS]
    assert outcomes == [Outcome.MISMATCH, Outcome.MISMATCH, Outcome.ERROR]


def test_cases_that_are_built_again_give_the_same_findings(run):
    before = analyze_run(run)
    (run.path / OUTLINES).unlink(missing_ok=True)
    assert analyze_run(run) == before
