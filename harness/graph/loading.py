"""Opens a model file of either format."""

from pathlib import Path

import rustworkx

from harness.errors import InputError
from harness.files import read_bytes
from harness.graph.model import Graph, Model, Node
from harness.graph.tflite_reader import MAX_MODEL_BYTES, is_tflite, read_tflite


def load_model(path: Path | str) -> Model:
    """A TFLite or ONNX model. Each node comes after those that feed it."""
    return parse_model(read_bytes(Path(path), MAX_MODEL_BYTES), path)


def parse_model(data: bytes, subject: object) -> Model:
    if is_tflite(data) or str(subject).endswith(".tflite"):
        model = read_tflite(data, subject)
    else:
        from harness.graph.onnx_reader import read_onnx

        model = read_onnx(data, subject)
    for graph in model.graphs:
        graph.nodes = _in_order(graph, subject)
    return model


def _in_order(graph: Graph, subject: object) -> list[Node]:
    pairs = graph.edges()
    if all(source < target for source, target in pairs):
        return graph.nodes
    wiring: rustworkx.PyDiGraph[Node, None] = rustworkx.PyDiGraph()
    wiring.add_nodes_from(graph.nodes)
    wiring.add_edges_from_no_data(pairs)
    try:
        return [graph.nodes[index] for index in rustworkx.topological_sort(wiring)]
    except rustworkx.DAGHasCycle:
        raise InputError(f"{subject}: graph '{graph.name}' has a cycle. Export the model again.") from None
