"""Cuts nodes out of a graph, as a model of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from harness.graph.buffers import dtype_of
from harness.graph.model import Array, Graph, Model, Node, Tensor
from harness.graph.operators import Trait, operators_with
from harness.graph.versions import lowest_version

_FOLDED = operators_with(Trait.UNPACKS)


def called_graphs(node: Node) -> list[int]:
    """The subgraphs that a control-flow node runs."""
    called = [value for name, value in node.options.items() if name.endswith("subgraph_index")]
    return [*called, *node.options.get("branch_subgraph_indices", ())]


def reachable_graphs(model: Model, start: int) -> list[int]:
    found = {start: None}
    pending = [start]
    while pending:
        for index in (index for node in model.graphs[pending.pop()].nodes for index in called_graphs(node)):
            if index not in found and 0 <= index < len(model.graphs):
                found[index] = None
                pending.append(index)
    return list(found)


def unpacking_nodes(graph: Graph) -> list[Node]:
    """The nodes that only unpack constant weights."""
    found: list[Node] = []
    unpacked: set[Tensor] = set()
    for node in graph.nodes:
        if node.op in _FOLDED and all(tensor.data is not None or tensor in unpacked for tensor in node.operands):
            found.append(node)
            unpacked.update(node.outputs)
    return found


def _rewired(node: Node, copies: Mapping[Tensor, Tensor]) -> Node:
    copy = replace(node, inputs=[t and copies[t] for t in node.inputs], outputs=[copies[t] for t in node.outputs])
    # The delegate may take a node only because its file states an older version than its types call for.
    copy.version = min(filter(None, (node.version, lowest_version(copy))))
    return copy


@dataclass(frozen=True, slots=True)
class Cut:
    """Some nodes of a graph as a model of their own."""

    model: Model
    inputs: list[Tensor]
    """The original graph's tensors that the cut reads, in the order of its inputs."""
    outputs: list[Tensor]


class Cutter:
    """Makes cuts of a graph. `values` holds its tensors in one invocation: it gives shapes, and folded constants."""

    def __init__(self, model: Model, graph: Graph, values: Mapping[Tensor, Array]) -> None:
        self._model, self._values = model, values
        self._consumers, self._graph_outputs = graph.consumers(), set(graph.outputs)
        self._graph_inputs = set(graph.inputs)
        self._folded: set[Tensor] = set()
        self.nodes: list[Node] = []
        """The nodes that compute at run time. The others unpack weights, which a cut gets as constants."""
        for node in graph.nodes:
            if node.op in _FOLDED and all(map(self._is_constant, node.operands)) and node.outputs[0] in values:
                self._folded.update(node.outputs)
            else:
                self.nodes.append(node)

    def cut(self, nodes: Sequence[Node], *, as_window: bool = False) -> Cut:
        """`nodes` are in graph order. Constants stay constant, and variables variable.

        A tensor between the nodes is an output if a node outside reads it too, except `as_window`.
        """
        inside = set(nodes)
        produced = dict.fromkeys(tensor for node in nodes for tensor in node.outputs)
        read = dict.fromkeys(tensor for node in nodes for tensor in node.operands)
        inputs = [t for t in read if t not in produced and self._is_fed(t)]
        outputs = [
            t
            for t in produced
            if t not in read or t in self._graph_outputs or not (as_window or inside.issuperset(self._consumers[t]))
        ]
        # A loop may leave some of its outputs without a buffer, if nothing reads them.
        outputs = [t for t in outputs if t in self._values or t in self._consumers or not self._values] or outputs
        copies = {tensor: self._copy(tensor) for tensor in (*read, *produced)}
        graph = Graph([_rewired(n, copies) for n in nodes], [copies[t] for t in inputs], [copies[t] for t in outputs])
        others = self._model.graphs[1:] if any(map(called_graphs, nodes)) else []
        return Cut(Model([graph, *others]), inputs, outputs)

    def _is_fed(self, tensor: Tensor) -> bool:
        """State that the caller sets stays an input."""
        return tensor in self._graph_inputs if tensor.variable else not self._is_constant(tensor)

    def _is_constant(self, tensor: Tensor) -> bool:
        return tensor.data is not None or tensor in self._folded

    def _copy(self, tensor: Tensor) -> Tensor:
        if tensor in self._folded:
            return replace(tensor, data=self._values[tensor].tobytes(), sparsity=None)
        if tensor in self._values:
            values = self._values[tensor]
            return replace(tensor, dtype=dtype_of(values), shape=values.shape, shape_signature=None)
        return tensor
