"""What can be said of a node. Patterns test these attributes, and the analyzer conditions its findings on them."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from harness.graph.model import DType, Node, Tensor
from harness.graph.patterns import Value

DERIVED = (
    *("dtype", "rank", "stride", "broadcast", "activation", "padding", "dilation", "per_channel", "hybrid"),
    *("quantized", "constant", "output_dtype", "kernel", "operands", "batch", "channels", "size"),
)
"""The attributes that are not options, plainest first."""

UNKNOWN_DTYPE = DType.VARIANT
UNKNOWN_RANK = (-1,)
"""As the `shape_signature` of a tensor whose `shape` is empty. ONNX need not state either a type or a rank."""

# These take a shape or an axis first. NNAPI's counterparts take the data first.
_DATA_INPUT = {"TRANSPOSE_CONV": 2, "CONV_3D_TRANSPOSE": 2, "SPLIT": 1}
_BROADCASTING = frozenset(
    """ADD SUB MUL DIV POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD PRELU ATAN2 SELECT_V2 LOGICAL_AND
    LOGICAL_OR EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL BITWISE_XOR RIGHT_SHIFT
    Add Sub Mul Div Pow Max Min Mod Sum Mean PRelu Where And Or Xor Equal Greater GreaterOrEqual Less LessOrEqual
    """.split()
)
_CONVOLUTIONS = frozenset(("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"))
_EIGHT_BIT = (DType.INT8, DType.UINT8)
_MAX_LISTED = 16


def attributes(node: Node) -> dict[str, Value]:
    """The node's options, and those of `DERIVED` that apply to it."""
    found = _of_options(node.options)
    operands = node.operands
    if node.outputs and node.outputs[0].dtype is not UNKNOWN_DTYPE:
        found["output_dtype"] = node.outputs[0].dtype
    if operands:
        data = operands[min(_DATA_INPUT.get(node.op, 0), len(operands) - 1)]
        _describe_data(data, found)
        found.update(operands=len(operands), per_channel=False, hybrid=False, broadcast=False)
        if len(operands) > 1:
            _describe_operands(node.op, data, operands, found)
    return found


def has_rank(tensor: Tensor) -> bool:
    return bool(tensor.shape) or tensor.shape_signature != UNKNOWN_RANK


def _of_options(options: dict[str, Any]) -> dict[str, Value]:
    try:
        return _of_items(tuple(options.items())).copy()
    except TypeError:  # A list cannot be a key of the cache.
        return _of_items.__wrapped__(tuple(options.items()))


@lru_cache(maxsize=4096)
def _of_items(options: tuple[tuple[str, Any], ...]) -> dict[str, Value]:
    found = {name: plain for name, value in options if (plain := _plain(name, value)) is not None}
    for name, fields in (
        ("stride", ("stride_w", "stride_h", "strides")),
        ("dilation", ("dilation_w_factor", "dilation_h_factor", "dilations")),
        ("kernel", ("filter_width", "filter_height", "kernel_shape")),
    ):
        values = [found[field] for field in fields if field in found]
        numbers = [n for v in values for n in (v if isinstance(v, tuple) else (v,)) if isinstance(n, int)]
        if numbers:
            found[name] = _each_of(numbers)
    for name, field in (("activation", "fused_activation_function"), ("padding", "auto_pad")):
        if field in found:
            found[name] = found[field]
    return found


def _each_of(numbers: Sequence[int]) -> Value:
    return numbers[0] if len(distinct := frozenset(numbers)) == 1 else distinct


def _plain(name: str, value: Any) -> Value | None:
    """The value as a pattern would hold it, if one can. Floats are stored in 32 bits, so 0.1 needs rounding."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        return None
    if isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else str(value)
    if isinstance(value, tuple | list) and len(value) <= _MAX_LISTED:
        numbers = tuple(item for v in value if isinstance(item := _plain(name, v), int | float))
        return numbers if len(numbers) == len(value) else None
    return None


def _describe_data(data: Tensor, found: dict[str, Value]) -> None:
    if data.dtype is not UNKNOWN_DTYPE:
        found["dtype"] = data.dtype
        found["quantized"] = data.quantization is not None and not data.dtype.is_float
    if has_rank(data):
        shape = data.shape
        found["rank"], found["size"] = len(shape), math.prod(shape)
        if shape:
            found["batch"], found["channels"] = shape[0], shape[-1]


def _describe_operands(op: str, data: Tensor, operands: list[Tensor], found: dict[str, Value]) -> None:
    quantized = [tensor for tensor in operands if tensor.quantization]
    found["constant"] = sum([tensor.data is None for tensor in operands]) <= 1
    if quantized:
        found["per_channel"] = any(t.quantization and len(t.quantization.scales) > 1 for t in quantized)
        found["hybrid"] = data.dtype is DType.FLOAT32 and any(tensor.dtype in _EIGHT_BIT for tensor in quantized)
    if op in _BROADCASTING and all(map(has_rank, operands)):
        found["broadcast"] = len({tensor.shape for tensor in operands}) > 1
    elif op in _CONVOLUTIONS:
        found["kernel"] = _each_of(operands[1].shape[1:3] or (1,))
    elif op == "STRIDED_SLICE" and operands[-1].dtype is DType.INT32 and 0 < operands[-1].size <= _MAX_LISTED:
        strides = operands[-1].values
        if strides is not None:
            found["stride"] = _each_of(strides.ravel().tolist())
