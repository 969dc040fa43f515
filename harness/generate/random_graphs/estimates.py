"""Rough versions of operators, which give the same bits on every machine. No result is judged against them.

Their operands lie on a grid so coarse that sums of products are exact in float64, in whatever order BLAS adds them.
Everything else is made of single IEEE operations.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness.generate import shapes
from harness.generate.shapes import Padding, Window
from harness.graph.model import Array, Shape

_GRID = 4096


def on_grid(values: Array) -> Array:
    return np.rint(np.asarray(values, np.float64) * _GRID) / _GRID


def exp(x: Array) -> Array:
    """(1 + x/n)^n"""
    result = 1 + x / 65536
    for _ in range(16):
        result = result * result
    return result


def log(x: Array) -> Array:
    """The inverse of `exp`."""
    for _ in range(16):
        x = np.sqrt(x)
    return (x - 1) * 65536


def logistic(x: Array) -> Array:
    return 1 / (1 + exp(-x))


def cos(x: Array) -> Array:
    """Doubles a small angle."""
    result = 1 - (x / 4096) * (x / 4096) / 2
    for _ in range(12):
        result = 2 * result * result - 1
    return result


def sin(x: Array) -> Array:
    return cos(x - math.pi / 2)


def log_softmax(x: Array) -> Array:
    shifted = x - x.max(-1, keepdims=True)
    return np.asarray(shifted - log(on_grid(exp(shifted)).sum(-1, keepdims=True)))


def norms(x: Array) -> Array:
    return np.asarray(np.sqrt((x * x).sum(-1, keepdims=True)))


def patches(x: Array, window: Window, stride: Window, padding: Padding, dilation: Window, fill: float = 0) -> Array:
    """What a sliding window sees: batch, height, width, channel, and the window's own two axes."""
    height, width = shapes.windowed(x.shape, window, stride, padding, dilation)
    reach = [(taps - 1) * spacing + 1 for taps, spacing in zip(window, dilation, strict=True)]
    extra = [max((size - 1) * stride[i] + reach[i] - x.shape[i + 1], 0) for i, size in enumerate((height, width))]
    padded = np.full((x.shape[0], x.shape[1] + extra[0], x.shape[2] + extra[1], x.shape[3]), fill, np.float64)
    padded[:, extra[0] // 2 :, extra[1] // 2 :][:, : x.shape[1], : x.shape[2]] = x
    views = sliding_window_view(padded, tuple(reach), (1, 2))
    return views[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


def pool(op: str, x: Array, window: Window, stride: Window, padding: Padding) -> Array:
    if op == "MAX_POOL_2D":
        return np.asarray(patches(x, window, stride, padding, (1, 1), -math.inf).max((4, 5)))
    terms = x * x if op == "L2_POOL_2D" else x
    sums, counts = (patches(each, window, stride, padding, (1, 1)).sum((4, 5)) for each in (terms, np.ones_like(x)))
    return np.asarray(np.sqrt(sums / counts) if op == "L2_POOL_2D" else sums / counts)


def transpose_conv(x: Array, weights: Array, stride: int, shape: Shape) -> Array:
    """With SAME padding, and a window no smaller than the stride."""
    taps = weights.shape[1]
    full = np.zeros((shape[0], shape[1] + taps, shape[2] + taps, shape[3]))
    for row, column in np.ndindex(taps, taps):
        full[:, row : row + shape[1] : stride, column : column + shape[2] : stride] += x @ weights[:, row, column].T
    start = (taps - stride) // 2
    return full[:, start : start + shape[1], start : start + shape[2]]


def doubled(x: Array, bilinear: bool, align_corners: bool, half_pixel_centers: bool) -> Array:
    """Twice the height and the width."""
    for axis in (1, 2):
        last, places = x.shape[axis] - 1, np.arange(2 * x.shape[axis])
        sources = places * last / (2 * last + 1) if align_corners else places / 2 - 0.25 * half_pixel_centers
        if not bilinear:
            sources = np.rint(sources) if align_corners else places // 2
        below = sources.clip(0, last).astype(np.intp)
        share = (sources.clip(0, last) - below).reshape(-1, *[1] * (3 - axis))
        x = x.take(below, axis) * (1 - share) + x.take(np.minimum(below + 1, last), axis) * share
    return x
