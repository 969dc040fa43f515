import numpy as np

from harness.cases.case import Case, Invocation
from harness.cases.execution import Ending, Execution
from harness.devices.device import open_device
from harness.execute import executor
from harness.generate.random_graphs import random_labels
from harness.generate.suite import build
from harness.judge.outcome import Outcome
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria, Cuts, Prepared, Trial
from harness.options import Backend, Delegate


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
