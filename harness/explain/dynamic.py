"""Names the dynamic tensor for which a delegate refused a model, and says where its size comes from."""

import re
from collections.abc import Iterable

from harness.explain.faults import Advice
from harness.explain.names import layer_name
from harness.graph.cuts import called_graphs
from harness.graph.model import Graph, Model, Node, Tensor
from harness.graph.operators import operator
from harness.judge.outcome import NodeRef

_WARNING = re.compile(r"tensor#(\d{1,9}) is a dynamic-sized tensor")
"""TFLite prints it once in a process, and does not say of which subgraph."""
_FIX_SHAPES = (
    "Export the model with a fixed batch size and fixed input shapes, as in keras.Input(shape, batch_size=1). "
    "--shape does not help."
)
_UNROLL = "Export the model with a fixed batch size. For a Keras LSTM or GRU, also pass unroll=True."
_MAKE_CONSTANT = "Make that operand a constant."


def dynamic_tensor(model: Model, graphs: Iterable[int], log: str) -> Advice | None:
    """`log` is that of a process in which the model was the first to be refused. None if it names no tensor."""
    named = _WARNING.search(log)
    writers = [found for number in graphs if named and (found := _writer(model, number, int(named[1])))]
    if not writers:
        return None
    # The same index names a tensor in each subgraph. A loop comes last, since it is dynamic if its body is.
    writers.sort(key=lambda found: (not _sizes(found[1]), not called_graphs(found[1])))
    place, node, tensor = writers[0]
    source, remedy = _source(model.graphs[place.graph], node)
    reason = f"The delegate refuses the dynamic tensor '{layer_name(tensor.name)}', which {place} writes: {source}."
    return Advice(reason, remedy)


def _writer(model: Model, number: int, tensor_index: int) -> tuple[NodeRef, Node, Tensor] | None:
    graph = model.graphs[number]
    for tensor in graph.tensors()[tensor_index : tensor_index + 1]:
        for index, node in enumerate(graph.nodes):
            if tensor in node.outputs:
                return NodeRef(node.op, index, number), node, tensor
    return None


def _sizes(node: Node) -> list[Tensor]:
    """The operands that decide the size of the node's output and are not constant."""
    return [tensor for tensor in map(node.input, operator(node.op).settings) if tensor and tensor.data is None]


def _source(graph: Graph, node: Node) -> Advice:
    if called_graphs(node):
        return Advice("its size is known only once the subgraph has run", _UNROLL if node.op == "WHILE" else "")
    if not (needed := set(_sizes(node))):
        return Advice("its size is known only once the node has run")
    reads_shape = False
    for earlier in reversed(graph.nodes):
        if not needed.isdisjoint(earlier.outputs):
            reads_shape |= earlier.op == "SHAPE"
            needed.update(() if earlier.op == "SHAPE" else earlier.operands)
    if not reads_shape or not needed.isdisjoint(graph.inputs):
        return Advice("its size depends on an operand that is not constant", _MAKE_CONSTANT)
    free = (tensor.shape_signature for tensor in graph.inputs if tensor.shape_signature)
    is_batch = {axis for shape in free for axis, size in enumerate(shape) if size == -1} == {0}
    return Advice(
        f"its size is computed from {'the batch dimension' if is_batch else 'a shape'} at run time", _FIX_SHAPES
    )
