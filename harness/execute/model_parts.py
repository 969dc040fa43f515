"""Makes the parts of a model that `experiments.py` runs. This runs the host's reference, so it belongs in a worker."""

import numpy as np

from harness.cases.case import Case, Invocation
from harness.errors import InputError
from harness.execute.candidates import Source
from harness.graph.cuts import Cutter, unpacking_nodes


def part(indices: list[int], case: Case) -> Case:
    """A node that unpacks weights is left out if nothing reads them, since that alone can make a delegate fail."""
    graph, kept = case.graph, []
    unpacking, wanted = set(unpacking_nodes(graph)), set(graph.outputs)
    for index in reversed(indices):
        if (node := graph.nodes[index]) not in unpacking or not wanted.isdisjoint(node.outputs):
            kept.append(index)
            wanted.update(node.operands)
    if not kept:
        raise InputError("the part only unpacks weights")
    return Source(case).cut(kept)


def as_model(number: int, case: Case) -> Case:
    graph = case.model.graphs[number]
    cut = Cutter(case.model, graph, {}).cut(graph.nodes)
    if any(tensor.dtype.numpy.hasobject for tensor in cut.inputs):
        raise InputError("the subgraph reads a tensor that cannot be fed")
    return Case.of(case.label, cut.model, [Invocation([np.zeros(t.shape, t.dtype.numpy) for t in cut.inputs])])
