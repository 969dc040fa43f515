"""Changes a graph while keeping track of who writes and who reads each tensor."""

from __future__ import annotations

from collections.abc import Collection

from harness.graph.model import Graph, Node, Tensor


class Editor:
    """Edits a graph inside a `with` block. Removed nodes leave its list at the end, so each removal is quick."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._nodes = dict.fromkeys(graph.nodes)
        self._outputs = set(graph.outputs)
        self._writers = graph.producers()
        self._readers = {tensor: dict.fromkeys(nodes) for tensor, nodes in graph.consumers().items()}

    def __enter__(self) -> Editor:
        return self

    def __exit__(self, *exception: object) -> None:
        self.graph.nodes[:] = self._nodes

    def __contains__(self, node: Node) -> bool:
        return node in self._nodes

    def writer(self, tensor: Tensor) -> Node | None:
        return self._writers.get(tensor)

    def readers(self, tensor: Tensor) -> Collection[Node]:
        return self._readers.get(tensor, ())

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._outputs

    def is_used(self, node: Node) -> bool:
        return any(self.is_output(tensor) or self.readers(tensor) for tensor in node.outputs)

    def set_inputs(self, node: Node, inputs: list[Tensor | None]) -> None:
        self._forget_inputs(node)
        node.inputs = inputs
        for tensor in node.operands:
            self._readers.setdefault(tensor, {})[node] = None

    def set_outputs(self, node: Node, outputs: list[Tensor]) -> None:
        self._forget_outputs(node)
        node.outputs = outputs
        self._writers.update(dict.fromkeys(outputs, node))

    def redirect(self, old: Tensor, new: Tensor) -> None:
        """Makes the readers of one tensor read another."""
        for node in list(self.readers(old)):
            self.set_inputs(node, [new if tensor is old else tensor for tensor in node.inputs])

    def remove(self, node: Node) -> None:
        self._forget_inputs(node)
        self._forget_outputs(node)
        del self._nodes[node]

    def _forget_inputs(self, node: Node) -> None:
        for tensor in node.operands:
            self._readers[tensor].pop(node, None)

    def _forget_outputs(self, node: Node) -> None:
        for tensor in node.outputs:
            if self._writers.get(tensor) is node:
                del self._writers[tensor]
