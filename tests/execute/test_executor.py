import numpy as np
import pytest

from harness import api
from harness.cases.case import Case, Invocation
from harness.cases.execution import Ending, Execution
from harness.devices.device import open_device
from harness.execute import executor
from harness.generate.random_graphs import random_labels
from harness.generate.suite import build
from harness.judge.outcome import Outcome
from harness.judge.prepare import prepare, prepare_recipe
from harness.judge.prepared import Criteria, Cuts, Prepared, Trial
from harness.options import Backend, Delegate
from tests.support import profile


class Declining:
    def __init__(self):
        self.batches = []

    def execute(self, cases, backend):
        self.batches.append(len(cases))
        yield from (Execution(Ending.DECLINED) for _ in cases)


def test_copies_of_a_large_model_are_pushed_in_batches_of_a_bounded_size():
    half = np.broadcast_to(np.uint8(0), executor.MAX_PUSH_BYTES // 2)
    prepared = Prepared(
        Trial(Case("large", b"", [Invocation([half])]), []), Cuts(), 0, {0: ["ABS"]}, "uint8", False, b""
    )
    attempts = executor.Executor(device := Declining(), 0).attempts([prepared] * 5, Backend())
    assert [position for position, _ in attempts] == [0, 1, 2, 3, 4]
    assert device.batches == [2, 2, 1]


def test_the_devices_own_cpu_can_pass_a_model_whole_and_node_by_node():
    model = prepare(Criteria(), build(next(iter(random_labels(1, 0)))))
    with open_device("virtual") as device:
        attempt = executor.Executor(device, 0).attempt(model, Backend(delegate=Delegate.CPU))
    assert (attempt.judgement.outcome, attempt.judgement.unjudged) == (Outcome.PASS, 0)
    assert list(attempt.cuts) == model.cuts.in_order() != []


@pytest.mark.parametrize(("wrong", "compiled", "culprit"), [("SUB", 2, None), ("TANH", 3, 1), ("CONV_2D", 3, 0)])
def test_a_familys_node_runs_alone_unless_the_whole_shows_it_right(tmp_path, monkeypatch, wrong, compiled, culprit):
    (recipe,) = api.select(api.Selection.of(["fused/fused_dtype=tf.int8,first='conv',shape=[2,6,5,16],then='tanh'"]))
    (prepared,) = prepare_recipe([Criteria()], recipe).values()
    with open_device(profile(tmp_path, {"ops": [wrong], "effect": "scale", "amount": 1.5})) as device:
        sent, execute = [], device.execute
        monkeypatch.setattr(device, "execute", lambda cases, backend: sent.extend(cases) or execute(cases, backend))
        judgement = executor.Executor(device, 0).attempt(prepared, Backend(accelerator="virtual-npu")).judgement
    assert (len(sent), judgement.unjudged) == (compiled, 0)
    assert [part.nodes[0].index for part in judgement.wrong_parts if part.nodes] == [culprit] * (culprit is not None)


def test_every_node_of_a_random_graph_runs_alone():
    (recipe,) = api.select(api.Selection.of(["random/random_dtype=tf.float32,id=553084260,nodes=32,version=2"]))
    (prepared,) = prepare_recipe([Criteria()], recipe).values()
    assert prepared.cuts and not prepared.cuts.in_whole
