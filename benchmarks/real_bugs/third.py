"""Model-written bugs of the same kinds as the reported ones."""

import numpy as np

from benchmarks.real_bugs.bug import (
    DTYPES,
    QUANTIZED,
    bug,
    grid,
    inaccurate,
    is_float,
    is_quantized,
    nan_where,
    scalars,
    shifted,
    size,
    zeros,
)
from benchmarks.real_bugs.models import build_swept
from harness.generate.shapes import with_size


def _images(axis, *sizes):
    return [with_size((1, 6, 7, 4), axis, each) for each in sizes]


@bug("", "size", zeros, grid("CONV_2D", dtype=DTYPES, shape=_images(3, 512, 513, 600)))
def deep_convolution(op):
    """int8 CONV_2D with more than 512 input channels."""
    return op.name == "CONV_2D" and op.inputs[0].dtype == np.int8 and op.inputs[0].shape[3] > 512


@bug("", "size", shifted, grid("DEPTHWISE_CONV_2D", dtype=DTYPES, shape=_images(2, 256, 257, 300)))
def wide_depthwise(op):
    """A depthwise convolution on an image wider than 256."""
    return op.name == "DEPTHWISE_CONV_2D" and op.inputs[0].shape[2] > 256


@bug("", "size", zeros, grid("FULLY_CONNECTED", dtype=DTYPES, shape=[(32, 5), (33, 5), (40, 5)]))
def many_rows(op):
    """Quantized FULLY_CONNECTED on more than 32 rows."""
    return op.name == "FULLY_CONNECTED" and is_quantized(op) and op.outputs[0].shape[0] > 32


@bug("", "size", inaccurate, grid("MEAN", dtype=DTYPES, shape=[(1, 32, 32, 2), (1, 25, 41, 2)], axes=(1, 2)))
def long_mean(op):
    """Quantized MEAN of more than 1,024 elements."""
    return op.name == "MEAN" and is_quantized(op) and size(op.inputs[0]) > 1024 * size(op.outputs[0])


@bug("", "size", zeros, grid("RESIZE_BILINEAR", dtype=DTYPES, to=[(4, 1024), (4, 1025), (1025, 4)]))
def wide_resize(op):
    """RESIZE_BILINEAR to a width above 1,024."""
    return op.name == "RESIZE_BILINEAR" and op.outputs[0].shape[2] > 1024


@bug("", "size", shifted, grid("CONV_2D", dtype=DTYPES, dilation=[4, 5, 6]))
def large_dilation(op):
    """CONV_2D with a dilation above 4."""
    return op.name == "CONV_2D" and len(op.inputs) > 8 and max(scalars(op, 8, 10)) > 4


@bug("", "size", shifted, grid("DEPTHWISE_CONV_2D", dtype=DTYPES, multiplier=[2, 3, 4]))
def depth_multiplier(op):
    """A quantized depthwise convolution with a multiplier above 2."""
    return op.name == "DEPTHWISE_CONV_2D" and is_quantized(op) and op.inputs[6].values > 2


@bug("", "size", zeros, grid("MAX_POOL_2D", dtype=DTYPES, kernel=2, shape=_images(0, 16, 17, 20)))
def pool_batch(op):
    """MAX_POOL_2D on a batch above 16."""
    return op.name == "MAX_POOL_2D" and op.inputs[0].shape[0] > 16


@bug("", "size", zeros, grid("PAD", dtype=DTYPES, shape=[(1, 512, 512, 1), (1, 513, 512, 1)], axis=1))
def large_pad(op):
    """Quantized PAD of more than 2**18 elements."""
    return op.name == "PAD" and is_quantized(op) and size(op.inputs[0]) > 2**18


@bug("", "size", zeros, grid("RELU", dtype=QUANTIZED, before="QUANTIZE", shape=[(2**17,), (2**17 + 1,)]))
def large_quantize(op):
    """QUANTIZE of more than 2**17 elements, as an image of 224 x 224 x 3 is."""
    return op.name == "QUANTIZE" and size(op.inputs[0]) > 2**17


@bug("", "size", zeros, grid("HARD_SWISH", dtype=DTYPES, shape=[(2**17,), (2**17 + 1,)]))
def large_hard_swish(op):
    """HARD_SWISH of more than 2**17 elements."""
    return op.name == "HARD_SWISH" and size(op.inputs[0]) > 2**17


@bug("", "size", shifted, grid("ARG_MAX", shape=[(2, 256), (2, 257), (257, 2)]), builder=build_swept)
def long_search(op):
    """ARG_MAX along an axis of more than 256 elements, whose index is kept in a byte."""
    return op.name == "ARGMAX" and op.inputs[0].shape[op.inputs[1].values.item()] > 256


@bug("", "size", zeros, grid("SPLIT", shape=(3, 20), count=[4, 5, 10]), builder=build_swept)
def many_splits(op):
    """SPLIT into more than 4 parts."""
    return op.name == "SPLIT" and len(op.outputs) > 4


@bug("", "size", shifted, grid("CONCATENATION", dtype=DTYPES, shape=_images(3, 4, 5, 6, 7, 8)))
def ragged_concatenation(op):
    """Float CONCATENATION of images along channels that are no multiple of 4."""
    shape = op.inputs[0].shape
    return (
        op.name == "CONCATENATION"
        and is_float(op)
        and len(shape) == 4
        and op.inputs[-1].values == 3
        and shape[3] % 4 != 0
    )


@bug("", "size", shifted, grid("CONV_2D", dtype=DTYPES, units=[7, 8, 9, 16, 17]))
def ragged_filters(op):
    """uint8 CONV_2D whose output channels are no multiple of 8."""
    return op.name == "CONV_2D" and op.inputs[0].dtype == np.uint8 and op.outputs[0].shape[3] % 8 != 0


@bug(
    "",
    "values",
    nan_where(lambda op: op.inputs[0].values.max() > 88),
    grid("SOFTMAX", values=["plain", "large"]),
    builder=build_swept,
    magnitude=88,
)
def softmax_without_maximum(op):
    """Float SOFTMAX that does not subtract the maximum gives NaN beyond 88."""
    return op.name == "SOFTMAX" and is_float(op) and op.inputs[0].values.max(initial=0) > 88


def _through_float(op):
    op.outputs[0].values = op.outputs[0].values.astype(np.float32).astype(np.int64)


@bug(
    "",
    "values",
    _through_float,
    grid("GATHER", dtype="int32", values=["plain", "large"]),
    builder=build_swept,
    magnitude=2**24,
)
def gather_through_float(op):
    """GATHER of int32 values goes through float32."""
    return op.name == "GATHER" and op.inputs[0].dtype == np.int32 and np.abs(op.outputs[0].values).max() > 2**24


@bug(
    "", "values", zeros, grid("RESHAPE", dtype="int32", values=["plain", "large"]), builder=build_swept, magnitude=2**15
)
def narrow_reshape(op):
    """RESHAPE of int32 values past 16 bits."""
    return op.name == "RESHAPE" and op.inputs[0].dtype == np.int32 and np.abs(op.outputs[0].values).max() >= 2**15


def _at_least_zero(op):
    op.outputs[0].values = np.maximum(op.outputs[0].values, 0)


@bug("", "values", _at_least_zero, grid("REDUCE_MAX", dtype=DTYPES), builder=build_swept)
def maximum_starts_at_zero(op):
    """Float REDUCE_MAX starts from 0."""
    return op.name == "REDUCE_MAX" and is_float(op)


@bug(
    "",
    "values",
    inaccurate,
    grid("AVERAGE_POOL_2D", dtype=QUANTIZED, values=["plain", "zero_point_high"]),
    builder=build_swept,
)
def zero_point_at_the_top(op):
    """uint8 AVERAGE_POOL_2D with a zero point of 255."""
    return op.name == "AVERAGE_POOL_2D" and op.inputs[0].dtype == np.uint8 and op.inputs[0].zero_point == 255


@bug("", "values", inaccurate, grid("ADD", dtype=QUANTIZED, values=["plain", "second_wider"]), builder=build_swept)
def scales_far_apart(op):
    """Quantized ADD whose operands' scales differ more than 100 times."""
    if op.name != "ADD" or not is_quantized(op):
        return False
    return not 0.01 <= op.inputs[0].scale / op.inputs[1].scale <= 100


@bug("", "values", inaccurate, grid("CONV_2D", dtype=QUANTIZED, values=["plain", "few_steps"]), builder=build_swept)
def multiplier_above_one(op):
    """uint8 CONV_2D whose output scale is below the product of its input's and its weights'."""
    if op.name != "CONV_2D" or op.inputs[0].dtype != np.uint8:
        return False
    return op.inputs[0].scale * op.inputs[1].scale > op.outputs[0].scale


@bug("", "form", zeros, grid(["MUL", "ADD"], dtype=DTYPES, repeated=[False, True]))
def square_by_product(op):
    """Quantized MUL of a tensor with itself."""
    return op.name == "MUL" and is_quantized(op) and op.inputs[0] is op.inputs[1]


@bug("", "form", shifted, grid("SUB", dtype=DTYPES, shape=[(4,), (3, 4)], other=[(4,), (3, 4), (2, 3, 4)]))
def first_operand_of_lower_rank(op):
    """SUB whose first operand has the lower rank."""
    return op.name == "SUB" and len(op.inputs[0].shape) < len(op.inputs[1].shape)


@bug("", "form", shifted, grid("TRANSPOSE", then=["TRANSPOSE", "RELU"]), builder=build_swept)
def transpose_twice(op):
    """TRANSPOSE after TRANSPOSE."""
    return op.name == "TRANSPOSE" and op.inputs[0].producer == "TRANSPOSE"


@bug("", "form", zeros, grid("CONV_2D", readers=[2, 3]), builder=build_swept)
def three_readers(op):
    """A CONV_2D whose result has more than 2 readers."""
    return op.name == "CONV_2D" and len(op.outputs[0].consumers) > 2


@bug("", "form", inaccurate, grid("SOFTMAX", dtype=DTYPES, after=[None, "RESHAPE"]))
def softmax_not_last(op):
    """SOFTMAX whose result is no output of the model."""
    return op.name == "SOFTMAX" and not op.outputs[0].model_output


@bug("", "form", shifted, grid("MAX_POOL_2D", dtype=QUANTIZED, kernel=2, before=["QUANTIZE", "RELU"]))
def pool_after_quantize(op):
    """MAX_POOL_2D after QUANTIZE."""
    return op.name == "MAX_POOL_2D" and op.inputs[0].producer == "QUANTIZE"


@bug("", "form", zeros, grid("CONCATENATION", count=[2, 3], constant=[False, True]))
def constant_concatenated(op):
    """CONCATENATION with a constant operand, as a transformer's class token is."""
    return op.name == "CONCATENATION" and any(each.constant for each in op.inputs[:-1])


@bug("", "form", zeros, grid("GREATER", readers=[0, 1]), builder=build_swept)
def mask_inside(op):
    """A comparison whose result stays inside the model."""
    return op.name == "GREATER" and not op.outputs[0].model_output


@bug("", "form", zeros, grid("UNIDIRECTIONAL_SEQUENCE_LSTM", first=[None, "RELU"]), builder=build_swept)
def lstm_not_first(op):
    """A sequence LSTM that reads another operation's result."""
    return op.name == "UNIDIRECTIONAL_SEQUENCE_LSTM" and op.inputs[0].producer is not None


@bug("", "form", shifted, grid("SOFTMAX", dtype=DTYPES, shape=[(6,), (3, 6), (2, 3, 6), (1, 2, 3, 6)]))
def rank_3_softmax(op):
    """SOFTMAX of rank 3."""
    return op.name == "SOFTMAX" and len(op.inputs[0].shape) == 3


@bug("", "form", "crash", grid("CONV_2D", dtype=DTYPES, before=["RELU", "CONCATENATION"]), stage="compile")
def concatenation_into_convolution(op):
    """The driver crashes while it compiles an int8 CONCATENATION that feeds CONV_2D."""
    return op.name == "CONV_2D" and op.inputs[0].dtype == np.int8 and op.inputs[0].producer == "CONCATENATION"


@bug("", "parameters", shifted, grid("CONCATENATION", dtype=DTYPES, axis=[0, 1, 2, 3]))
def batch_concatenation(op):
    """CONCATENATION along the first axis."""
    return op.name == "CONCATENATION" and op.inputs[-1].values == 0


@bug("", "parameters", shifted, grid("AVERAGE_POOL_2D", stride=[(2, 2), (1, 2), (2, 1)]), builder=build_swept)
def unequal_strides(op):
    """AVERAGE_POOL_2D whose strides differ."""
    return op.name == "AVERAGE_POOL_2D" and op.inputs[2].values != op.inputs[3].values


@bug(
    "",
    "parameters",
    shifted,
    grid("RESIZE_NEAREST_NEIGHBOR", sampling=["plain", "half_pixel_centers"]),
    builder=build_swept,
)
def half_pixel_centres(op):
    """RESIZE_NEAREST_NEIGHBOR with half-pixel centres."""
    return op.name == "RESIZE_NEAREST_NEIGHBOR" and len(op.inputs) > 5 and bool(op.inputs[5].values)


@bug("", "parameters", shifted, grid("CONV_2D", dtype=DTYPES, kernel=[1, 2, 3], stride=[1, 2, 3]))
def strided_pointwise(op):
    """A 1 x 1 CONV_2D with a stride above 1."""
    return op.name == "CONV_2D" and op.inputs[1].shape[1:3] == (1, 1) and max(scalars(op, 4, 6)) > 1


@bug("", "parameters", inaccurate, grid("ADD", dtype=QUANTIZED, activation=["RELU", "RELU6"]))
def fused_relu6(op):
    """int8 ADD with a fused RELU6."""
    return op.name == "ADD" and op.inputs[0].dtype == np.int8 and op.inputs[2].values == 3


@bug("", "parameters", "unsupported", grid("MEAN", dtype=DTYPES, axes=[(1,), (1, 2), (3,), (1, 3)]), stage="compile")
def mean_of_channels_declined(op):
    """MEAN over the last axis is declined."""
    rank = len(op.inputs[0].shape)
    return op.name == "MEAN" and rank - 1 in op.inputs[1].values % rank


@bug("", "chance", inaccurate, grid("DEPTHWISE_CONV_2D", dtype=DTYPES), probability=0.3)
def flaky_depthwise(op):
    """A uint8 depthwise convolution, 30% of the time."""
    return op.name == "DEPTHWISE_CONV_2D" and op.inputs[0].dtype == np.uint8
