import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import InputError
from harness.generate import suite
from harness.generate.families import boundaries
from harness.generate.families.real_layers import LAYERS
from harness.generate.sweep.kinds import COMPARISONS
from harness.generate.sweep.table import TABLE
from harness.graph.model import DType
from harness.graph.operators import Trait, operator
from tests.generate.test_suite import run_on_litert

TYPES = ["float32", "uint8", "int8"]


def build(op, dtype, parameters):
    return suite.build(f"form/form_dtype={dtype},op={op},{parameters}")


def real(tensor, stored):
    return tensor.quantization.dequantize(stored) if tensor.quantization else stored


def test_every_operator_has_each_axis_long_and_twins_share_the_types():
    longest = {}
    for row in boundaries.rows():
        if len(row["shape"]) == len(TABLE[row["op"]].least):
            key = row["op"], row["dtype"]
            longest[key] = np.maximum(longest.get(key, 0), row["shape"])
    twins = [COMPARISONS, ("ARG_MAX", "ARG_MIN"), ("MAXIMUM", "MINIMUM"), ("REDUCE_MAX", "REDUCE_MIN")]
    for op, entry in TABLE.items():
        group = next((each for each in twins if op in each), [op])
        assert (op, entry.dtypes[0]) in longest
        assert set(entry.dtypes) - {DType.BOOL} <= {dtype for other, dtype in longest if other in group}, op
    # int32 takes four bytes an element, so where values are only moved or compared, only its last axis is long.
    for op, dtype in list(longest):
        if dtype is DType.INT32 and (op in COMPARISONS or Trait.MOVES in operator(op).traits):
            assert longest.pop((op, dtype))[-1] > 65_536, op
    shorter = {op for (op, _), sizes in longest.items() if sizes.min() <= 4096}
    assert shorter == {"LOCAL_RESPONSE_NORMALIZATION", *(op for op in TABLE if "SEQUENCE" in op)}


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("op", ["MEAN", "REDUCE_MAX", "REDUCE_MIN", "ARG_MAX", "FULLY_CONNECTED", "SOFTMAX"])
def test_the_elements_past_65536_change_the_result(op, dtype):
    case = build(op, dtype, f"shape=[1,{boundaries.PAST_64K}]")
    (whole,) = run_on_litert(case)
    for invocation in case.invocations:
        (values,) = invocation.inputs
        values[:, 65_536:] = values[:, 32_768 : 32_768 + values.shape[1] - 65_536]
    (short,) = run_on_litert(case)
    change = np.abs(whole.astype(np.float64) - short).max()
    assert change > (0.02 * np.abs(whole).max() if dtype == "float32" else 3)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_long_sums_pass_24_bits_and_do_not_saturate(dtype):
    case = build("FULLY_CONNECTED", dtype, "shape=[3,4501],values=long_sums")
    x, weights, _ = case.graph.nodes[0].inputs
    sums = real(x, case.invocations[0].inputs[0]) @ real(weights, weights.values).T
    assert np.abs(sums).min() / (x.quantization.scales[0] * weights.quantization.scales[0]) > 2**24
    (output,) = run_on_litert(case)
    assert np.iinfo(dtype).min < output.min() < output.max() < np.iinfo(dtype).max


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_zero_points_lie_at_both_ends(dtype):
    for values, end in (("zero_point_low", np.iinfo(dtype).min), ("zero_point_high", np.iinfo(dtype).max)):
        graph = build("CONV_2D", dtype, f"shape=[1,5,6,8],values={values}").graph
        assert [t.quantization.zero_points for t in (*graph.inputs, *graph.outputs)] == [(end,), (end,)]


def test_few_steps_make_the_output_multiplier_larger_than_1():
    (node,) = build("FULLY_CONNECTED", "uint8", "shape=[18,8],values=few_steps").graph.nodes
    x, weights, _, y = (tensor.quantization.scales[0] for tensor in (*node.inputs, *node.outputs))
    assert x * weights / y > 1


def test_one_invocation_is_all_negative_and_the_other_all_positive():
    first, second = (
        each.inputs[0] for each in build("MAX_POOL_2D", "float32", "shape=[1,5,6,8],values=one_sign").invocations
    )
    assert first.max() < 0 < second.min()


def test_far_integers_are_equal_in_float32_but_not_as_integers():
    a, b = build("EQUAL", "int32", "shape=[1,5,6,8],values=far").invocations[0].inputs
    assert ((a != b) & (a.astype(np.float32) == b.astype(np.float32))).any()


def test_a_form_has_the_neighbours_that_its_label_names():
    graph = build("CONCATENATION", "int8", "shape=[2,3],first=QUANTIZE,repeat=True,then=TANH,readers=2,tap=True").graph
    assert [node.op for node in graph.nodes] == ["QUANTIZE", "CONCATENATION", "TANH", "ADD", "MUL"]
    assert graph.nodes[1].inputs == graph.nodes[0].outputs * 2
    (result,) = graph.nodes[1].outputs
    assert result in graph.outputs
    assert len(graph.consumers()[result]) == 3


@pytest.mark.parametrize("name", ["mobilenet_v2_block", "inception_v1_block", "efficientnet_squeeze_excite"])
def test_a_quantized_block_neither_saturates_nor_fades(name):
    assert DType.UINT8 in LAYERS[name].dtypes
    (output,) = run_on_litert(suite.build(f"real_layer/real_layer_dtype=uint8,name={name}"))
    assert np.mean(output == 255) < 0.02
    assert output.std() > 10


@pytest.mark.parametrize(
    ("op", "dtype", "parameters", "fact"),
    [
        ("conv2d", "int8", "shape=[3]", "such as 'CONV_2D'"),
        ("EXP", "int8", "shape=[3]", r"not built in tf.int8. Use one of \[tf.float32\]"),
        ("CONV_2D", "int8", "shape=[3]", "needs a shape of rank 4"),
        ("TANH", "int8", "shape=[3],window=[2,2]", "TANH has no 'window'"),
        ("TANH", "float32", "shape=[3],values=zero_point_low", "do not suit TANH in tf.float32. Use one of"),
        ("TANH", "float32", "shape=[3],repeat=True", "TANH has one operand"),
        ("ADD", "float32", "shape=[3],first=QUANTIZE", "goes with tf.uint8 and tf.int8 only"),
    ],
)
def test_a_label_that_cannot_be_built_says_why(op, dtype, parameters, fact):
    with pytest.raises(InputError, match=fact):
        build(op, dtype, parameters)


EXTRAS = "first=QUANTIZE first=CONV_2D then=SOFTMAX readers=2 repeat=True share=True depth=2 reread=True axis=3"
VALUES = "plain large small far whole few_steps long_sums channels_apart overflowing"


@settings(max_examples=120)
@given(
    st.sampled_from(list(TABLE)),
    st.sampled_from([*TYPES, "int32"]),
    st.lists(st.integers(1, 4), max_size=5),
    st.sampled_from(EXTRAS.split()),
    st.sampled_from(VALUES.split()),
)
def test_any_combination_builds_or_is_an_input_error(op, dtype, shape, extra, values):
    try:
        case = build(op, dtype, f"shape={shape},{extra},values={values}")
    except InputError as error:
        assert str(error).startswith("form/form_")
    else:
        assert op in [node.op for node in case.graph.nodes]
