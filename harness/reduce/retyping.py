"""Edits of a draft's types and quantization."""

from dataclasses import replace

import numpy as np

from harness.errors import InputError
from harness.generate.builder import QUANTIZED, Builder, fit
from harness.graph.attributes import data_of, settings
from harness.graph.model import Array, DType, Node, Quantization, Tensor
from harness.graph.operators import Role, Trait, operator
from harness.reduce.draft import Draft

TYPES = (DType.FLOAT32, DType.UINT8, DType.INT8, DType.INT32)


def is_quantized(tensor: Tensor) -> bool:
    return tensor.quantization is not None and tensor.dtype in QUANTIZED


def bias_of(node: Node) -> Tensor | None:
    position = operator(node.op).bias
    return node.input(position) if position else None


def real_values(draft: Draft, tensor: Tensor) -> list[Array]:
    steps = tensor.quantization
    return [steps.dequantize(array) if steps else array for array in draft.values(tensor)]


def retype(draft: Draft, old: DType, new: DType) -> None:
    """Makes every tensor of one type another, with about the same real values."""
    nodes, fixed = draft.graph.nodes, settings(draft.graph)
    for node in nodes:
        draft.run(node)
        fixed.update(t for i, t in enumerate(node.inputs) if t and operator(node.op).role(i) is Role.INDEX)
        fixed.update(node.outputs[-1:] if Trait.GIVES_INDICES in operator(node.op).traits else ())
    weighted = [node for node in nodes if operator(node.op).bias and data_of(node).dtype is old]
    biases = {node: real_values(draft, bias) for node in weighted if (bias := bias_of(node))}
    weights = {node: real_values(draft, node.operands[1]) for node in weighted}
    fixed.update(node.operands[1] for node in weighted)
    for tensor in draft.graph.tensors():
        if tensor.dtype is old and tensor not in fixed:
            _convert(draft, tensor, new)
    for node in nodes:
        if node in weights:
            _set_weights(draft, node, weights[node], biases.get(node), per_channel=False)
        if new in QUANTIZED and old not in QUANTIZED:
            _meet_requirements(draft, node, new)


def set_per_channel(draft: Draft, node: Node, per_channel: bool) -> None:
    bias = bias_of(node)
    _set_weights(
        draft, node, real_values(draft, node.operands[1]), real_values(draft, bias) if bias else None, per_channel
    )


def set_weights_zero_point(draft: Draft, node: Node, point: int) -> None:
    """For uint8 weights. They keep their real values, as far as those fit."""
    weights = node.operands[1]
    if weights.dtype is not DType.UINT8 or not weights.quantization:
        raise InputError("only uint8 weights have a zero point")
    _store(
        draft, weights, real_values(draft, weights), DType.UINT8, replace(weights.quantization, zero_points=(point,))
    )


def rescale_bias(node: Node) -> None:
    """A quantized bias must have the product of the scales of the data and the weights."""
    bias, data, weights = bias_of(node), data_of(node).quantization, node.operands[1].quantization
    if bias and bias.dtype is DType.INT32 and data and weights:
        scales = tuple(data.scales[0] * scale for scale in weights.scales)
        bias.quantization = Quantization(scales, (0,) * len(scales))


def _convert(draft: Draft, tensor: Tensor, dtype: DType) -> None:
    real, steps = real_values(draft, tensor), tensor.quantization
    if not all(np.isfinite(array).all() for array in real):
        raise InputError("only finite values can change their type")
    if dtype not in QUANTIZED:
        steps = None
    elif steps:
        shift = np.iinfo(dtype.numpy).min - np.iinfo(tensor.dtype.numpy).min
        steps = replace(steps, zero_points=tuple(point + shift for point in steps.zero_points))
    else:
        steps = fit((float(np.min(real)), float(np.max(real))), dtype)
    _store(draft, tensor, real, dtype, steps)


def _store(draft: Draft, tensor: Tensor, real: list[Array], dtype: DType, steps: Quantization | None) -> None:
    tensor.quantization = steps
    draft.store(tensor, [steps.quantize(a, dtype) if steps else np.asarray(a, dtype.numpy) for a in real])


def _set_weights(draft: Draft, node: Node, real: list[Array], bias: list[Array] | None, per_channel: bool) -> None:
    """Stores weights and bias in the way that suits the type of the node's data."""
    data, weights, steps = data_of(node), node.operands[1], None
    dtype = DType.INT8 if per_channel else data.dtype
    if dtype is DType.UINT8:
        steps = fit((float(np.min(real)), float(np.max(real))), dtype)
    elif dtype is DType.INT8:
        axis = 3 if node.op == "DEPTHWISE_CONV_2D" else 0
        rows = np.moveaxis(np.abs(real).max(axis=0), axis, 0).reshape(weights.shape[axis] if per_channel else 1, -1)
        scales = np.maximum(rows.max(axis=1), 1e-6) / 127
        steps = Quantization(tuple(scales.tolist()), (0,) * len(scales), axis)
    _store(draft, weights, real, dtype, steps)
    if bias and (tensor := bias_of(node)):
        tensor.dtype, tensor.quantization = DType.INT32 if steps else dtype, None
        rescale_bias(node)
        _store(draft, tensor, bias, tensor.dtype, tensor.quantization)


def _meet_requirements(draft: Draft, node: Node, dtype: DType) -> None:
    """Some operators need one quantization for all their tensors, and some a fixed one for their output."""
    row, tensors = operator(node.op), [t for t in (*node.operands, *node.outputs) if is_quantized(t)]
    if row.traits & (Trait.MOVES | Trait.SELECTS) or node.op.endswith(("POOL_2D", "BILINEAR")):
        for tensor in tensors[1:]:
            _store(draft, tensor, real_values(draft, tensor), dtype, tensors[0].quantization)
    elif steps := prescribed(node):
        node.outputs[0].quantization = steps


def prescribed(node: Node) -> Quantization | None:
    """The quantization that TFLite requires of the node's output, if it requires one."""
    builder, output = Builder(""), node.outputs[0]
    return builder.op(node.op, builder.tensor("", (), output.dtype)).quantization if is_quantized(output) else None
