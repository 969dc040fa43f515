import numpy as np

from harness.cases.case import Case, Invocation
from harness.cases.execution import Ending, Execution
from harness.execute import bench
from harness.judge.prepared import Prepared, Trial
from harness.judge.record import Backend


class Declining:
    def __init__(self):
        self.batches = []

    def execute(self, cases, backend):
        self.batches.append(len(cases))
        yield from (Execution(Ending.DECLINED) for _ in cases)


def test_copies_of_a_large_model_are_pushed_in_batches_of_a_bounded_size():
    half = np.broadcast_to(np.uint8(0), bench.MAX_PUSH_BYTES // 2)
    prepared = Prepared(Trial(Case("large", b"", [Invocation([half])]), []), {}, 0, {0: ["ABS"]}, "uint8", False, b"")
    attempts = bench.Bench(device := Declining(), 0).attempts([prepared] * 5, Backend())
    assert [position for position, _ in attempts] == [0, 1, 2, 3, 4]
    assert device.batches == [2, 2, 1]
