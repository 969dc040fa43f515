"""AOSP's zip tests that move values without changing them."""

import math
from typing import Literal

from harness.generate import layers, shapes
from harness.generate.builder import Builder, require
from harness.generate.families.aosp_arithmetic import PlainType, plain_input
from harness.generate.families.grids import FLOAT
from harness.generate.registry import Each, Grid, family
from harness.generate.shapes import Axes, Count, Image, Margins, Sizes, Window
from harness.graph.model import DType, Shape, Tensor

_CONCAT: Grid = {"num_tensors": [2, 3, 4, 5, 6], "type": Each([DType.FLOAT32, DType.UINT8])}


@family(**_CONCAT, axis=[0, 1, 2, 3, -3, -2, -1], base_shape=[(1, 3, 4, 3)])
@family(**_CONCAT, axis=[0, 1, -2, -1], base_shape=[(3, 4)])
def concat(g: Builder, axis: int, base_shape: Sizes, num_tensors: Count, type: PlainType) -> Tensor:
    axis = axis if num_tensors > 1 else 0  # TensorFlow returns a lone tensor without looking at the axis.
    size = base_shape[shapes.axis_of(axis, len(base_shape))]
    parts = [
        plain_input(g, shapes.with_size(base_shape, axis, size + n), type, f"input{n}") for n in range(num_tensors)
    ]
    return layers.concatenate(g, parts, axis)


@family(axis=[None, (0,), (2,), (-2, 0)], dtype=FLOAT, input_shape=[(1, 2, 1, 3)])
def squeeze(g: Builder, axis: Axes | None, dtype: PlainType, input_shape: Shape) -> Tensor:
    shape = shapes.squeezed(input_shape, axis or ())
    return g.op("SQUEEZE", plain_input(g, input_shape, dtype), shape=shape, squeeze_dims=axis or ())


@family(axis_value=[0, 1, 2, -1, -3], constant_axis=[True], input_shape=[(5, 4)], input_type=FLOAT)
def expand_dims(g: Builder, axis_value: int, constant_axis: bool, input_shape: Shape, input_type: PlainType) -> Tensor:
    x = plain_input(g, input_shape, input_type)
    axis = g.given([axis_value], name="axis", constant=constant_axis)
    return g.op("EXPAND_DIMS", x, axis, shape=shapes.inserted(input_shape, axis_value, 1))


@family(
    constant_paddings=[True],
    dtype=FLOAT,
    input_shape=[(1, 1, 2, 1), (2, 1, 1, 1)],
    paddings=[((0, 0), (0, 1), (2, 3), (0, 0)), ((0, 1), (0, 0), (0, 0), (2, 3))],
)
@family(constant_paddings=[True, False], dtype=FLOAT, input_shape=[(1, 2)], paddings=[((0, 1), (2, 3))])
def pad(g: Builder, constant_paddings: bool, dtype: PlainType, input_shape: Shape, paddings: Margins) -> Tensor:
    return layers.pad(g, plain_input(g, input_shape, dtype), paddings, constant_paddings)


@family(constant_perm=[True], dtype=FLOAT, input_shape=[(2, 2, 3)], perm=[(0, 2, 1)])
@family(constant_perm=[True, False], dtype=FLOAT, input_shape=[(1, 2, 3, 4)], perm=[(3, 0, 1, 2)])
def transpose(g: Builder, constant_perm: bool, dtype: PlainType, input_shape: Shape, perm: Axes) -> Tensor:
    return layers.transpose(g, plain_input(g, input_shape, dtype), perm, constant_perm)


_BLOCKS: Grid = {"constant_block_shape": [True], "dtype": FLOAT}


@family(
    **_BLOCKS,
    block_shape=[(2, 2)],
    constant_paddings=[True],
    input_shape=[(1, 2, 2, 3), (2, 2, 4, 1)],
    paddings=[((0, 0), (0, 0)), ((0, 0), (2, 0)), ((1, 1), (1, 1))],
)
def space_to_batch_nd(
    g: Builder,
    block_shape: Sizes,
    constant_block_shape: bool,
    constant_paddings: bool,
    dtype: PlainType,
    input_shape: Sizes,
    paddings: Margins,
) -> Tensor:
    shape = shapes.space_to_batch(input_shape, block_shape, paddings)
    x = plain_input(g, input_shape, dtype)
    block = g.given(block_shape, name="shape", constant=constant_block_shape)
    margins = g.given(paddings, name="paddings", constant=constant_paddings)
    if len(input_shape) == 4 and len(block_shape) == 2:
        return g.op("SPACE_TO_BATCH_ND", x, block, margins, shape=shape)
    # TFLite's kernel takes two spatial axes, so each axis is moved in turn as the width of a view of rank 4.
    sizes = list(input_shape)
    for index in reversed(range(len(block_shape))):
        view = (sizes[0], math.prod(sizes[1 : index + 1]), sizes[index + 1], math.prod(sizes[index + 2 :]))
        moved = shapes.space_to_batch(view, (1, block_shape[index]), ((0, 0), paddings[index]))
        operands = _row_after(g, block, index, [1]), _row_after(g, margins, index, [[0, 0]])
        x = g.op("SPACE_TO_BATCH_ND", layers.reshape(g, x, view), *operands, shape=moved)
        sizes[0], sizes[index + 1] = moved[0], moved[2]
    return layers.reshape(g, x, shape)


def _row_after(g: Builder, table: Tensor, index: int, first: list[int] | list[list[int]]) -> Tensor:
    if (values := table.values) is not None:
        return g.given([*first, values[index]])
    row = g.op("GATHER", table, g.given([index]), shape=(1, *table.shape[1:]), axis=0)
    return layers.concatenate(g, [g.given(first), row], 0)


@family(
    **_BLOCKS,
    block_shape=[(1, 4), (2, 2), (3, 4)],
    constant_crops=[True],
    crops=[((0, 0), (0, 0))],
    input_shape=[(12, 3, 3, 1)],
)
def batch_to_space_nd(
    g: Builder,
    block_shape: Window,
    constant_block_shape: bool,
    constant_crops: bool,
    crops: Margins,
    dtype: PlainType,
    input_shape: Image,
) -> Tensor:
    x = plain_input(g, input_shape, dtype)
    block = g.given(block_shape, name="shape", constant=constant_block_shape)
    margins = g.given(crops, name="crops", constant=constant_crops)
    return g.op("BATCH_TO_SPACE_ND", x, block, margins, shape=shapes.batch_to_space(input_shape, block_shape, crops))


_SLICE: Grid = {"constant_indices": [True], "dtype": FLOAT, "index_type": [DType.INT32], "shrink_axis_mask": [None]}


@family(
    **_SLICE,
    begin=[(0, 0, 0, 0), (1, 0, 1, 0)],
    begin_mask=Each([None, 8]),
    end=[(8, 2, 2, 3), (11, 2, 2, 5)],
    end_mask=Each([None, 3]),
    input_shape=[(12, 2, 2, 5)],
    strides=[None, (2, 1, 3, 1)],
)
@family(
    **_SLICE,
    begin=[(0, -1)],
    begin_mask=Each([None, 1, 2]),
    end=[(2, -3)],
    end_mask=[None, 1, 2],
    input_shape=[(2, 3)],
    strides=[(1, -1)],
)
def strided_slice(
    g: Builder,
    begin: Axes,
    begin_mask: int | None,
    constant_indices: bool,
    dtype: PlainType,
    end: Axes,
    end_mask: int | None,
    index_type: Literal["int32"],
    input_shape: Sizes,
    shrink_axis_mask: int | None,
    strides: Axes | None,
) -> Tensor:
    """TensorFlow's generator never reads `shrink_axis_mask`."""
    x = plain_input(g, input_shape, dtype)
    rest = input_shape[len(begin) :]
    require(constant_indices or not rest, "run-time indices need one value for each axis.")
    steps = (strides or (1,) * len(begin)) + (1,) * len(rest)
    begin, end = begin + (0,) * len(rest), end + rest
    begin_mask, end_mask = begin_mask or 0, end_mask or 0
    indices = (
        g.given(begin, name="begin", constant=constant_indices),
        g.given(end, name="end", constant=constant_indices),
        g.given(steps, name="strides", constant=constant_indices or strides is None),
    )
    shape = shapes.sliced(input_shape, begin, end, steps, begin_mask, end_mask)
    return g.op("STRIDED_SLICE", x, *indices, shape=shape, begin_mask=begin_mask, end_mask=end_mask)
