"""Operators that look along an axis: reductions, searches and normalizations."""

import math
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from harness.generate import layers, operands, shapes
from harness.generate.builder import FLOAT_AND_QUANTIZED, QUANTIZED, Builder, require
from harness.generate.families.grids import BOTH, FLOAT, LARGE, NUMBERS, SHAPES, SMALL_SHAPES
from harness.generate.registry import Grid, family
from harness.generate.shapes import Axes, Count, Image, Margin, Sizes
from harness.graph.model import DType, Tensor

Positive = Annotated[float, Meta(gt=0, le=1000)]

_IMAGES: Grid = {"shape": [(2, 7, 5, 3), (3, 2, 4, 17)], "axes": [(1, 2), (3,), (0,), (-2, 0)], "keep_dims": BOTH}
_MATRICES: Grid = {"shape": [(5, 9)], "axes": [(0,), (-1,)], "keep_dims": BOTH}
_TILED: Grid = {"shape": [LARGE], "axes": [(1, 2), (3,)], "keep_dims": [True]}


def _terms(shape: Sizes, axes: Axes) -> int:
    return math.prod(shape) // math.prod(shapes.reduced(shape, axes, keep_dims=False))


@family(**_IMAGES, dtype=FLOAT_AND_QUANTIZED, rescale=[False])
@family(**_MATRICES, dtype=FLOAT_AND_QUANTIZED, rescale=[False])
@family(**_TILED, dtype=FLOAT_AND_QUANTIZED, rescale=[False])
@family(shape=[(2, 7, 9, 17), (1, 14, 14, 32)], axes=[(1, 2)], keep_dims=[False], dtype=QUANTIZED, rescale=[True])
def mean(g: Builder, dtype: DType, shape: Sizes, axes: Axes, keep_dims: bool, rescale: bool) -> Tensor:
    """`rescale` fits the output's scale to the means, as calibration does."""
    x = g.input(shape, dtype, (-4, 5))
    low, high = g.spans[x]
    spread = (high - low) / math.sqrt(max(_terms(shape, axes), 4))
    span = ((low + high) / 2 - spread, (low + high) / 2 + spread)
    return layers.reduce(g, "MEAN", x, axes, keep_dims, span if rescale else None)


@family("sum", **_IMAGES, dtype=FLOAT)
@family("sum", **_MATRICES, dtype=FLOAT)
@family("sum", **_TILED, dtype=FLOAT)
def reduce_sum(g: Builder, dtype: DType, shape: Sizes, axes: Axes, keep_dims: bool) -> Tensor:
    return layers.reduce(g, "SUM", g.input(shape, dtype, (-1, 2)), axes, keep_dims)


@family(**_IMAGES, dtype=FLOAT)
@family(**_MATRICES, dtype=FLOAT)
def reduce_prod(g: Builder, dtype: DType, shape: Sizes, axes: Axes, keep_dims: bool) -> Tensor:
    # Factors this close to 1 in size keep the product within fp16's range.
    spread = min(2 / math.sqrt(_terms(shape, axes)), 0.5)
    x = g.input(shape, dtype, layers.around_zero(1 + spread), gap=1 - spread)
    return layers.reduce(g, "REDUCE_PROD", x, axes, keep_dims)


def _extreme(op: str) -> None:
    @family(op.lower(), **_IMAGES, dtype=FLOAT_AND_QUANTIZED)
    @family(op.lower(), **_MATRICES, dtype=FLOAT_AND_QUANTIZED)
    @family(op.lower(), **_TILED, dtype=FLOAT_AND_QUANTIZED)
    def extreme(g: Builder, dtype: DType, shape: Sizes, axes: Axes, keep_dims: bool) -> Tensor:
        x = g.input(shape, dtype)
        operands.thin_out_peaks(g, x, _terms(shape, axes), lowest=op == "REDUCE_MIN")
        return layers.reduce(g, op, x, axes, keep_dims)


_extreme("REDUCE_MAX")
_extreme("REDUCE_MIN")


@family(**_IMAGES)
@family(**_MATRICES)
@family(**_TILED)
def reduce_any(g: Builder, shape: Sizes, axes: Axes, keep_dims: bool) -> Tensor:
    # About half of the results are true.
    chance = 0.6 / _terms(shape, axes)
    return layers.reduce(g, "REDUCE_ANY", g.input(shape, DType.BOOL, (chance - 1, chance)), axes, keep_dims)


def _search(op: str) -> None:
    @family(op.lower(), dtype=NUMBERS, shape=[(3, 17), (2, 5, 9), (2, 3, 4, 33)], axis=[0, 1, -1])
    @family(op.lower(), dtype=NUMBERS, shape=[LARGE, (1, 101)], axis=[-1])
    def search(g: Builder, dtype: DType, shape: Sizes, axis: int) -> Tensor:
        return layers.arg_extreme(g, op, shape, dtype, axis)


_search("ARG_MAX")
_search("ARG_MIN")


@family(dtype=NUMBERS, shape=[(7,), (3, 17), (2, 3, 4, 33), (4, 41)], k=[1, 3, 7])
def topk_v2(g: Builder, dtype: DType, shape: Sizes, k: Count) -> Sequence[Tensor]:
    require(k <= shape[-1], "k is larger than the last axis.")
    x, output = operands.distinct_input(g, shape, dtype, -1), (*shape[:-1], k)
    return g.node("TOPK_V2", [x, g.given(k, name="k")], [g.like(x, output), g.tensor("indices", output, DType.INT32)])


@family(dtype=FLOAT_AND_QUANTIZED, shape=SMALL_SHAPES, beta=[1.0, 0.5, 1.7])
@family(dtype=FLOAT_AND_QUANTIZED, shape=[LARGE, (2, 1001)], beta=[1.0])
def softmax(g: Builder, dtype: DType, shape: Sizes, beta: Positive) -> Tensor:
    x = g.input(shape, dtype, layers.around_zero(3 / beta if dtype.is_float else 6 / beta))
    if dtype in QUANTIZED:
        # Otherwise a long row has no share that 8 bits can show.
        operands.thin_out_peaks(g, x, shape[-1] // 4)
    return g.op("SOFTMAX", x, beta=beta)


@family(dtype=FLOAT, shape=[*SHAPES, (2, 1001)])
def log_softmax(g: Builder, dtype: DType, shape: Sizes) -> Tensor:
    return g.op("LOG_SOFTMAX", g.input(shape, dtype))


@family(dtype=FLOAT_AND_QUANTIZED, shape=SHAPES)
def l2_normalization(g: Builder, dtype: DType, shape: Sizes) -> Tensor:
    return g.op("L2_NORMALIZATION", g.input(shape, dtype, gap=0.25), fused_activation_function="NONE")


@family(
    dtype=FLOAT,
    shape=[(1, 7, 5, 3), (2, 3, 4, 33), (1, 4, 4, 16)],
    radius=[1, 2, 5, 20],
    bias=[1.0, 2.0],
    alpha=[0.01, 0.5],
    beta=[0.5, 0.75, 1.0],
)
def local_response_normalization(
    g: Builder, dtype: DType, shape: Image, radius: Margin, bias: Positive, alpha: Positive, beta: Positive
) -> Tensor:
    x = g.input(shape, dtype)
    return g.op("LOCAL_RESPONSE_NORMALIZATION", x, radius=radius, bias=bias, alpha=alpha, beta=beta)
