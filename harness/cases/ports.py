"""The names by which files and options refer to a graph's inputs and outputs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from harness.graph.model import Graph, Model, Shape, Tensor

DEFAULT_SIGNATURE = "serving_default"
MAX_INPUT_ELEMENTS = 1 << 27
"""Over all of a case's inputs and invocations."""


class Ports:
    """Finds a graph's inputs or outputs by name: the signature's, their own with or without `:0`, or `arr_N`."""

    def __init__(self, tensors: list[Tensor], signed: Mapping[str, Tensor]) -> None:
        self.tensors = tensors
        first = {tensor: index for index, tensor in reversed(list(enumerate(tensors)))}
        uses = Counter(tensor.name for tensor in tensors)
        own = [(tensor.name, index) for index, tensor in enumerate(tensors) if tensor.name and uses[tensor.name] == 1]
        self.positions: dict[str, int] = {}
        for name, index in (
            *((name, first[tensor]) for name, tensor in signed.items() if tensor in first),
            *own,
            *((name.removesuffix(":0"), index) for name, index in own),
            *((f"arr_{index}", index) for index in range(len(tensors))),
        ):
            self.positions.setdefault(name, index)
        best = {index: name for name, index in reversed(self.positions.items())}
        self.names = [best.get(index, "") for index in range(len(tensors))]

    def __str__(self) -> str:
        return ", ".join(map(repr, self.names[:20])) + (", ..." if len(self.names) > 20 else "") or "none"


def invoked_graph(model: Model, signature: str | None) -> Graph:
    return model.graphs[next((s.graph for s in model.signatures if s.key == signature), 0)]


def ports(model: Model, signature: str | None) -> tuple[Ports, Ports]:
    """The inputs and outputs of a signature, or of the main graph."""
    fitting = [s for s in model.signatures if (s.graph == 0 if signature is None else s.key == signature)]
    if not fitting:
        return Ports(model.main.inputs, {}), Ports(model.main.outputs, {})
    chosen = min(fitting, key=lambda s: s.key != DEFAULT_SIGNATURE)
    graph = model.graphs[chosen.graph]
    return Ports(graph.inputs, chosen.inputs), Ports(graph.outputs, chosen.outputs)


def count_elements(shapes: Iterable[Shape]) -> int:
    """A size of 0 counts as 1, since NumPy also refuses an empty array whose other sizes are huge."""
    return sum(math.prod(size or 1 for size in shape) for shape in shapes)
