"""Convolutions and pools: operations that slide a window over an image."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from harness.virtual.kernels.common import from_nhwc, fuse, to_nhwc, with_real_bias
from harness.virtual.model import Operand, require
from harness.virtual.registry import FLOAT, QUANT8, Kernel, as_input, operation, valid
from harness.virtual.tensor import Array

Shape = tuple[int, ...]

SAME, VALID = 1, 2
_MAX_PATCH_ELEMENTS = 1 << 18
_MAX_PADDING_ELEMENTS = 1 << 26
_FEW_CHANNELS = 8


class Window(NamedTuple):
    """How a window slides, read from an operation's scalar operands.

    Pairs are (height, width), although NNAPI gives the width first.
    """

    padding: tuple[int, ...]
    """A scheme, or left, right, top and bottom."""
    stride: tuple[int, int]
    own: tuple[int, ...]
    """Particular to the operation: a depth multiplier, a number of groups, or a pool's width and height."""
    activation: int
    nchw: bool
    dilation: tuple[int, int]

    @classmethod
    def parse(cls, scalars: Sequence[Any], own: int) -> "Window":
        layout_at = next((at for at, value in enumerate(scalars) if isinstance(value, bool)), len(scalars))
        *padding, stride_x, stride_y = scalars[: layout_at - own - 1]
        *particular, activation = scalars[layout_at - own - 1 : layout_at]
        nchw, *dilation = scalars[layout_at:] or (False,)
        dilation_x, dilation_y = dilation or (1, 1)
        return cls(tuple(padding), (stride_y, stride_x), tuple(particular), activation, nchw, (dilation_y, dilation_x))

    def margins(self, image: Sequence[int], extent: Sequence[int]) -> list[tuple[int, int]]:
        """The padding before and after each spatial dimension."""
        require(min(*self.stride, *self.dilation, *extent) > 0, "strides, dilations and sizes must be positive")
        if len(self.padding) == 4:
            left, right, top, bottom = self.padding
            return [(top, bottom), (left, right)]
        require(self.padding[0] in (SAME, VALID), "no such padding scheme")
        if self.padding[0] == VALID:
            return [(0, 0), (0, 0)]
        totals = [
            max((size - 1) // stride * stride + span - size, 0)
            for size, span, stride in zip(image, extent, self.stride, strict=True)
        ]
        return [(total // 2, total - total // 2) for total in totals]

    def pad(self, x: Array, size: Shape, fill: float = 0) -> tuple[Array, int, int]:
        """The padded image, and the rows and columns of the output."""
        (top, bottom), (left, right), rows, columns = _fit(self, x.shape[1:3], size)
        if not (top or bottom or left or right):
            return np.ascontiguousarray(x), rows, columns
        batch, height, width, depth = x.shape
        shape = (batch, top + height + bottom, left + width + right, depth)
        require(prod(shape) - x.size <= _MAX_PADDING_ELEMENTS, "the padding is too large for the virtual driver")
        image = np.full(shape, fill, x.dtype)
        image[:, top : top + height, left : left + width] = x
        return image, rows, columns

    def slide(self, x: Array, size: Shape) -> Array:
        """A view with the axes batch, row, column, window row, window column and channel."""
        image, rows, columns = self.pad(x, size)
        batch, depth = x.shape[0], x.shape[3]
        (stride_y, stride_x), (dilation_y, dilation_x) = self.stride, self.dilation
        onward, down, across, inward = image.strides
        steps = (onward, down * stride_y, across * stride_x, down * dilation_y, across * dilation_x, inward)
        return np.ndarray((batch, rows, columns, *size, depth), x.dtype, image, 0, steps)


@lru_cache(maxsize=256)
def _fit(window: Window, image: Shape, size: Shape) -> tuple[tuple[int, int], tuple[int, int], int, int]:
    """The vertical and horizontal margins, and the output's rows and columns."""
    extent = [(taps - 1) * dilation + 1 for taps, dilation in zip(size, window.dilation, strict=True)]
    vertical, horizontal = margins = window.margins(image, extent)
    require(min(*vertical, *horizontal) >= 0, "a padding is negative")
    rows, columns = ((image[axis] + sum(margins[axis]) - extent[axis]) // window.stride[axis] + 1 for axis in (0, 1))
    require(rows > 0 and columns > 0, "the window is larger than the padded input")
    return vertical, horizontal, rows, columns


def _filter_rule(channel_axis: int) -> Callable[[Sequence[Operand], Sequence[Operand]], None]:
    def rule(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
        weights = inputs[1]
        valid(not weights.channel_scales or weights.channel_axis == channel_axis, "wrong channel dimension")

    return rule


def _convolution(name: str, code: int, scalars: str, own: int = 0, channel_axis: int = 0) -> Callable[[Kernel], None]:
    def register(convolve: Kernel) -> None:
        def kernel(x: Array, weights: Array, bias: Array, *scalars: Any) -> Array:
            window = Window.parse(scalars, own)
            require(weights.ndim == 4, "the filter must have rank 4")
            require(bias.shape == (weights.shape[channel_axis],), "the bias needs a value for each output channel")
            result = convolve(to_nhwc(x, window.nchw), weights, window)
            result += bias
            return from_nhwc(fuse(result, window.activation), window.nchw)

        operation(
            name,
            code,
            f"TWA {scalars}>T",
            FLOAT + QUANT8,
            read=with_real_bias,
            rule=_filter_rule(channel_axis),
            strides=lambda *inputs: Window.parse(inputs[3:], own).stride,
        )(kernel)

    return register


def _dense(x: Array, weights: Array, window: Window) -> Array:
    require(x.shape[3] == weights.shape[3], "the filter's depth is not the input's")
    patches = window.slide(x, weights.shape[1:3])
    matrix = weights.reshape(len(weights), -1).T
    # Unfolding copies each pixel once for each tap, so a large image is done in bands.
    band = max(max(_MAX_PATCH_ELEMENTS, matrix.size) // patches[:, 0].size, 1)
    result = np.empty((*patches.shape[:3], len(weights)))
    for top in range(0, patches.shape[1], band):
        part = result[:, top : top + band]
        part[...] = (patches[:, top : top + band].reshape(-1, len(matrix)) @ matrix).reshape(part.shape)
    return result


_convolution("CONV_2D", 3, "(iii)? iiii (b(ii)?)?")(_dense)


@_convolution("GROUPED_CONV_2D", 55, "(iii)? iiiii b", own=1)
def grouped_conv(x: Array, weights: Array, window: Window) -> Array:
    (groups,) = window.own
    pairs = zip(np.split(x, groups, axis=3), np.split(weights, groups), strict=True)
    return np.concatenate([_dense(part, filters, window) for part, filters in pairs], axis=3)


@_convolution("DEPTHWISE_CONV_2D", 4, "(iii)? iiiii (b(ii)?)?", own=1, channel_axis=3)
def depthwise_conv(x: Array, weights: Array, window: Window) -> Array:
    (multiplier,) = window.own
    fits = len(weights) == 1 and weights.shape[3] == x.shape[3] * multiplier
    require(fits, "the filter's depth is not the input's times the multiplier")
    patches = window.slide(x.repeat(multiplier, axis=3) if multiplier > 1 else x, weights.shape[1:3])
    if weights.shape[3] >= _FEW_CHANNELS:
        return np.einsum("nhwijc,ijc->nhwc", patches, weights[0])
    # NumPy's innermost loop should be long, so let it run along a row and not along the few channels.
    by_channel = patches.transpose(3, 4, 5, 0, 1, 2)
    result = np.zeros(by_channel.shape[2:])
    for row, column in np.ndindex(*weights.shape[1:3]):
        result += np.multiply(by_channel[row, column], weights[0, row, column].reshape(-1, 1, 1, 1), order="C")
    return np.moveaxis(result, 0, 3)


def _transposed_window(scalars: Sequence[Any]) -> Window:
    """With a padding scheme, the output's shape comes first."""
    return Window.parse(scalars if isinstance(scalars[0], int) else scalars[1:], 0)


@operation(
    "TRANSPOSE_CONV_2D",
    91,
    "TWA (iiii|Ii) iii b>T",
    FLOAT + QUANT8,
    read=with_real_bias,
    rule=_filter_rule(0),
    strides=lambda *inputs: _transposed_window(inputs[3:]).stride,
)
def transpose_conv(x: Array, weights: Array, bias: Array, *scalars: Any) -> Array:
    window = _transposed_window(scalars)
    x = to_nhwc(x, window.nchw)
    size, (stride_y, stride_x) = weights.shape[1:3], window.stride
    reach = [(x.shape[1 + axis] - 1) * window.stride[axis] + size[axis] for axis in (0, 1)]
    if len(window.padding) == 4:
        (top, bottom), (left, right) = window.margins((), size)
        height, width = reach[0] - top - bottom, reach[1] - left - right
    else:
        height, width = scalars[0][2:4] if window.nchw else scalars[0][1:3]
        (top, _), (left, _) = window.margins((height, width), size)
    canvas = np.zeros((len(x), max(reach[0], top + height), max(reach[1], left + width), len(weights)))
    for row, column in np.ndindex(*size):
        canvas[:, row::stride_y, column::stride_x][:, : x.shape[1], : x.shape[2]] += x @ weights[:, row, column].T
    result = canvas[:, top : top + height, left : left + width] + bias
    return from_nhwc(fuse(result, window.activation), window.nchw)


def _pool(reduce: Kernel) -> Kernel:
    def kernel(x: Array, *scalars: Any) -> Array:
        window = Window.parse(scalars, 2)
        result = reduce(to_nhwc(x, window.nchw), window, window.own[::-1])
        return from_nhwc(fuse(result, window.activation), window.nchw)

    return kernel


def _combine(ufunc: np.ufunc, x: Array, window: Window, size: Shape, fill: float) -> Array:
    """Reduces each window: first down its columns and then along its row, which saves most of the work."""
    image, rows, columns = window.pad(x, size, fill)
    for axis, count in ((1, rows), (2, columns)):
        taps, stride = size[axis - 1], window.stride[axis - 1]
        before = (slice(None),) * axis
        # Python loops over the windows or over their taps, whichever are fewer.
        if taps > count:
            windows = [image[*before, start : start + taps] for start in range(0, count * stride, stride)]
            image = np.stack([ufunc.reduce(each, axis) for each in windows], axis)
        else:
            first, *others = (image[*before, tap : tap + count * stride : stride] for tap in range(taps))
            image = first.copy()
            for other in others:
                ufunc(image, other, out=image)
    return image


def _average(x: Array, window: Window, size: Shape) -> Array:
    """Padding does not count."""
    sums = _combine(np.add, x, window, size, 0)
    sums /= _combine(np.add, np.ones((1, *x.shape[1:3], 1)), window, size, 0)
    return sums


def _maximum(x: Array, window: Window, size: Shape) -> Array:
    return _combine(np.maximum, x, window, size, -np.inf)


def _root_mean_square(x: Array, window: Window, size: Shape) -> Array:
    return np.sqrt(_average(x * x, window, size))


pool = partial(
    operation,
    signature="T (iii)? iiiiii b?>T",
    quantization=as_input,
    strides=lambda *inputs: Window.parse(inputs[1:], 2).stride,
)
pool("AVERAGE_POOL_2D", 1, types=FLOAT + QUANT8)(_pool(_average))
pool("MAX_POOL_2D", 17, types=FLOAT + QUANT8)(_pool(_maximum))
pool("L2_POOL_2D", 12, types=FLOAT)(_pool(_root_mean_square))
