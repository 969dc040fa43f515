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
Sampling = Literal["plain", "align_corners", "half_pixel_centers"]
SAMPLINGS = get_args(Sampling)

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
        if g.narrow_draws:
            steps = np.maximum(g.draws.integers(shape, 1).view(np.int8), -127)
        else:
            steps = np.rint(g.draw(shape, (-127, 127)))
        return g.given(steps, DType.INT8, name="weights", quantization=quantization)
    if kind == "hybrid" or dtype is DType.INT8:
        symmetric = per_tensor(limit / 127)
        return g.input(shape, DType.INT8, span, name="weights", constant=kind != "runtime", quantization=symmetric)
    # A long sum of weights whose mean is not zero saturates, so only the zero point is off centre.
    centred = fit((-limit, g.draws.uniform(1, 1.4) * limit), dtype) if g.narrow_draws and dtype in QUANTIZED else None
    return g.input(shape, dtype, span, name="weights", constant=kind != "runtime", quantization=centred)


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
    gain: float = 1,
) -> Tensor:
    """`gain` scales the results, here and in the other weighted layers."""
    require(x.shape[3] % groups == filters % groups == 0, "groups must divide the channels and the filters.")
    reach = gain * REACH[activation]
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
    gain: float = 1,
) -> Tensor:
    channels, reach = x.shape[3] * multiplier, gain * REACH[activation]
    parameters = weights_and_bias(g, x, (1, *window, channels), 3, weights, reach)
    shape = (x.shape[0], *shapes.windowed(x.shape, window, stride, padding, dilation), channels)
    options = window_options(stride, padding, dilation) | activated(around_zero(1.3 * reach), activation, x.dtype)
    return g.op("DEPTHWISE_CONV_2D", x, *parameters, shape=shape, depth_multiplier=multiplier, **options)


def transpose_conv(
    g: Builder,
    x: Tensor,
    filters: int,
    window: Window,
    stride: Window,
    padding: Padding = "SAME",
    activation: Activation = "NONE",
    weights: Weights = "constant",
    bias: bool = True,
    gain: float = 1,
) -> Tensor:
    (batch, height, width, channels), reach = x.shape, gain * REACH[activation]
    overlaps = [max(taps - step, 0) if padding == "VALID" else 0 for taps, step in zip(window, stride, strict=True)]
    output = (batch, height * stride[0] + overlaps[0], width * stride[1] + overlaps[1], filters)
    terms = channels * math.prod(-(-taps // step) for taps, step in zip(window, stride, strict=True))
    kernel, offsets = weights_and_bias(g, x, (filters, *window, channels), 0, weights, reach, terms)
    inputs = (g.given(output, name="output_shape"), kernel, x, offsets)[: 4 if bias else 3]
    options = window_options(stride, padding) | activated(around_zero(reach), activation, x.dtype)
    return g.op("TRANSPOSE_CONV", *inputs, like=x, shape=output, **options)


def usual_weights(x: Tensor) -> Weights:
    """The kind of weights that the converter gives a convolution of this data."""
    return "per_channel" if x.dtype is DType.INT8 else "constant"


def fully_connected(
    g: Builder,
    x: Tensor,
    units: int,
    activation: Activation = "NONE",
    weights: Weights = "constant",
    bias: bool = True,
    keep_dims: bool = False,
    gain: float = 1,
    axis: int = -1,
) -> Tensor:
    """The axes from `axis` on make up one row of the input."""
    reach, width = gain * REACH[activation], math.prod(x.shape[axis:])
    matrix, offsets = weights_and_bias(g, x, (units, width), 0, weights, reach)
    if not bias:
        g.feeds.pop(offsets, None)
    shape = (*x.shape[:-1], units) if keep_dims else (x.size // width, units)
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


def resize(g: Builder, op: str, x: Tensor, size: Window, sampling: Sampling = "plain") -> Tensor:
    options = {name: sampling == name for name in SAMPLINGS[1:]}
    return g.node(op, [x, g.given(size, name="size")], [g.like(x, (x.shape[0], *size, x.shape[3]))], **options)[0]


def space_to_depth(g: Builder, x: Tensor, block: int) -> Tensor:
    batch, height, width, channels = x.shape
    require(height % block == width % block == 0, "the block must divide the height and the width.")
    output = (batch, height // block, width // block, channels * block * block)
    return g.op("SPACE_TO_DEPTH", x, shape=output, block_size=block)


def depth_to_space(g: Builder, x: Tensor, block: int) -> Tensor:
    batch, height, width, channels = x.shape
    require(channels % (block * block) == 0, "the block's square must divide the channels.")
    output = (batch, height * block, width * block, channels // (block * block))
    return g.op("DEPTH_TO_SPACE", x, shape=output, block_size=block)


def split(g: Builder, x: Tensor, axis: int, count: int) -> list[Tensor]:
    size, left_over = divmod(x.shape[shapes.axis_of(axis, len(x.shape))], count)
    require(not left_over, "count must divide the axis.")
    outputs = [g.like(x, shapes.with_size(x.shape, axis, size)) for _ in range(count)]
    return g.node("SPLIT", [g.given(axis, name="axis"), x], outputs, num_splits=count)


def split_v(g: Builder, x: Tensor, axis: int, sizes: Axes) -> list[Tensor]:
    whole = x.shape[shapes.axis_of(axis, len(x.shape))]
    resolved = [whole - sum(sizes) - 1 if size == -1 else size for size in sizes]
    require(sizes.count(-1) <= 1 and sum(resolved) == whole, "sizes must add up to the axis. One may be -1.")
    outputs = [g.like(x, shapes.with_size(x.shape, axis, size)) for size in resolved]
    inputs = [x, g.given(sizes, name="sizes"), g.given(axis, name="axis")]
    return g.node("SPLIT_V", inputs, outputs, num_splits=len(sizes))


def unpack(g: Builder, x: Tensor, axis: int) -> list[Tensor]:
    output = shapes.with_size(x.shape, axis)
    return g.node("UNPACK", [x], [g.like(x, output) for _ in range(x.shape[axis])], num=x.shape[axis], axis=axis)


def tile(g: Builder, x: Tensor, multiples: Shape) -> Tensor:
    require(len(multiples) == len(x.shape), "multiples needs one value for each axis.")
    output = tuple(size * times for size, times in zip(x.shape, multiples, strict=True))
    y = g.op("TILE", x, g.given(multiples, name="multiples"), shape=output)
    # The delegate maps int8, yet declines version 3, which the converter would write for it.
    g.nodes[-1].version = 1
    return y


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
