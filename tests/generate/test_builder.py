import numpy as np
import pytest

from harness.errors import InputError
from harness.generate.builder import Builder
from harness.graph.model import DType


def test_a_lone_value_falls_on_each_side_of_zero():
    for seed in range(20):
        g = Builder(str(seed))
        assert np.prod(g.feeds[g.input((1,))]) < 0


def test_values_keep_their_gap_from_zero_and_stay_in_their_span():
    g = Builder("gap")
    values = g.feeds[g.input((999,), span=(-2, 3), gap=0.5)]
    assert np.abs(values).min() >= 0.5
    assert -2 <= values.min() < -1.9
    assert 2.9 < values.max() <= 3


def test_float_values_need_more_than_half_precision():
    g = Builder("precision")
    values = g.feeds[g.input((50,))]
    assert (values.astype(np.float16) != values).mean() > 0.9


@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.UINT8, DType.INT8])
def test_distinct_values_never_tie_along_their_axis(dtype):
    g = Builder("ties")
    values = g.feeds[g.input((3, 120, 5), dtype, distinct=1)].astype(np.float16)
    assert (np.diff(np.sort(values, axis=2), axis=2) > 0).all()


def test_quantized_values_use_every_step():
    g = Builder("steps")
    assert len(np.unique(g.feeds[g.input((4000,), DType.INT8)])) >= 255


def test_a_huge_tensor_is_refused_before_it_is_drawn():
    with pytest.raises(InputError, match="limit of 16,777,216 elements"):
        Builder("huge").input((1 << 20, 1 << 20))
