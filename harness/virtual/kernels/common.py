"""What kernels of several kinds share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.virtual.model import QUANTIZED, require
from harness.virtual.registry import Inputs, real_values
from harness.virtual.tensor import Array, Tensor


def logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


# Fused activations have the codes up to 3. Recurrent operations take the others too.
ACTIVATIONS: dict[int, Callable[[Array], Array]] = {
    0: lambda x: x,
    1: lambda x: np.maximum(x, 0),
    2: lambda x: x.clip(-1, 1),
    3: lambda x: x.clip(0, 6),
    4: np.tanh,
    6: logistic,
}
_FUSED_LIMITS = {1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}


def fuse(result: Array, activation: int) -> Array:
    """Applies a fused activation in place, so `result` must be the kernel's own array."""
    require(0 <= activation <= 3, f"{activation} is not a fused activation")
    return result.clip(*_FUSED_LIMITS[activation], out=result) if activation else result


def to_nhwc(x: Array, nchw: bool) -> Array:
    require(x.ndim == 4, "the input must have rank 4")
    return x.transpose(0, 2, 3, 1) if nchw else x


def from_nhwc(x: Array, nchw: bool) -> Array:
    return x.transpose(0, 3, 1, 2) if nchw else x


def real_bias(data: Tensor, weights: Tensor, bias: Tensor) -> Array:
    """An int32 bias counts in the product of the other two's scales."""
    if data.operand.type not in QUANTIZED:
        return bias.real
    scale = data.scales * weights.scales
    if not weights.operand.channel_scales:
        agrees = abs(scale - bias.scales) <= 1e-6 * min(scale, bias.scales)
        require(agrees, "the bias scale is not the product of the input and weight scales")
    return bias.stored * scale


def with_real_bias(inputs: Inputs) -> list[Any]:
    """The real values of inputs that start with data, weights and bias."""
    data, weights, bias = inputs[:3]
    assert data and weights and bias, "the input, weights and bias cannot be omitted"
    return [data.real, weights.real, real_bias(data, weights, bias), *real_values(inputs[3:])]
