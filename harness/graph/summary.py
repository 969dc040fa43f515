"""What a model holds, as `inspect` prints it."""

import difflib
from collections import Counter
from collections.abc import Collection

import msgspec

from harness.errors import InputError
from harness.graph import schema
from harness.graph.attributes import DERIVED, UNKNOWN_DTYPE, attributes, has_rank
from harness.graph.editing import Editor
from harness.graph.model import Graph, Model, Quantization, Shape, Tensor
from harness.graph.patterns import ANY_OP, Pattern, Value


class TensorSummary(msgspec.Struct, frozen=True):
    """A tensor, as `inspect` shows it."""

    name: str
    dtype: str | None
    shape: Shape | None
    """-1 is a size that may change. None is a type or a rank that the file does not state."""
    constant: bool
    quantization: Quantization | None
    """Only where one scale serves the whole tensor."""


class NodeSummary(msgspec.Struct, frozen=True):
    """A node, as `inspect` shows it."""

    op: str
    name: str
    inputs: list[TensorSummary | None]
    outputs: list[TensorSummary]
    attributes: dict[str, Value]


class GraphSummary(msgspec.Struct, frozen=True):
    """A subgraph, as `inspect` shows it."""

    name: str
    inputs: list[TensorSummary]
    outputs: list[TensorSummary]
    nodes: list[NodeSummary]


class ModelSummary(msgspec.Struct, frozen=True):
    """A whole model, as `inspect` shows it."""

    operators: dict[str, int]
    """Nodes of all subgraphs, the commonest first."""
    dtypes: dict[str, int]
    """Tensors of each type."""
    signatures: dict[str, int]
    """Each one's subgraph."""
    graphs: list[GraphSummary]


def summarize(model: Model) -> ModelSummary:
    tensors = {tensor: _tensor(tensor) for graph in model.graphs for tensor in graph.tensors()}
    return ModelSummary(
        dict(Counter(node.op for node in model.nodes()).most_common()),
        dict(Counter(tensor.dtype or "unknown" for tensor in tensors.values()).most_common()),
        {signature.key: signature.graph for signature in model.signatures},
        [_graph(graph, tensors) for graph in model.graphs],
    )


def _graph(graph: Graph, tensors: dict[Tensor, TensorSummary]) -> GraphSummary:
    editor = Editor(graph)
    nodes = []
    for node in graph.nodes:
        inputs = [tensors[tensor] if tensor else None for tensor in node.inputs]
        outputs = [tensors[tensor] for tensor in node.outputs]
        nodes.append(NodeSummary(node.op, node.name, inputs, outputs, attributes(node, editor)))
    return GraphSummary(graph.name, [tensors[t] for t in graph.inputs], [tensors[t] for t in graph.outputs], nodes)


def _tensor(tensor: Tensor) -> TensorSummary:
    quantization = tensor.quantization
    return TensorSummary(
        tensor.name,
        None if tensor.dtype is UNKNOWN_DTYPE else tensor.dtype.value,
        (tensor.shape_signature or tensor.shape) if has_rank(tensor) else None,
        tensor.data is not None,
        quantization if quantization and len(quantization.scales) == 1 else None,
    )


def check_spelling(pattern: Pattern, model: Model, subject: object) -> None:
    """Refuses a name that neither the model nor TFLite or ONNX knows, as it would quietly match nothing."""
    ops = {ANY_OP, *schema.OPERATOR_CODES, *(node.op for node in model.nodes())}
    names = {*DERIVED, *(name for node in model.nodes() for name in node.options)}
    names.update(name for node in pattern.nodes for op in node.ops for name in schema.option_names(op))
    wanted_ops = {op for node in pattern.nodes for op in node.ops}
    wanted_names = {condition.attribute for node in pattern.nodes for condition in node.conditions}
    if wanted_ops <= ops and wanted_names <= names:
        return
    import onnx

    definitions = onnx.defs.get_all_schemas_with_history()
    ops.update(definition.name for definition in definitions)
    names.update(name for each in definitions if each.name in wanted_ops for name in each.attributes)
    for kind, unknown, known in (("operator", wanted_ops - ops, ops), ("attribute", wanted_names - names, names)):
        if unknown:
            raise InputError(f"{subject}: '{min(unknown)}' is no known {kind}. {_suggestion(min(unknown), known)}")


def _suggestion(word: str, known: Collection[str]) -> str:
    spellings = {name.lower(): name for name in sorted(known)}
    close = difflib.get_close_matches(word.lower(), spellings, 1)
    return f"Did you mean {spellings[close[0]]}?" if close else "`inspect --nodes` lists the model's own."
