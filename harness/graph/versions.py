"""The lowest operator version that fits a node, as TFLite's converter assigns it (`op_version.cc`).

A runtime refuses a version that it does not know, and the NNAPI delegate declines by version too.
"""

from collections.abc import Callable

from harness.graph.model import DType, Node

F16, F32, F64, BF16 = DType.FLOAT16, DType.FLOAT32, DType.FLOAT64, DType.BFLOAT16
I2, I4, I8, I16, I32, I64 = DType.INT2, DType.INT4, DType.INT8, DType.INT16, DType.INT32, DType.INT64
U4, U8, U16, U32 = DType.UINT4, DType.UINT8, DType.UINT16, DType.UINT32
BOOL, STRING = DType.BOOL, DType.STRING

VersionRule = tuple[int, Callable[[Node], object]]
"""A version, and whether a node needs it."""


def lowest_version(node: Node) -> int:
    for version, applies in _RULES.get(node.op, ()):
        if applies(node):
            return version
    return 1


def _type(node: Node, index: int = 0) -> DType | None:
    tensor = node.input(index)
    return tensor.dtype if tensor else None


def _output_type(node: Node, index: int = 0) -> DType | None:
    return node.outputs[index].dtype if index < len(node.outputs) else None


def _shape(node: Node, index: int = 0) -> tuple[int, ...]:
    tensor = node.input(index)
    return tensor.shape if tensor else ()


def _scales(node: Node, index: int = 0) -> tuple[float, ...]:
    """Of an input, or of the output for -1."""
    tensor = next(iter(node.outputs if index < 0 else node.inputs[index:]), None)
    return tensor.quantization.scales if tensor and tensor.quantization else ()


def _types(versions: dict[DType, int], index: int = 0, float8: int = 0) -> list[VersionRule]:
    if float8:
        versions = versions | {DType.FLOAT8_E4M3FN: float8, DType.FLOAT8_E5M2: float8}
    return [(version, _has_type(dtype, index)) for dtype, version in versions.items()]


def _has_type(dtype: DType, index: int) -> Callable[[Node], bool]:
    return lambda node: _type(node, index) is dtype


def _either_end(*dtypes: DType) -> Callable[[Node], bool]:
    return lambda node: _type(node) in dtypes or _output_type(node) in dtypes


def _option(*names: str) -> Callable[[Node], bool]:
    return lambda node: any(node.options.get(name) for name in names)


def _rank_above(rank: int) -> Callable[[Node], bool]:
    return lambda node: len(_shape(node)) > rank


def _mix(data: DType, weights: DType, index: int = 1, option: str = "") -> Callable[[Node], object]:
    return lambda node: (
        (_type(node), _type(node, index)) == (data, weights) and (not option or node.options.get(option))
    )


def _hybrid(index: int, plain: int, asymmetric: int) -> list[VersionRule]:
    return [(asymmetric, _mix(F32, I8, index, "asymmetric_quantize_inputs")), (plain, _mix(F32, I8, index))]


def _hybrid_per_channel(node: Node) -> bool:
    return (_type(node), _type(node, 1)) == (F32, I8) and len(_scales(node, 1)) > 1


def _broadcasts_above_rank_4(node: Node) -> bool:
    return _shape(node) != _shape(node, 1) and max(len(_shape(node)), len(_shape(node, 1))) > 4


def _is_plain_int16(node: Node) -> bool:
    return _type(node) is I16 and not _scales(node)


def _is_general_int16(node: Node) -> bool:
    return _type(node) is I16 and not node.options.get("pot_scale_int16", True)


def _multiplier_reaches_one(node: Node) -> bool:
    a, b, product = _scales(node), _scales(node, 1), _scales(node, -1)
    return bool(a and b and product) and a[0] * b[0] >= product[0] > 0


def _is_dilated(node: Node) -> bool:
    return node.options.get("dilation_w_factor", 1) != 1 or node.options.get("dilation_h_factor", 1) != 1


_INT8 = _types({I8: 2})
_INT8_INT16 = _types({I8: 2, I16: 3})

# For each operator, the first rule that applies gives the version.
_SHARED_RULES: dict[str, list[VersionRule]] = {
    "DEPTH_TO_SPACE GREATER L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX SPACE_TO_DEPTH SQUARED_DIFFERENCE SUM": _INT8,
    "AVERAGE_POOL_2D GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD": _INT8_INT16,
    "REDUCE_MAX REDUCE_MIN RELU6 RSQRT TANH": _INT8_INT16,
    "EXP LOG REDUCE_PROD SQRT FLOOR_MOD": _types({I8: 2, I16: 2}),
    "ABS": [(4, _is_plain_int16), *_types({I32: 5, I16: 3, I8: 2, U8: 2})],
    "ADD": [(5, _is_plain_int16), (3, _is_general_int16), *_types({F16: 6, I64: 4, I8: 2})],
    "ARG_MAX ARG_MIN": _types({BOOL: 3, I8: 2}),
    "BATCH_MATMUL": [*_INT8_INT16, *_hybrid(1, 1, 4)],
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": [*_types({I16: 4}), (3, lambda n: len(_shape(n)) != 4), *_INT8],
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN RNN UNIDIRECTIONAL_SEQUENCE_RNN": _hybrid(1, 2, 3),
    "BROADCAST_TO": [*_types({I8: 3, I16: 3}, float8=4), (2, lambda n: True)],
    "CAST": [
        (9, _either_end(DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2)),
        (8, _either_end(I2, U4)),
        (7, _either_end(BF16)),
        *_types({I4: 6}),
        (5, _either_end(F64, F16)),
        (4, _either_end(U16)),
        (3, _either_end(I8)),
        (2, _either_end(U32)),
    ],
    "CONCATENATION": _types({F16: 6, I4: 5, U32: 4, I16: 3, I8: 2}, float8=7),
    "CONV_2D": [
        (8, _mix(I16, I8, option="quantized_bias_type")),
        (6, lambda n: _shape(n) and _shape(n)[3:] != _shape(n, 1)[3:]),
        (4, _mix(I16, I16)),
        (3, _mix(I8, I8)),
        (7, _mix(I8, I4)),
        (5, _hybrid_per_channel),
        (2, _mix(F32, I8)),
    ],
    "COS SIN": _types({F16: 2}),
    "DEPTHWISE_CONV_2D": [
        (5, _mix(I16, I16)),
        (6, _hybrid_per_channel),
        (4, _mix(F32, I8)),
        (3, _mix(I8, I8)),
        (7, _mix(I8, I4)),
        (2, _is_dilated),
    ],
    "DEQUANTIZE": [
        (5, lambda n: _type(n) is I8 and len(_scales(n)) > 1),
        *_types({U4: 8, I2: 7, I4: 6, I16: 3, F16: 3, I8: 2}, float8=9),
    ],
    "DIV": [(2, _broadcasts_above_rank_4)],
    "DYNAMIC_UPDATE_SLICE": [*_types({BF16: 6, I4: 5, I16: 4, F16: 3}), *_types({I64: 2}, 2)],
    "EMBEDDING_LOOKUP": [(4, lambda n: len(_scales(n, 1)) > 1), *_types({I4: 4, I2: 5}, 1)],
    "EQUAL": _types({I16: 5, STRING: 3, I8: 2}),
    "FAKE_QUANT": [(2, _option("narrow_range"))],
    "FILL": _types({F16: 4, I8: 3, I16: 3, BOOL: 2, STRING: 2}, 1, float8=5),
    "FLOOR_DIV": _types({I16: 3, I8: 3, F32: 2}),
    "FULLY_CONNECTED": [
        *_types({I2: 14}, 1),
        (13, _mix(I16, I4)),
        (12, _hybrid_per_channel),
        (11, _mix(I16, I8, option="quantized_bias_type")),
        (8, lambda n: any(tensor.sparsity for tensor in n.operands[1:2])),
        (7, _mix(I16, I16)),
        (6, lambda n: len(n.inputs) == 2),
        (5, _option("keep_num_dims")),
        (4, _mix(I8, I8)),
        (10, _mix(I8, I4)),
        *_hybrid(1, 3, 9),
        (2, lambda n: n.options.get("weights_format") == "SHUFFLED4x16INT8"),
    ],
    "GATHER": [
        *_types({I4: 7}, float8=8),
        *_types({I16: 6}, 1),
        (5, _option("batch_dims")),
        *_types({I16: 4, BOOL: 3, I8: 2}),
    ],
    "GATHER_ND": [*_types({BOOL: 5}, float8=6), *_types({I16: 4}, 1), *_types({I16: 3, STRING: 2})],
    "GELU": _types({F16: 3, I8: 2, U8: 2}),
    "LEAKY_RELU": _types({I16: 2}),
    # The converter gives int16 LSTMs version 5, which no runtime registers. The same kernel runs them as version 1.
    "LSTM": [(2, lambda n: n.options.get("kernel_type") == "BASIC"), *_hybrid(2, 3, 4)],
    "MAXIMUM MINIMUM": [*_types({I16: 4}), (3, _broadcasts_above_rank_4), *_INT8],
    "MUL": [
        (7, _is_plain_int16),
        *_types({F16: 8, U32: 7, DType.COMPLEX64: 6, I64: 5, I16: 4}),
        (3, _multiplier_reaches_one),
        *_INT8,
    ],
    "NOT_EQUAL": _types({I16: 4, STRING: 3, I8: 2}),
    "PACK": _types({I8: 2, I16: 3, U32: 4}, float8=5),
    "PAD PADV2": [*_types({BOOL: 5}, float8=6), (4, _rank_above(4)), *_INT8_INT16],
    "QUANTIZE": [
        (5, _either_end(U4)),
        (4, _either_end(I4)),
        (3, lambda n: len(_scales(n, -1)) > 1),
        (2, lambda n: _output_type(n) is I16),
    ],
    "RANGE": _types({I64: 2}),
    "RELU": _types({I16: 3, I8: 2, U8: 2}),
    "RESIZE_BILINEAR": [*_types({I16: 4}), (3, _option("half_pixel_centers")), *_INT8],
    "RESIZE_NEAREST_NEIGHBOR": [*_types({I16: 4}), (3, _option("half_pixel_centers", "align_corners")), *_INT8],
    "REVERSE_V2": _types({I8: 3, BOOL: 2}, float8=4),
    "SELECT": [(3, lambda n: any(len(tensor.shape) == 5 for tensor in n.operands))],
    "SIGN": _types({I32: 2}),
    "SLICE": [*_types({F16: 8, I4: 7, U32: 6}), (5, _rank_above(4)), *_types({I16: 4, STRING: 3, I8: 2})],
    "SOFTMAX": _types({F16: 4, I16: 3, I8: 2}),
    "SPARSE_TO_DENSE": _types({I8: 3, U8: 3, I64: 2}, 2),
    "SPLIT": _types({I16: 4, I32: 3, I8: 2}, 1, float8=5),
    "SPLIT_V": _types({I8: 2}, float8=3),
    "SQUEEZE": _types({STRING: 2}),
    "STRIDED_SLICE": [
        (8, _option("offset")),
        *_types({U32: 7}),
        (6, _option("ellipsis_mask", "new_axis_mask")),
        *_types({STRING: 5}),
        (4, _rank_above(4)),
        *_types({BOOL: 3, I8: 2}),
    ],
    "SUB": [(5, _is_general_int16), *_types({I64: 4}), (3, _broadcasts_above_rank_4), *_INT8],
    "SVDF": [*_types({I8: 3}), *_hybrid(1, 2, 4)],
    "TILE": _types({I8: 3, STRING: 2}),
    "TOPK_V2": [(3, lambda n: I16 in (_type(n), _type(n, 1), _output_type(n, 1))), *_INT8],
    "TRANSPOSE": [
        *_types({F16: 9, BF16: 8}),
        (8, _rank_above(6)),
        *_types({I4: 7}),
        (6, _rank_above(5)),
        *_types({I16: 5}),
        (4, _rank_above(4)),
        *_types({BOOL: 3, I8: 2}),
    ],
    "TRANSPOSE_CONV": [
        (4, lambda n: n.options.get("fused_activation_function", "NONE") != "NONE"),
        (3, lambda n: _type(n, 3)),
        *_types({I8: 2}, 1),
    ],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [
        (4, _option("diagonal_recurrent_tensors")),
        *_hybrid(2, 2, 3),
    ],
    "UNPACK": _types({I8: 2, U8: 2, BOOL: 3, I16: 4, F16: 5, BF16: 5}, float8=6),
    "WHERE": [(2, lambda n: _type(n) is not BOOL)],
}
_RULES = {op: rules for ops, rules in _SHARED_RULES.items() for op in ops.split()}
