"""Adds an operator that combines many values into each result after a tensor."""

import math
from dataclasses import replace

import numpy as np

from harness.generate import layers, operands, shapes
from harness.generate.builder import fit, require
from harness.generate.families import recurrent
from harness.generate.shapes import Axes, Padding, Window
from harness.generate.sweep.inputs import Inputs
from harness.generate.sweep.long_rows import LONG_ROW, plant_extremes, plant_peaks, row_length, vary_levels
from harness.graph.attributes import data_of
from harness.graph.model import DType, Node, Tensor


def _fitting(x: Tensor, size: int) -> Window:
    return min(size, x.shape[1]), min(size, x.shape[2])


def _gain(new: Inputs, x: Tensor) -> float:
    """Makes a weighted layer's results about as large as its inputs."""
    low, high = new.g.spans[x]
    return max(-low, high) / 4


def _filters(x: Tensor) -> int:
    return 8 if x.size < 1000 else 2


def _weighted(new: Inputs, y: Tensor, channel_axis: int = 0) -> Tensor:
    """Applies the kind of values to the weights and the output of the last node."""
    g, reach = new.g, new.g.spans[y][1]
    if new.values in ("zero_point_low", "zero_point_high"):
        y.quantization = fit((0, reach) if new.values == "zero_point_low" else (-reach, 0), y.dtype)
    if new.values == "channels_apart":
        # Training leaves some channels with almost no weight.
        *_, weights, bias = (tensor for tensor in g.nodes[-1].operands if tensor.data)
        assert weights.quantization and bias.quantization
        factors = np.ldexp(1.0, -6 * (np.arange(bias.size) % 4))
        for tensor, old in ((weights, weights.quantization), (bias, bias.quantization)):
            tensor.quantization = replace(old, scales=tuple((factors * old.scales).tolist()))
    if new.values.startswith("weights_"):
        _change_weights(new, g.nodes[-1], channel_axis)
    if new.values == "long_sums":
        # All the terms of a sum get one sign, which changes from one output channel to the next.
        weights = g.nodes[-1].operands[1]
        assert weights.quantization and weights.values is not None
        real = np.abs(weights.quantization.dequantize(weights.values)).swapaxes(0, channel_axis)
        real[1::2] *= -1
        weights.data = weights.quantization.quantize(real.swapaxes(0, channel_axis), weights.dtype).tobytes()
        y.quantization = fit(layers.around_zero(7 * float(np.abs(real).max()) * real[0].size / 2), y.dtype)
    return y


def _change_weights(new: Inputs, node: Node, channel_axis: int) -> None:
    g, weights = new.g, node.operands[1]
    values, steps = np.array(weights.values), weights.quantization
    if new.values == "weights_pruned":
        zero = steps.zero_points[0] if steps else 0
        values[g.draws.units(values.shape) < 0.6] = zero
        values.swapaxes(0, channel_axis)[1] = zero
    elif steps:
        zero = 0 if new.values == "weights_low" else 255
        values, weights.quantization = values // 2 ^ zero, replace(steps, zero_points=(zero,))
    else:
        # The data shrinks as much as the weights grow, so the results stay ordinary.
        factor = 2.0**13 if new.values == "weights_large" else 2.0**-12
        values *= factor
        g.feeds[data_of(node)] /= factor
    weights.data = values.tobytes()


def conv(
    op: str,
    new: Inputs,
    x: Tensor,
    filters: int | None = None,
    window: Window | None = None,
    stride: Window = (1, 1),
    dilation: Window = (1, 1),
    padding: Padding = "SAME",
) -> Tensor:
    """For DEPTHWISE_CONV_2D, `filters` is the depth multiplier."""
    sliding = (window or _fitting(x, 3), stride, padding, dilation)
    kind, gain = layers.usual_weights(x), _gain(new, x)
    if op == "CONV_2D":
        return _weighted(new, layers.conv(new.g, x, filters or _filters(x), *sliding, weights=kind, gain=gain))
    return _weighted(new, layers.depthwise_conv(new.g, x, filters or 1, *sliding, weights=kind, gain=gain), 3)


def transpose_conv(
    op: str,
    new: Inputs,
    x: Tensor,
    filters: int | None = None,
    window: Window | None = None,
    stride: Window | None = None,
    padding: Padding = "SAME",
) -> Tensor:
    sliding = (window or _fitting(x, 3), stride or _fitting(x, 2), padding)
    kind, gain = layers.usual_weights(x), _gain(new, x)
    return _weighted(new, layers.transpose_conv(new.g, x, filters or _filters(x), *sliding, weights=kind, gain=gain))


def fully_connected(op: str, new: Inputs, x: Tensor, filters: int | None = None, axis: int = -1) -> Tensor:
    axis = shapes.axis_of(axis, len(x.shape))
    units = filters or (8 if x.size // x.shape[-1] < 1000 else 2)
    return _weighted(new, layers.fully_connected(new.g, x, units, gain=_gain(new, x), axis=axis))


def batch_matmul(op: str, new: Inputs, x: Tensor, filters: int | None = None) -> Tensor:
    g, terms, reach = new.g, x.shape[-1], 4 * _gain(new, x)
    if new.repeat:
        shape, span = (*x.shape[:-1], x.shape[-2]), layers.around_zero(reach * reach * terms / 2)
        return g.op(op, x, x, shape=shape, span=span, adj_x=False, adj_y=True)
    columns, limit = filters or (8 if x.size < 1000 else 2), 1.5 / math.sqrt(terms)
    span = layers.around_zero(1.25 * reach)
    if new.values == "long_sums":
        span = (0, 3.5 * limit * terms)
    quantization = fit((-limit, 1.2 * limit), x.dtype) if x.quantization else None
    factors = (0 if new.values == "long_sums" else -limit, limit)
    other = g.input((*x.shape[:-2], terms, columns), x.dtype, factors, quantization=quantization)
    return g.op(op, x, other, shape=(*x.shape[:-1], columns), span=span, adj_x=False, adj_y=False)


def pool(
    op: str, new: Inputs, x: Tensor, window: Window | None = None, stride: Window = (1, 1), padding: Padding = "SAME"
) -> Tensor:
    window = window or _fitting(x, 2)
    taps = window[0] * window[1]
    if new.can_shape(x) and op != "MAX_POOL_2D" and taps > LONG_ROW:
        vary_levels(new.g, x, (1, 2))
    elif new.can_shape(x) and op == "MAX_POOL_2D" and window == x.shape[1:3] and taps > LONG_ROW:
        plant_extremes(new.g, x, (1, 2))
    elif new.can_shape(x) and op == "MAX_POOL_2D" and taps > 4:
        operands.thin_out_peaks(new.g, x, taps)
    return layers.pool(new.g, op, x, window, stride, padding)


def reduce(op: str, new: Inputs, x: Tensor, axis: int = -1, axes: Axes | None = None) -> Tensor:
    """The result keeps its rank."""
    g, axes = new.g, axes or (axis,)
    length = row_length(x, axes)
    if new.can_shape(x) and op == "REDUCE_ANY":
        # Every second row has one true element, and the other rows have it in the other invocation.
        kept = shapes.reduced(x.shape, axes, keep_dims=True)
        odd = np.arange(x.size // length).reshape(kept) % 2
        g.refill(x, plant_peaks(g, x, axes, (0, 0), (1, 1), (0, 0), 0) * np.stack([1 - odd, odd]))
    elif new.can_shape(x) and op == "REDUCE_PROD" and length > 8:
        g.refill(x, plant_peaks(g, x, axes, (1, 1), (-3, -2), (0.5, 1.5)))
    elif new.can_shape(x) and op in ("REDUCE_MAX", "REDUCE_MIN") and length > 8:
        plant_extremes(g, x, axes, lowest=op == "REDUCE_MIN")
    elif new.can_shape(x) and length > LONG_ROW:
        vary_levels(g, x, axes)
    return layers.reduce(g, op, x, axes, keep_dims=True)


def search(op: str, new: Inputs, x: Tensor, axis: int = -1) -> Tensor:
    """ARG_MAX or ARG_MIN."""
    g = new.g
    if new.can_shape(x) and (row_length(x, (axis,)) > 8 or x.size < 20):
        plant_extremes(g, x, (axis,), lowest=op == "ARG_MIN")
    shape = shapes.with_size(x.shape, axis)
    return g.op(op, x, g.given(axis, name="axis"), shape=shape, dtype=DType.INT32, output_type=DType.INT32)


def top_k(op: str, new: Inputs, x: Tensor, count: int = 2) -> list[Tensor]:
    g, shape = new.g, (*x.shape[:-1], count)
    require(count <= x.shape[-1], "count is larger than the last axis.")
    if new.can_shape(x) and (x.shape[-1] > LONG_ROW or x.size < 20):
        plant_extremes(g, x, (-1,), count=count)
    return g.node(op, [x, g.given(count, name="k")], [g.like(x, shape), g.tensor("indices", shape, DType.INT32)])


def softmax(op: str, new: Inputs, x: Tensor) -> Tensor:
    g = new.g
    if new.can_shape(x) and x.shape[-1] > LONG_ROW:
        # The rest is so far below the peaks that it adds nothing to the sum, in any order of adding.
        g.refill(x, plant_peaks(g, x, (-1,), (-16, -14), (14, 15), (12, 14.5)), (-16, 15))
    return g.op(op, x, span=(0, 1), beta=1.0) if op == "SOFTMAX" else g.op(op, x, span=(-10, 0))


def l2_normalization(op: str, new: Inputs, x: Tensor) -> Tensor:
    g = new.g
    if new.can_shape(x) and x.shape[-1] > LONG_ROW and x.quantization:
        # 8 bits can show the shares of only a few elements.
        g.refill(x, plant_peaks(g, x, (-1,), (0, 0), (2, 2.8), (-2.8, 2), 20))
    elif new.can_shape(x) and x.shape[-1] > LONG_ROW:
        vary_levels(g, x, (-1,))
    elif x in g.feeds:
        # A vector of zeros has no direction.
        values = g.feeds[x]
        zero = x.quantization.zero_points[0] if x.quantization else 0
        small = np.abs(values.astype(np.float64) - zero).max(-1) < (16 if x.quantization else 2**-7)
        values[small, 0] = values.flat[np.abs(values.astype(np.float64) - zero).argmax()]
    return g.op(op, x, span=(-1, 1), fused_activation_function="NONE")


def local_response_normalization(op: str, new: Inputs, x: Tensor, margin: int = 2) -> Tensor:
    """`margin` is the radius."""
    return new.g.op(op, x, radius=margin, bias=1.0, alpha=0.25 / margin, beta=0.75)


def cell(op: str, new: Inputs, x: Tensor, filters: int = 4) -> list[Tensor]:
    """A recurrent operator with `filters` cells. A sequence's axes are batch, steps and inputs."""
    g, sizes = new.g, (x.shape[0], x.shape[-1], filters)
    state: recurrent.State = "input" if "SEQUENCE" in op else "carried"
    options: dict[str, object] = {"fused_activation_function": "TANH"}
    if "SEQUENCE" in op:
        options["time_major"] = False
    lstm = recurrent.Cell(g, sizes, cifg=False, peephole=False, projection=False)
    inputs: list[Tensor | None]
    if op == "SVDF":
        inputs, options = [*recurrent.svdf_operands(g, sizes, "constant", 1, 3)], {"rank": 1}
    elif op.endswith("RNN"):
        inputs = [*recurrent.rnn_operands(g, sizes, "constant", state)]
    elif op.startswith("BIDIRECTIONAL"):
        inputs = [*lstm.parameters("constant"), *lstm.parameters("constant"), *lstm.states(state), *lstm.states(state)]
        inputs += [None] * 9
    else:
        inputs = [*lstm.parameters("constant"), *lstm.states(state), *(lstm.norms(False) if "SEQUENCE" in op else ())]
    outputs = [g.like(x, (*x.shape[:-1], filters)) for _ in range(1 + op.startswith("BIDIRECTIONAL"))]
    return g.node(op, [x, *inputs], outputs, **options)
