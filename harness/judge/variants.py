"""Variants of a one-node case, whose results on the reference say how far a correct kernel may stray."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.cases.case import Case, Invocation
from harness.graph.model import Array, DType, Graph, Model, Node, Tensor
from harness.judge import reference

Convert = Callable[[Tensor, Array], Array]


def _twin_outputs(case: Case, convert: Convert, node: Node, retype: bool = False) -> list[list[Array]] | None:
    """Runs `node` with every input and constant converted. None where TFLite has no such kernel."""

    def copy(tensor: Tensor) -> Tensor:
        twin = replace(tensor, dtype=DType.FLOAT32, quantization=None) if retype and tensor.quantization else tensor
        values = tensor.values
        return twin if values is None else replace(twin, data=convert(tensor, values).tobytes())

    graph = case.graph
    copies = {tensor: copy(tensor) for tensor in (*graph.inputs, *node.operands, *node.outputs, *graph.outputs)}
    node = replace(
        node, inputs=[t and copies[t] for t in node.inputs], outputs=[copies[t] for t in node.outputs], version=None
    )
    twin = Graph([node], [copies[t] for t in graph.inputs], [copies[t] for t in graph.outputs])
    invocations = [Invocation(list(map(convert, graph.inputs, inputs))) for inputs in reference.inputs_of(case)]
    try:
        return reference.outputs(Case.of(case.label, Model([twin, *case.model.graphs[1:]]), invocations))
    except reference.Unrunnable:
        return None


def summed_magnitudes(case: Case) -> list[list[Array]] | None:
    """Σ|terms| for each output element of a node that is linear in each operand."""
    (node,) = case.graph.nodes
    linear = {name: value for name, value in node.options.items() if name != "fused_activation_function"}
    options = {**linear, "fused_activation_function": "NONE"} if len(linear) < len(node.options) else linear
    return _twin_outputs(
        case,
        lambda tensor, values: np.asarray(np.abs(values)) if tensor.dtype.is_float else values,
        replace(node, options=options),
    )


def unquantized(case: Case) -> list[list[Array]] | None:
    """The real values that a quantized or hybrid node approximates."""
    (node,) = case.graph.nodes

    def real(tensor: Tensor, values: Array) -> Array:
        return np.asarray(tensor.quantization.dequantize(values), np.float32) if tensor.quantization else values

    return _twin_outputs(case, real, replace(node, intermediates=[]), retype=True)


def to_fp16(values: Array) -> Array:
    """Rounds float32 values to fp16's precision. Those beyond its range stay as they are."""
    if values.dtype != np.float32:
        return values
    rounded = values.astype(np.float16).astype(np.float32)
    return np.where(np.isinf(rounded), values, rounded)


def on_fp16_operands(case: Case) -> list[list[Array]] | None:
    return _twin_outputs(case, lambda _, values: to_fp16(values), case.graph.nodes[0])
