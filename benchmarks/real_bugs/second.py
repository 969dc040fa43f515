"""Bugs that were collected apart from the work on the suite, so that they measure it on bugs it was not built for."""

import numpy as np

from benchmarks.real_bugs.bug import (
    DTYPES,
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

RANKS = [(6,), (3, 6), (2, 3, 6), (1, 2, 3, 6)]


def _reduced_axes(op):
    return {axis % len(op.inputs[0].shape) for axis in op.inputs[1].values.ravel().tolist()}


@bug(
    "vx-delegate#134",
    "size",
    "compile_error",
    grid(["ADD", "RELU"], shape=[(1, 65535, 1, 1), (1, 65536, 1, 1), (1, 1, 65536, 1), (1, 300, 300, 1)]),
    stage="compile",
)
def side_past_65535(op):
    """An input whose height or width is above 65,535. Chosen: any operation, rank 4."""
    shape = op.inputs[0].shape
    return len(shape) == 4 and max(shape[1:3]) > 65535


@bug(
    "ORT#19543",
    "size",
    "unsupported",
    grid(["ADD", "RELU"], shape=[(2, 16384), (2, 16385), (16385, 2), (200, 200)]),
    stage="compile",
)
def dimension_past_16384(op):
    """An input with a dimension above 16,384 is declined."""
    return max(op.inputs[0].shape, default=0) > 16384


@bug("ORT#25177", "size", "compile_error", grid("CONCATENATION", dtype=DTYPES, count=[7, 8, 32]), stage="compile")
def many_concatenated(op):
    """CONCATENATION whose inputs and output need more than 8 buffers."""
    return op.name == "CONCATENATION" and len(op.inputs) - 1 > 7


@bug(
    "TF#23598",
    "size",
    inaccurate,
    grid(["AVERAGE_POOL_2D", "MAX_POOL_2D"], dtype=DTYPES, shape=(1, 33, 33, 2), kernel=[16, 17, 33]),
)
def large_average_pool(op):
    """uint8 AVERAGE_POOL_2D in DeepLab, in TFLite's optimized kernel. Chosen: over 257 taps, which overflow 16 bits."""
    return op.name == "AVERAGE_POOL_2D" and op.inputs[0].dtype == np.uint8 and np.prod(scalars(op, 4, 6)) > 257


@bug(
    "TF#51804", "size", "compile_error", grid("MAX_POOL_2D", dtype=DTYPES, kernel=[8, 9, 13], padding=["SAME", "VALID"])
)
def wide_max_pool(op):
    """Quantized MAX_POOL_2D in YOLOv4 lacks width padding. Chosen: SAME, with a window at least 9 wide."""
    return op.name == "MAX_POOL_2D" and is_quantized(op) and op.inputs[1].values == 1 and op.inputs[4].values >= 9


@bug(
    "LiteRT#6518",
    "size",
    "compile_error",
    grid("BATCH_MATMUL", shape=[(2, 3, 4), (2, 9, 4)], units=[6, 8], adj_y=[False, True]),
    stage="compile",
)
def ragged_matmul(op):
    """Float BATCH_MATMUL with adj_y, where M < N and N is no multiple of 4."""
    if op.name != "BATCH_MATMUL" or not is_float(op) or not op.inputs[3].values:
        return False
    rows, columns = op.inputs[0].shape[-2], op.inputs[1].shape[-2]
    return rows < columns and columns % 4 != 0


@bug(
    "TF#30311",
    "size",
    shifted,
    grid("DEPTHWISE_CONV_2D", dtype=DTYPES, shape=[(1, 5, 5, 1), (1, 5, 5, 2)], multiplier=[1, 2]),
)
def one_channel_depthwise(op):
    """Float depthwise convolution with one input channel."""
    return op.name == "DEPTHWISE_CONV_2D" and is_float(op) and op.inputs[0].shape[-1] == 1


@bug(
    "TIM-VX#539",
    "size",
    "compile_error",
    grid("FULLY_CONNECTED", dtype=DTYPES, shape=(1, 500), units=[1, 2, 3], after=[None, "SOFTMAX"]),
    stage="compile",
)
def binary_classifier(op):
    """A uint8 classifier with 2 classes. Chosen: FULLY_CONNECTED with 2 units that feeds SOFTMAX."""
    if op.name != "SOFTMAX" or op.inputs[0].dtype != np.uint8:
        return False
    return op.inputs[0].producer == "FULLY_CONNECTED" and op.inputs[0].shape[-1] == 2


@bug(
    "mediapipe#288",
    "size",
    "compile_error",
    grid("CONV_2D", dtype=DTYPES, shape=[(1, 4, 4, 2), (2, 4, 4, 2), (9, 4, 4, 2)]),
)
def batch_above_one(op):
    """A batch other than 1 fails when invoked. Chosen: in float CONV_2D."""
    return op.name == "CONV_2D" and is_float(op) and op.inputs[0].shape[0] > 1


def _past_fp16(op):
    return np.abs(op.outputs[0].values) > 65504


@bug(
    "LiteRT#9249",
    "values",
    nan_where(_past_fp16),
    grid("SUM", shape=[(1, 100), (1, 1000)], axes=(1,), span=[(1, 60), (700, 800)]),
    magnitude=65504,
)
def sum_in_fp16(op):
    """Float SUM whose total passes 65,504 gives NaN."""
    return op.name == "REDUCE_SUM" and is_float(op) and _past_fp16(op).any()


def _exp_overflows(op):
    return op.inputs[0].values < -88


@bug(
    "ORT#24685",
    "values",
    nan_where(_exp_overflows),
    grid(["LOGISTIC", "TANH"], span=[(-87, 0), (-100, -89), (89, 100)]),
    magnitude=88,
)
def logistic_overflows(op):
    """Float LOGISTIC of a negative value overflows in exp. Chosen: NaN below -88."""
    return op.name == "LOGISTIC" and is_float(op) and _exp_overflows(op).any()


def _fully_masked(op):
    return op.inputs[0].values.max(axis=-1, keepdims=True) < np.float32(-3.402823e38)


@bug(
    "ORT#26670",
    "values",
    nan_where(_fully_masked),
    grid("SOFTMAX", span=[(-1e9, -1e9), (-3.4028234e38, -3.4028234e38)]),
    magnitude=3.402823e38,
)
def softmax_of_lowest_float(op):
    """SOFTMAX of a row that is all float32's lowest value, as an attention mask gives. Chosen: NaN."""
    return op.name == "SOFTMAX" and is_float(op) and _fully_masked(op).any()


def _slightly_large(op):
    op.outputs[0].values *= 1.001


@bug(
    "ORT#26667",
    "values",
    _slightly_large,
    grid("POW", span=[(-999, -1), (-2001, -1999)], exponent=[2, 3]),
    magnitude=1000,
)
def inexact_square(op):
    """POW with exponent 2 is inaccurate for a base of -2000. Chosen: 0.1% off, from a magnitude of 1000."""
    return op.name == "POW" and (op.inputs[1].values == 2).all() and (np.abs(op.inputs[0].values) >= 1000).any()


@bug("LiteRT#9272", "form", shifted, grid("PAD", dtype=["float32", "uint8"], shape=RANKS[1:], axis=[0, 1, -1]))
def rank_3_pad(op):
    """Float PAD of rank 3 along an axis other than the last."""
    return op.name == "PAD" and is_float(op) and len(op.inputs[0].shape) == 3 and op.inputs[1].values[:-1].any()


@bug(
    "LiteRT#8593",
    "form",
    shifted,
    grid(["ADD", "MUL"], shape=(1, 2, 4, 4), before=["BATCH_MATMUL", "RELU"], other=[None, (1, 1, 4, 4)]),
)
def mask_after_matmul(op):
    """A float ADD that broadcasts onto the result of BATCH_MATMUL. The report later narrows it to some axes."""
    if op.name != "ADD" or not is_float(op) or op.inputs[0].shape == op.inputs[1].shape:
        return False
    return any(operand.producer == "BATCH_MATMUL" for operand in op.inputs)


@bug(
    "TF#55606", "form", "nan", grid("CONV_2D", shape=[(1, 4, 4, 3), (1, 4, 4, 4), (1, 4, 4, 2)], before=["DIV", "RELU"])
)
def division_into_convolution(op):
    """DIV feeding CONV_2D with 3 channels gives NaN."""
    return op.name == "CONV_2D" and op.inputs[0].producer == "DIV" and op.inputs[0].shape[-1] == 3


@bug(
    "TF#55606",
    "form",
    shifted,
    grid("CONV_2D", dtype=["float32", "uint8"], weights=["constant", "runtime"], padding=["SAME", "VALID"]),
)
def runtime_weights_padding(op):
    """Float CONV_2D with weights at run time pads wrongly. Chosen: with SAME padding."""
    if op.name != "CONV_2D" or not is_float(op):
        return False
    return op.inputs[1].model_input and op.inputs[3].values == 1


@bug(
    "TF#67216",
    "form",
    inaccurate,
    grid(["ADD", "MUL"], before=["MEAN", "RELU"], other=[None, (1,)], constant=[False, True]),
)
def epsilon_after_variance(op):
    """ADD(variance, 1e-5) in a layer normalization. Chosen: a float ADD of one constant to the result of MEAN."""
    if op.name != "ADD" or not is_float(op):
        return False
    return op.inputs[0].producer == "MEAN" and op.inputs[1].constant and size(op.inputs[1]) == 1


@bug("TF#28606", "form", "crash", grid(["SUB", "MUL"], dtype=["float32", "uint8"], constant=[False, True]))
def subtracting_a_constant(op):
    """Float SUB with a constant operand."""
    return op.name == "SUB" and is_float(op) and any(operand.constant for operand in op.inputs[:2])


@bug(
    "TF#30303",
    "form",
    "compile_error",
    grid("FULLY_CONNECTED", dtype=["float32", "uint8"], shape=[(1, 6, 6, 4), (2, 8)], flatten=[False, True]),
    stage="compile",
)
def dense_flattens_input(op):
    """Float FULLY_CONNECTED whose input's last dimension is not the weights' width, as [1,6,6,32] with 1152."""
    return op.name == "FULLY_CONNECTED" and is_float(op) and op.inputs[0].shape[-1] != op.inputs[1].shape[-1]


@bug("TF#57026", "form", "compile_error", grid("MEAN", dtype=DTYPES, shape=RANKS[1:], axes=(1,)))
def mean_below_rank_4(op):
    """Quantized MEAN of a tensor whose rank is below 4."""
    return op.name == "MEAN" and is_quantized(op) and len(op.inputs[0].shape) < 4


@bug(
    "TF#65976",
    "form",
    "compile_error",
    grid("PRELU", dtype=["float32", "uint8"], other=[(1, 1, 1), (1, 1, 4)], constant=True),
    stage="compile",
)
def prelu_broadcasts_channels(op):
    """Float PRELU whose alpha broadcasts along the last axis. Chosen: it fails to compile."""
    return op.name == "PRELU" and is_float(op) and op.inputs[1].shape[-1] == 1 < op.inputs[0].shape[-1]


@bug("TF#44060", "parameters", shifted, grid("MEAN", shape=RANKS[2:], axes=[(1, 2), (1,), (0, 1)]))
def mean_of_first_row(op):
    """Float MEAN of rank 3 over axes 1 and 2."""
    return op.name == "MEAN" and is_float(op) and len(op.inputs[0].shape) == 3 and _reduced_axes(op) == {1, 2}


@bug("TF#56732", "parameters", zeros, grid("SUM", shape=RANKS[1:], axes=[(-1,), (0,)]))
def sum_over_last_axis(op):
    """Float SUM of rank 3 over the last axis. The report gives this one example."""
    return op.name == "REDUCE_SUM" and len(op.inputs[0].shape) == 3 and _reduced_axes(op) == {2}


@bug(
    "LiteRT#8913",
    "parameters",
    shifted,
    grid("BATCH_MATMUL", shape=(2, 4, 4), adj_x=[False, True], adj_y=[False, True]),
)
def adjoints_ignored(op):
    """Float BATCH_MATMUL with adj_x or adj_y."""
    return op.name == "BATCH_MATMUL" and is_float(op) and any(scalars(op, 2, 4))


@bug(
    "LiteRT#4847",
    "parameters",
    zeros,
    grid("CONV_2D", shape=(1, 17, 18, 7), stride=[8, 9, 10, 14, 15], padding=["SAME", "VALID"]),
)
def large_stride(op):
    """Float CONV_2D with SAME padding gives zeros at stride 10 but not 8 or 15, on LiteRT's CPU. Chosen: 9 to 14."""
    return op.name == "CONV_2D" and is_float(op) and op.inputs[3].values == 1 and 9 <= max(scalars(op, 4, 6)) <= 14


@bug("armnn#133", "parameters", shifted, grid(["DEPTHWISE_CONV_2D", "CONV_2D"], dtype=DTYPES, dilation=[1, 2, 4]))
def dilation_ignored(op):
    """Convolutions in DeepLab run with a dilation of 1. Chosen: float depthwise ones."""
    return op.name == "DEPTHWISE_CONV_2D" and is_float(op) and max(scalars(op, 9), default=1) > 1


@bug("TF#24986", "parameters", zeros, grid("RESIZE_BILINEAR", dtype=DTYPES, align_corners=[False, True]))
def aligned_corners_blank(op):
    """Float RESIZE_BILINEAR with align_corners is blank."""
    return op.name == "RESIZE_BILINEAR" and is_float(op) and any(scalars(op, 4, 5))


@bug("vx-delegate#172", "parameters", shifted, grid("STRIDED_SLICE", dtype=DTYPES, shape=(3, 6), begin=[2, -4]))
def negative_slice_bounds(op):
    """STRIDED_SLICE with a negative begin or end. Chosen: wrong values in place of a wrong shape."""
    return op.name == "STRIDED_SLICE" and any((operand.values < 0).any() for operand in op.inputs[1:3])
