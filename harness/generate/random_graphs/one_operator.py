"""Version 2's smallest graphs: one operator with drawn sizes, values or neighbours."""

import math
from typing import Any

from harness.errors import InputError
from harness.generate.builder import QUANTIZED
from harness.generate.random_graphs.partial_graph import PartialGraph, StepRejected, need
from harness.generate.shapes import with_size
from harness.generate.sweep import kinds
from harness.generate.sweep.graphs import operator_graph
from harness.generate.sweep.table import TABLE, small_shape
from harness.graph.model import DType, Tensor

Parameters = dict[str, Any]

# Drawn more often, and as the next operator.
_COMMON = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED LOGISTIC MAX_POOL_2D MUL PAD RESHAPE
    RESIZE_BILINEAR SOFTMAX TRANSPOSE TRANSPOSE_CONV
""".split()
# Named here, so that a new row in the table does not change what labels mean.
_ALL = """
    ABS ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BIDIRECTIONAL_SEQUENCE_LSTM CAST
    CONCATENATION CONV_2D COS DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV ELU EMBEDDING_LOOKUP EQUAL EXP EXPAND_DIMS
    FLOOR FULLY_CONNECTED GATHER GREATER GREATER_EQUAL HARD_SWISH L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL
    LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX LSTM MAXIMUM MAX_POOL_2D
    MEAN MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD PADV2 POW PRELU QUANTIZE REDUCE_ANY REDUCE_MAX REDUCE_MIN
    REDUCE_PROD RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RNN RSQRT SELECT SIN
    SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM
    SVDF TANH TILE TOPK_V2 TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN UNPACK
""".split()
_OPERATORS = [*_ALL, *_COMMON, *_COMMON]
_MOST_ELEMENTS = 100_000
_LONGEST_SETTING = 300
_LEAST_ELEMENTS = 32
_PAIRS = ("window", "stride", "dilation", "size")
_NUMBERS = ("filters", "count", "block", "margin", "step")


def generate_around_operator(s: PartialGraph, dtype: DType, nodes: int) -> list[Tensor]:
    """Adds exactly this many nodes, and returns the graph's outputs."""
    left_out = () if nodes == 1 else (*kinds.RECURRENT, *kinds.STEP_FUNCTIONS)
    candidates = [op for op in _OPERATORS if dtype in TABLE[op].dtypes and op not in left_out]
    while True:
        op = s.draws.choice(candidates)
        # The operator is kept for many attempts, or those with strict rules for their sizes would be rare.
        for _ in range(20):
            with s.attempt():
                parameters = _alone(s, op, dtype) if nodes == 1 else _with_neighbours(s, op, dtype, nodes - 1)
                try:
                    return operator_graph(s.g, op, dtype, **parameters)
                except InputError:
                    raise StepRejected from None


def _alone(s: PartialGraph, op: str, dtype: DType) -> Parameters:
    if s.chance(0.3):
        shape = small_shape(op)
        values = s.draws.choice(kinds.kinds_of_values(op, dtype))
        # Android's own kernel gets this wrong, and no cause line can name values.
        need((op, values) != ("ADD", "overflowing"))
        return {"shape": with_size(shape, 0, shape[0] * s.between(1, 3)), "values": values}
    return _sized(s, op, _MOST_ELEMENTS)


def _with_neighbours(s: PartialGraph, op: str, dtype: DType, others: int) -> Parameters:
    if s.chance(0.3):
        return _sized(s, op, _MOST_ELEMENTS // 10) | {"readers": others, "tap": s.chance(0.5)}
    parameters: Parameters = {"shape": small_shape(op), "tap": s.chance(0.4)}
    parameters["repeat"] = op in kinds.REPEATING and s.chance(0.5)
    if s.chance(0.4):
        parameters["first"] = "QUANTIZE" if dtype in QUANTIZED else "DEQUANTIZE"
        others -= 1
    if others and not kinds.changes_type(op, dtype) and s.chance(0.7):
        twice = op not in ("TOPK_V2", "REDUCE_PROD") and not parameters["repeat"] and s.chance(0.4)
        parameters["then"] = op if twice else s.draws.choice(_COMMON)
        others -= 1
    if others and s.chance(0.4):
        parameters["reread"] = True
        others -= 1
    return parameters | {"readers": others}


def _sized(s: PartialGraph, op: str, most: int) -> Parameters:
    """A shape and settings of which one or two are near a power of two, and the others small."""
    entry = TABLE[op]
    rank = entry.ranks[-1] if s.chance(0.5) else s.draws.choice(entry.ranks)
    names = [f"shape{axis}" for axis in range(rank)]
    names += [f"{key}{axis}" for key in _PAIRS if key in entry.settings for axis in (0, 1)]
    names += [key for key in _NUMBERS if key in entry.settings and (op, key) != ("SLICE", "step")]
    sizes, large = {}, s.between(1, 2)
    for position, name in enumerate(s.draws.shuffled(names)):
        any_length = name.startswith("shape") or name == "filters"
        limit = (
            most if any_length and op not in (*kinds.RECURRENT, "LOCAL_RESPONSE_NORMALIZATION") else _LONGEST_SETTING
        )
        limit = min(math.isqrt(most), 20) if name == "block" else min(limit, most)
        sizes[name] = _near_power_of_two(s, limit) if position < large else s.between(1, min(limit, 4))
        most = max(most // sizes[name] ** (2 if name == "block" else 1), 1)
    shape = [sizes[f"shape{axis}"] for axis in range(rank)]
    parameters: Parameters = {key: sizes[key] for key in _NUMBERS if key in sizes}
    parameters |= {key: (sizes[f"{key}0"], sizes[f"{key}1"]) for key in _PAIRS if f"{key}0" in sizes}
    if "axis" in entry.settings and op != "EMBEDDING_LOOKUP":
        # Android's own uint8 kernel is wrong where FULLY_CONNECTED makes one row of several batches.
        parameters["axis"] = s.between(int(op == "FULLY_CONNECTED"), rank - 1 - (op == "UNPACK"))
    _fit_together(s, op, shape, parameters)
    need(_LEAST_ELEMENTS <= math.prod(shape) <= 2 * _MOST_ELEMENTS)
    return parameters | {"shape": tuple(shape)}


def _near_power_of_two(s: PartialGraph, limit: int) -> int:
    need(limit >= 9)
    power = 1 << s.between(3, (limit * 8 // 9).bit_length() - 1)
    return power + s.draws.choice((-1, 0, 1, s.between(1, power // 8)))


def _fit_together(s: PartialGraph, op: str, shape: list[int], parameters: Parameters) -> None:
    """Enlarges the shape where the settings need it, and draws the settings that depend on it."""
    settings, axis = TABLE[op].settings, parameters.get("axis", -1)
    if TABLE[op].least[-1] == 2:
        # Along an axis of one element, a softmax or a search always has the same result.
        shape[axis] = max(shape[axis], 2)
    if "window" in settings:
        _fit_window(s, op, shape, parameters)
    if "size" in settings:
        # At other ratios, correct kernels disagree on which source is nearest.
        ratios = [1 << (ratio.bit_length() - 1) for ratio in parameters["size"]]
        parameters["size"] = (shape[1] * ratios[0], shape[2] * ratios[1])
        parameters["sampling"] = s.draws.choice(("plain", "half_pixel_centers"))
    if "block" in settings:
        block = parameters["block"] = max(parameters["block"], 2)
        factors = {"BATCH_TO_SPACE_ND": (block * block, 1, 1, 1), "DEPTH_TO_SPACE": (1, 1, 1, block * block)}
        shape[:] = [size * factor for size, factor in zip(shape, factors.get(op, (1, block, block, 1)), strict=True)]
    if "other" in settings:
        kept = shape[s.between(0, len(shape) - 1) :]
        parameters["other"] = tuple(size if s.chance(0.7) else 1 for size in kept)
    if op == "TRANSPOSE":
        parameters["axes"] = tuple(s.draws.shuffled(range(len(shape))))
    elif op in ("CONCATENATION", "PACK"):
        parameters["count"] = max(parameters["count"], 2)
    elif op in ("SPLIT", "SPLIT_V", "TOPK_V2"):
        shape[axis] *= parameters["count"]
    elif op in ("MIRROR_PAD", "SLICE", "STRIDED_SLICE"):
        shape[axis] = shape[axis] * parameters.get("step", 1) + parameters["margin"]
    elif op == "SQUEEZE":
        shape[axis] = 1
    elif op == "UNPACK":
        need(shape[axis] <= _LONGEST_SETTING)


def _fit_window(s: PartialGraph, op: str, shape: list[int], parameters: Parameters) -> None:
    """The drawn height and width become those of the output, or for TRANSPOSE_CONV of the input."""
    window, stride, dilation = parameters["window"], parameters["stride"], parameters.get("dilation", (1, 1))
    # TFLite's optimized float kernel does not return where there are many more channels.
    need(op != "DEPTHWISE_CONV_2D" or shape[3] * parameters["filters"] <= 4500)
    parameters["padding"] = s.draws.choice(("SAME", "VALID"))
    if op == "TRANSPOSE_CONV":
        parameters["window"] = (max(window[0], stride[0]), max(window[1], stride[1]))
        return
    for axis in (0, 1):
        shape[axis + 1] = (shape[axis + 1] - 1) * stride[axis] + (window[axis] - 1) * dilation[axis] + 1
    if parameters["padding"] == "SAME":
        need(math.prod(shape) * math.prod(window) * parameters.get("filters", 1) <= 20 * _MOST_ELEMENTS)
        need(math.prod(shape) * parameters.get("filters", 1) <= 2 * _MOST_ELEMENTS)
