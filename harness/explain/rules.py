"""Says by which of its own rules a delegate leaves a node on the CPU. It needs no device."""

from dataclasses import replace

from harness.delegates import Delegate
from harness.explain.faults import Advice, Mapped, knowledge
from harness.graph.cuts import unpacking_nodes
from harness.graph.model import DType, Graph, Node, Tensor
from harness.graph.operators import operator
from harness.graph.versions import lowest_version

_LATER_LEVELS = 1_000_000
"""NNAPI numbers its feature levels by Android's API up to 31, and from here after that."""
_REFERENCE_POOL = 256
_SHARED_VERSION = (
    "This node needs less, but the converter gives all nodes of an operator the highest of their versions."
)


def broken_rules(graph: Graph, delegate: Delegate, level: int) -> dict[int, Advice]:
    """By a node's index, for each node that the delegate does not map at this feature level."""
    known = knowledge(delegate)
    if delegate is Delegate.NNAPI:
        graph = _as_validated(graph)
    by_pattern: dict[Node, Advice] = {}
    for fault in known.faults("declined", level=level):
        for nodes in fault.matches(graph):
            by_pattern.setdefault(nodes[-1], _with_prefix(fault.advice))
    mapped = {op: limits for ops, limits in known.operators.items() for op in ops.split()}
    found = {
        index: by_pattern.get(node) or (_broken_limit(node, mapped.get(node.op), level) if mapped else None)
        for index, node in enumerate(graph.nodes)
    }
    unpacking = set(float16_weights(graph)) if delegate is Delegate.NNAPI else ()
    return {index: advice for index, advice in found.items() if advice and graph.nodes[index] not in unpacking}


def float16_weights(graph: Graph) -> list[Node]:
    """The nodes that turn constant float16 weights into float32."""
    return [
        node
        for node in unpacking_nodes(graph)
        if node.op == "DEQUANTIZE" and all(t.dtype is DType.FLOAT16 and t.data is not None for t in node.operands)
    ]


def needs_named_driver(node: Node) -> bool:
    """Whether the NNAPI delegate maps the node for a vendor's accelerator, but not for nnapi-reference."""
    if node.op == "AVERAGE_POOL_2D" and any(tensor.quantization for tensor in node.operands):
        return bool(node.options.get("filter_width", 0) * node.options.get("filter_height", 0) > _REFERENCE_POOL)
    return node.op == "MUL" and (node.version or lowest_version(node)) == 3


def _as_validated(graph: Graph) -> Graph:
    """The NNAPI delegate checks each reader of float16 weights as if it read them directly."""
    packed: dict[Tensor | None, Tensor] = {
        unpacked: weights
        for node in float16_weights(graph)
        for weights, unpacked in zip(node.operands, node.outputs, strict=False)
    }
    return replace(graph, nodes=[replace(n, inputs=[packed.get(t, t) for t in n.inputs]) for n in graph.nodes])


def _with_prefix(advice: Advice) -> Advice:
    return advice._replace(reason=f"The delegate does not map it. {advice.reason}")


def _broken_limit(node: Node, limits: Mapped | None, level: int) -> Advice | None:
    if limits is None:
        return Advice(f"The delegate does not map the operator {node.op}.")
    data, version = node.input(operator(node.op).data), node.version or lowest_version(node)
    if limits.types and data and data.dtype not in limits.types.split():
        taken = ", ".join(limits.types.split())
        return Advice(f"The delegate does not map {node.op} in {data.dtype}, only in {taken}.")
    if limits.version and version > limits.version:
        reason = f"The delegate does not map version {version} of {node.op}, only up to {limits.version}."
        return Advice(f"{reason} {_SHARED_VERSION}" if lowest_version(node) <= limits.version else reason)
    if level < limits.level:
        return Advice(
            f"The delegate does not map {node.op} at this accelerator's feature level, {_level_name(level)}. "
            f"It needs {_level_name(limits.level)}."
        )
    return None


def _level_name(level: int) -> str:
    return f"{level} (NNAPI's level {level - _LATER_LEVELS})" if level > _LATER_LEVELS else str(level)
