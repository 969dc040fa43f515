"""Operations that move elements without computing on them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from harness.virtual.kernels.common import from_nhwc, to_nhwc
from harness.virtual.model import TENSORS, Operand, require
from harness.virtual.registry import FLOAT, NUMERIC, QUANT8, as_input, operation, stored_values, valid, whole_tensors
from harness.virtual.tensor import Array, Tensor

move = partial(operation, read=stored_values, quantization=as_input)


def _one_quantization(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
    (output,) = outputs
    for operand in inputs:
        if operand.type is output.type and operand.type in TENSORS and output.scale:
            valid(as_input(operand) == as_input(output), "inputs and output must share a scale and zero point")


@move("RESHAPE", 22, "T I>T", NUMERIC, max_rank=4)
def reshape(x: Array, shape: Array) -> Array:
    return x.reshape(shape.ravel().tolist())


@move("SQUEEZE", 34, "T I>T", FLOAT + QUANT8, max_rank=4)
def squeeze(x: Array, axes: Array | None) -> Array:
    if axes is None:
        return x.squeeze()
    return x.squeeze(tuple({axis + x.ndim if axis < 0 else axis for axis in axes.tolist()}))


move("EXPAND_DIMS", 50, "T i>T", NUMERIC)(np.expand_dims)


@move("TRANSPOSE", 37, "T I>T", FLOAT + QUANT8, max_rank=4)
def transpose(x: Array, order: Array | None) -> Array:
    require(x.ndim == 2 if order is None else order.min() >= 0, "the permutation must name each axis, from 0")
    return x.transpose(order)


@move("REVERSE", 105, "T I>T", NUMERIC, rule=_one_quantization)
def reverse(x: Array, axis: Array) -> Array:
    require(axis.shape == (1,) and axis[0] >= 0, "there must be one axis, counted from 0")
    return np.flip(x, axis[0])


@move("TILE", 89, "T I>T", NUMERIC)
def tile(x: Array, multiples: Array) -> Array:
    require(multiples.shape == (x.ndim,), "each dimension needs a multiple")
    return np.tile(x, multiples)


@operation("FILL", 100, "I f>F | I h>H | I i>I", "I")
def fill(shape: Array, value: float) -> Array:
    return np.full(shape, value)


@operation("CONCATENATION", 2, "T+ i>T", FLOAT + QUANT8, max_rank=4, copies=True)
def concatenation(*inputs: Any) -> Array:
    *parts, axis = inputs
    require(axis >= 0, "the axis is counted from 0")
    return np.concatenate(parts, axis)


@move("PACK", 103, "i T+>T", NUMERIC, rule=_one_quantization)
def pack(axis: int, *parts: Array) -> Array:
    require(axis >= 0, "the axis is counted from 0")
    return np.stack(parts, axis)


@move("SPLIT", 87, "T ii>T+", NUMERIC)
def split(x: Array, axis: int, count: int) -> list[Array]:
    return np.split(x, count, axis)


@operation("SLICE", 86, "T II>T", NUMERIC, read=stored_values)
def slice_(x: Array, begin: Array, size: Array) -> Array:
    require(begin.shape == size.shape == (x.ndim,), "each dimension needs a beginning and a size")
    end = np.where(size == -1, x.shape, begin + size)
    require(((begin >= 0) & (begin <= end) & (end <= x.shape)).all(), "the slice is not within the input")
    return x[tuple(map(slice, begin, end))]


@move(
    "STRIDED_SLICE",
    35,
    "T III iii>T",
    FLOAT + QUANT8,
    max_rank=4,
    strides=lambda x, begin, end, strides, *masks: () if strides is None else strides.tolist(),
)
def strided_slice(x: Array, begin: Array, end: Array, strides: Array, *masks: int) -> Array:
    require(begin.shape == end.shape == strides.shape == (x.ndim,), "each dimension needs a beginning, end and stride")
    from_start, to_end, shrunk = ({axis for axis in range(x.ndim) if mask >> axis & 1} for mask in masks)
    require(all(strides[axis] > 0 for axis in shrunk), "a removed dimension needs a positive stride")
    ranges = [
        slice(None if axis in from_start else begin[axis], None if axis in to_end else end[axis], strides[axis])
        for axis in range(x.ndim)
    ]
    return x[tuple(ranges)].squeeze(tuple(shrunk))


def _padded(x: Array, amounts: Any, value: float = 0) -> Array:
    """np.pad with a constant, at a tenth of its fixed cost."""
    require(len(amounts) == x.ndim and min(map(min, amounts)) >= 0, "each dimension needs two paddings of at least 0")
    sizes = [(before, size, after) for (before, after), size in zip(amounts, x.shape, strict=True)]
    result = np.full([sum(parts) for parts in sizes], value, x.dtype)
    result[tuple(slice(before, before + size) for before, size, _ in sizes)] = x
    return result


@operation("PAD", 32, "T I>T", FLOAT + QUANT8, max_rank=4, quantization=as_input, read=whole_tensors)
def pad_with_zero(x: Tensor, amounts: Tensor) -> Array:
    return pad(x.stored, amounts.stored, x.operand.zero_point)


@move("PAD_V2", 69, "F I f>F | H I h>H | U I i>U | S I i>S", FLOAT + QUANT8, max_rank=4)
def pad(x: Array, amounts: Array, value: float) -> Array:
    return _padded(x, amounts.tolist(), value)


@move("MIRROR_PAD", 104, "T I i>T", NUMERIC, rule=_one_quantization)
def mirror_pad(x: Array, amounts: Array, symmetric: int) -> Array:
    require(symmetric in (0, 1), "no such mode")
    require((amounts.max(axis=1) < np.add(x.shape, symmetric)).all(), "the padding is larger than the input")
    return np.pad(x, amounts, "symmetric" if symmetric else "reflect")


@move("DEPTH_TO_SPACE", 5, "T i b?>T", FLOAT + QUANT8)
def depth_to_space(x: Array, block: int, nchw: bool = False) -> Array:
    x = to_nhwc(x, nchw)
    batch, height, width, _ = x.shape
    blocks = x.reshape(batch, height, width, block, block, -1).swapaxes(2, 3)
    return from_nhwc(blocks.reshape(batch, height * block, width * block, -1), nchw)


def _blocks(x: Array, block_height: int, block_width: int) -> Array:
    """With the axes batch, row of blocks, row within, column of blocks, column within, and channel."""
    batch, height, width, depth = x.shape
    require(height % block_height == 0 and width % block_width == 0, "the image does not divide into blocks")
    return x.reshape(batch, height // block_height, block_height, width // block_width, block_width, depth)


@move("SPACE_TO_DEPTH", 26, "T i b?>T", FLOAT + QUANT8)
def space_to_depth(x: Array, block: int, nchw: bool = False) -> Array:
    blocks = _blocks(to_nhwc(x, nchw), block, block).swapaxes(2, 3)
    return from_nhwc(blocks.reshape(*blocks.shape[:3], -1), nchw)


@move("BATCH_TO_SPACE_ND", 29, "T I b?>T", FLOAT + QUANT8)
def batch_to_space(x: Array, block: Array, nchw: bool = False) -> Array:
    x = to_nhwc(x, nchw)
    (_, height, width, depth), (block_height, block_width) = x.shape, block.tolist()
    blocks = x.reshape(block_height, block_width, -1, height, width, depth).transpose(2, 3, 0, 4, 1, 5)
    return from_nhwc(blocks.reshape(-1, height * block_height, width * block_width, depth), nchw)


@operation("SPACE_TO_BATCH_ND", 33, "T II b?>T", FLOAT + QUANT8, quantization=as_input)
def space_to_batch(x: Array, block: Array, amounts: Array, nchw: bool = False) -> Array:
    x = _padded(to_nhwc(x, nchw), [(0, 0), *amounts.tolist(), (0, 0)])
    blocks = _blocks(x, *block.tolist()).transpose(2, 4, 0, 1, 3, 5)
    return from_nhwc(blocks.reshape(-1, *blocks.shape[3:]), nchw)
