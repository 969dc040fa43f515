"""Variants of a one-node case, whose results on the reference say how far a correct kernel may be from it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.cases.case import Case, Invocation
from harness.graph.model import Array, DType, Graph, Model, Tensor
from harness.judge import reference
from harness.judge.bounds import largest

FP16_MOST = 65504.0
FP16_LEAST = 2.0**-14
"""The smallest normal fp16 number. Hardware may take any smaller one for zero."""

Convert = Callable[[Tensor, Array], Array]
Results = list[list[Array]]
"""For each invocation, the outputs."""


def converted(case: Case, convert: Convert, *, linear: bool = False, retype: bool = False) -> Results | None:
    """Runs the node with every input and constant converted. None where TFLite has no such kernel.

    `linear` drops the fused activation, and `retype` makes quantized tensors float32.
    """

    def copy(tensor: Tensor) -> Tensor:
        other = replace(tensor, dtype=DType.FLOAT32, quantization=None) if retype and tensor.quantization else tensor
        values = tensor.values
        return other if values is None else replace(other, data=convert(tensor, values).tobytes())

    graph = case.graph
    (node,) = graph.nodes
    copies = {tensor: copy(tensor) for tensor in (*graph.inputs, *node.operands, *node.outputs, *graph.outputs)}
    node = replace(
        node, inputs=[t and copies[t] for t in node.inputs], outputs=[copies[t] for t in node.outputs], version=None
    )
    if linear and "fused_activation_function" in node.options:
        node.options = {**node.options, "fused_activation_function": "NONE"}
    if retype:
        node.intermediates = []
    variant = Graph([node], [copies[t] for t in graph.inputs], [copies[t] for t in graph.outputs])
    invocations = [Invocation(list(map(convert, graph.inputs, inputs))) for inputs in reference.inputs_of(case)]
    try:
        return reference.outputs(Case.of(case.label, Model([variant, *case.model.graphs[1:]]), invocations))
    except reference.Unrunnable:
        return None


def real_values(tensor: Tensor, values: Array) -> Array:
    return np.asarray(tensor.quantization.dequantize(values), np.float32) if tensor.quantization else values


def unquantized(case: Case) -> Results | None:
    """The real values that a quantized or hybrid node approximates."""
    return converted(case, real_values, retype=True)


def to_fp16(values: Array) -> Array:
    """Rounds float32 values as IEEE fp16 does: those beyond its range become infinite."""
    return values.astype(np.float16).astype(np.float32) if values.dtype == np.float32 else values


def to_clamped_fp16(values: Array) -> Array:
    """Rounds float32 values as some fp16 hardware does: it saturates, and takes the smallest numbers for zero."""
    if values.dtype != np.float32:
        return values
    clamped = np.where(np.isinf(values), values, np.clip(values, -FP16_MOST, FP16_MOST))
    return to_fp16(np.where(np.abs(values) < FP16_LEAST, np.float32(0), clamped))


def unclamped(values: Array) -> Array:
    """Restores the infinities that TFLite's kernels clamp to the largest float32."""
    if values.dtype != np.float32:
        return values
    return np.where(np.abs(values) == np.finfo(np.float32).max, np.copysign(np.float32(np.inf), values), values)


def on_fp16_operands(case: Case, only_if_too_large: bool) -> list[Results | None]:
    """The results on operands that are rounded to fp16, in each way that makes a difference."""
    given = (array for inputs in reference.inputs_of(case) for array in inputs)
    constants = (tensor.values for tensor in case.graph.nodes[0].operands)
    floats = [array for array in (*given, *constants) if array is not None and array.dtype == np.float32]
    too_large = any(largest(array) > FP16_MOST for array in floats)
    if only_if_too_large and not too_large:
        return []
    results = [converted(case, lambda _, values: to_fp16(values))]
    if too_large and results[0]:
        results = [[list(map(unclamped, row)) for row in results[0]]]
    if too_large or any(((np.abs(array) < FP16_LEAST) & (array != 0)).any() for array in floats):
        results.append(converted(case, lambda _, values: to_clamped_fp16(values)))
    return results
