"""Operators that move values without changing them."""

import math
from collections.abc import Sequence
from typing import Literal

from harness.generate import layers, shapes
from harness.generate.builder import FLOAT_AND_QUANTIZED, Builder, require
from harness.generate.families.grids import BOTH, FLOAT, FLOAT_AND_INT, LARGE, NUMBERS
from harness.generate.registry import Grid, family
from harness.generate.shapes import Axes, Count, Margin, Margins, Sizes
from harness.graph.model import DType, Shape, Tensor

_IMAGES = [(2, 7, 5, 3), (3, 4, 6, 17)]


@family(dtype=NUMBERS, shape=[(2, 3, 4, 5), (120,), (1, 8, 15)], to=[(-1,), (6, 20), (1, -1, 5, 3), (5, 4, 3, 2)])
def reshape(g: Builder, dtype: DType, shape: Sizes, to: Axes) -> Tensor:
    x = g.input(shape, dtype)
    require(to.count(-1) <= 1 and all(size > 0 or size == -1 for size in to), "sizes must be positive. One may be -1.")
    output = tuple(x.size // -math.prod(to) if size == -1 else size for size in to)
    require(math.prod(output) == x.size, "the new shape has another number of elements.")
    return g.op("RESHAPE", x, g.given(to, name="shape"), shape=output)


@family(dtype=FLOAT_AND_QUANTIZED, shape=[(1, 5, 1, 3), (1, 1, 1, 17)], axes=[(), (0,), (2, 0), (-2,)])
def squeeze(g: Builder, dtype: DType, shape: Sizes, axes: Axes) -> Tensor:
    return g.op("SQUEEZE", g.input(shape, dtype), shape=shapes.squeezed(shape, axes), squeeze_dims=axes)


@family(dtype=NUMBERS, shape=[(7,), (2, 5, 9)], axis=[0, 1, -1])
def expand_dims(g: Builder, dtype: DType, shape: Shape, axis: int) -> Tensor:
    return g.op("EXPAND_DIMS", g.input(shape, dtype), g.given(axis, name="axis"), shape=shapes.inserted(shape, axis, 1))


@family(dtype=FLOAT_AND_QUANTIZED, shape=_IMAGES, perm=[(0, 3, 1, 2), (0, 2, 3, 1), (0, 2, 1, 3), (3, 2, 1, 0)])
@family(dtype=FLOAT_AND_QUANTIZED, shape=[(2, 5, 9)], perm=[(0, 2, 1), (2, 0, 1), (1, 0, 2)])
@family(dtype=FLOAT_AND_QUANTIZED, shape=[(3, 17), (67, 130)], perm=[(1, 0)])
@family(dtype=FLOAT_AND_QUANTIZED, shape=[LARGE], perm=[(0, 3, 1, 2)])
def transpose(g: Builder, dtype: DType, shape: Sizes, perm: Axes) -> Tensor:
    return layers.transpose(g, g.input(shape, dtype), perm)


_PADDED_IMAGES: Grid = {
    "shape": _IMAGES,
    "paddings": [
        ((0, 0), (1, 1), (1, 1), (0, 0)),
        ((0, 0), (0, 2), (3, 0), (0, 0)),
        ((0, 0), (0, 0), (0, 0), (1, 2)),
        ((1, 0), (0, 1), (2, 1), (0, 2)),
    ],
}
_PADDED_MATRICES: Grid = {"shape": [(3, 17)], "paddings": [((0, 1), (2, 3)), ((2, 0), (0, 0))]}


@family(**_PADDED_IMAGES, dtype=FLOAT_AND_QUANTIZED)
@family(**_PADDED_MATRICES, dtype=FLOAT_AND_QUANTIZED)
@family(shape=[LARGE], paddings=_PADDED_IMAGES["paddings"][:1], dtype=FLOAT_AND_QUANTIZED)
def pad(g: Builder, dtype: DType, shape: Sizes, paddings: Margins) -> Tensor:
    return layers.pad(g, g.input(shape, dtype), paddings)


@family(**_PADDED_IMAGES, dtype=FLOAT_AND_QUANTIZED, constant=[True])
@family(**_PADDED_MATRICES, dtype=FLOAT_AND_QUANTIZED, constant=BOTH)
def padv2(g: Builder, dtype: DType, shape: Sizes, paddings: Margins, constant: bool) -> Tensor:
    x = g.input(shape, dtype)
    value = g.input((), dtype, g.spans[x], name="value", constant=constant, gap=0.5, quantization=x.quantization)
    return g.op("PADV2", x, g.given(paddings, name="paddings"), value, shape=shapes.padded(shape, paddings))


@family(**_PADDED_IMAGES, dtype=NUMBERS, mode=["REFLECT", "SYMMETRIC"])
@family(**_PADDED_MATRICES, dtype=NUMBERS, mode=["REFLECT", "SYMMETRIC"])
def mirror_pad(
    g: Builder, dtype: DType, shape: Sizes, paddings: Margins, mode: Literal["REFLECT", "SYMMETRIC"]
) -> Tensor:
    output = shapes.padded(shape, paddings)
    fits = all(max(margins) <= size - (mode == "REFLECT") for size, margins in zip(shape, paddings, strict=True))
    require(fits, "a padding is wider than what there is to mirror.")
    return g.op("MIRROR_PAD", g.input(shape, dtype), g.given(paddings, name="paddings"), shape=output, mode=mode)


@family(dtype=NUMBERS, shape=[(3, 17), *_IMAGES], axis=[0, 1])
@family(dtype=NUMBERS, shape=_IMAGES[:1], axis=[2, 3])
@family(dtype=FLOAT, shape=_IMAGES[:1], axis=[-1])
def reverse_v2(g: Builder, dtype: DType, shape: Sizes, axis: int) -> Tensor:
    shapes.axis_of(axis, len(shape))
    return g.op("REVERSE_V2", g.input(shape, dtype), g.given([axis], name="axis"))


@family(dtype=NUMBERS, shape=[(2, 1, 3, 5), (1, 3, 2, 17)], multiples=[(1, 2, 3, 1), (2, 1, 1, 3), (3, 2, 2, 2)])
@family(dtype=NUMBERS, shape=[(3, 7)], multiples=[(4, 1), (1, 5)])
def tile(g: Builder, dtype: DType, shape: Sizes, multiples: Sizes) -> Tensor:
    return layers.tile(g, g.input(shape, dtype), multiples)


@family(dtype=FLOAT_AND_INT, shape=[(7,), (3, 17), (2, 3, 4, 5)])
@family(dtype=FLOAT_AND_INT, shape=[(65_543,), (1, 259, 263, 1)])
def fill(g: Builder, dtype: DType, shape: Sizes) -> Tensor:
    value = g.input((), dtype, name="value", gap=1)
    return g.op("FILL", g.given(shape, name="dims"), value, like=value, shape=shape)


@family("slice", dtype=NUMBERS, shape=_IMAGES, begin=[(0, 0, 0, 0), (1, 2, 1, 1)], size=[(1, 2, 3, 2), (1, -1, 2, -1)])
@family("slice", dtype=NUMBERS, shape=[(5, 17)], begin=[(0, 3), (2, 0)], size=[(3, 9)])
def cut(g: Builder, dtype: DType, shape: Sizes, begin: tuple[Margin, ...], size: Axes) -> Tensor:
    require(len(shape) == len(begin) == len(size), "begin and size need one value for each axis.")
    left = [whole - start for whole, start in zip(shape, begin, strict=True)]
    output = tuple(most if count == -1 else count for count, most in zip(size, left, strict=True))
    require(all(count <= most for count, most in zip(output, left, strict=True)), "the slice leaves the input.")
    return g.op("SLICE", g.input(shape, dtype), g.given(begin, name="begin"), g.given(size, name="size"), shape=output)


_SLICES: Grid = {"dtype": FLOAT_AND_QUANTIZED, "shape": _IMAGES, "begin_mask": [0, 6], "end_mask": [0, 10]}


@family(
    **_SLICES,
    begin=[(0, 1, 0, 0), (1, -4, 2, 1)],
    end=[(2, 4, 5, 3), (9, 99, -1, -1)],
    strides=[(1, 1, 1, 1), (1, 2, 2, 1), (1, 1, 3, 2)],
    shrink_mask=[0],
)
@family(**_SLICES, begin=[(1, 3, 4, -1)], end=[(2, 0, 1, 0)], strides=[(1, -1, -2, -1)], shrink_mask=[0])
@family(
    **_SLICES | {"begin_mask": [0], "end_mask": [0]},
    begin=[(1, 2, 0, 1)],
    end=[(2, 3, 5, 3)],
    strides=[(1, 1, 1, 1)],
    shrink_mask=[1, 2, 3],
)
def strided_slice(
    g: Builder,
    dtype: DType,
    shape: Sizes,
    begin: Axes,
    end: Axes,
    strides: Axes,
    begin_mask: Margin,
    end_mask: Margin,
    shrink_mask: Margin,
) -> Tensor:
    output = shapes.sliced(shape, begin, end, strides, begin_mask, end_mask, shrink_mask)
    indices = g.given(begin, name="begin"), g.given(end, name="end"), g.given(strides, name="strides")
    x, masks = g.input(shape, dtype), {"begin_mask": begin_mask, "end_mask": end_mask, "shrink_axis_mask": shrink_mask}
    return g.node("STRIDED_SLICE", [x, *indices], [g.like(x, output)], **masks)[0]


def _parts(g: Builder, dtype: DType, part_shapes: list[Shape], constant: bool, rescale: bool = False) -> list[Tensor]:
    """The last part may be a constant."""
    parts = [first := g.input(part_shapes[0], dtype)]
    for shape in part_shapes[1:]:
        parts.append(g.input(shape, dtype, g.spans[first], quantization=None if rescale else first.quantization))
    if constant and len(parts) > 1:
        g.freeze(parts[-1])
    return parts


_JOINS: Grid = {
    "shape": [(3, 5), (2, 3, 4, 5), (1, 2, 3, 17)],
    "axis": [0, 1, -2, -1],
    "sizes": [(3, 5), (1, 16, 2, 7)],
}


@family(**_JOINS, dtype=FLOAT_AND_QUANTIZED, constant=BOTH, rescale=[False], shuffled=BOTH)
@family(**_JOINS, dtype=[DType.UINT8], constant=[False], rescale=[True])
@family(shape=[LARGE], axis=[3], sizes=[(19, 6)], dtype=FLOAT_AND_QUANTIZED, constant=[False], rescale=[False])
def concatenation(
    g: Builder, dtype: DType, shape: Sizes, axis: int, sizes: Sizes, constant: bool, rescale: bool
) -> Tensor:
    """Each part has `shape`, with one of `sizes` along the axis."""
    require(dtype is DType.UINT8 or not rescale, "rescale=True goes with tf.uint8 only.")
    parts = _parts(g, dtype, [shapes.with_size(shape, axis, size) for size in sizes], constant, rescale)
    return layers.concatenate(g, parts, axis, (-4, 4) if rescale else None)


@family(dtype=NUMBERS, shape=[(7,), (3, 5), (2, 3, 17)], axis=[0, 1, -1], count=[2, 5], constant=BOTH, shuffled=BOTH)
def pack(g: Builder, dtype: DType, shape: Sizes, axis: int, count: Count, constant: bool) -> Tensor:
    parts = _parts(g, dtype, [shape] * count, constant)
    return g.op("PACK", *parts, shape=shapes.inserted(shape, axis, count), values_count=count, axis=axis)


@family(dtype=FLOAT_AND_QUANTIZED, shape=[(3, 4, 5), (2, 3, 4, 17)], axis=[0, 1, -2], shuffled=BOTH)
@family(dtype=FLOAT, shape=[(3, 4, 5)], axis=[-1])
def unpack(g: Builder, dtype: DType, shape: Sizes, axis: int) -> Sequence[Tensor]:
    return layers.unpack(g, g.input(shape, dtype), axis)


_SPLITS: Grid = {"dtype": NUMBERS, "shape": [(6, 6), (6, 6, 3, 6)], "axis": [0, 1, -1], "shuffled": BOTH}


@family(**_SPLITS, count=[2, 3])
def split(g: Builder, dtype: DType, shape: Sizes, axis: int, count: Count) -> Sequence[Tensor]:
    return layers.split(g, g.input(shape, dtype), axis, count)


@family(**_SPLITS, sizes=[(1, 5), (2, -1, 1), (3, 2, 1)])
def split_v(g: Builder, dtype: DType, shape: Sizes, axis: int, sizes: Axes) -> Sequence[Tensor]:
    return layers.split_v(g, g.input(shape, dtype), axis, sizes)
