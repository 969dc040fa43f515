"""Resizing images."""

from collections.abc import Callable
from functools import partial

import numpy as np

from harness.virtual.kernels.common import from_nhwc, to_nhwc
from harness.virtual.model import require
from harness.virtual.registry import FLOAT, QUANT8, Kernel, as_input, operation, stored_values
from harness.virtual.tensor import Array


def _positions(old: int, new: int, align_corners: bool, half_pixel: bool) -> Array:
    """Where each output pixel lies in the input. Single precision decides which neighbour a boundary belongs to."""
    ends = 1 if align_corners and new > 1 else 0
    step = np.float32(old - ends) / np.float32(new - ends)
    return (np.arange(new, dtype=np.float32) + np.float32(0.5 if half_pixel else 0)) * step


def _linear(x: Array, axis: int, new: int, align_corners: bool, half_pixel: bool) -> Array:
    last = x.shape[axis] - 1
    centres = _positions(last + 1, new, align_corners, half_pixel) - (0.5 if half_pixel else 0)
    at = centres.clip(0, last).astype(np.float64)
    below = at.astype(np.intp)
    weight = (at - below).reshape(-1, *[1] * (3 - axis))
    result, above = x.take(below, axis), x.take(np.minimum(below + 1, last), axis)
    result *= 1 - weight
    above *= weight
    result += above
    return result


def _nearest(x: Array, axis: int, new: int, align_corners: bool, half_pixel: bool) -> Array:
    at = _positions(x.shape[axis], new, align_corners, half_pixel).astype(np.float64)
    if align_corners:
        at += 0.5
    return x.take(at.astype(np.intp), axis, mode="clip")


def _resize(along: Callable[[Array, int, int, bool, bool], Array]) -> Kernel:
    def kernel(
        x: Array, width: float, height: float, nchw: bool = False, align_corners: bool = False, half_pixel: bool = False
    ) -> Array:
        """An integer is a size, and a float a factor."""
        require(not (align_corners and half_pixel), "aligned corners exclude half-pixel centres")
        x = to_nhwc(x, nchw)
        for axis, amount in ((2, width), (1, height)):
            size = amount if isinstance(amount, int) else int(np.float32(amount) * x.shape[axis])
            require(size > 0, "the output would be empty")
            x = along(x, axis, size, align_corners, half_pixel)
        return from_nhwc(x, nchw)

    return kernel


resizing = partial(operation, types=FLOAT + QUANT8, quantization=as_input)
resizing("RESIZE_BILINEAR", 23, "T (ii|rr) b{0,3}>T")(_resize(_linear))
resizing("RESIZE_NEAREST_NEIGHBOR", 94, "T (ii|rr) b{1,3}>T", read=stored_values)(_resize(_nearest))
