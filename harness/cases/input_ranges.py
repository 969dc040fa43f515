"""Finds a valid and useful range for each input, from the operators that it reaches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from harness.graph.model import Graph, Model, Node, Shape, Tensor
from harness.graph.operators import Role, Trait, operator

MAX_NESTING = 16


@dataclass(frozen=True, slots=True)
class Span:
    """The range of real values that a tensor should have, both ends included."""

    low: float
    high: float
    typical: bool = False
    """Only a good choice: values outside it are valid too."""
    open_ended: bool = False
    """Larger values are valid too."""

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def meet(self, other: Span | None) -> Span:
        if other is None or other.typical:
            return self
        if self.typical:
            return other
        closed = [span.high for span in (self, other) if not span.open_ended]
        high = min(closed or (self.high, other.high))
        return Span(min(max(self.low, other.low), high), high, open_ended=not closed)


_POSITIVE = Span(0.25, 4, open_ended=True)
_FEW = Span(1, 4)
_STEPS = Span(-8, 8, typical=True)

_INDICES_INTO_FIRST_AXIS = {"EMBEDDING_LOOKUP": (0, 1), "EMBEDDING_LOOKUP_SPARSE": (0, 4)}
_STARTS = {"SLICE": 1, "STRIDED_SLICE": 1, "DYNAMIC_UPDATE_SLICE": 2}


def spans(model: Model, graph: Graph, sized: Mapping[Tensor, Shape]) -> dict[Tensor, Span]:
    """`sized` has the shapes of the inputs. A tensor that may hold anything is absent."""
    return _Analysis(model, sized).graph(graph, 0)


class _Analysis:
    def __init__(self, model: Model, sized: Mapping[Tensor, Shape]) -> None:
        self.model, self.sized = model, sized
        self.done: dict[Graph, dict[Tensor, Span]] = {}

    def graph(self, graph: Graph, depth: int) -> dict[Tensor, Span]:
        if graph not in self.done:
            found = self.done[graph] = {}
            for node in reversed(graph.nodes):
                for position, span in (*self.own(node), *self.called(node, depth), *_passed_back(node, found)):
                    if tensor := node.input(position):
                        found[tensor] = span.meet(found.get(tensor))
        return self.done[graph]

    def own(self, node: Node) -> Iterator[tuple[int, Span]]:
        """What the operator itself asks of each operand."""
        op, output = node.op, node.outputs[0] if node.outputs else None
        row = operator(op)
        if row.positive is not None:
            yield row.positive, _POSITIVE
        if op == "POW":
            yield 1, Span(0, 3)
        elif Trait.ROUNDS in row.traits or (op == "CAST" and output and _is_integer(output)):
            if any(tensor.dtype.is_float for tensor in node.operands):
                yield 0, _STEPS
        elif op == "QUANTIZE" and output and output.quantization and _is_integer(output):
            limits = np.iinfo(output.dtype.numpy)
            scale, zero = output.quantization.scales[0], output.quantization.zero_points[0]
            if 0 < scale < 1e30 and limits.bits <= 16:
                yield 0, Span(scale * (limits.min - zero), scale * (limits.max - zero), typical=True)
        elif indexed := self.indexed(node):
            position, sizes = indexed
            yield position, Span(0, max(min(sizes, default=1) - 1, 0))
        # A size that is itself an input of the model gets exact values instead (see `operands`).
        for position in row.positions(Role.SHAPE, Role.COUNT):
            yield position, _FEW

    def indexed(self, node: Node) -> tuple[int, Shape] | None:
        """The operand that holds indices, and the sizes that they must stay below."""
        op, options = node.op, node.options
        if op == "GATHER":
            shape, axis = self.shape(node, 0), options.get("axis", 0)
            return 1, shape[axis:][:1]
        if op == "GATHER_ND":
            return 1, self.shape(node, 0)[: sum(self.shape(node, 1)[-1:])]
        if op == "REVERSE_SEQUENCE":
            return 1, tuple(size + 1 for size in self.shape(node, 0)[options.get("seq_dim", 0) :][:1])
        if op in _INDICES_INTO_FIRST_AXIS:
            indices, table = _INDICES_INTO_FIRST_AXIS[op]
            return indices, self.shape(node, table)[:1]
        output = node.outputs[0].shape if node.outputs else ()
        if op == "ONE_HOT":
            return 0, output[options.get("axis", -1) :][:1]
        if op in ("SCATTER_ND", "SPARSE_TO_DENSE"):
            return 0, output
        if op.startswith("UNSORTED_SEGMENT_"):
            return 1, output[:1]
        if op in _STARTS:
            return _STARTS[op], (1,)
        return None

    def called(self, node: Node, depth: int) -> Iterator[tuple[int, Span]]:
        """What the subgraphs of WHILE and IF ask. Whatever a loop's condition reads is small and positive."""
        for option, index in node.options.items():
            if option.endswith("subgraph_index") and 0 <= index < len(self.model.graphs) and depth < MAX_NESTING:
                graph = self.model.graphs[index]
                found = self.graph(graph, depth + 1)
                tested = graph.consumers() if option == "cond_subgraph_index" else {}
                for position, tensor in enumerate(graph.inputs, 1 if node.op == "IF" else 0):
                    if tensor in found:
                        yield position, found[tensor]
                    if tensor in tested:
                        yield position, _FEW

    def shape(self, node: Node, position: int) -> Shape:
        tensor = node.input(position)
        return self.sized.get(tensor, tensor.shape) if tensor else ()


def _passed_back(node: Node, found: Mapping[Tensor, Span]) -> Iterator[tuple[int, Span]]:
    """What the operator's readers ask of it, in terms of its operands."""
    row, positions = operator(node.op), range(len(node.inputs))
    for output in node.outputs:
        if (span := found.get(output)) is None:
            continue
        if Trait.KEEPS_RANGE in row.traits or (span.open_ended and Trait.KEEPS_POSITIVE in row.traits):
            yield from ((position, span) for position in positions if row.role(position) is Role.DATA)
        elif _is_integer(output) and not output.quantization and not span.typical:
            # An index or a size that is computed: the least values are the likeliest to keep it in range.
            least = Span(1, 2) if span.low > 0 else Span(0, 1)
            if Trait.HIDES_RANGE not in row.traits:
                yield from ((n, least) for n, tensor in enumerate(node.inputs) if tensor and _is_integer(tensor))


def _is_integer(tensor: Tensor) -> bool:
    return tensor.dtype.numpy.kind in "iu"
