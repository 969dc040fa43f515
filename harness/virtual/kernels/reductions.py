"""Operations along axes: reductions, rankings and normalizations."""

from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from harness.virtual.model import require
from harness.virtual.registry import FLOAT, NUMERIC, QUANT8, Kernel, as_input, operation, spanning, stored_values
from harness.virtual.tensor import Array


def _over_axes(reduce: Kernel) -> Kernel:
    def kernel(x: Array, axes: Array, keep_dimensions: int) -> Array:
        require(axes.ndim == 1, "the axes must have rank 1")
        distinct = {normalize_axis_index(axis, x.ndim) for axis in axes.tolist()}
        return reduce(x, axis=tuple(distinct), keepdims=keep_dimensions > 0)

    return kernel


reduction = partial(operation, signature="T I b>T", max_rank=4, quantization=as_input)
reduction("MEAN", 31, signature="T I i>T", types=FLOAT + QUANT8)(_over_axes(np.mean))
reduction("REDUCE_ALL", 75, types="L")(_over_axes(np.logical_and.reduce))
reduction("REDUCE_ANY", 76, types="L")(_over_axes(np.logical_or.reduce))
reduction("REDUCE_MAX", 77, types=FLOAT + QUANT8)(_over_axes(np.maximum.reduce))
reduction("REDUCE_MIN", 78, types=FLOAT + QUANT8)(_over_axes(np.minimum.reduce))
reduction("REDUCE_PROD", 79, types=FLOAT)(_over_axes(np.multiply.reduce))
reduction("REDUCE_SUM", 80, types=FLOAT)(_over_axes(np.add.reduce))

operation("ARGMAX", 39, "T i>I", NUMERIC, read=stored_values)(np.argmax)
operation("ARGMIN", 40, "T i>I", NUMERIC, read=stored_values)(np.argmin)


@operation("TOPK_V2", 90, "T i>T I", NUMERIC, quantization=as_input)
def top_k(x: Array, k: int) -> tuple[Array, Array]:
    require(0 < k <= x.shape[-1], "k must be from 1 to the size of the last dimension")
    # The specification leaves the order of equal values open. Android's own driver puts the last first.
    order = x.argsort(kind="stable")[..., ::-1][..., :k]
    return np.take_along_axis(x, order, -1), order


def _shifted(x: Array, beta: float, axis: int) -> Array:
    return (x - x.max(axis, keepdims=True)) * beta


@operation("SOFTMAX", 25, "T r i?>T", FLOAT + QUANT8, max_rank=4, quantization=spanning(0, 1))
def softmax(x: Array, beta: float, axis: int = -1) -> Array:
    require(beta > 0, "beta must be positive")
    powers = np.exp(_shifted(x, beta, axis))
    return powers / powers.sum(axis, keepdims=True)


@operation("LOG_SOFTMAX", 64, "T r i>T", FLOAT)
def log_softmax(x: Array, beta: float, axis: int) -> Array:
    shifted = _shifted(x, beta, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@operation("L2_NORMALIZATION", 11, "T i?>T", FLOAT + QUANT8, max_rank=4, quantization=spanning(-1, 1))
def l2_normalization(x: Array, axis: int = -1) -> Array:
    """A vector of zeros stays zero."""
    return x / np.maximum(np.sqrt((x * x).sum(axis, keepdims=True)), 1e-6)


@operation("LOCAL_RESPONSE_NORMALIZATION", 13, "T i rrr i?>T", FLOAT, max_rank=4)
def local_response_normalization(
    x: Array, radius: int, bias: float, alpha: float, beta: float, axis: int = -1
) -> Array:
    squares = (x * x).swapaxes(axis, -1)
    sums = squares.copy()
    for distance in range(1, min(radius, squares.shape[-1]) + 1):
        sums[..., distance:] += squares[..., :-distance]
        sums[..., :-distance] += squares[..., distance:]
    return x / (bias + alpha * sums.swapaxes(axis, -1)) ** beta
