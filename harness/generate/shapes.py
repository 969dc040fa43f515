"""The types of common parameters, and the output shapes that follow from them."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from harness.errors import InputError
from harness.generate.builder import require
from harness.graph.model import Shape

Count = Annotated[int, Meta(ge=1, le=1 << 20)]
Margin = Annotated[int, Meta(ge=0, le=1 << 20)]
Sizes = Annotated[tuple[Count, ...], Meta(min_length=1)]
"""The shape of a tensor that is neither a scalar nor empty."""
Image = tuple[Count, Count, Count, Count]
"""Batch, height, width and channels."""
Window = tuple[Count, Count]
"""Height and width."""
Margins = tuple[tuple[Margin, Margin], ...]
"""What comes before and after, for each axis."""
Axes = tuple[int, ...]
Padding = Literal["SAME", "VALID"]


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"axis {axis} is outside a tensor of rank {rank}. Use another axis or shape.")
    return axis % rank


def with_size(shape: Shape, axis: int, *sizes: int) -> Shape:
    """The shape with one axis replaced by these sizes."""
    axis = axis_of(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inserted(shape: Shape, axis: int, size: int) -> Shape:
    axis = axis_of(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def broadcast(a: Shape, b: Shape) -> Shape:
    try:
        return a if a == b else np.broadcast_shapes(a, b)
    except ValueError:
        raise InputError(f"{list(a)} and {list(b)} do not broadcast. Make each size equal, or 1.") from None


def reduced(shape: Shape, axes: Axes, keep_dims: bool) -> Shape:
    gone = {axis_of(axis, len(shape)) for axis in axes}
    return tuple(1 if axis in gone else size for axis, size in enumerate(shape) if keep_dims or axis not in gone)


def squeezed(shape: Shape, axes: Axes) -> Shape:
    axes = axes or tuple(axis for axis, size in enumerate(shape) if size == 1)
    require(all(shape[axis_of(axis, len(shape))] == 1 for axis in axes), "only an axis of size 1 can be squeezed.")
    return reduced(shape, axes, keep_dims=False)


def padded(shape: Shape, paddings: Margins) -> Shape:
    require(len(paddings) == len(shape), "the paddings do not fit the shape. Give two numbers for each axis.")
    return tuple(before + size + after for size, (before, after) in zip(shape, paddings, strict=True))


def permuted(shape: Shape, perm: Axes) -> Shape:
    require(sorted(perm) == list(range(len(shape))), "perm does not fit the shape. Name each axis once.")
    return tuple(shape[axis] for axis in perm)


def windowed(shape: Shape, window: Window, stride: Window, padding: Padding, dilation: Window = (1, 1)) -> Shape:
    """The height and width that a sliding window gives. As in TensorFlow, one that just does not fit gives 0."""
    sizes = []
    for size, taps, step, spacing in zip(shape[1:3], window, stride, dilation, strict=True):
        reach = 1 if padding == "SAME" else (taps - 1) * spacing + 1
        sizes.append(int((size - reach + step) / step))
    require(min(sizes) >= 0, "the window is larger than the input. Use a smaller one, or padding='SAME'.")
    return tuple(sizes)


def sliced(
    shape: Shape, begin: Axes, end: Axes, strides: Axes, begin_mask: int, end_mask: int, shrink_mask: int = 0
) -> Shape:
    require(len(shape) == len(begin) == len(end) == len(strides), "begin, end and strides need one value an axis.")
    require(all(strides), "a stride cannot be 0.")
    sizes = []
    for axis, size in enumerate(shape):
        start, stop = (None if mask >> axis & 1 else at[axis] for mask, at in ((begin_mask, begin), (end_mask, end)))
        if shrink_mask >> axis & 1:
            require(-size <= begin[axis] < size, "begin is outside the axis that is dropped.")
        else:
            sizes.append(len(range(size)[start : stop : strides[axis]]))
    return tuple(sizes)


def space_to_batch(shape: Shape, block: Sequence[int], paddings: Margins) -> Shape:
    require(len(block) < len(shape), "the block has more axes than the input has after its batch.")
    batch, sizes = shape[0], []
    for size, step in zip(padded(shape[1 : len(block) + 1], paddings), block, strict=True):
        require(size % step == 0, "the block does not divide the padded input. Change the paddings.")
        batch *= step
        sizes.append(size // step)
    return (batch, *sizes, *shape[len(block) + 1 :])


def batch_to_space(shape: Shape, block: Window, crops: Margins) -> Shape:
    batch, height, width, channels = shape
    require(batch % (block[0] * block[1]) == 0, "the block does not divide the batch.")
    cropped = padded((height * block[0], width * block[1]), tuple((-before, -after) for before, after in crops))
    return (batch // (block[0] * block[1]), *cropped, channels)
