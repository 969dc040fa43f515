"""Steps that move values without changing them. Ranks stay from 2 to 4, where NNAPI has every operation."""

import math

import numpy as np

from harness.generate import layers, shapes
from harness.generate.random_graphs import estimates
from harness.generate.random_graphs.elementwise_steps import on_one_scale, partner
from harness.generate.random_graphs.partial_graph import PartialGraph, need
from harness.graph.model import Array, DType, Shape, Tensor

_LAYOUT_CHANGES = ((0, 3, 1, 2), (0, 2, 3, 1), (0, 2, 1, 3))


def _axis(s: PartialGraph, x: Tensor) -> int:
    """Any but the batch, and mostly the channels."""
    return len(x.shape) - 1 if s.chance(0.5) else s.between(1, len(x.shape) - 1)


def _reshaped(s: PartialGraph, x: Tensor, y: Tensor) -> Tensor:
    need(y.shape != x.shape and 2 <= len(y.shape) <= 4)
    return s.estimate(y, lambda values: values.reshape(y.shape), x)


def flatten(s: PartialGraph, x: Tensor) -> Tensor:
    return _reshaped(s, x, layers.reshape(s.g, x, (x.shape[0], x.size // x.shape[0])))


def reshape(s: PartialGraph, x: Tensor) -> Tensor:
    """Mostly to an image."""
    batch = x.shape[0] if x.shape[0] <= 2 else 1
    sizes, left = [batch], x.size // batch
    for axes in range(s.draws.choice((3, 3, 3, 2)), 1, -1):
        divisors = [size for size in range(2, 17) if left % size == 0 and size**axes <= 4 * left]
        sizes.append(s.draws.choice(divisors[-3:] or [1]))
        left //= sizes[-1]
    return _reshaped(s, x, layers.reshape(s.g, x, (*sizes, left)))


def squeeze(s: PartialGraph, x: Tensor) -> Tensor:
    need(1 in x.shape)
    axes = (s.draws.choice([axis for axis, size in enumerate(x.shape) if size == 1]),)
    return _reshaped(s, x, s.g.op("SQUEEZE", x, shape=shapes.squeezed(x.shape, axes), squeeze_dims=axes))


def expand_dims(s: PartialGraph, x: Tensor) -> Tensor:
    axis = s.between(0, len(x.shape))
    y = s.g.op("EXPAND_DIMS", x, s.g.given(axis, name="axis"), shape=shapes.inserted(x.shape, axis, 1))
    return _reshaped(s, x, y)


def transpose(s: PartialGraph, x: Tensor) -> Tensor:
    axes = tuple(range(len(x.shape)))
    perm = s.draws.choice(_LAYOUT_CHANGES) if len(axes) == 4 and s.chance(0.8) else tuple(s.draws.shuffled(axes))
    need(perm != axes)
    return s.estimate(layers.transpose(s.g, x, perm), lambda values: values.transpose(perm), x)


def pad(op: str, s: PartialGraph, x: Tensor) -> Tensor:
    g, rank = s.g, len(x.shape)
    axes = (1, 2) if rank == 4 and s.chance(0.85) else (rank - 1,)
    margins = tuple((s.between(0, 2), s.between(0, 2)) if axis in axes else (0, 0) for axis in range(rank))
    shape = shapes.padded(x.shape, margins)
    need(shape != x.shape and math.prod(shape) <= 2 * x.size)
    if op == "PAD":
        return s.estimate(layers.pad(g, x, margins), lambda values: np.pad(values, margins), x)
    amounts = g.given(margins, name="paddings")
    if op == "PADV2":
        fill = g.input((), x.dtype, g.spans[x], name="value", constant=True, quantization=x.quantization)
        y = g.op(op, x, amounts, fill, shape=shape)
        return s.estimate(y, lambda values, value: np.pad(values, margins, constant_values=value), x, fill)
    need(all(max(pair) < size for pair, size in zip(margins, x.shape, strict=True)))
    reflect = s.chance(0.5)
    y = g.op(op, x, amounts, shape=shape, mode="REFLECT" if reflect else "SYMMETRIC")
    return s.estimate(y, lambda values: np.pad(values, margins, "reflect" if reflect else "symmetric"), x)


def cut(op: str, s: PartialGraph, x: Tensor) -> Tensor:
    """SLICE or STRIDED_SLICE."""
    begin = tuple(s.between(0, size // 4) for size in x.shape)
    end = tuple(size - s.between(0, size // 4) for size in x.shape)
    strides = tuple(s.between(1, 2) if op == "STRIDED_SLICE" and size > 4 else 1 for size in x.shape)
    shape = shapes.sliced(x.shape, begin, end, strides, 0, 0)
    need(shape != x.shape)
    indices = {"begin": begin, "size": shape} if op == "SLICE" else {"begin": begin, "end": end, "strides": strides}
    y = s.g.op(op, x, *(s.g.given(values, name=name) for name, values in indices.items()), shape=shape)
    return s.estimate(y, lambda values: values[tuple(map(slice, begin, end, strides))], x)


def gather(s: PartialGraph, x: Tensor) -> Tensor:
    axis = _axis(s, x)
    need(2 < x.shape[axis] <= 64)
    indices = s.draws.shuffled(range(x.shape[axis]))[s.between(0, 1) :]
    shape = shapes.with_size(x.shape, axis, len(indices))
    y = s.g.op("GATHER", x, s.g.given(indices, name="indices"), shape=shape, axis=axis)
    return s.estimate(y, lambda values: values.take(indices, axis), x)


def reverse(s: PartialGraph, x: Tensor) -> Tensor:
    axis = _axis(s, x)
    need(x.shape[axis] > 1)
    return s.estimate(s.g.op("REVERSE_V2", x, s.g.given([axis], name="axis")), lambda values: np.flip(values, axis), x)


def tile(s: PartialGraph, x: Tensor) -> Tensor:
    # The delegate declines the operator version that int8 needs.
    need(x.dtype is not DType.INT8)
    axis, times = _axis(s, x), s.between(2, 3)
    multiples = shapes.with_size((1,) * len(x.shape), axis, times)
    shape = shapes.with_size(x.shape, axis, times * x.shape[axis])
    y = s.g.op("TILE", x, s.g.given(multiples, name="multiples"), shape=shape)
    return s.estimate(y, lambda values: np.tile(values, multiples), x)


def resize(op: str, s: PartialGraph, x: Tensor) -> Tensor:
    """Doubles the image. At other ratios, correct kernels disagree on which source is nearest."""
    need(len(x.shape) == 4)
    bilinear, sampling = op == "RESIZE_BILINEAR", s.draws.choice(("plain", "align_corners", "half_pixel_centers"))
    # TFLite's int8 kernel keeps the ratio in 10 bits.
    need(not (bilinear and sampling == "align_corners" and x.dtype is DType.INT8))
    options = {name: sampling == name for name in ("align_corners", "half_pixel_centers")}
    size = (2 * x.shape[1], 2 * x.shape[2])
    (y,) = s.g.node(op, [x, s.g.given(size, name="size")], [s.g.like(x, (x.shape[0], *size, x.shape[3]))], **options)
    return s.estimate(y, lambda values: estimates.doubled(values, bilinear, **options), x)


def _rearranged(s: PartialGraph, x: Tensor, y: Tensor, blocks: Shape, perm: Shape) -> Tensor:
    return s.estimate(y, lambda values: values.reshape(blocks).transpose(perm).reshape(y.shape), x)


def space_to(op: str, s: PartialGraph, x: Tensor) -> Tensor:
    """SPACE_TO_DEPTH or SPACE_TO_BATCH_ND."""
    need(len(x.shape) == 4 and x.shape[1] % 2 == x.shape[2] % 2 == 0)
    g, (batch, height, width, channels) = s.g, (x.shape[0], x.shape[1] // 2, x.shape[2] // 2, x.shape[3])
    blocks = (batch, height, 2, width, 2, channels)
    if op == "SPACE_TO_DEPTH":
        y = g.op(op, x, shape=(batch, height, width, 4 * channels), block_size=2)
        return _rearranged(s, x, y, blocks, (0, 1, 3, 2, 4, 5))
    amounts = g.given((2, 2), name="block"), g.given(((0, 0), (0, 0)), name="paddings")
    y = g.op(op, x, *amounts, shape=(4 * batch, height, width, channels))
    return _rearranged(s, x, y, blocks, (2, 4, 0, 1, 3, 5))


def to_space(op: str, s: PartialGraph, x: Tensor) -> Tensor:
    """DEPTH_TO_SPACE or BATCH_TO_SPACE_ND."""
    need(len(x.shape) == 4 and x.shape[3 if op == "DEPTH_TO_SPACE" else 0] % 4 == 0)
    g, (batch, height, width, channels) = s.g, x.shape
    if op == "DEPTH_TO_SPACE":
        y = g.op(op, x, shape=(batch, 2 * height, 2 * width, channels // 4), block_size=2)
        return _rearranged(s, x, y, (batch, height, width, 2, 2, -1), (0, 1, 3, 2, 4, 5))
    amounts = g.given((2, 2), name="block"), g.given(((0, 0), (0, 0)), name="crops")
    y = g.op(op, x, *amounts, shape=(batch // 4, 2 * height, 2 * width, channels))
    return _rearranged(s, x, y, (2, 2, -1, height, width, channels), (2, 3, 0, 4, 1, 5))


def split(s: PartialGraph, x: Tensor) -> Tensor:
    """SPLIT where the halves are equal, else SPLIT_V."""
    g, axis = s.g, _axis(s, x)
    whole = x.shape[axis]
    need(whole > 1)
    sizes = (whole // 2, whole - whole // 2)
    parts = [g.like(x, shapes.with_size(x.shape, axis, size)) for size in sizes]
    if whole % 2:
        g.node("SPLIT_V", [x, g.given(sizes, name="sizes"), g.given(axis, name="axis")], parts, num_splits=2)
    else:
        g.node("SPLIT", [g.given(axis, name="axis"), x], parts, num_splits=2)
    return s.estimate_parts(parts, lambda index, values: np.split(values, sizes[:1], axis)[index], x)


def unpack(s: PartialGraph, x: Tensor) -> Tensor:
    # The delegate does not map the last axis.
    axes = [axis for axis, size in enumerate(x.shape[:-1]) if size == 2]
    need(axes and len(x.shape) > 2)
    axis = s.draws.choice(axes)
    parts = s.g.node("UNPACK", [x], [s.g.like(x, shapes.with_size(x.shape, axis)) for _ in range(2)], num=2, axis=axis)
    return s.estimate_parts(parts, lambda index, values: values.take(index, axis), x)


def pack(s: PartialGraph, x: Tensor) -> Tensor:
    need(len(x.shape) < 4)
    parts = on_one_scale(s, [x, partner(s, x, lambda tensor: tensor.shape == x.shape)])
    axis = s.between(0, len(x.shape) - 1)
    y = s.g.op("PACK", *parts, shape=shapes.inserted(x.shape, axis, 2), values_count=2, axis=axis)
    return s.estimate(y, lambda *arrays: np.stack(arrays, axis), *parts)


def concatenate(s: PartialGraph, x: Tensor) -> Tensor:
    axis = _axis(s, x)

    def fits(tensor: Tensor) -> bool:
        same_rank = len(tensor.shape) == len(x.shape)
        return same_rank and shapes.with_size(tensor.shape, axis) == shapes.with_size(x.shape, axis)

    return concatenate_all(s, s.draws.shuffled([x, partner(s, x, fits)]), axis)


def concatenate_all(s: PartialGraph, parts: list[Tensor], axis: int) -> Tensor:
    # Only uint8's kernel changes scales by itself.
    rescales = parts[0].dtype is DType.UINT8 and s.chance(0.7)
    parts = parts if rescales else on_one_scale(s, parts)

    def estimate(*arrays: Array) -> Array:
        return np.concatenate(arrays, axis)

    return s.estimate(layers.concatenate(s.g, parts, axis), estimate, *parts, calibrate=rescales)
