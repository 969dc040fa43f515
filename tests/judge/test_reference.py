import numpy as np
import pytest

from harness.cases.case import Case, Invocation
from harness.graph.model import DType, Graph, Model, Node, Tensor
from harness.judge import reference


def test_the_size_limit_holds_for_an_output_that_is_larger_than_its_file_declares(monkeypatch):
    monkeypatch.setattr(reference, "MAX_TENSOR_BYTES", 1 << 20)
    small, large = (Tensor(name, DType.FLOAT32, (2,)) for name in ("small", "large"))
    times = Tensor("times", DType.INT32, (1,), np.int32([1 << 20]).tobytes())
    model = Model([Graph([Node("TILE", [small, times], [large])], [small], [large])])
    with pytest.raises(reference.Unrunnable, match="over the limit"):
        reference.outputs(Case.of("tile", model, [Invocation([np.float32([1, 2])])]))
