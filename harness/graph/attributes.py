"""What can be said of a node. Patterns test these attributes, and the analyzer conditions its findings on them."""

import itertools
import math
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from harness.graph import schema
from harness.graph.editing import Editor
from harness.graph.model import DType, Graph, Node, Tensor
from harness.graph.operators import Trait, operator, operators_with
from harness.graph.patterns import Value

OF_SUPPORT = (
    *("max_rank", "min_rank", "second_dtype", "constant_settings", "constant_bias", "groups"),
    *("batch_broadcast", "crops"),
)
"""The attributes by which delegates decline a node. Causes of faults are stated without them."""
DERIVED = (
    *("dtype", "rank", "stride", "broadcast", "activation", "padding", "dilation", "per_channel", "hybrid"),
    *("quantized", "constant", "output_dtype", "kernel", "operands", "batch", "channels", "size"),
    *("output_channels", "weights_size", "output_size", "height", "width", "axis", "axis_size", "whole_ratio", "ratio"),
    *("repeated", "model_input", "model_output", "readers", "rank_difference", "second_rank", "ranks", "output_rank"),
    *("filter_height", "filter_width", "output_height", "output_width", "square", "square_kernel", "square_stride"),
    *("constant_weights", "square_dilation", "zero_point", "output_zero_point", "scale_ratio", "perm"),
    *("kernel_size", "fan_in", "flattens", "broadcast_axis", "negative_setting", "added_axes", "grows"),
    *("constant_batch", "longest_side", "longest_axis", "rows", "scale_spread", "multiplier"),
    *("margin", "equal_margins", "repeats", "second_size", "constant_first", "rescales", "begin"),
    "weights_zero_point",
    *OF_SUPPORT,
)
"""The attributes that are not just options, plainest first."""

UNKNOWN_DTYPE = DType.VARIANT
UNKNOWN_RANK = (-1,)
"""As the `shape_signature` of a tensor whose `shape` is empty. ONNX need not state either a type or a rank."""

_AXIS_OPERANDS = {
    **dict.fromkeys("ARG_MAX ARG_MIN CUMSUM EXPAND_DIMS MEAN REVERSE_V2 SUM".split(), 1),
    **dict.fromkeys("REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD".split(), 1),
    "SPLIT": 0,
    "SPLIT_V": 2,
}
_DEFAULTS = {
    "fused_activation_function": "NONE",
    **dict.fromkeys(("dilation_w_factor", "dilation_h_factor"), 1),
    **dict.fromkeys(("keep_dims", "keep_num_dims", "adj_x", "adj_y", "align_corners", "half_pixel_centers"), False),
    **dict.fromkeys(("batch_dims", "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0),
}
PADDING = ("MIRROR_PAD", "PAD", "PADV2")
_WITH_SETTINGS = (*PADDING, "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "STRIDED_SLICE", "TILE", "TRANSPOSE")
_ALONG_ROWS = ("L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX", "TOPK_V2")
_ADDING_AN_AXIS = ("EXPAND_DIMS", "ONE_HOT", "PACK")
_REORDERED = operators_with(Trait.REORDERED)
_EIGHT_BIT = (DType.INT8, DType.UINT8)
_MAX_LISTED = 16


def attributes(node: Node, wiring: Editor | None = None) -> dict[str, Value]:
    """The node's options, and those of `DERIVED` that apply to it. Those about its neighbours need its `wiring`."""
    found = _of_options(_defaults(node.op) | node.options)
    operands = node.operands
    if node.outputs:
        _describe_output(node.outputs[0], found)
    if operands:
        data = data_of(node)
        _describe_data(data, found)
        if node.op in _ALONG_ROWS and data.shape:
            found["rows"] = math.prod(data.shape[:-1])
        found.update(operands=len(operands), per_channel=False, hybrid=False, broadcast=False)
        if len(operands) > 1:
            _describe_operands(node, data, operands, found)
        if "axis" in found or operator(node.op).settings:
            _describe_axis(node, data, found)
        _describe_support(node, data, found)
        height, width = found.get("filter_height"), found.get("filter_width")
        if isinstance(height, int) and isinstance(width, int):
            found["kernel_size"] = height * width
        if node.outputs:
            _describe_change(node.op, data, node.outputs[0], found)
    if wiring:
        fed = [tensor for tensor in operands if tensor.data is None and not tensor.variable]
        found["model_input"] = not all(map(wiring.writer, fed))
        if found.get("constant_weights") is False:
            found["constant_weights"] = _is_unpacked(operands[1], wiring)
        results = list(filter(wiring.is_output, node.outputs))
        found["model_output"] = bool(results)
        found["readers"] = max([len(wiring.readers(tensor)) for tensor in results or node.outputs], default=0)
    return found


def _is_unpacked(tensor: Tensor, wiring: Editor) -> bool:
    """Whether it is a constant after DENSIFY, DEQUANTIZE or both."""
    for _ in range(2):
        if (node := wiring.writer(tensor)) and node.operands and Trait.UNPACKS in operator(node.op).traits:
            tensor = node.operands[0]
    return tensor.data is not None


def axis_operand(node: Node) -> Tensor | None:
    """The operand that names the axes that the node works along, if it has one."""
    return node.input(_AXIS_OPERANDS[node.op]) if node.op in _AXIS_OPERANDS else None


def data_of(node: Node) -> Tensor:
    """The operand that the attributes describe: the one that NNAPI's operation takes first."""
    operands = node.operands
    return operands[min(operator(node.op).data, len(operands) - 1)] if node.op in _REORDERED else operands[0]


def is_hybrid(node: Node) -> bool:
    """Float data and quantized weights."""
    has_bytes = any(tensor.quantization and tensor.dtype in _EIGHT_BIT for tensor in node.operands)
    return has_bytes and data_of(node).dtype is DType.FLOAT32


def settings(graph: Graph) -> set[Tensor]:
    """The operands that configure a node, such as axes, paddings and sizes, and hold no data."""
    return {
        tensor
        for node in graph.nodes
        for position, tensor in enumerate(node.inputs)
        if position in operator(node.op).settings
        if tensor and tensor.dtype in (DType.INT32, DType.INT64) and not tensor.quantization
    }


def has_rank(tensor: Tensor) -> bool:
    return bool(tensor.shape) or tensor.shape_signature != UNKNOWN_RANK


@lru_cache(maxsize=1024)
def _defaults(op: str) -> dict[str, Any]:
    """A model that was built in memory leaves out options that its file states. Patterns must match both alike."""
    names = schema.option_names(op) if op not in ("LSTM", "RNN") else []  # ONNX has operators of these names.
    return {name: value for name, value in _DEFAULTS.items() if name in names}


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
            found[f"square_{name}"] = len(set(numbers)) == 1
    for name, field in (("activation", "fused_activation_function"), ("padding", "auto_pad")):
        if field in found:
            found[name] = found[field]
    return found


def _each_of(numbers: Sequence[float]) -> Value:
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
            found["batch"], found["channels"], found["longest_axis"] = shape[0], shape[-1], max(shape)
        if len(shape) == 4:
            found["height"], found["width"] = shape[1:3]
            found["longest_side"] = max(shape[1:3])
    if data.quantization and data.quantization.zero_points:
        found["zero_point"] = data.quantization.zero_points[0]


def _describe_output(output: Tensor, found: dict[str, Value]) -> None:
    if output.dtype is not UNKNOWN_DTYPE:
        found["output_dtype"] = output.dtype
    if has_rank(output):
        shape = output.shape
        found["output_rank"], found["output_size"] = len(shape), math.prod(shape)
        if shape:
            found["output_channels"] = shape[-1]
        if len(shape) == 4:
            found["output_height"], found["output_width"] = shape[1:3]
            found["square"] = shape[1] == shape[2]
    if output.quantization and output.quantization.zero_points:
        found["output_zero_point"] = output.quantization.zero_points[0]


def _describe_change(op: str, data: Tensor, output: Tensor, found: dict[str, Value]) -> None:
    """How the output's scale and size compare with the data's."""
    scales = [scale for tensor in (data, output) if tensor.quantization for scale in tensor.quantization.scales]
    if len(scales) == 2 and all(0 < scale < math.inf for scale in scales):
        found["scale_ratio"] = float(f"{scales[0] / scales[1]:.3g}")
    if op.startswith("RESIZE_") and len(data.shape) == len(output.shape) == 4 and min(data.shape[1:3]) > 0:
        sizes = list(zip(output.shape[1:3], data.shape[1:3], strict=True))
        found["whole_ratio"] = all(new % old == 0 for new, old in sizes)
        found["ratio"] = _each_of([float(f"{new / old:.6g}") if new % old else new // old for new, old in sizes])


def _numbers(tensor: Tensor | None) -> list[int]:
    """The elements of a short constant of integers. Empty for any other tensor."""
    short = tensor and tensor.dtype in (DType.INT32, DType.INT64) and tensor.size <= _MAX_LISTED
    values = tensor.values if tensor and short else None
    return [] if values is None else values.ravel().tolist()


def _from_both_ends(axes: Collection[int], rank: int) -> frozenset[float]:
    """So that `axis=-1` and `axis=3` are the same at rank 4."""
    return frozenset([*axes, *(axis - rank for axis in axes)])


def _describe_scales(node: Node, operands: list[Tensor], found: dict[str, Value]) -> None:
    """How the scales of the first two operands compare with each other, or their product with the output's."""
    tensors = [data_of(node), operands[1], *node.outputs[:1]]
    scales = [max(tensor.quantization.scales) for tensor in tensors if tensor.quantization]
    if len(scales) == 3 and all(0 < scale < math.inf for scale in scales):
        first, second, output = scales
        if node.op == "MUL" or Trait.WEIGHTED in operator(node.op).traits:
            found["multiplier"] = float(f"{first * second / output:.3g}")
        else:
            found["scale_spread"] = float(f"{max(first / second, second / first):.3g}")


def _describe_weights(op: str, data: Tensor, weights: Tensor, found: dict[str, Value]) -> None:
    if weights.size and weights.shape and op != "BATCH_MATMUL":
        found["fan_in"] = weights.size // weights.shape[-1 if op in ("DEPTHWISE_CONV_2D", "CONV_3D") else 0]
    if weights.quantization and weights.quantization.zero_points:
        found["weights_zero_point"] = weights.quantization.zero_points[0]
    if op == "FULLY_CONNECTED":
        found["flattens"] = data.shape[-1:] != weights.shape[-1:]
        found["rows"] = data.size // max([1, *weights.shape[-1:]])


def _describe_axis(node: Node, data: Tensor, found: dict[str, Value]) -> None:
    named: list[Any] = _numbers(axis_operand(node)) or [found.get("axis")]
    if len(node.inputs) > 1 and node.op in PADDING:
        named = [position // 2 for position, amount in enumerate(_numbers(node.inputs[1])) if amount]
    elif len(node.inputs) > 1 and node.op == "TILE":
        named = [axis for axis, repeats in enumerate(_numbers(node.inputs[1])) if repeats != 1]
    written = (
        _numbers(node.inputs[1]) + _numbers(node.inputs[2])
        if node.op == "STRIDED_SLICE" and len(node.inputs) > 2
        else named
    )
    if written != [None] and node.op not in (*PADDING, "TILE"):
        found["negative_setting"] = any(isinstance(number, int) and number < 0 for number in written)
    rank = len(data.shape) + (1 if node.op in _ADDING_AN_AXIS else 0)
    if axes := {axis % rank for axis in named if isinstance(axis, int) and -rank <= axis < rank}:
        found["axis"] = _from_both_ends(axes, rank)
        if node.op not in _ADDING_AN_AXIS:
            found["axis_size"] = math.prod(data.shape[axis] for axis in axes)


def _describe_support(node: Node, data: Tensor, found: dict[str, Value]) -> None:
    row = operator(node.op)
    others, configuring = [], []
    for position, tensor in enumerate(node.inputs):
        if tensor and position == row.bias:
            found["constant_bias"] = tensor.data is not None
        elif tensor and position in row.settings:
            configuring.append(tensor)
        elif tensor and tensor is not data:
            others.append(tensor)
    if configuring:
        found["constant_settings"] = all(tensor.data is not None for tensor in configuring)
    if others and others[0].dtype is not UNKNOWN_DTYPE:
        found["second_dtype"] = others[0].dtype
    if ranks := [len(tensor.shape) for tensor in (data, *others, *node.outputs) if has_rank(tensor)]:
        found["max_rank"], found["min_rank"] = max(ranks), min(ranks)
    if node.op == "CONV_2D" and others and data.shape and others[0].shape and others[0].shape[-1]:
        found["groups"] = data.shape[-1] // others[0].shape[-1]
    elif node.op == "BATCH_MATMUL" and others:
        found["batch_broadcast"] = data.shape[:-2] != others[0].shape[:-2]
    elif node.op == "BATCH_TO_SPACE_ND" and (crops := _numbers(node.input(2))):
        found["crops"] = any(crops)


def _describe_broadcast(operands: list[Tensor], computed: list[Tensor], found: dict[str, Value]) -> None:
    """What broadcasting does to the operands. `computed` are those that come at run time."""
    shapes = {tensor.shape for tensor in operands}
    columns = list(itertools.zip_longest(*map(reversed, shapes), fillvalue=1))[::-1]
    found["broadcast"], found["constant_first"] = len(shapes) > 1, operands[0].data is not None
    if computed:
        found["added_axes"] = len(columns) - min([len(tensor.shape) for tensor in computed])
        found["grows"] = len(shapes) > 1 and math.prod(map(max, columns)) > max(tensor.size for tensor in computed)
    if batches := [tensor.shape[0] for tensor in operands if tensor.data is not None and len(tensor.shape) == 4]:
        found["constant_batch"] = max(batches)
    if differing := [axis for axis, sizes in enumerate(columns) if min(sizes) != max(sizes)]:
        found["broadcast_axis"] = _from_both_ends(differing, len(columns))


def _describe_operands(node: Node, data: Tensor, operands: list[Tensor], found: dict[str, Value]) -> None:
    op, traits = node.op, operator(node.op).traits
    quantized = [tensor for tensor in operands if tensor.quantization]
    computed = [tensor for tensor in operands if tensor.data is None]
    found["constant"] = len(computed) <= 1
    found["repeated"] = len(set(computed)) < len(computed)
    if Trait.WEIGHTED in traits:
        found["weights_size"] = operands[1].size
        found["constant_weights"] = operands[1].data is not None
        _describe_weights(op, data, operands[1], found)
    if (Trait.BROADCASTS in traits or op == "BATCH_MATMUL") and all(map(has_rank, operands)):
        found["ranks"] = ranks = tuple(len(tensor.shape) for tensor in operands[:_MAX_LISTED])
        found["second_rank"], found["rank_difference"] = ranks[1], ranks[0] - ranks[1]
        found["second_size"] = operands[1].size
    elif op == "GATHER" and has_rank(operands[1]):
        found["second_rank"], found["second_size"] = len(operands[1].shape), operands[1].size
    if quantized:
        found["per_channel"] = any(t.quantization and len(t.quantization.scales) > 1 for t in quantized)
        found["hybrid"] = is_hybrid(node)
        _describe_scales(node, operands, found)
        if op == "CONCATENATION":
            found["rescales"] = len({tensor.quantization for tensor in (*operands, *node.outputs)}) > 1
    if Trait.BROADCASTS in traits and all(map(has_rank, operands)):
        _describe_broadcast(operands, computed, found)
    elif Trait.CONVOLUTION_2D in traits:
        height, width = (*operands[1].shape[1:3], 1, 1)[:2]
        found["kernel"] = _each_of((height, width))
        found.update(filter_height=height, filter_width=width, square_kernel=height == width)
    elif op in _WITH_SETTINGS and (numbers := _numbers(operands[-1 if op == "STRIDED_SLICE" else 1])):
        _describe_setting(op, numbers, found)
    if op in ("SLICE", "STRIDED_SLICE") and (begins := _numbers(operands[1])):
        found["begin"] = max(begins)


def _describe_setting(op: str, numbers: list[int], found: dict[str, Value]) -> None:
    if op in PADDING:
        found["margin"], found["equal_margins"] = max(numbers), numbers[::2] == numbers[1::2]
    elif op == "TRANSPOSE":
        found["perm"] = tuple(numbers)
    elif op == "TILE":
        found["repeats"] = max(numbers)
    else:
        found["stride" if op == "STRIDED_SLICE" else "block_size"] = _each_of(numbers)
