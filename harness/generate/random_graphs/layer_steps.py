"""Steps that combine many values into each result: weighted layers, pools, reductions and normalizations."""

from collections.abc import Callable
from functools import partial

import numpy as np

from harness.generate import layers, shapes
from harness.generate.layers import Activation
from harness.generate.random_graphs import estimates
from harness.generate.random_graphs.partial_graph import CHANNELS, PartialGraph, need
from harness.generate.shapes import Axes, Padding, Window
from harness.graph.model import Array, DType, Tensor

_ACTIVATIONS: tuple[Activation, ...] = ("NONE",) * 7 + ("RELU", "RELU", "RELU6", "RELU_N1_TO_1")


def activation(s: PartialGraph) -> Activation:
    return s.draws.choice(_ACTIVATIONS)


def _weights(s: PartialGraph, x: Tensor) -> layers.Weights:
    return "per_channel" if x.dtype is DType.INT8 and s.chance(0.7) else "constant"


def _sliding(s: PartialGraph, x: Tensor, keep_size: bool) -> tuple[Window, Window, Padding, Window]:
    """The window, the stride, the padding and the dilation."""
    need(len(x.shape) == 4)
    window = s.draws.choice(s.sizes.windows)
    stride = (1, 1) if keep_size else s.draws.choice(s.sizes.strides)
    dilation = s.sizes.dilation if stride == (1, 1) != window and s.chance(0.15) else (1, 1)
    need(all((window[i] - 1) * dilation[i] < x.shape[i + 1] for i in (0, 1)))
    # Drivers fold a PAD into the window that follows, as converters write it: with no padding of its own.
    follows_pad = any(node.op == "PAD" and x in node.outputs for node in s.g.nodes)
    valid = not keep_size and s.chance(0.8 if follows_pad else 0.25)
    return window, stride, "VALID" if valid else "SAME", dilation


def conv(s: PartialGraph, x: Tensor, filters: int | None = None) -> Tensor:
    """Given the number of filters, it keeps the height and the width."""
    sliding = _sliding(s, x, keep_size=bool(filters))
    need(sliding[0][0] * sliding[0][1] * x.shape[3] <= s.sizes.most_terms)
    filters = filters or s.draws.choice(s.sizes.filters)
    y = layers.conv(s.g, x, filters, *sliding, activation(s), _weights(s, x))

    def estimate(values: Array, weights: Array, bias: Array) -> Array:
        return np.asarray(np.tensordot(estimates.patches(values, *sliding), weights, ((4, 5, 3), (1, 2, 3))) + bias)

    return s.estimate(y, estimate, *s.g.nodes[-1].operands, calibrate=True)


def depthwise_conv(s: PartialGraph, x: Tensor, keep_shape: bool = False) -> Tensor:
    sliding = _sliding(s, x, keep_shape)
    multiplier = 1 if keep_shape else s.draws.choice((1, 1, 1, 2, 3))
    y = layers.depthwise_conv(s.g, x, multiplier, *sliding, activation(s), _weights(s, x))

    def estimate(values: Array, weights: Array, bias: Array) -> Array:
        seen = estimates.patches(values.repeat(multiplier, 3), *sliding)
        return np.asarray(np.einsum("nhwcij,ijc->nhwc", seen, weights[0]) + bias)

    return s.estimate(y, estimate, *s.g.nodes[-1].operands, calibrate=True)


def transpose_conv(s: PartialGraph, x: Tensor) -> Tensor:
    need(len(x.shape) == 4 and x.shape[3] <= 64)
    g, taps, filters = s.g, s.between(2, 4), s.draws.choice(CHANNELS[:5])
    shape = (x.shape[0], 2 * x.shape[1], 2 * x.shape[2], filters)
    # The delegate gets int8 weights with one scale wrong here.
    kind: layers.Weights = "per_channel" if x.dtype is DType.INT8 else "constant"
    terms = x.shape[3] * taps * taps // 4
    weights, bias = layers.weights_and_bias(g, x, (filters, taps, taps, x.shape[3]), 0, kind, 4, terms)
    options = layers.window_options((2, 2), "SAME")
    options["fused_activation_function"] = activation(s)
    y = g.op("TRANSPOSE_CONV", g.given(shape, name="output_shape"), weights, x, bias, like=x, shape=shape, **options)
    return s.estimate(y, lambda a, w, b: estimates.transpose_conv(a, w, 2, shape) + b, x, weights, bias, calibrate=True)


def fully_connected(s: PartialGraph, x: Tensor, units: int | None = None) -> Tensor:
    """Given the number of units, it keeps the other axes."""
    need(2 <= x.shape[-1] <= s.sizes.most_terms)
    keep_dims = len(x.shape) > 2 and (bool(units) or s.chance(0.6))
    y = layers.fully_connected(
        s.g, x, units or s.draws.choice((*s.sizes.filters, 24, 33)), activation(s), keep_dims=keep_dims
    )
    return s.estimate(y, lambda a, w, b: (a @ w.T + b).reshape(y.shape), *s.g.nodes[-1].operands, calibrate=True)


def batch_matmul(s: PartialGraph, x: Tensor) -> Tensor:
    need(x.dtype is not DType.UINT8 and 2 <= x.shape[-1] <= 64)
    columns, terms, adjoint = s.draws.choice(CHANNELS), x.shape[-1], s.chance(0.5)
    shape = (*x.shape[:-2], *((columns, terms) if adjoint else (terms, columns)))
    other = s.g.input(shape, x.dtype, layers.around_zero(1.5 / np.sqrt(terms).item()), constant=s.chance(0.6))
    y = s.g.op("BATCH_MATMUL", x, other, shape=(*x.shape[:-1], columns), adj_x=False, adj_y=adjoint)
    return s.estimate(y, lambda a, b: a @ (b.swapaxes(-1, -2) if adjoint else b), x, other, calibrate=True)


def pool(op: str, s: PartialGraph, x: Tensor, keep_shape: bool = False) -> Tensor:
    window, stride, padding, _ = _sliding(s, x, keep_shape)
    need(window != (1, 1) and (x.dtype.is_float or op != "L2_POOL_2D"))
    y = layers.pool(s.g, op, x, window, stride, padding, activation(s))
    return s.estimate(y, lambda values: estimates.pool(op, values, window, stride, padding), x)


_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "MEAN": np.mean,
    "SUM": np.sum,
    "REDUCE_MAX": np.max,
    "REDUCE_MIN": np.min,
}


def reduce(op: str, s: PartialGraph, x: Tensor, axes: Axes | None = None) -> Tensor:
    """Given the axes, it keeps them. The scale stays too: the delegate rounds a MEAN twice where it changes."""
    rank = len(x.shape)
    keep_dims = bool(axes) or rank == 2 or s.chance(0.6)
    axes = axes or ((1, 2) if rank == 4 and s.chance(0.6) else (s.between(1, rank - 1),))
    need((x.dtype.is_float or op != "SUM") and shapes.reduced(x.shape, axes, keep_dims=True) != x.shape)
    y = layers.reduce(s.g, op, x, axes, keep_dims)
    return s.estimate(y, partial(_REDUCTIONS[op], axis=axes, keepdims=keep_dims), x)


def softmax(s: PartialGraph, x: Tensor) -> Tensor:
    beta = s.draws.choice((1.0, 1.0, 0.5, 2.0))
    low, high = s.g.spans[x]
    need(x.shape[-1] > 1 and beta * (high - low) <= 16)
    return s.estimate(s.g.op("SOFTMAX", x, beta=beta), lambda a: estimates.exp(estimates.log_softmax(beta * a)), x)


def log_softmax(s: PartialGraph, x: Tensor) -> Tensor:
    need(x.dtype.is_float and x.shape[-1] > 1)
    return s.estimate(s.g.op("LOG_SOFTMAX", x), estimates.log_softmax, x)


def l2_normalization(s: PartialGraph, x: Tensor) -> Tensor:
    norms = estimates.norms(s.values(x))
    # A short vector's direction is mostly rounding error.
    need(x.shape[-1] > 1 and norms.min() > norms.max() / 8)
    y = s.g.op("L2_NORMALIZATION", x, fused_activation_function="NONE")
    return s.estimate(y, lambda values: values / estimates.norms(values), x)


def local_response_normalization(s: PartialGraph, x: Tensor) -> Tensor:
    need(x.dtype.is_float and len(x.shape) == 4 and x.shape[3] <= 64)
    radius, alpha, beta = s.between(1, 3), s.draws.choice((0.0625, 0.25)), s.draws.choice((0.5, 0.75))
    channels = np.arange(x.shape[3])
    near = np.abs(channels[:, None] - channels) <= radius
    y = s.g.op("LOCAL_RESPONSE_NORMALIZATION", x, radius=radius, bias=1.0, alpha=alpha, beta=beta)
    return s.estimate(y, lambda a: a * estimates.exp(-beta * estimates.log(1 + alpha * ((a * a) @ near))), x)
