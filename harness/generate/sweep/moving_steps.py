"""Adds an operator that moves or picks values after a tensor."""

import numpy as np

from harness.generate import layers, operands, shapes
from harness.generate.builder import require
from harness.generate.layers import Sampling
from harness.generate.shapes import Axes, Window
from harness.generate.sweep.inputs import Inputs
from harness.graph.model import Tensor


def _longest_axis(x: Tensor) -> int:
    return x.shape.index(max(x.shape))


def reshape(op: str, new: Inputs, x: Tensor) -> Tensor:
    return layers.reshape(new.g, x, (x.size // x.shape[-1], x.shape[-1]) if len(x.shape) > 2 else (1, *x.shape))


def squeeze(op: str, new: Inputs, x: Tensor, axis: int | None = None) -> Tensor:
    require(1 in x.shape, "SQUEEZE needs an axis of size 1.")
    axes = (x.shape.index(1) if axis is None else axis,)
    return new.g.op(op, x, shape=shapes.squeezed(x.shape, axes), squeeze_dims=axes)


def expand_dims(op: str, new: Inputs, x: Tensor, axis: int = 1) -> Tensor:
    return new.g.op(op, x, new.g.given(axis, name="axis"), shape=shapes.inserted(x.shape, axis, 1))


def transpose(op: str, new: Inputs, x: Tensor, axes: Axes | None = None) -> Tensor:
    """`axes` is the permutation."""
    rank = len(x.shape)
    return layers.transpose(new.g, x, axes or ((0, 3, 1, 2) if rank == 4 else tuple(reversed(range(rank)))))


def pad(op: str, new: Inputs, x: Tensor, axis: int | None = None, margin: int = 1) -> Tensor:
    """Pads `axis`, or else an image's height and width, or else the longest axis."""
    g, rank = new.g, len(x.shape)
    is_image = axis is None and rank == 4 and min(x.shape[1:3]) > 1
    axes = (1, 2) if is_image else (_longest_axis(x) if axis is None else shapes.axis_of(axis, rank),)
    margins = tuple((margin, margin) if each in axes else (0, 0) for each in range(rank))
    if op == "PAD":
        return layers.pad(g, x, margins)
    amounts, shape = g.given(margins, name="paddings"), shapes.padded(x.shape, margins)
    if op == "MIRROR_PAD":
        require(all(margin < x.shape[each] for each in axes), "the margin is wider than what there is to mirror.")
        return g.op(op, x, amounts, shape=shape, mode="REFLECT")
    value = g.input((), x.dtype, g.spans[x], name="value", constant=True, quantization=x.quantization)
    return g.op(op, x, amounts, value, shape=shape)


def cut(op: str, new: Inputs, x: Tensor, axis: int | None = None, margin: int = 1, step: int = 1) -> Tensor:
    """SLICE or STRIDED_SLICE, from `margin` to the end of `axis`."""
    g, rank = new.g, len(x.shape)
    axis = _longest_axis(x) if axis is None else shapes.axis_of(axis, rank)
    require(margin < x.shape[axis], "the margin leaves nothing of the axis.")
    require(step == 1 or op == "STRIDED_SLICE", "SLICE has no step.")
    begin, steps = shapes.with_size((0,) * rank, axis, margin), shapes.with_size((1,) * rank, axis, step)
    shape = shapes.sliced(x.shape, begin, x.shape, steps, 0, 0)
    indices = {"begin": begin, "size": shape} if op == "SLICE" else {"begin": begin, "end": x.shape, "strides": steps}
    return g.op(op, x, *(g.given(values, name=name) for name, values in indices.items()), shape=shape)


def reverse(op: str, new: Inputs, x: Tensor, axis: int | None = None) -> Tensor:
    # NNAPI's REVERSE takes no negative axis.
    axis = _longest_axis(x) if axis is None else shapes.axis_of(axis, len(x.shape))
    return new.g.op(op, x, new.g.given([axis], name="axis"))


def tile(op: str, new: Inputs, x: Tensor, axis: int = -1, count: int = 2) -> Tensor:
    return layers.tile(new.g, x, shapes.with_size((1,) * len(x.shape), axis, count))


def concatenate(op: str, new: Inputs, x: Tensor, axis: int = -1, count: int = 2) -> Tensor:
    own_scales = new.values in ("second_wider", "second_narrower")
    parts = [x, *(new.second(x, same_scale=not own_scales) for _ in range(count - 1))]
    widest = max((new.g.spans[part] for part in parts), key=lambda span: span[1] - span[0])
    return layers.concatenate(new.g, parts, axis, widest if own_scales else None)


def pack(op: str, new: Inputs, x: Tensor, axis: int = 0, count: int = 2) -> Tensor:
    parts = [x, *(new.second(x, same_scale=True) for _ in range(count - 1))]
    return new.g.op(op, *parts, shape=shapes.inserted(x.shape, axis, count), values_count=count, axis=axis)


def split(op: str, new: Inputs, x: Tensor, axis: int = -1, count: int = 2) -> list[Tensor]:
    if op == "SPLIT":
        return layers.split(new.g, x, axis, count)
    whole = x.shape[shapes.axis_of(axis, len(x.shape))]
    require(count <= whole, "count is larger than the axis.")
    # The first part takes most of the axis, so that the others start far along it.
    rest = max(whole // (32 * count), 1)
    return layers.split_v(new.g, x, axis, (whole - rest * (count - 1), *[rest] * (count - 1)))


def unpack(op: str, new: Inputs, x: Tensor, axis: int | None = None) -> list[Tensor]:
    # The delegate does not map the last axis.
    shortest = min(x.shape[:-1], key=lambda size: (not 1 < size < 8, size))
    return layers.unpack(new.g, x, x.shape.index(shortest) if axis is None else axis)


def gather(op: str, new: Inputs, x: Tensor, axis: int = -1, count: int | None = None) -> Tensor:
    """GATHER or EMBEDDING_LOOKUP of `count` indices, of which one is the highest."""
    g, axis = new.g, axis if op == "GATHER" else 0
    rows = x.shape[shapes.axis_of(axis, len(x.shape))]
    picks = operands.indices(g, (count or min(rows, 19),), rows)
    g.feeds[picks][0, -1] = rows - 1
    shape = shapes.with_size(x.shape, axis, picks.size)
    return g.op(op, x, picks, shape=shape, axis=axis) if op == "GATHER" else g.op(op, picks, x, like=x, shape=shape)


def resize(op: str, new: Inputs, x: Tensor, size: Window | None = None, sampling: Sampling = "plain") -> Tensor:
    """By default it doubles the longer of the height and the width, or both in a small image."""
    height, width = x.shape[1:3]
    small = x.size < 1000
    size = size or (height * (1 + (small or height > width)), width * (1 + (small or height <= width)))
    return layers.resize(new.g, op, x, size, sampling)


def space_and_depth(op: str, new: Inputs, x: Tensor, block: int = 2) -> Tensor:
    return (layers.space_to_depth if op == "SPACE_TO_DEPTH" else layers.depth_to_space)(new.g, x, block)


def space_and_batch(op: str, new: Inputs, x: Tensor, block: int = 2) -> Tensor:
    blocks, margins = (block, block), ((0, 0), (0, 0))
    shape_of = shapes.space_to_batch if op == "SPACE_TO_BATCH_ND" else shapes.batch_to_space
    amounts = new.g.given(blocks, name="block"), new.g.given(np.array(margins), name="margins")
    return new.g.op(op, x, *amounts, shape=shape_of(x.shape, blocks, margins))
