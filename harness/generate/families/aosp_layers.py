"""AOSP's zip tests of convolutions, pools, matrix products and the LSTM cell.

Weights are drawn in TensorFlow's layout. A constant is rearranged here and an input by a node, as the converter does.
"""

import math
from typing import Literal

import numpy as np

from harness.generate import layers, shapes
from harness.generate.builder import Builder, require
from harness.generate.families.aosp_arithmetic import PlainType, float_input
from harness.generate.families.grids import FLOAT
from harness.generate.registry import Each, Grid, family
from harness.generate.shapes import Axes, Count, Image, Padding, Window
from harness.graph.model import DType, Shape, Tensor

Spatial = tuple[Literal[1], Count, Count, Literal[1]]
Layout = Literal["NHWC"]

_WINDOWED: Grid = {"data_format": ["NHWC"], "padding": Each(["SAME", "VALID"])}
_FILTERED: Grid = {**_WINDOWED, "channel_multiplier": [1, 2], "constant_filter": Each([True, False])}


def _weights(g: Builder, name: str, shape: Shape, terms: int, constant: bool, perm: Axes | None) -> Tensor:
    span = layers.around_zero(2 / math.sqrt(terms))
    if constant:
        return g.given(g.draw(shape, span, name).transpose(perm or range(len(shape))), DType.FLOAT32, name=name)
    weights = g.input(shape, span=span, name=name)
    return layers.transpose(g, weights, perm) if perm else weights


def _zero_bias(g: Builder, size: int) -> Tensor:
    return g.given(np.zeros(size), DType.FLOAT32, name="bias")


def _pool(name: str, op: str) -> None:
    windows = [(1, 1, 1, 1), (1, 1, 2, 1), (1, 10, 11, 1)]

    @family(name, **_WINDOWED, input_shape=Each([(1, 15, 14, 1), (3, 15, 14, 3)]), ksize=windows[1:], strides=windows)
    def pool(
        g: Builder, data_format: Layout, input_shape: Image, ksize: Spatial, padding: Padding, strides: Spatial
    ) -> Tensor:
        return layers.pool(g, op, g.input(input_shape, span=(-4, 6)), ksize[1:3], strides[1:3], padding)


_pool("avg_pool", "AVERAGE_POOL_2D")
_pool("max_pool", "MAX_POOL_2D")
_pool("l2_pool", "L2_POOL_2D")

_CONV: Grid = {**_FILTERED, "filter_shape": Each([(1, 1), (2, 3), (3, 3)]), "strides": [(1, 1, 1, 1), (1, 2, 3, 1)]}


@family(**_CONV, dilations=[(1, 1, 1, 1)], input_shape=[(1, 3, 4, 3), (4, 6, 6, 1)])
@family(**_CONV, dilations=[(1, 2, 2, 1)], input_shape=[(4, 6, 6, 1)])
@family(
    **_CONV | {"padding": ["SAME"]}, dilations=[(1, 3, 2, 1), (1, 2, 2, 1)], input_shape=[(1, 3, 4, 3), (4, 6, 6, 1)]
)
def conv(
    g: Builder,
    channel_multiplier: Count,
    constant_filter: bool,
    data_format: Layout,
    dilations: Spatial,
    filter_shape: Window,
    input_shape: Image,
    padding: Padding,
    strides: Spatial,
) -> Tensor:
    x = g.input(input_shape)
    taps = (*filter_shape, input_shape[3])
    weights = _weights(g, "filter", (*taps, channel_multiplier), math.prod(taps), constant_filter, (3, 0, 1, 2))
    sizes = shapes.windowed(input_shape, filter_shape, strides[1:3], padding, dilations[1:3])
    options = layers.window_options(strides[1:3], padding, dilations[1:3])
    bias = _zero_bias(g, channel_multiplier)
    return g.op("CONV_2D", x, weights, bias, shape=(input_shape[0], *sizes, channel_multiplier), **options)


@family(
    **_FILTERED,
    dilations=[(1, 1, 1, 1)],
    filter_size=Each([(1, 1), (1, 2), (3, 3)]),
    input_shape=Each([(1, 3, 4, 3), (1, 10, 10, 3)]),
    rate=[(1, 1)],
    strides=[(1, 1, 1, 1), (1, 3, 3, 1)],
)
def depthwiseconv(
    g: Builder,
    channel_multiplier: Count,
    constant_filter: bool,
    data_format: Layout,
    dilations: Spatial,
    filter_size: Window,
    input_shape: Image,
    padding: Padding,
    rate: Window,
    strides: Spatial,
) -> Tensor:
    """TensorFlow's generator never reads `dilations`: the dilation is `rate`."""
    x = g.input(input_shape)
    drawn, channels = (*filter_size, input_shape[3], channel_multiplier), input_shape[3] * channel_multiplier
    weights = _weights(g, "filter", drawn, math.prod(filter_size), constant_filter, None)
    if constant_filter:
        weights.shape = (1, *filter_size, channels)
    else:
        weights = layers.reshape(g, weights, (1, *filter_size, channels))
    shape = (input_shape[0], *shapes.windowed(input_shape, filter_size, strides[1:3], padding, rate), channels)
    options = layers.window_options(strides[1:3], padding, rate)
    options["depth_multiplier"] = channel_multiplier
    return g.op("DEPTHWISE_CONV_2D", x, weights, _zero_bias(g, channels), shape=shape, **options)


@family(
    dynamic_output_shape=[False], filter_shape=[(1, 2, 8, 3)], input_shape=[(1, 5, 6, 3)], output_shape=[(1, 10, 12, 8)]
)
def conv2d_transpose(
    g: Builder, dynamic_output_shape: bool, filter_shape: Image, input_shape: Image, output_shape: Image
) -> Tensor:
    halved = (output_shape[0], *shapes.windowed(output_shape, (1, 1), (2, 2), "SAME"), filter_shape[3])
    require(halved == input_shape, "input_shape must be output_shape at a stride of 2, with the filter's last size.")
    require(filter_shape[2] == output_shape[3], "the filter's third size must be the output's channels.")
    x = g.input(input_shape)
    weights = _weights(g, "filter", filter_shape, math.prod(filter_shape) // filter_shape[2], False, (2, 0, 1, 3))
    sizes = g.given(output_shape, name="output_shape", constant=not dynamic_output_shape)
    return g.op(
        "TRANSPOSE_CONV", sizes, weights, x, like=x, shape=output_shape, **layers.window_options((2, 2), "SAME")
    )


_MATMUL: Grid = {"constant_filter": [True, False], "transpose_a": [False], "transpose_b": [False]}


@family(**_MATMUL | {"transpose_a": [False, True], "transpose_b": [False, True]}, shape1=[(3, 3)], shape2=[(3, 3)])
@family(**_MATMUL, shape1=[(4, 4), (1, 4)], shape2=[(4, 4), (4, 1)])
@family(**_MATMUL, shape1=[(40, 37)], shape2=[(37, 40)])
def fully_connected(
    g: Builder, constant_filter: bool, shape1: Window, shape2: Window, transpose_a: bool, transpose_b: bool
) -> Tensor:
    rows, terms = shape1[::-1] if transpose_a else shape1
    units, other_terms = shape2 if transpose_b else shape2[::-1]
    require(terms == other_terms, "the matrices cannot be multiplied. Make their inner sizes equal.")
    x = g.input(shape1, name="input1")
    weights = _weights(g, "input2", shape2, terms, constant_filter, None if transpose_b else (1, 0))
    x = layers.transpose(g, x, (1, 0)) if transpose_a else x
    bias = _zero_bias(g, units)
    return g.op("FULLY_CONNECTED", x, weights, bias, shape=(rows, units), fused_activation_function="NONE")


@family(
    dtype=FLOAT, input_vec_size=[3], num_batchs=[1], num_cells=[4], split_tflite_lstm_inputs=[False, True],
    time_step_size=[1],
)  # fmt: skip
def lstm(
    g: Builder,
    dtype: PlainType,
    input_vec_size: Count,
    num_batchs: Count,
    num_cells: Count,
    split_tflite_lstm_inputs: bool,
    time_step_size: Literal[1],
) -> Tensor:
    """One step of BasicLSTMCell with no forget bias. Its gates lie in the order input, cell, forget, output."""
    x = float_input(g, (num_batchs, input_vec_size), dtype, (-1, 1))
    kernel = g.draw((input_vec_size + num_cells, 4 * num_cells), (-1, 1), "kernel").T
    bias = g.draw((4 * num_cells,), (0, 1), "bias")
    cells = (num_batchs, num_cells)
    hidden, memory = g.state(cells), g.state(cells)
    if split_tflite_lstm_inputs:
        gates = [slice(gate * num_cells, (gate + 1) * num_cells) for gate in (0, 2, 1, 3)]
        halves = (slice(input_vec_size), slice(input_vec_size, None))
        matrices = [g.given(kernel[gate, half], dtype, name="weights") for half in halves for gate in gates]
        biases = [g.given(bias[gate], dtype, name="bias") for gate in gates]
        operands = (*matrices, None, None, None, *biases, None, None, hidden, memory)
        return g.op("LSTM", x, *operands, shape=cells, fused_activation_function="TANH")
    inputs = [x, hidden, g.given(kernel, dtype, name="kernel"), g.given(bias, dtype, name="bias"), memory]
    outputs = [g.like(x, (num_batchs, size)) for size in (num_cells, num_cells, *kernel.shape[::-1])]
    return g.node("LSTM", inputs, outputs, fused_activation_function="TANH", kernel_type="BASIC")[0]
