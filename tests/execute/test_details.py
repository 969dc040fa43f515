"""What `run` finds out about a user's own model."""

import msgspec
import numpy as np
import pytest

from harness import api
from harness.graph.model import DType, Node, Tensor
from harness.judge.details import EXACT_SNR, ModelDetails
from harness.report.model_text import model_lines
from tests.judge.models import Net
from tests.support import profile

LARGE_INPUT = """
def defect(op):
    if op.name == "ADD" and op.inputs[0].values.max() > 5:
        op.outputs[0].values[...] = op.outputs[0].values[..., ::-1].copy()
"""


def checked(folder, case, *defects, **arrays):
    (folder / "m.tflite").write_bytes(case.flatbuffer)
    if arrays:
        np.savez_compressed(folder / "m.npz", **arrays)
    policy = api.Policy(lists=str(folder), probe_seconds=0)
    run = api.run(folder / "m.tflite", device=profile(folder, *defects), out=folder / "run", policy=policy)
    (result,) = run.results()
    details = msgspec.json.decode((run.path / result.details).read_bytes(), type=ModelDetails)
    return result, details, "\n".join(model_lines(result, details, run.info.targets[0]))


def classifier():
    net = Net(1, 8)
    return net.case(net.op("TANH", net.dense(net.op("TANH", net.op("ADD", net.input, [0.5])), 6)))


def test_a_passing_model_has_every_node_its_accuracy_and_its_time(tmp_path):
    result, details, text = checked(tmp_path, classifier(), {"ops": ["ADD"], "effect": "delay", "amount": 0.02})
    assert (result.outcome, details.partitions, details.samples) == ("pass", 1, 2)
    assert [(node.op, node.name, node.inputs) for node in details.nodes][:2] == [
        ("ADD", "t0", ()),
        ("TANH", "t1", (0,)),
    ]
    assert all(node.delegated and not node.wrong and node.error < 1e-6 for node in details.nodes)
    ((output),) = details.outputs
    assert (output.name, output.top1_agreement) == ("t3", 1) and 100 < output.snr_db <= EXACT_SNR
    assert details.latency_ms.accelerator >= 20 and details.latency_ms.cpu > 0 and details.latency_ms.compile > 0
    assert "these times mean nothing" in text


def test_every_wrong_node_is_shown_with_its_error(tmp_path):
    _, details, text = checked(tmp_path, classifier(), {"ops": ["TANH"], "effect": "scale", "amount": 1.01})
    assert [(n.index, n.error) for n in details.nodes if n.wrong] == [(i, pytest.approx(0.01, 1e-3)) for i in (1, 3)]
    assert "TANH #3 (t3): 1% off" in text


def test_all_samples_are_measured_and_the_worst_is_judged(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.execute.samples._GROUP_SAMPLES", 16)
    (tmp_path / "defect.py").write_text(LARGE_INPUT)
    samples = np.random.default_rng(0).uniform(-1, 1, (50, 1, 8))
    samples[37, 0] = [9, 9, 9, 9, -9, -9, -9, -9]
    result, details, _ = checked(tmp_path, classifier(), {"python": "defect.py:defect"}, x=samples)
    assert (result.outcome, str(result.culprit), result.seeded) == ("mismatch", "ADD #0", False)
    assert (details.samples, details.checked_samples[0], details.outputs[0].top1_agreement) == (50, 37, 49 / 50)


def test_a_sample_that_cannot_be_read_is_named(tmp_path):
    samples = np.ones((9, 1, 8))
    samples[7] = 1e300
    (tmp_path / "m.tflite").write_bytes(classifier().flatbuffer)
    np.savez(tmp_path / "m.npz", x=samples)
    (result,) = api.run(tmp_path / "m.tflite", device="virtual", out=tmp_path / "run").results()
    assert result.outcome == "invalid" and "sample 7" in result.message


def with_custom_operator():
    net = Net(1, 8)
    before, between = net.op("TANH", net.input), Tensor("custom", DType.FLOAT32, (1, 8))
    after = Tensor("after", DType.FLOAT32, (1, 8))
    net.nodes += [Node("Vendor_Op", [before], [between], custom_options=b""), Node("LOGISTIC", [between], [after])]
    return net.case(after)


@pytest.mark.parametrize("wrong", [None, "TANH", "LOGISTIC"])
def test_the_nodes_around_a_custom_operator_are_judged(tmp_path, wrong):
    defects = [{"ops": [wrong], "effect": "scale", "amount": 1.01}] if wrong else []
    result, details, text = checked(tmp_path, with_custom_operator(), *defects)
    assert (result.outcome, result.weak) == ("mismatch" if wrong else "partial", True)
    assert [node.op for node in details.nodes if node.wrong] == ([wrong] if wrong else [])
    assert [(node.index, node.op) for node in details.nodes if not node.delegated] == [(1, "Vendor_Op")]
    assert "left out" in text
    assert [decline.pattern for decline in api.analyze(tmp_path / "run").declines] == ([] if wrong else ["Vendor_Op"])
