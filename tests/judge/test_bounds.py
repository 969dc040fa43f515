from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from harness.cases.case import Case, Invocation
from harness.delegates import Delegate
from harness.generate import suite
from harness.graph.model import DType, Graph, Model, Node, Quantization, Tensor
from harness.judge.bounds import Bounds, largest_alike
from harness.judge.comparison import find_deviation
from harness.judge.node_bounds import node_bounds
from harness.judge.outcome import UNBOUNDED
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria
from harness.options import Backend, Tolerance

FLOAT = Tensor("y", DType.FLOAT32, ())
RULES = [Criteria(tolerance, fp16) for tolerance in Tolerance for fp16 in (False, True)]
any_floats = arrays(np.float32, st.integers(1, 12), elements=st.floats(width=32))
ordinary_floats = arrays(np.float32, st.integers(1, 12), elements=st.floats(-1e4, 1e4, width=32))


def deviation(expected, actual, criteria=RULES[0], tensor=FLOAT):
    """For the output of a node whose limits depend on nothing but its result."""
    expected = np.array(expected, tensor.dtype.numpy)
    x, y = (replace(tensor, shape=expected.shape) for _ in range(2))
    node = Node("QUANTIZE", [x], [y], version=1) if tensor.quantization else Node("MAXIMUM", [x, x], [y], version=1)
    case = Case.of(
        "case",
        Model([Graph([node], [x], [y])]),
        [Invocation([expected])],
    )
    with np.errstate(all="ignore"):
        bounds = node_bounds(case, [[expected]], criteria)
    return find_deviation(bounds, [[np.array(actual, tensor.dtype.numpy)]])


@given(any_floats, st.sampled_from(RULES))
def test_the_reference_agrees_with_itself(values, criteria):
    assert deviation(values, values, criteria) is None


@given(ordinary_floats, st.data(), st.sampled_from([np.nan, np.inf, -np.inf]), st.sampled_from(RULES))
def test_one_value_that_is_not_finite_is_a_mismatch_either_way(values, data, special, criteria):
    index = data.draw(st.integers(0, len(values) - 1))
    changed = values.copy()
    changed[index] = special
    for found in (deviation(values, changed, criteria), deviation(changed, values, criteria)):
        assert (found.worst.index, found.worst.wrong, found.error) == ((index,), 1, UNBOUNDED)


@given(ordinary_floats)
def test_a_tenth_of_a_percent_is_a_mismatch_and_a_few_ulps_are_not(values):
    assume(np.abs(values).max() > 1e-4)
    assert deviation(values, values * np.float32(1.001)).error == pytest.approx(0.001, rel=0.01)
    assert deviation(values, values * np.float32(1 + 4 * 2**-23)) is None


def test_an_infinity_does_not_loosen_its_neighbours():
    assert deviation([np.inf, 1], [np.inf, 1.001]).worst.index == (1,)
    assert deviation([np.inf], [-np.inf])
    assert deviation([np.inf], [np.nan])


def test_the_zip_rule_misses_what_the_default_catches():
    assert deviation([100], [100.9], Criteria(Tolerance.ZIP)) is None
    assert deviation([100], [101.1], Criteria(Tolerance.ZIP))
    assert deviation([100], [100.003], Criteria(Tolerance.CTS))
    assert deviation([100], [100.003]) is None


@given(st.integers(-(2**63), 2**63 - 2), st.sampled_from(RULES))
def test_integers_are_exact_however_large(value, criteria):
    assert deviation([value], [value + 1], criteria, Tensor("y", DType.INT64, ())).error >= 1


@given(st.integers(0, 255), st.integers(0, 255))
def test_quantized_values_may_be_one_step_off_and_never_wrap(expected, actual):
    found = deviation([expected], [actual], tensor=Tensor("y", DType.UINT8, (), quantization=Quantization((1,), (0,))))
    assert (found.error if found else 0) == (abs(expected - actual) if abs(expected - actual) > 1 else 0)


def test_a_wrong_shape_with_the_right_values_is_a_mismatch():
    assert deviation([[1, 2]], [[1], [2]]).worst.actual == "float32 [2, 1]"
    assert deviation(1, [1])


def test_strings_are_exact():
    strings = Tensor("y", DType.STRING, ())
    assert deviation([b"a", b"b"], [b"a", b"b"], tensor=strings) is None
    assert deviation([b"a", b"b"], [b"a", b"c"], tensor=strings).worst.index == (1,)


@pytest.mark.parametrize(
    ("indices", "right"),
    [([0, 2], True), ([2, 0], True), ([3, 0], True), ([0, 0], False), ([0, 1], False), ([0, 9], False)],
)
def test_equal_values_may_swap_indices_but_not_repeat_them(indices, right):
    bounds = Bounds(np.array([0, 2]), keys=(np.array([[5, 1, 5, 5]]),) * 2)
    assert bounds.wrong(np.array(indices)).any() != right


@given(st.sampled_from([np.int64, np.uint64]), st.data(), st.sampled_from([0, 1, np.inf]))
def test_the_largest_integers_are_within_their_own_bounds(dtype, data, slack):
    limits = np.iinfo(dtype)
    expected = np.array([limits.min, limits.max, data.draw(st.integers(2**62, int(limits.max)))], dtype)
    bounds = Bounds(expected, slack)
    assert not bounds.wrong(expected).any()
    assert bounds.wrong(expected // 2 + 7).all() == (slack < np.inf)


def test_sizes_share_the_largest_of_their_like_but_not_a_huge_one():
    shared = largest_alike(np.float32([1e-3, 1, 3, 10, 1e9, np.inf]), octaves=4)
    assert shared == pytest.approx([1e-3, 10, 10, 10, 1e9, np.inf], rel=0.13)


def test_only_a_delegate_that_dequantizes_may_sum_8_bits_in_fp16():
    case = suite.build("boundary/boundary_dtype=tf.uint8,filters=8,op='CONV_2D',shape=[1,1,2,1101],window=[1,1]")
    criteria = (
        Criteria.of(Tolerance.DEFAULT, Backend(delegate=each, fp16=True)) for each in (Delegate.NNAPI, Delegate.GPU)
    )
    nnapi, gpu = (prepare(each, case).whole.bounds[0][0] for each in criteria)
    assert nnapi.slack == 1 and 2 <= gpu.slack.min() <= gpu.slack.max() <= 4


def values_bounds(dtype, op, values, delegate=Delegate.GPU):
    case = suite.build(f"values/values_dtype=tf.{dtype},op='{op}',shape=[1,5,6,8],values='{values}'")
    return prepare(Criteria.of(Tolerance.DEFAULT, Backend(delegate=delegate, fp16=True)), case).whole.bounds[0][0]


@pytest.mark.parametrize("op", ["REDUCE_MAX", "CONV_2D", "DEPTHWISE_CONV_2D"])
def test_nan_is_right_in_fp16_only_where_an_operand_overflows(op):
    bounds = values_bounds("float32", op, "past_fp16")
    wrong = bounds.wrong(np.full_like(bounds.expected, np.nan))
    assert not wrong[0, 0, 0].all() and wrong[0, -1].all()


@pytest.mark.parametrize(
    ("dtype", "op", "values"), [("uint8", "MUL", "large"), ("int8", "MUL", "small"), ("float32", "QUANTIZE", "large")]
)
def test_a_range_that_fp16_cannot_hold_has_no_right_answer_where_it_is_computed_in_fp16(dtype, op, values):
    assert values_bounds(dtype, op, values).slack == 255
    assert values_bounds(dtype, op, values, Delegate.NNAPI).slack == 1


def test_quantized_operands_are_rounded_where_they_are_added_in_fp16():
    assert values_bounds("uint8", "ADD", "overflowing").slack.max() > 11
    assert values_bounds("uint8", "ADD", "zero_point_low").slack.max() == 1


@pytest.mark.parametrize("criteria", RULES)
def test_an_empty_output_is_prepared_and_is_weak(criteria):
    x, y = (Tensor(name, DType.FLOAT32, (0, 3)) for name in "xy")
    model = Model([Graph([Node("ABS", [x], [y])], [x], [y])])
    assert prepare(criteria, Case.of("empty", model, [Invocation([np.zeros((0, 3), np.float32)])] * 2)).weak
