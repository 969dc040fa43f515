"""What can be said of a node. Patterns test these attributes, and the analyzer conditions its findings on them."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from harness.graph.model import DType, Graph, Node, Tensor
from harness.graph.operators import Role, Trait, operator
from harness.graph.patterns import Value

DERIVED = (
    *("dtype", "rank", "stride", "broadcast", "activation", "padding", "dilation", "per_channel", "hybrid"),
    *("quantized", "constant", "output_dtype", "kernel", "operands", "batch", "channels", "size"),
)
"""The attributes that are not options, plainest first."""

UNKNOWN_DTYPE = DType.VARIANT
UNKNOWN_RANK = (-1,)
"""As the `shape_signature` of a tensor whose `shape` is empty. ONNX need not state either a type or a rank."""

_EIGHT_BIT = (DType.INT8, DType.UINT8)
_MAX_LISTED = 16


def attributes(node: Node) -> dict[str, Value]:
    """The node's options, and those of `DERIVED` that apply to it."""
    found = _of_options(node.options)
    operands = node.operands
    if node.outputs and node.outputs[0].dtype is not UNKNOWN_DTYPE:
        found["output_dtype"] = node.outputs[0].dtype
    if operands:
        data = data_of(node)
        _describe_data(data, found)
        found.update(operands=len(operands), per_channel=False, hybrid=False, broadcast=False)
        if len(operands) > 1:
            _describe_operands(node.op, data, operands, found)
    return found


def data_of(node: Node) -> Tensor:
    """The operand that the attributes describe: the one that NNAPI's operation takes first."""
    row, operands = operator(node.op), node.operands
    return operands[min(row.data, len(operands) - 1)] if Trait.REORDERED in row.traits else operands[0]


def settings(graph: Graph) -> set[Tensor]:
    """The operands that configure a node, such as axes, paddings and sizes, and hold no data."""
    return {
        tensor
        for node in graph.nodes
        for position, tensor in enumerate(node.inputs)
        if operator(node.op).role(position) in (Role.SHAPE, Role.COUNT, Role.SETTING)
        if tensor and tensor.dtype in (DType.INT32, DType.INT64) and not tensor.quantization
    }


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
    if Trait.BROADCASTS in operator(op).traits and all(map(has_rank, operands)):
        found["broadcast"] = len({tensor.shape for tensor in operands}) > 1
    elif Trait.CONVOLUTION_2D in operator(op).traits:
        found["kernel"] = _each_of(operands[1].shape[1:3] or (1,))
    elif op == "STRIDED_SLICE" and operands[-1].dtype is DType.INT32 and 0 < operands[-1].size <= _MAX_LISTED:
        strides = operands[-1].values
        if strides is not None:
            found["stride"] = _each_of(strides.ravel().tolist())
