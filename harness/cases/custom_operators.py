"""Takes out of a model the custom operators that TFLite has no kernel for, so that the rest can be judged."""

from dataclasses import replace

import numpy as np

from harness.errors import InputError
from harness.graph.model import DType, Graph, Model, Node, Tensor

_REGISTERED = frozenset(("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess"))


def leave_out_custom_operators(model: Model, graph: Graph, label: str) -> dict[int, str]:
    """Changes the graph, and returns the operators that it lost by their node's index.

    What such a node read becomes an output, and what it wrote an input, after the model's own. A stand-in that no
    delegate takes keeps its place, so that the other nodes keep their indices.
    """
    custom = {
        index: node
        for index, node in enumerate(graph.nodes)
        if node.custom_options is not None and node.op not in _REGISTERED
    }
    if not custom:
        return {}
    for index in custom:
        graph.nodes[index] = _stand_in()
    written, read = graph.producers(), graph.consumers()
    lost = [tensor for node in custom.values() for tensor in node.outputs]
    graph.inputs += [tensor for tensor in lost if tensor in read]
    exposed = (tensor for node in custom.values() for tensor in node.operands if tensor in written)
    graph.outputs = list(dict.fromkeys([*(tensor for tensor in graph.outputs if tensor not in lost), *exposed]))
    if not any(tensor in written for tensor in graph.outputs):
        names = ", ".join(sorted({node.op for node in custom.values()}))
        raise InputError(
            f"{label}: it holds only the custom operator {names}, for which TFLite has no kernel, so there is "
            "nothing to judge. Test the model that it was made from."
        )
    position = model.graphs.index(graph)
    model.signatures = [
        replace(each, inputs=_named(graph.inputs, each.inputs), outputs=_named(graph.outputs, each.outputs))
        if each.graph == position
        else each
        for each in model.signatures
    ]
    return {index: node.op for index, node in custom.items()}


def _stand_in() -> Node:
    constant = Tensor("left out", DType.COMPLEX64, (1,), np.zeros(1, np.complex64).tobytes())
    return Node("REAL", [constant], [Tensor("left out", DType.FLOAT32, (1,))])


def _named(tensors: list[Tensor], signed: dict[str, Tensor]) -> dict[str, Tensor]:
    names = {tensor: name for name, tensor in signed.items()}
    return {names.get(tensor, f"{tensor.name}#{position}"): tensor for position, tensor in enumerate(tensors)}
