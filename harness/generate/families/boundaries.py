"""Each operator with each of its sizes past the powers of two at which hardware tiles, counts or overflows."""

import math
from collections.abc import Iterator

from harness.generate.builder import FLOAT_AND_QUANTIZED, QUANTIZED
from harness.generate.registry import Row, listed_family
from harness.generate.shapes import with_size
from harness.generate.sweep.graphs import operator_graph
from harness.generate.sweep.kinds import COMPARISONS
from harness.generate.sweep.table import TABLE
from harness.graph.model import DType, Shape
from harness.graph.operators import Trait, operator

# Each is odd, and so far past its power of two that losing the rest of a sum shows in 8 bits.
PAST_64K, PAST_16K, PAST_4K, PAST_1K, PAST_256, PAST_64 = 70_001, 17_501, 4501, 1101, 275, 69
_LENGTHS = (PAST_64K, PAST_16K, PAST_4K, PAST_1K)
# Where nothing is added up along the axis, a few elements past the power of two show a fault.
_JUST_PAST = (65_543, 16_411, 4099, 1031)
_MOST_ELEMENTS = 71_000
_ON_LONG_SIGNALS = ("ADD", "AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D")
# TFLite's optimized float DEPTHWISE_CONV_2D does not return on over 4,832 channels.
_MOST_CHANNELS = {"DEPTHWISE_CONV_2D": PAST_4K, "LOCAL_RESPONSE_NORMALIZATION": PAST_1K}
_MIRRORED = ("ARG_MIN", "MINIMUM", "REDUCE_MIN")
_DIVIDING = ("BATCH_TO_SPACE_ND", "DEPTH_TO_SPACE", "SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH", "SPLIT")


def _at_least(shape: Shape, least: Shape) -> Shape:
    """Rounds each size up to a multiple of the least one."""
    return tuple(-(-size // unit) * unit for size, unit in zip(shape, least, strict=True))


def _long(least: Shape, axis: int, most: int) -> Shape:
    """The least shape, with one axis as long as this number of elements allows."""
    others = math.prod(with_size(least, axis))
    lengths = _LENGTHS if least[axis] > 1 else _JUST_PAST
    return with_size(least, axis, next(length for length in lengths if length * others <= most))


def _shapes(op: str, dtype: DType) -> Iterator[Row]:
    """One long axis at a time, and then two."""
    least, settings, traits = TABLE[op].least, TABLE[op].settings, operator(op).traits
    last = len(least) - 1
    if traits & Trait.RECURRENT:
        # Steps cannot run side by side, so a longer sequence takes too long.
        for axis in range(last + 1):
            yield {"shape": with_size(least, axis, PAST_256 if 0 < axis < last else PAST_4K)}
        return
    # Models seldom apply these to images, and each element takes eight bytes to push.
    rare = dtype is DType.INT32 or (op in COMPARISONS and dtype.is_float)
    for axis in [last] if dtype is DType.INT32 and (op in COMPARISONS or traits & Trait.MOVES) else range(last + 1):
        if axis == last:
            shape = _long(least, axis, _MOST_CHANNELS.get(op, _MOST_ELEMENTS))
        elif last == 3 and (axis, dtype) in ((1, DType.UINT8), (2, DType.INT8)) and math.prod(least) == 1:
            # Bytes are cheap to push, so one 8-bit type has the longest height, and the other the longest width.
            shape = _long(least, axis, _MOST_ELEMENTS)
        elif rare or (axis == 0 and last == 3):
            shape = _long(least, axis, PAST_4K * math.prod(least))
        else:
            shape = _long(least, axis, _MOST_ELEMENTS // 2)
        yield {"shape": _at_least(shape, least) if op in _DIVIDING else shape}
    if op in _ON_LONG_SIGNALS:
        yield from ({"shape": with_size((1, 1, 1, 1), axis, _JUST_PAST[0])} for axis in (1, 2))
    if TABLE[op].ranks == (4,):
        yield {"shape": _at_least((1, 259, 263, 1) if math.prod(least) == 1 else (1, 131, 259, 2), least)}
    elif last == 3 and settings and dtype is not DType.INT32 and op not in COMPARISONS:
        yield {"shape": _at_least((2, 67, PAST_64, 1), least)}
    if "axis" in settings and op not in ("SQUEEZE", "EXPAND_DIMS", "UNPACK", "EMBEDDING_LOOKUP", "FULLY_CONNECTED"):
        # The operator's axis is long with another after it, and then short with a long one after it.
        yield {"shape": (PAST_4K + 1, 2), "axis": 0}
        yield {"shape": (1, 2, PAST_4K), "axis": 1}


def _windows(*more: Row) -> list[Row]:
    """Kernels or windows, and strides."""
    return [
        *({"shape": (1, taps + 4, taps + 6, 3), "window": (taps, taps)} for taps in (4, 6, 7, 8, 9, 11, 17)),
        {"shape": (1, 19, 17, 5), "window": (7, 7), "stride": (2, 2), "padding": "VALID"},
        {"shape": (1, 37, 39, 2), "window": (35, 35), "padding": "VALID"},
        {"shape": (1, PAST_256 + 3, 2, 2), "window": (PAST_256, 1), "padding": "VALID"},
        {"shape": (1, 2, PAST_256 + 3, 2), "window": (1, PAST_256), "padding": "VALID"},
        *(
            {"shape": (1, 2 * step + 3, 3 * step + 1, 3), "window": (3, 3), "stride": (step, step)}
            for step in (3, 4, 9)
        ),
        {"shape": (1, 34, 51, 2), "window": (17, 17), "stride": (17, 17), "padding": "VALID"},
        {"shape": (1, 3 * PAST_256, 2, 2), "window": (2, 2), "stride": (PAST_256, 1)},
        {"shape": (1, 2, 3 * PAST_256, 2), "window": (2, 2), "stride": (1, PAST_256)},
        *more,
    ]


_CONVOLUTIONS = _windows(
    *({"shape": (1, 2 * rate + 3, 2 * rate + 5, 3), "dilation": (rate, rate)} for rate in (4, 9, 33)),
    {"shape": (1, 2 * PAST_256 + 3, 3, 2), "dilation": (PAST_256, 1)},
    {"shape": (1, 3, 2 * PAST_256 + 3, 2), "dilation": (1, PAST_256)},
    {"shape": (1, 1, PAST_4K + 3, 2), "window": (1, PAST_4K), "padding": "VALID"},
    {"shape": (1, 3, 3, PAST_4K)},
    {"shape": (PAST_64, 5, 4, 3)},
    {"shape": (3, 4, 5, PAST_256), "stride": (2, 2)},
    {"shape": (1, 3, PAST_1K, 2), "stride": (2, 2)},
    {"shape": (1, 9, 10, PAST_64), "window": (5, 5), "dilation": (2, 2)},
    {"shape": (1, 67, PAST_64, 2), "window": (5, 5)},
    {"shape": (1, 3, 4, PAST_64), "window": (7, 7)},
)
_POOLS = _windows(
    {"shape": (1, 5, 6, 3), "window": (1, 1), "stride": (2, 2)},
    {"shape": (1, 3, 3, PAST_4K), "window": (3, 3), "stride": (2, 2)},
    {"shape": (1, 67, 69, 3), "window": (67, 69), "padding": "VALID"},
    {"shape": (1, 263, 267, 1), "window": (263, 267), "padding": "VALID"},
)
_RESIZES: list[Row] = [
    *({"shape": (1, 3, 4, 3), "size": (3 * ratio, 4 * ratio)} for ratio in (4, 8, 32)),
    *(
        {"shape": (1, 3, 4, 3), "size": (3 * ratio, 4 * ratio), "sampling": "half_pixel_centers"}
        for ratio in (3, 5, 17)
    ),
    *({"shape": (1, 3 * ratio, 4 * ratio, 2), "size": (3, 4)} for ratio in (2, 4, 32)),
    {"shape": (1, 5, 5, 3), "size": (33, 33), "sampling": "align_corners"},
    {"shape": (1, 1, 1, 5), "size": (PAST_64, PAST_64)},
    {"shape": (1, 5, 6, 3), "size": (5, 6)},
    {"shape": (1, 2, 3, PAST_256)},
]
_REDUCTIONS: list[Row] = [
    {"shape": (1, 263, 267, 1), "axes": (1, 2)},
    {"shape": (1, 67, 69, 3), "axes": (1, 2)},
    {"shape": (1, 2, 3, PAST_4K), "axes": (1, 2)},
]
_PADS: list[Row] = [
    *({"shape": (1, margin + 1, margin + 2, 2), "margin": margin} for margin in (5, 17)),
    *({"shape": with_size((1, 2, 2, 2), axis, PAST_1K + 1), "axis": axis, "margin": PAST_1K} for axis in (1, 2, 3)),
]
_OPERAND_COUNTS: list[Row] = [
    {"shape": (2, 3, 4), "count": count, "axis": axis} for count, axis in ((9, 1), (17, 2), (PAST_256, 0))
]
_SPLITS: list[Row] = [
    {"shape": with_size((2, 3, 4), axis, 2 * count), "count": count, "axis": axis}
    for count, axis in ((9, 1), (17, 2), (PAST_256, 0))
]
_BROADCASTS: list[Row] = [
    {"shape": (1, 2, 3, PAST_4K), "other": (PAST_4K,)},
    {"shape": (1, PAST_64, PAST_64, 3), "other": (1, PAST_64, PAST_64, 1)},
]
_BLOCKS = (4, 8, 17)
_CELLS: list[Row] = [{"shape": (2, 3), "filters": PAST_256}]
_SEQUENCES: list[Row] = [{"shape": (2, 2, 3), "filters": PAST_256}]

# The sizes that are not those of the first operand.
_SETTINGS: dict[str, list[Row]] = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), _POOLS),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _RESIZES),
    **dict.fromkeys(("MEAN", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"), _REDUCTIONS),
    **dict.fromkeys(("MIRROR_PAD", "PAD", "PADV2"), _PADS),
    **dict.fromkeys(("CONCATENATION", "PACK"), _OPERAND_COUNTS),
    **dict.fromkeys(("SPLIT", "SPLIT_V"), _SPLITS),
    **dict.fromkeys(("ADD", "DIV", "MAXIMUM", "MINIMUM", "MUL", "PRELU", "SUB"), _BROADCASTS),
    **dict.fromkeys(("LSTM", "RNN", "SVDF"), _CELLS),
    **{op: _SEQUENCES for op in TABLE if "SEQUENCE" in op},
    "BATCH_MATMUL": [
        {"shape": (1, 2, 3), "filters": PAST_16K},
        {"shape": (3, 17, 2, 3)},
        {"shape": (1, PAST_256, PAST_256), "filters": PAST_256},
    ],
    "BATCH_TO_SPACE_ND": [{"shape": (block * block, 2, 3, 2), "block": block} for block in _BLOCKS],
    "CONV_2D": [
        *_CONVOLUTIONS,
        {"shape": (1, 3, 3, 2), "filters": PAST_4K},
        {"shape": (5, 3, 3, 2), "filters": PAST_256},
        {"shape": (1, 1, 2, PAST_1K), "filters": PAST_1K, "window": (1, 1)},
    ],
    "DEPTHWISE_CONV_2D": [*_CONVOLUTIONS, *({"shape": (1, 4, 5, 3), "filters": n} for n in (4, 8, PAST_256))],
    "DEPTH_TO_SPACE": [{"shape": (1, 2, 3, 2 * block * block), "block": block} for block in _BLOCKS],
    "EMBEDDING_LOOKUP": [{"shape": (PAST_64K, 1)}, {"shape": (9, 1), "count": PAST_16K}],
    "FULLY_CONNECTED": [
        {"shape": (1, 3), "filters": PAST_64K},
        {"shape": (PAST_256, PAST_256), "filters": PAST_256},
    ],
    "GATHER": [{"shape": (PAST_64K, 1), "axis": 0}, {"shape": (9, 2), "axis": 0, "count": PAST_16K}],
    "LOCAL_RESPONSE_NORMALIZATION": [{"shape": (1, 2, 2, PAST_256), "margin": PAST_64}],
    "SLICE": [{"shape": (PAST_64K,), "margin": 66_001}],
    "SOFTMAX": [{"shape": (1, PAST_256, PAST_256)}],
    "SPACE_TO_BATCH_ND": [{"shape": (1, 2 * block, 3 * block, 2), "block": block} for block in _BLOCKS],
    "SPACE_TO_DEPTH": [{"shape": (1, 2 * block, 3 * block, 2), "block": block} for block in _BLOCKS],
    "STRIDED_SLICE": [
        {"shape": (PAST_64K,), "margin": 66_001},
        *({"shape": (1, 3 * step, 2, 2), "step": step} for step in (5, PAST_256)),
        {"shape": (1, 1, 2, 3 * PAST_256), "step": PAST_256},
    ],
    "TILE": [{"shape": (2, 3), "axis": axis, "count": PAST_4K} for axis in (0, 1)],
    "TOPK_V2": [{"shape": (2, PAST_256), "count": PAST_64}, {"shape": (1, PAST_16K), "count": PAST_4K}],
    "TRANSPOSE": [{"shape": (259, 263)}],
    "TRANSPOSE_CONV": [
        *({"shape": (1, 4, 5, 3), "window": (taps, taps)} for taps in (5, 7, 9)),
        *({"shape": (1, 3, 4, 2), "window": (2 * step, 2 * step), "stride": (step, step)} for step in (3, 4, 8, 17)),
        {"shape": (1, 3, 2, 2), "window": (PAST_256, 1), "stride": (PAST_64, 1), "padding": "VALID"},
        {"shape": (1, 2, 3, 2), "window": (1, PAST_256), "stride": (1, PAST_64), "padding": "VALID"},
        {"shape": (1, 2, 2, 2), "filters": PAST_4K},
        {"shape": (1, 2, 2, PAST_256), "filters": PAST_256},
    ],
    "UNPACK": [{"shape": (2, count, 3), "axis": 1} for count in (9, 17, PAST_256)],
}


# Results of over 2**20 elements. All but the last three come from small inputs, which are cheap to push.
_MEGAPIXEL = (1, 1031, 1031, 1)
_LARGEST: list[Row] = [
    {"op": "ADD", "dtype": DType.FLOAT32, "shape": (1, 1031, 1, 1), "other": (1, 1, 1031, 1)},
    {"op": "ADD", "dtype": DType.INT8, "shape": (1, 1031, 1, 1), "other": (1, 1, 1, 1031)},
    {"op": "MUL", "dtype": DType.UINT8, "shape": (1, 1031, 1, 1), "other": (1, 1, 1031, 1)},
    {"op": "CONV_2D", "dtype": DType.UINT8, "shape": (1, 131, 131, 2), "window": (1, 1), "filters": 64},
    {"op": "RESIZE_BILINEAR", "dtype": DType.UINT8, "shape": (1, 33, 33, 1), "size": (1056, 1056)},
    {"op": "RESIZE_NEAREST_NEIGHBOR", "dtype": DType.INT8, "shape": (1, 33, 33, 1), "size": (1056, 1056)},
    {"op": "CONV_2D", "dtype": DType.INT8, "shape": _MEGAPIXEL, "window": (2, 2), "stride": (2, 2), "filters": 1},
    {"op": "MAX_POOL_2D", "dtype": DType.UINT8, "shape": _MEGAPIXEL, "stride": (2, 2)},
    {"op": "RELU", "dtype": DType.UINT8, "shape": _MEGAPIXEL},
]


def _types(op: str) -> list[DType]:
    """Operators that are one kernel in most drivers take turns with the types other than float32."""
    dtypes = list(TABLE[op].dtypes)
    if op in COMPARISONS:
        return [dtypes[0], dtypes[1 + COMPARISONS.index(op) % (len(dtypes) - 1)]]
    return [dtype for dtype in dtypes if dtype is not DType.UINT8 or op not in _MIRRORED]


def rows() -> Iterator[Row]:
    yield from _LARGEST
    for op in TABLE:
        for dtype in _types(op):
            for row in (*_shapes(op, dtype), *_SETTINGS.get(op, ())):
                if op == "QUANTIZE" and dtype is DType.FLOAT32:
                    yield from ({"op": op, "dtype": dtype, "to": to, **row} for to in QUANTIZED)
                else:
                    yield {"op": op, "dtype": dtype, **row}
    for dtype in FLOAT_AND_QUANTIZED:
        # Weights past 2**22 floats, or 2**23 bytes.
        yield {"op": "FULLY_CONNECTED", "dtype": dtype, "shape": (1, 4099), "filters": 1031 if dtype.is_float else 2053}
        # Android's int8 kernel takes time in the square of the filters: 16 s for 70,001 under qemu.
        filters = PAST_16K if dtype is DType.INT8 else PAST_64K
        yield {"op": "CONV_2D", "dtype": dtype, "shape": (1, 1, 1, 3), "filters": filters}


listed_family("boundary", rows)(operator_graph)
