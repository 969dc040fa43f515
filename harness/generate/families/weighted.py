"""Convolutions and matrix products."""

import math
from typing import Literal

from ai_edge_litert import schema_py_generated as fb

from harness.generate import layers
from harness.generate.builder import FLOAT_AND_QUANTIZED, Builder, require
from harness.generate.families.grids import BOTH, FLOAT, LARGE
from harness.generate.layers import ACTIVATIONS, Activation, Weights
from harness.generate.registry import Each, Grid, family
from harness.generate.shapes import Count, Image, Padding, Sizes, Window, windowed
from harness.graph.model import Array, DType, Shape, Tensor

_PLAIN: Grid = {"dtype": FLOAT_AND_QUANTIZED, "weights": ["constant"]}
_RUNTIME: Grid = {"dtype": FLOAT_AND_QUANTIZED, "weights": ["runtime"]}
_PER_CHANNEL: Grid = {"dtype": [DType.INT8], "weights": ["per_channel"]}
_COMPRESSED: Grid = {"dtype": FLOAT, "weights": Each(["hybrid", "float16"])}

_SLIDING: Grid = {
    "shape": [(1, 7, 9, 3), (2, 8, 8, 8), (1, 13, 6, 17), (3, 5, 11, 1), (1, 10, 12, 32)],
    "window": [(1, 1), (3, 3), (2, 2), (1, 3), (5, 2), (5, 5)],
    "stride": [(1, 1), (2, 2), (1, 2), (3, 1)],
    "dilation": [(1, 1)],
    "padding": ["SAME", "VALID"],
    "activation": ACTIVATIONS,
    "shuffled": BOTH,
}
_DILATED: Grid = {
    **_SLIDING,
    "shape": [(1, 9, 11, 3), (2, 12, 8, 17)],
    "window": [(3, 3), (2, 3), (3, 1)],
    "stride": [(1, 1), (2, 2), (1, 2)],
    "dilation": [(2, 2), (1, 3), (3, 2)],
    "activation": ["NONE", "RELU6"],
}
_BRIEF: Grid = {**_SLIDING, "shape": _SLIDING["shape"][:3], "window": [(1, 1), (3, 2)], "stride": [(1, 1), (2, 1)]}
_ONE: Grid = {key: values[:1] for key, values in _SLIDING.items()} | {"window": [(3, 3)]}
_TILED: Grid = {**_ONE, "shape": [LARGE], "stride": [(1, 1), (2, 2)], "activation": ["RELU6"]}
_DEEP: Grid = {**_ONE, "shape": [(1, 5, 4, 259)], "window": [(1, 1), (3, 3)]}


@family(**_PLAIN, **_SLIDING, filters=[1, 4, 7, 16, 33])
@family(**_PER_CHANNEL, **_SLIDING, filters=[2, 4, 7, 16, 33])
@family(**_PLAIN, **_DILATED, filters=[4, 7])
@family(**_PER_CHANNEL, **_DILATED, filters=[4, 7])
@family(**_RUNTIME, **_BRIEF, filters=[4, 7])
@family(**_COMPRESSED, **_BRIEF, filters=[4, 7])
@family(**_ONE, dtype=FLOAT, weights=["hybrid_per_channel"], filters=[4, 7])
@family(**_PLAIN, **_TILED, filters=[35])
@family(**_PER_CHANNEL, **_TILED, filters=[35])
@family(**_PLAIN, **_DEEP, filters=[67])
@family(**_PER_CHANNEL, **_DEEP, filters=[67])
@family(**_PLAIN, **_ONE, filters=[6], groups=[3])
@family(**_COMPRESSED, **_ONE | {"shape": [(1, 3, 3, 275)]}, filters=[131])
def conv_2d(
    g: Builder,
    dtype: DType,
    weights: Weights,
    shape: Image,
    filters: Count,
    window: Window,
    stride: Window,
    dilation: Window,
    padding: Padding,
    activation: Activation,
    groups: Count = 1,
) -> Tensor:
    require(groups == 1 or weights != "hybrid", "with groups, TFLite needs weights='hybrid_per_channel'.")
    x = g.input(shape, dtype)
    return layers.conv(g, x, filters, window, stride, padding, dilation, activation, weights, groups)


@family(**_PLAIN, **_SLIDING, multiplier=[1, 2, 3])
@family(**_PER_CHANNEL, **_SLIDING, multiplier=[1, 2, 3])
@family(**_PLAIN, **_DILATED, multiplier=[1, 2])
@family(**_PER_CHANNEL, **_DILATED, multiplier=[1, 2])
@family(**_RUNTIME, **_BRIEF, multiplier=[1, 2])
@family(**_ONE, dtype=FLOAT, weights=["float16", "hybrid_per_channel"], multiplier=[1, 2])
@family(**_PLAIN, **_TILED, multiplier=[1])
@family(**_PER_CHANNEL, **_TILED, multiplier=[1])
@family(**_PLAIN, **_DEEP, multiplier=[1])
def depthwise_conv_2d(
    g: Builder,
    dtype: DType,
    weights: Weights,
    shape: Image,
    multiplier: Count,
    window: Window,
    stride: Window,
    dilation: Window,
    padding: Padding,
    activation: Activation,
) -> Tensor:
    require(weights != "hybrid", "TFLite's hybrid kernel needs weights='hybrid_per_channel'.")
    x = g.input(shape, dtype)
    return layers.depthwise_conv(g, x, multiplier, window, stride, padding, dilation, activation, weights)


_TRANSPOSED: Grid = {
    "shape": [(1, 4, 5, 3), (2, 3, 3, 17), (1, 6, 2, 8)],
    "filters": [2, 5, 16],
    "window": [(2, 2), (3, 3), (4, 3), (3, 5)],
    "stride": [(1, 1), (2, 2), (2, 1), (1, 2)],
    "padding": ["SAME", "VALID"],
    "activation": ACTIVATIONS,
    "bias": [True],
}
_UNBIASED: Grid = {key: values[:2] for key, values in _TRANSPOSED.items()} | {"activation": ["NONE"], "bias": [False]}


@family(**_TRANSPOSED, dtype=[DType.FLOAT32, DType.UINT8], weights=["constant"])
@family(**_TRANSPOSED, **_PER_CHANNEL)
@family(**_UNBIASED, dtype=[DType.FLOAT32, DType.UINT8], weights=["constant"])
@family(**{key: values[:1] for key, values in _TRANSPOSED.items()}, dtype=[DType.INT8], weights=["constant"])
@family(**_UNBIASED, **_PER_CHANNEL)
def transpose_conv(
    g: Builder,
    dtype: DType,
    weights: Literal["constant", "per_channel"],
    shape: Image,
    filters: Count,
    window: Window,
    stride: Window,
    padding: Padding,
    activation: Activation,
    bias: bool,
) -> Tensor:
    x = g.input(shape, dtype)
    return layers.transpose_conv(g, x, filters, window, stride, padding, activation, weights, bias)


@family(dtype=[DType.FLOAT32, DType.FLOAT16], shape=_SLIDING["shape"][:3], window=[(1, 1), (3, 3)], filters=[8])
@family(dtype=FLOAT, shape=[(1, 3, 3, 275)], window=[(1, 1)], filters=[275])
def densify(g: Builder, dtype: DType, shape: Image, filters: Count, window: Window) -> Tensor:
    """Sparse weights of this type for a float CONV_2D, which is the one use of DENSIFY that the delegate maps."""
    dense_shape = (filters, *window, shape[3])
    rows = g.draw(dense_shape, layers.around_zero(3 / math.sqrt(math.prod(dense_shape[1:])))).reshape(-1, shape[3])
    kept = g.draws.units(rows.shape) < 0.5
    sparse = g.given(rows[kept], dtype, name="weights")
    sparse.shape, sparse.sparsity = dense_shape, _compressed_rows(dense_shape, kept)
    weights = g.op("DENSIFY", sparse)
    weights = weights if dtype is DType.FLOAT32 else g.op("DEQUANTIZE", weights, dtype=DType.FLOAT32)
    x, bias = g.input(shape), g.input((filters,), name="bias", constant=True)
    output = (shape[0], *windowed(shape, window, (1, 1), "SAME"), filters)
    return g.op("CONV_2D", x, weights, bias, shape=output, **layers.window_options((1, 1), "SAME"))


def _compressed_rows(shape: Shape, kept: Array) -> object:
    last = fb.DimensionMetadataT(
        format=fb.DimensionType.SPARSE_CSR,
        arraySegmentsType=fb.SparseIndexVector.Int32Vector,
        arraySegments=fb.Int32VectorT([0, *kept.sum(1).cumsum().tolist()]),
        arrayIndicesType=fb.SparseIndexVector.Int32Vector,
        arrayIndices=fb.Int32VectorT(kept.nonzero()[1].tolist()),
    )
    dense = [fb.DimensionMetadataT(denseSize=size) for size in shape[:-1]]
    return fb.SparsityParametersT(traversalOrder=list(range(len(shape))), dimMetadata=[*dense, last])


_DENSE: Grid = {
    "shape": [(1, 16), (3, 7), (5, 33), (2, 3, 20), (1, 2, 3, 64)],
    "units": [4, 9, 16, 37],
    "activation": ACTIVATIONS,
    "bias": Each(BOTH),
    "keep_dims": BOTH,
    "shuffled": BOTH,
}
_DENSE_BRIEF: Grid = {**_DENSE, "shape": [(3, 7), (2, 3, 20)], "units": [9, 16], "bias": [True]}
_DENSE_ONE: Grid = {"activation": ["NONE"], "bias": [True], "keep_dims": [False]}


@family(**_PLAIN, **_DENSE)
@family(**_RUNTIME, **_DENSE_BRIEF)
@family(**_COMPRESSED, **_DENSE_BRIEF)
@family(**_PLAIN, **_DENSE_ONE, shape=[(1, 1031), (35, 130)], units=[67])
@family(**_PER_CHANNEL, **_DENSE_ONE, shape=[(3, 7), (5, 33)], units=[9])
@family(**_COMPRESSED, **_DENSE_ONE, shape=[(1, 1031)], units=[275])
def fully_connected(
    g: Builder,
    dtype: DType,
    weights: Weights,
    shape: Sizes,
    units: Count,
    activation: Activation,
    bias: bool,
    keep_dims: bool,
) -> Tensor:
    return layers.fully_connected(g, g.input(shape, dtype), units, activation, weights, bias, keep_dims)


_PRODUCTS: Grid = {"dtype": [DType.FLOAT32, DType.INT8], "adj_x": BOTH, "adj_y": BOTH, "constant": BOTH}


@family(**_PRODUCTS, batch=[(), (3,), (2, 3)], sizes=[(4, 5, 3), (1, 17, 9), (7, 8, 16), (5, 33, 1)], shuffled=BOTH)
@family(**_PRODUCTS | {"adj_x": [False], "constant": [False]}, batch=[(2,)], sizes=[(35, 130, 67)])
def batch_matmul(
    g: Builder, dtype: DType, batch: Shape, sizes: tuple[Count, Count, Count], adj_x: bool, adj_y: bool, constant: bool
) -> Tensor:
    """`sizes` are the rows, the terms of each sum and the columns."""
    require(len(batch) <= 3, "batch has at most three axes.")
    rows, terms, columns = sizes
    a = g.input((*batch, *((terms, rows) if adj_x else (rows, terms))), dtype)
    span = layers.around_zero(1.5 / math.sqrt(terms))
    b = g.input((*batch, *((columns, terms) if adj_y else (terms, columns))), dtype, span, constant=constant)
    return g.op("BATCH_MATMUL", a, b, shape=(*batch, rows, columns), span=(-5, 5), adj_x=adj_x, adj_y=adj_y)
