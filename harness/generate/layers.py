"""Operations that several families use. Each works out its output's shape and range."""

import math
from typing import Any, Literal, get_args

import numpy as np

from harness.generate import operands, shapes
from harness.generate.builder import QUANTIZED, Builder, Span, fit, per_tensor, require
from harness.generate.shapes import Axes, Margins, Padding, Window
from harness.graph.model import DType, Quantization, Shape, Tensor

Activation = Literal["NONE", "RELU", "RELU_N1_TO_1", "RELU6"]
ACTIVATIONS = get_args(Activation)
Weights = Literal["constant", "runtime", "per_channel", "hybrid", "hybrid_per_channel", "float16"]

REACH: dict[str, float] = {"NONE": 4, "RELU": 4, "RELU_N1_TO_1": 1.6, "RELU6": 9}
"""How far from zero values go before an activation, so that some are clamped at each end and most are not."""

_CLAMPS: dict[str, Span] = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0, math.inf),
    "RELU_N1_TO_1": (-1, 1),
    "RELU6": (0, 6),
}


def around_zero(reach: float) -> Span:
    return -reach, reach


def clamped(span: Span, activation: str) -> Span:
    low, high = _CLAMPS[activation]
    return min(max(span[0], low), high), max(min(span[1], high), low)


def activated(span: Span, activation: str, dtype: DType) -> dict[str, Any]:
    """The arguments of `Builder.op` for a result in this span that goes through a fused activation."""
    low, high = clamped(span, activation)
    # Were the quantized range to end at the clamp, saturation would hide a driver that leaves the activation out.
    room = (high - low) / 5
    wider = max(span[0], low - room), min(span[1], high + room)
    quantization = fit(wider, dtype) if dtype in QUANTIZED else None
    return {"span": (low, high), "quantization": quantization, "fused_activation_function": activation}


def window_options(stride: Window, padding: Padding, dilation: Window | None = None) -> dict[str, Any]:
    options = {"stride_h": stride[0], "stride_w": stride[1], "padding": padding}
    return options | {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]} if dilation else options


def weights_and_bias(
    g: Builder, x: Tensor, shape: Shape, axis: int, kind: Weights, reach: float, terms: int | None = None
) -> tuple[Tensor, Tensor]:
    """Weights whose output channels lie along `axis`, sized so that nearly all sums stay within `reach`."""
    low, high = g.spans[x]
    terms = terms or math.prod(shape) // shape[axis]
    limit = 1.2 * reach / math.sqrt(terms * (low * low + low * high + high * high) / 3)
    weights = weight_tensor(g, x.dtype, shape, axis, kind, limit / 1.5)
    span, constant = around_zero(reach / 4), kind != "runtime"
    if x.quantization is None or weights.quantization is None:
        return weights, g.input((shape[axis],), span=span, name="bias", constant=constant)
    scales = np.float32(x.quantization.scales[0]) * np.array(weights.quantization.scales, np.float32)
    quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales))
    return weights, g.input(
        (shape[axis],), DType.INT32, span, name="bias", constant=constant, quantization=quantization
    )


def weight_tensor(g: Builder, dtype: DType, shape: Shape, axis: int, kind: Weights, limit: float) -> Tensor:
    """Weights of at most `limit`, for data of this type."""
    span = around_zero(limit)
    if kind in ("hybrid", "hybrid_per_channel", "float16"):
        require(dtype is DType.FLOAT32, f"weights='{kind}' go with dtype=tf.float32 only.")
    if kind == "float16":
        half = g.input(shape, DType.FLOAT16, span, name="weights", constant=True)
        return g.op("DEQUANTIZE", half, dtype=DType.FLOAT32)
    if kind in ("per_channel", "hybrid_per_channel"):
        require(kind != "per_channel" or dtype is DType.INT8, "weights='per_channel' go with dtype=tf.int8 only.")
        scales = g.draw((shape[axis],), (0.4 * limit / 127, 1.3 * limit / 127)).tolist()
        quantization = Quantization(tuple(scales), (0,) * len(scales), axis)
        return g.given(np.rint(g.draw(shape, (-127, 127))), DType.INT8, name="weights", quantization=quantization)
    if kind == "hybrid" or dtype is DType.INT8:
        symmetric = per_tensor(limit / 127)
        return g.input(shape, DType.INT8, span, name="weights", constant=kind != "runtime", quantization=symmetric)
    return g.input(shape, dtype, span, name="weights", constant=kind != "runtime")


def conv(
    g: Builder,
    x: Tensor,
    filters: int,
    window: Window,
    stride: Window = (1, 1),
    padding: Padding = "SAME",
    dilation: Window = (1, 1),
    activation: Activation = "NONE",
    weights: Weights = "constant",
    groups: int = 1,
) -> Tensor:
    require(x.shape[3] % groups == filters % groups == 0, "groups must divide the channels and the filters.")
    reach = REACH[activation]
    parameters = weights_and_bias(g, x, (filters, *window, x.shape[3] // groups), 0, weights, reach)
    shape = (x.shape[0], *shapes.windowed(x.shape, window, stride, padding, dilation), filters)
    options = window_options(stride, padding, dilation) | activated(around_zero(1.3 * reach), activation, x.dtype)
    return g.op("CONV_2D", x, *parameters, shape=shape, **options)


def depthwise_conv(
    g: Builder,
    x: Tensor,
    multiplier: int,
    window: Window,
    stride: Window = (1, 1),
    padding: Padding = "SAME",
    dilation: Window = (1, 1),
    activation: Activation = "NONE",
    weights: Weights = "constant",
) -> Tensor:
    channels, reach = x.shape[3] * multiplier, REACH[activation]
    parameters = weights_and_bias(g, x, (1, *window, channels), 3, weights, reach)
    shape = (x.shape[0], *shapes.windowed(x.shape, window, stride, padding, dilation), channels)
    options = window_options(stride, padding, dilation) | activated(around_zero(1.3 * reach), activation, x.dtype)
    return g.op("DEPTHWISE_CONV_2D", x, *parameters, shape=shape, depth_multiplier=multiplier, **options)


def fully_connected(
    g: Builder,
    x: Tensor,
    units: int,
    activation: Activation = "NONE",
    weights: Weights = "constant",
    bias: bool = True,
    keep_dims: bool = False,
) -> Tensor:
    reach = REACH[activation]
    matrix, offsets = weights_and_bias(g, x, (units, x.shape[-1]), 0, weights, reach)
    if not bias:
        g.feeds.pop(offsets, None)
    shape = (*x.shape[:-1], units) if keep_dims else (x.size // x.shape[-1], units)
    options = activated(around_zero(1.3 * reach), activation, x.dtype)
    return g.op(
        "FULLY_CONNECTED", x, matrix, offsets if bias else None, shape=shape, keep_num_dims=keep_dims, **options
    )


def pool(
    g: Builder, op: str, x: Tensor, window: Window, stride: Window, padding: Padding, activation: Activation = "NONE"
) -> Tensor:
    shape = (x.shape[0], *shapes.windowed(x.shape, window, stride, padding), x.shape[3])
    options = window_options(stride, padding)
    options.update(filter_height=window[0], filter_width=window[1], fused_activation_function=activation)
    return g.op(op, x, shape=shape, **options)


def arithmetic(g: Builder, op: str, a: Tensor, b: Tensor, activation: Activation = "NONE") -> Tensor:
    """ADD, SUB or MUL."""
    (low_a, high_a), (low_b, high_b) = g.spans[a], g.spans[b]
    ends = {
        "ADD": (low_a + low_b, high_a + high_b),
        "SUB": (low_a - high_b, high_a - low_b),
        "MUL": (low_a * low_b, low_a * high_b, high_a * low_b, high_a * high_b),
    }[op]
    options = activated((min(ends), max(ends)), activation, a.dtype)
    return g.op(op, a, b, shape=shapes.broadcast(a.shape, b.shape), **options)


def reduce(g: Builder, op: str, x: Tensor, axes: Axes, keep_dims: bool, span: Span | None = None) -> Tensor:
    shape = shapes.reduced(x.shape, axes, keep_dims)
    return g.op(op, x, g.given(axes, name="axis"), shape=shape, span=span, keep_dims=keep_dims)


def reshape(g: Builder, x: Tensor, shape: Shape) -> Tensor:
    return g.op("RESHAPE", x, g.given(shape, name="shape"), shape=shape)


def transpose(g: Builder, x: Tensor, perm: Axes, constant: bool = True) -> Tensor:
    return g.op("TRANSPOSE", x, g.given(perm, name="perm", constant=constant), shape=shapes.permuted(x.shape, perm))


def pad(g: Builder, x: Tensor, paddings: Margins, constant: bool = True) -> Tensor:
    amounts = g.given(paddings, name="paddings", constant=constant)
    return g.op("PAD", x, amounts, shape=shapes.padded(x.shape, paddings))


def concatenate(g: Builder, parts: list[Tensor], axis: int, span: Span | None = None) -> Tensor:
    size = sum(part.shape[shapes.axis_of(axis, len(part.shape))] for part in parts)
    return g.op("CONCATENATION", *parts, shape=shapes.with_size(parts[0].shape, axis, size), span=span, axis=axis)


def arg_extreme(g: Builder, op: str, shape: Shape, dtype: DType, axis: int, output_type: DType = DType.INT32) -> Tensor:
    x = operands.distinct_input(g, shape, dtype, axis)
    if x.size == shape[axis] > 1:
        # A lone answer would often be the same twice.
        g.feeds[x][1] = np.roll(g.feeds[x][0], 1)
    indices = shapes.with_size(shape, axis)
    return g.op(op, x, g.given(axis, name="axis"), shape=indices, dtype=output_type, output_type=output_type)
