import numpy as np
import pytest

from harness.cases.case import Case, Invocation
from harness.generate.suite import build
from harness.graph.model import DType, Graph, Model, Node, Quantization, Tensor
from harness.judge import reference


def test_the_size_limit_holds_for_an_output_that_is_larger_than_its_file_declares(monkeypatch):
    monkeypatch.setattr(reference, "MAX_TENSOR_BYTES", 1 << 20)
    small, large = (Tensor(name, DType.FLOAT32, (2,)) for name in ("small", "large"))
    times = Tensor("times", DType.INT32, (1,), np.int32([1 << 20]).tobytes())
    model = Model([Graph([Node("TILE", [small, times], [large])], [small], [large])])
    with pytest.raises(reference.Unrunnable, match="over the limit"):
        reference.outputs(Case.of("tile", model, [Invocation([np.float32([1, 2])])]))


def test_a_quantized_softmax_of_an_untrained_model_runs():
    scales = ((7.8e-9, 0), (1 / 256, -128))
    x, y = (Tensor("t", DType.INT8, (1, 4), quantization=Quantization((scale,), (zero,))) for scale, zero in scales)
    model = Model([Graph([Node("SOFTMAX", [x], [y], {"beta": 1.0})], [x], [y])])
    ((probabilities,),) = reference.outputs(Case.of("softmax", model, [Invocation([np.int8([[1, 2, 3, 4]])])]))
    assert probabilities.tolist() == [[-64] * 4]


def test_samples_do_not_run_on_xnnpack_where_it_is_wrong(monkeypatch):
    case = build("tanh/tanh_dtype=tf.float32,shape=[2,9]")
    run = reference.Reference.run

    def wrong_on_xnnpack(self, invocations):
        return [[each + (self.kernels is reference.Kernels.XNNPACK) for each in row] for row in run(self, invocations)]

    expected = reference.outputs(case)
    np.testing.assert_allclose(reference.sample_outputs(case), expected, atol=1e-6)
    monkeypatch.setattr(reference.Reference, "run", wrong_on_xnnpack)
    np.testing.assert_array_equal(reference.sample_outputs(case), expected)


@pytest.mark.parametrize(("channels", "best"), [(4832, "OPTIMIZED"), (4833, "PLAIN")])
def test_a_float_depthwise_convolution_runs_on_kernels_that_end(channels, best):
    case = build(f"boundary/boundary_dtype=tf.float32,op='DEPTHWISE_CONV_2D',shape=[1,3,3,{channels}]")
    assert reference.trusted_kernels(case.model)[0].name == best
    assert reference.outputs(case)[0][0].shape == (1, 3, 3, channels)
