"""Pools, resizing, and moves between space and depth or batch."""

from collections.abc import Sequence

from harness.generate import layers, operands, shapes
from harness.generate.builder import FLOAT_AND_QUANTIZED, Builder
from harness.generate.families.grids import FLOAT, LARGE
from harness.generate.layers import ACTIVATIONS, SAMPLINGS, Activation, Sampling
from harness.generate.registry import Grid, family
from harness.generate.shapes import Count, Image, Margins, Padding, Window
from harness.graph.model import DType, Tensor

_POOLS: Grid = {
    "shape": [(1, 7, 9, 3), (2, 8, 8, 8), (1, 13, 6, 17), (3, 5, 11, 1)],
    "window": [(2, 2), (3, 3), (1, 3), (5, 2)],
    "stride": [(1, 1), (2, 2), (1, 2), (3, 1)],
    "padding": ["SAME", "VALID"],
    "activation": ACTIVATIONS,
}
_TILED: Grid = {"shape": [LARGE], "stride": [(2, 2)], "padding": ["SAME"], "window": [(3, 3)], "activation": ["NONE"]}
_GLOBAL: Grid = {**_TILED, "shape": [(1, 17, 19, 9)], "padding": ["VALID"], "window": [(7, 7), (17, 19)]}


def _pool(op: str, dtypes: Sequence[DType], low: float, high: float) -> None:
    @family(op.lower(), **_POOLS, dtype=dtypes)
    @family(op.lower(), **_TILED, dtype=dtypes)
    @family(op.lower(), **_GLOBAL, dtype=dtypes)
    def pool(
        g: Builder, dtype: DType, shape: Image, window: Window, stride: Window, padding: Padding, activation: Activation
    ) -> Tensor:
        reach = layers.REACH[activation]
        x = g.input(shape, dtype, (low * reach, high * reach))
        if op == "MAX_POOL_2D":
            operands.thin_out_peaks(g, x, window[0] * window[1])
        return layers.pool(g, op, x, window, stride, padding, activation)


_pool("AVERAGE_POOL_2D", FLOAT_AND_QUANTIZED, -1.3, 1.9)
_pool("L2_POOL_2D", FLOAT, -1, 1)
_pool("MAX_POOL_2D", FLOAT_AND_QUANTIZED, -1.1, 1.1)


def _resize(op: str) -> None:
    @family(
        op.lower(),
        dtype=FLOAT_AND_QUANTIZED,
        shape=[(1, 4, 4, 3), (2, 3, 7, 5), (1, 9, 5, 17)],
        size=[(8, 8), (6, 14), (2, 3), (11, 4), (1, 9)],
        sampling=SAMPLINGS,
    )
    @family(op.lower(), dtype=FLOAT_AND_QUANTIZED, shape=[(1, 16, 20, 9)], size=[(64, 40)], sampling=SAMPLINGS)
    def resize(g: Builder, dtype: DType, shape: Image, size: Window, sampling: Sampling) -> Tensor:
        return layers.resize(g, op, g.input(shape, dtype), size, sampling)


_resize("RESIZE_BILINEAR")
_resize("RESIZE_NEAREST_NEIGHBOR")


@family(dtype=FLOAT_AND_QUANTIZED, shape=[(1, 6, 12, 1), (2, 12, 6, 3), (1, 6, 6, 17), (1, 36, 42, 5)], block=[2, 3])
def space_to_depth(g: Builder, dtype: DType, shape: Image, block: Count) -> Tensor:
    return layers.space_to_depth(g, g.input(shape, dtype), block)


@family(dtype=FLOAT_AND_QUANTIZED, shape=[(1, 1, 2, 36), (2, 3, 2, 36), (1, 2, 5, 108), (1, 11, 9, 72)], block=[2, 3])
def depth_to_space(g: Builder, dtype: DType, shape: Image, block: Count) -> Tensor:
    return layers.depth_to_space(g, g.input(shape, dtype), block)


@family(
    dtype=FLOAT_AND_QUANTIZED,
    shape=[(1, 6, 12, 1), (2, 12, 6, 3), (1, 6, 6, 17)],
    block=[(2, 2), (1, 3), (3, 2)],
    paddings=[((0, 0), (0, 0)), ((2, 4), (0, 0)), ((0, 0), (5, 1))],
)
def space_to_batch_nd(g: Builder, dtype: DType, shape: Image, block: Window, paddings: Margins) -> Tensor:
    amounts = g.given(block, name="block"), g.given(paddings, name="paddings")
    return g.op(
        "SPACE_TO_BATCH_ND", g.input(shape, dtype), *amounts, shape=shapes.space_to_batch(shape, block, paddings)
    )


_UNCROPPED = ((0, 0), (0, 0))


@family(
    dtype=FLOAT_AND_QUANTIZED,
    shape=[(12, 1, 2, 3), (24, 3, 2, 1), (12, 4, 5, 17)],
    block=[(2, 2), (1, 3), (3, 2)],
    crops=[_UNCROPPED],
)
@family(dtype=FLOAT, shape=[(12, 4, 5, 17)], block=[(2, 2)], crops=[((1, 0), (0, 2))])
def batch_to_space_nd(g: Builder, dtype: DType, shape: Image, block: Window, crops: Margins) -> Tensor:
    amounts = g.given(block, name="block"), g.given(crops, name="crops")
    return g.op("BATCH_TO_SPACE_ND", g.input(shape, dtype), *amounts, shape=shapes.batch_to_space(shape, block, crops))
