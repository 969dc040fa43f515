"""Tells whether two graphs are the same but for names and the order of their nodes."""

import operator
from collections import Counter
from collections.abc import Hashable
from typing import Any

import rustworkx

from harness.graph.model import Graph, Node, Tensor


def isomorphic(a: Graph, b: Graph) -> bool:
    """Operators, options, ports, types, shapes, quantization, constants and the order of inputs and outputs count."""
    colours: dict[Hashable, int] = {}
    first, second = _coloured(a, colours), _coloured(b, colours)
    return Counter(first.nodes()) == Counter(second.nodes()) and rustworkx.is_isomorphic(
        first, second, node_matcher=operator.eq, edge_matcher=operator.eq
    )


def _coloured(graph: Graph, colours: dict[Hashable, int]) -> rustworkx.PyDiGraph[int, Any]:
    """A vertex's colour stands for all that it is computed from, which leaves the search almost no choice."""
    result: rustworkx.PyDiGraph[int, Any] = rustworkx.PyDiGraph(multigraph=False)
    places: dict[Tensor, list[tuple[str, int]]] = {}
    for side, tensors in (("input", graph.inputs), ("output", graph.outputs)):
        for position, tensor in enumerate(tensors):
            places.setdefault(tensor, []).append((side, position))
    vertices: dict[Tensor, int] = {}

    def add(*label: Hashable) -> int:
        return result.add_node(colours.setdefault(label, len(colours)))

    def vertex(t: Tensor, origin: Hashable = None) -> int:
        if t not in vertices:
            data = None if t.data is None else bytes(t.data)
            vertices[t] = add(t.dtype, t.shape, t.quantization, t.variable, data, tuple(places.get(t, ())), origin)
        return vertices[t]

    for node in graph.nodes:
        ports: dict[int, list[int]] = {}
        for port, operand in enumerate(node.inputs):
            if operand:
                ports.setdefault(vertex(operand), []).append(port)
        index = add(_label(node), tuple((result[source], *used) for source, used in ports.items()))
        result.add_edges_from([(source, index, used) for source, used in ports.items()])
        result.add_edges_from([(index, vertex(t, (result[index], port)), port) for port, t in enumerate(node.outputs)])
    for tensor in places:
        vertex(tensor)
    return result


def _label(node: Node) -> Hashable:
    return node.op, repr(sorted(node.options.items())), node.custom_options
