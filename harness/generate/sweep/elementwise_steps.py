"""Adds an elementwise operator after a tensor. `other` is the second operand's shape."""

import numpy as np

from harness.generate import layers, operands
from harness.generate.builder import Span, require
from harness.generate.shapes import broadcast
from harness.generate.sweep.inputs import Inputs
from harness.graph.model import DType, Shape, Tensor

# The results on ordinary inputs. Other functions stay within the span of their input.
_RESULTS: dict[str, Span] = {"LOGISTIC": (0, 1), "TANH": (-1, 1), "EXP": (0, 7.4), "RSQRT": (0, 2)}


def function(op: str, new: Inputs, x: Tensor) -> Tensor:
    if op == "RSQRT" and x.quantization and new.values != "plain":
        return new.g.op(op, x, span=(0, 1.1 / float(np.sqrt(new.g.spans[x][0]))))
    return new.g.op(op, x, span=_RESULTS.get(op))


def floor(op: str, new: Inputs, x: Tensor) -> Tensor:
    return new.g.op(op, operands.off_integers(new.g, x) if new.can_shape(x) else x)


def hard_swish(op: str, new: Inputs, x: Tensor) -> Tensor:
    low, high = new.g.spans[x]
    return new.g.op(op, x, span=(max(low / 2, -0.4), high))


def leaky_relu(op: str, new: Inputs, x: Tensor) -> Tensor:
    low, high = new.g.spans[x]
    return new.g.op(op, x, span=(0.3 * low, high), alpha=0.3)


def cast(op: str, new: Inputs, x: Tensor) -> Tensor:
    if x.dtype.is_float and new.can_shape(x):
        operands.off_integers(new.g, x)
    return new.g.op(op, x, dtype=DType.INT32 if x.dtype.is_float else DType.FLOAT32)


def quantize(op: str, new: Inputs, x: Tensor, to: DType | None = None) -> Tensor:
    low, high = new.g.spans[x]
    to = to or (x.dtype if x.quantization else DType.INT8)
    require(to in (DType.UINT8, DType.INT8), "to is tf.uint8 or tf.int8.")
    return new.g.op(op, x, dtype=to, span=(1.2 * low, 1.1 * high))


def dequantize(op: str, new: Inputs, x: Tensor) -> Tensor:
    return new.g.op(op, x, dtype=DType.FLOAT32)


def add(op: str, new: Inputs, x: Tensor, other: Shape | None = None) -> Tensor:
    return layers.arithmetic(new.g, op, x, new.second(x, other))


def multiply(op: str, new: Inputs, x: Tensor, other: Shape | None = None) -> Tensor:
    reach = 40 if x.dtype is DType.INT32 else 2
    return layers.arithmetic(new.g, op, x, new.factor(x, other, layers.around_zero(reach), _gap(other, reach / 3)))


def _gap(shape: Shape | None, gap: float) -> float:
    """Keeps a lone value away from zero, where it would hide the other operand."""
    return gap if shape is not None and max(shape, default=1) == 1 else 0


def divide(op: str, new: Inputs, x: Tensor, other: Shape | None = None) -> Tensor:
    g, divisor = new.g, new.factor(x, other, (-2.5, 2.5), 0.5)
    if new.values in ("large", "small") and divisor.shape == x.shape and divisor is not x:
        # Every second divisor is as large or as small as its dividend.
        g.feeds[divisor][..., ::2] = g.feeds[x][..., ::2] * g.feeds[divisor][..., ::2] * np.float32(0.75)
    return g.op(op, x, divisor, shape=broadcast(x.shape, divisor.shape), fused_activation_function="NONE")


def power(op: str, new: Inputs, x: Tensor, other: Shape | None = None, exponent: float | None = None) -> Tensor:
    g = new.g
    if new.values == "whole":
        # A negative base has a power only if the exponent is whole.
        g.refill(x, np.copysign(g.feeds[x], g.draws.units(g.feeds[x].shape) - 0.5))
    if exponent is not None:
        return g.op(op, x, g.given([exponent], x.dtype, name="exponent"))
    exponents = new.factor(x, other, (-1, 1) if new.values in ("large", "small") else (-1.5, 2), 0.25)
    if new.values == "whole":
        g.refill(exponents, np.rint(1.5 * g.feeds[exponents]))
    return g.op(op, x, exponents, shape=broadcast(x.shape, exponents.shape))


def squared_difference(op: str, new: Inputs, x: Tensor, other: Shape | None = None) -> Tensor:
    second, (low, high) = new.second(x, other), new.g.spans[x]
    return new.g.op(op, x, second, shape=broadcast(x.shape, second.shape), span=(0, (high - low) * (high - low)))


def prelu(op: str, new: Inputs, x: Tensor, other: Shape | None = None) -> Tensor:
    g, (low, high) = new.g, new.g.spans[x]
    slopes = g.input(x.shape[-1:] if other is None else other, x.dtype, (-0.6, 0.9), name="slopes", gap=0.1)
    require(broadcast(x.shape, slopes.shape) == x.shape, "the slopes must broadcast to the first shape.")
    return g.op(op, x, slopes, span=(0.9 * low, max(high, -0.6 * low)))


def choose(op: str, new: Inputs, x: Tensor, other: Shape | None = None) -> Tensor:
    """MAXIMUM, MINIMUM and the logical operators."""
    second = new.second(x, other, same_scale=True)
    return new.g.op(op, x, second, shape=broadcast(x.shape, second.shape))


def compare(op: str, new: Inputs, x: Tensor, other: Shape | None = None) -> Tensor:
    g, second = new.g, new.second(x, other, same_scale=True)
    if x in g.feeds and second.shape == x.shape:
        np.copyto(g.feeds[second], g.feeds[x], where=g.draws.integers(g.feeds[x].shape, 1) < 85)
    elif x in g.feeds:
        operands.make_some_equal(g, *sorted((x, second), key=lambda tensor: -tensor.size))
    return g.op(op, x, second, shape=broadcast(x.shape, second.shape), dtype=DType.BOOL)


def select(op: str, new: Inputs, x: Tensor) -> Tensor:
    condition = new.g.input(x.shape, DType.BOOL, name="condition")
    return new.g.op(op, condition, x, new.second(x, same_scale=True), like=x)
