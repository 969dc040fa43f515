"""Checks that each tensor is written once, before it is read. TFLite itself does not."""

from harness.errors import InputError
from harness.graph.model import Model, Tensor


def check_wiring(model: Model, subject: object) -> None:
    for graph in model.graphs:
        unwritten: set[Tensor] = {tensor for node in graph.nodes for tensor in node.outputs if not tensor.variable}
        given = set(graph.inputs)
        for index, node in enumerate(graph.nodes):
            for tensor in node.inputs:
                if tensor in unwritten and tensor not in given:
                    raise InputError(
                        f"{subject}: node {index} ({node.op}) reads '{tensor.name}' before it is written, so the "
                        "graph has a cycle or is out of order. Convert the model again."
                    )
            for tensor in node.outputs:
                if tensor not in unwritten and not tensor.variable:
                    raise InputError(
                        f"{subject}: node {index} ({node.op}) writes '{tensor.name}' a second time. "
                        "Convert the model again."
                    )
                unwritten.discard(tensor)
