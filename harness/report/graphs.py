"""Models, matches and elementwise runs as plain text."""

from collections.abc import Iterator, Mapping

from harness.graph.elementwise import Stop
from harness.graph.matching import MAX_LISTED, Located, Occurrence
from harness.graph.patterns import value_text
from harness.graph.summary import ModelSummary, NodeSummary, TensorSummary


def summary_lines(summary: ModelSummary, nodes: bool = False) -> Iterator[str]:
    yield f"Operators: {_tally(summary.operators)}"
    yield f"Tensors: {_tally(summary.dtypes)}"
    for index, graph in enumerate(summary.graphs):
        signatures = "".join(f", signature {key}" for key, at in summary.signatures.items() if at == index)
        yield ""
        yield f"Subgraph {index}{f' ({graph.name})' if graph.name else ''}: {len(graph.nodes)} nodes{signatures}"
        for side, tensors in (("input ", graph.inputs), ("output", graph.outputs)):
            yield from (f"  {side} {tensor.name}: {_type(tensor)}{_scale(tensor)}" for tensor in tensors)
        for position, node in enumerate(graph.nodes if nodes else ()):
            yield from _node_lines(position, node)


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items()) or "none"


def _type(tensor: TensorSummary | None) -> str:
    if tensor is None:
        return "-"
    sizes = "..." if tensor.shape is None else ",".join("?" if size < 0 else str(size) for size in tensor.shape)
    return f"{'const ' if tensor.constant else ''}{tensor.dtype or 'unknown'}[{sizes}]"


def _scale(tensor: TensorSummary) -> str:
    steps = tensor.quantization
    return f", scale {steps.scales[0]:.6g}, zero point {steps.zero_points[0]}" if steps else ""


def _node_lines(position: int, node: NodeSummary) -> Iterator[str]:
    inputs, outputs = ", ".join(map(_type, node.inputs)), ", ".join(map(_type, node.outputs))
    yield f"  #{position} {node.op}{f' ({node.name})' if node.name else ''}: {inputs} -> {outputs}"
    yield "      " + " ".join(f"{name}={value_text(value)}" for name, value in sorted(node.attributes.items()))


def occurrence_text(occurrence: Occurrence) -> str:
    where = f" in subgraph {occurrence.graph}" if occurrence.graph else ""
    last = occurrence.nodes[-1]
    return ", ".join(_located(node, node is last) for node in occurrence.nodes) + where


def _located(node: Located, last: bool) -> str:
    role = "" if node.role.isdigit() else f"{node.role}:"
    remarks = ", ".join(filter(None, [node.name, "used outside" if node.used_outside and not last else ""]))
    return f"{role}{node.op} #{node.index}" + (f" ({remarks})" if remarks else "")


def match_lines(occurrences: list[Occurrence]) -> Iterator[str]:
    more = " or more; the rest are not listed" if len(occurrences) == MAX_LISTED else ""
    yield f"Matches: {len(occurrences)}{more}"
    yield from (f"  {occurrence_text(occurrence)}" for occurrence in occurrences)


def elementwise_lines(stops: list[Stop]) -> Iterator[str]:
    yield f"Multiple output stops: {len(stops)}"
    yield "Details of Multiple Output Stops:"
    for stop in stops:
        yield f"Node: {stop.node}"
        yield f"Output: {stop.output}, Continuous Elementwise Ops: {stop.runs}"
