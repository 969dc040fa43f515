"""The bugs that were known while the suite's sizes, values and forms were chosen."""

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

CONVOLUTIONS = ["CONV_2D", "DEPTHWISE_CONV_2D"]


@bug("TF#57475", "size", inaccurate, grid(CONVOLUTIONS, dtype=DTYPES, kernel=[6, 7, 11]))
def depthwise_7x7(op):
    """Quantized depthwise convolution with a kernel of 7 or more."""
    return op.name == "DEPTHWISE_CONV_2D" and is_quantized(op) and max(op.inputs[1].shape[1:3]) >= 7


@bug(
    "TF#57555",
    "size",
    "crash",
    grid("FULLY_CONNECTED", dtype="int8", shape=(1, 1024), units=[3920, 3921])
    + grid("FULLY_CONNECTED", dtype=["int8", "uint8"], shape=(1, 4096), units=[8, 1000]),
)
def large_dense(op):
    """int8 FULLY_CONNECTED with more than 1024 x 3920 weights."""
    return op.name == "FULLY_CONNECTED" and op.inputs[0].dtype == np.int8 and size(op.inputs[1]) > 1024 * 3920


@bug(
    "vx-delegate#13",
    "size",
    zeros,
    grid(["SOFTMAX", "TANH"], dtype=["float32", "uint8"], shape=[(1, 65536), (1, 65537), (4096, 16), (4097, 16)]),
)
def large_softmax(op):
    """SOFTMAX over more than 65,536 elements. Chosen: the whole tensor counts."""
    return op.name == "SOFTMAX" and size(op.inputs[0]) > 65536


def _zero_channels_past_128(op):
    op.outputs[0].values[..., 128:] = op.outputs[0].zero_point


@bug(
    "",
    "size",
    _zero_channels_past_128,
    grid("CONV_2D", dtype=DTYPES, shape=[(1, 4, 4, 3), (1, 4, 4, 130)], units=[128, 129]),
)
def channel_tiles(op):
    """CONV_2D leaves output channels past 128 at zero."""
    return op.name == "CONV_2D" and op.outputs[0].shape[-1] > 128


def _zero_elements_past_65536(op):
    op.outputs[0].values.flat[65536:] = op.outputs[0].zero_point


@bug(
    "",
    "size",
    _zero_elements_past_65536,
    grid(["ADD", "TANH"], dtype=["float32", "int8"], shape=[(1, 65536), (1, 65537)]),
)
def element_tiles(op):
    """Any operation leaves output elements past 65,536 at zero."""
    return size(op.outputs[0]) > 65536


def _beyond_88(op):
    return np.abs(op.inputs[0].values) > 88


@bug(
    "executorch#22323",
    "values",
    nan_where(_beyond_88),
    grid(["TANH", "LOGISTIC"], span=[(-87, 87), (89, 90), (-90, -89)]),
    magnitude=88,
)
def tanh_through_exp(op):
    """Float TANH gives NaN beyond 88."""
    return op.name == "TANH" and is_float(op) and _beyond_88(op).any()


def _clamp(op):
    op.outputs[0].values = op.outputs[0].values.clip(-1000, 1000)


@bug("", "values", _clamp, grid(["RELU", "ABS"], span=[(0, 999), (1001, 2000)]), magnitude=1000)
def floats_clamp(op):
    """Any float result is clamped at 1000 either side of zero."""
    return op.outputs[0].dtype == np.float32 and (np.abs(op.outputs[0].values) > 1000).any()


def _wrap(op):
    op.outputs[0].values = op.outputs[0].values.astype(np.int16)


@bug("", "values", _wrap, grid("ADD", dtype="int32", span=[(0, 16000), (17000, 30000)]), magnitude=2**15)
def int32_wraps(op):
    """Any int32 result wraps at 16 bits."""
    output = op.outputs[0]
    return output.dtype == np.int32 and (output.values != output.values.astype(np.int16)).any()


@bug("TF#51422", "form", shifted, grid(["CONCATENATION", "ADD"], dtype=DTYPES, repeated=[False, True]))
def concatenation_with_itself(op):
    """CONCATENATION with the same tensor twice."""
    return op.name == "CONCATENATION" and len(set(op.inputs)) < len(op.inputs)


def _first_operand(op):
    op.outputs[0].values = op.inputs[0].values


def _is_output_and_read(op):
    return any(output.model_output and output.consumers for output in op.outputs)


_READ_AGAIN = grid(["ADD", "TANH"], dtype=["float32", "uint8"], after=["RELU", "LOGISTIC"], also_output=[False, True])


@bug("LiteRT#8599", "form", _first_operand, _READ_AGAIN)
def add_output_read_again(op):
    """A float ADD whose result is both an output and read again returns an operand."""
    return op.name == "ADD" and is_float(op) and _is_output_and_read(op)


@bug("TF#57555", "form", "crash", grid(["CONCATENATION", "ADD"], dtype=QUANTIZED, before=["QUANTIZE", "RELU"]))
def quantize_into_concatenation(op):
    """QUANTIZE feeding CONCATENATION."""
    return op.name == "CONCATENATION" and any(operand.producer == "QUANTIZE" for operand in op.inputs)


@bug("TF#27240", "form", zeros, _READ_AGAIN)
def output_read_again(op):
    """A float output that another operation also reads comes back as zeros."""
    return op.outputs[0].dtype == np.float32 and _is_output_and_read(op)


@bug(
    "TIM-VX#226",
    "parameters",
    shifted,
    grid("RESIZE_BILINEAR", dtype=DTYPES, shape=(1, 4, 4, 2), to=[(8, 8), (20, 20), (6, 6), (2, 2), (9, 9)])
    + grid("RESIZE_BILINEAR", dtype="uint8", shape=(1, 32, 32, 8), to=[(64, 64), (48, 48)]),
)
def whole_number_upscaling(op):
    """Quantized RESIZE_BILINEAR that enlarges both sides by whole numbers."""
    if op.name != "RESIZE_BILINEAR" or not is_quantized(op):
        return False
    sides = zip(op.inputs[0].shape[1:3], op.outputs[0].shape[1:3], strict=True)
    return all(new > old and new % old == 0 for old, new in sides)


@bug("TF#57475", "form", "crash", grid(CONVOLUTIONS, dtype=DTYPES, before=[None, "RELU"]))
def depthwise_reads_input(op):
    """An int8 depthwise convolution that reads the model's input."""
    return op.name == "DEPTHWISE_CONV_2D" and op.inputs[0].dtype == np.int8 and op.inputs[0].model_input


@bug("TF#19620", "form", shifted, grid("RESHAPE", dtype=DTYPES, shape=(2, 8), before=["FULLY_CONNECTED", "RELU", None]))
def dense_then_reshape(op):
    """FULLY_CONNECTED feeding RESHAPE. The report's returns its input, which a defect of RESHAPE cannot see."""
    return op.name == "RESHAPE" and op.inputs[0].producer == "FULLY_CONNECTED"


@bug(
    "TF#35807",
    "parameters",
    "unsupported",
    grid("CONCATENATION", dtype=DTYPES, shape=[(2, 3), (1, 2, 3, 4)], axis=[0, 1, -1]),
    stage="compile",
)
def concatenation_axis_declined(op):
    """Quantized CONCATENATION is declined unless along the last axis."""
    if op.name != "CONCATENATION" or not is_quantized(op):
        return False
    rank = len(op.inputs[0].shape)
    return op.inputs[-1].values % rank != rank - 1


@bug("", "chance", shifted, grid(["SOFTMAX", "TANH"], dtype=DTYPES), probability=0.15)
def flaky_softmax(op):
    """Any SOFTMAX, 15% of the time."""
    return op.name == "SOFTMAX"


def _swap_sides(op):
    output = op.outputs[0]
    output.values = output.values.swapaxes(1, 2).reshape(output.shape)


@bug(
    "TF#28963",
    "parameters",
    _swap_sides,
    grid("RESIZE_BILINEAR", shape=[(1, 4, 4, 2), (1, 3, 5, 2)], to=[(6, 6), (6, 7), (7, 6)]),
)
def resize_swaps_sides(op):
    """RESIZE_BILINEAR swaps width and height, which shows where they differ."""
    return op.name == "RESIZE_BILINEAR" and op.outputs[0].shape[1] != op.outputs[0].shape[2]


@bug("TF#48884", "form", "unwritten", grid(["LOGISTIC", "TANH"], dtype=DTYPES, after=[None, "RELU"]))
def unwritten_output(op):
    """An output is never written. Chosen: a model's output that LOGISTIC computes."""
    return op.name == "LOGISTIC" and op.outputs[0].model_output


@bug("TF#21752", "chance", shifted, grid(CONVOLUTIONS, dtype=DTYPES), probability=0.03)
def rarely_wrong(op):
    """Wrong 3% of the time. Chosen: in CONV_2D."""
    return op.name == "CONV_2D"


@bug("TF#56457", "parameters", "dead_object", grid(["L2_NORMALIZATION", "TANH"], dtype=DTYPES), stage="compile")
def dies_while_compiling(op):
    """The driver dies while compiling. Chosen: a float L2_NORMALIZATION."""
    return op.name == "L2_NORMALIZATION" and is_float(op)


@bug("TF#57475", "parameters", inaccurate, grid(CONVOLUTIONS, dtype=DTYPES, stride=[1, 2, 5]))
def strided_depthwise(op):
    """Quantized depthwise convolution with a stride above 1."""
    return op.name == "DEPTHWISE_CONV_2D" and is_quantized(op) and max(scalars(op, 4, 6)) > 1


@bug("armnn#169", "size", shifted, grid("CONV_2D", shape=[(1, 6, 6, 2), (1, 6, 6, 3), (1, 6, 6, 4)], kernel=[2, 3, 4]))
def three_input_channels(op):
    """Float CONV_2D with a 3 x 3 kernel and 3 input channels."""
    return op.name == "CONV_2D" and is_float(op) and op.inputs[1].shape[1:] == (3, 3, 3)


@bug("TIM-VX#277", "size", shifted, grid("TRANSPOSE_CONV", shape=[(1, 3, 3, 1), (1, 3, 3, 2)], units=[1, 2]))
def transposed_channels(op):
    """Transposed convolution with several channels. Chosen: input channels."""
    return op.name == "TRANSPOSE_CONV_2D" and op.inputs[0].shape[-1] > 1


@bug(
    "TF#51093",
    "parameters",
    "crash",
    grid("TRANSPOSE_CONV", dtype="int8", weights=["constant", "per_channel"], bias=[False, True]),
)
def transposed_per_channel_bias(op):
    """Per-channel transposed convolution with a bias. The delegate passes zeros where there is none."""
    return op.name == "TRANSPOSE_CONV_2D" and op.inputs[1].channel_scales is not None and op.inputs[2].values.any()
