"""Reads an ONNX model into the graph type."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import AttributeProto, TensorProto

from harness.errors import InputError
from harness.graph.attributes import UNKNOWN_DTYPE, UNKNOWN_RANK
from harness.graph.model import DType, Graph, Model, Node, Shape, Tensor
from harness.graph.tflite_reader import MAX_RANK

_RENAMED = {"FLOAT": "FLOAT32", "DOUBLE": "FLOAT64", "FLOAT8E4M3FN": "FLOAT8_E4M3FN", "FLOAT8E5M2": "FLOAT8_E5M2"}
_DTYPES = {
    code: DType.__members__.get(_RENAMED.get(name, name), UNKNOWN_DTYPE) for name, code in TensorProto.DataType.items()
}
_LISTS = {AttributeProto.INTS: "ints", AttributeProto.FLOATS: "floats"}
_NUMBERS = {AttributeProto.INT: "i", AttributeProto.FLOAT: "f"}
_MAX_SHAPE_CONSTANT = 1024
"""Bytes. Larger constants are weights, which shape inference does not look at."""
_UNREAD = b""
_HIDDEN = " (hidden)"
_WITH_SUBGRAPHS = ("If", "Loop", "Scan", "SequenceMap")
Scope = ChainMap[str, Tensor]


def read_onnx(data: bytes, subject: object = "model") -> Model:
    """Weights are not read: a constant's `data` is empty. Types and shapes that the file omits are inferred.

    A subgraph attribute becomes an index into `Model.graphs`. What a subgraph reads from the graphs around it is
    appended to the inputs of the node that owns it.
    """
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(data)
    except DecodeError:
        raise InputError(
            f"{subject}: not a TFLite or ONNX model, or it is cut short, or its subgraphs nest over 30 deep. "
            "Export or copy it again."
        ) from None
    if not proto.HasField("graph"):
        raise InputError(f"{subject}: not a TFLite or ONNX model (it has no graph). Export or copy it again.")
    reader = _OnnxReader()
    reader.graph(_with_shapes(proto).graph, ChainMap())
    return Model(reader.graphs)


def _with_shapes(proto: onnx.ModelProto) -> onnx.ModelProto:
    graph = proto.graph
    if len(graph.value_info) + len(graph.output) >= len(graph.node):
        return proto
    # Inference copies the model twice, and would follow functions that call each other.
    proto.ClearField("functions")
    for constant in graph.initializer:
        if constant.ByteSize() > _MAX_SHAPE_CONSTANT:
            constant.CopyFrom(TensorProto(name=_text(constant.name), dims=constant.dims, data_type=constant.data_type))
    expansions = list(_computed_expansions(graph))
    # Inference gives the result a dimension for each element of a shape that it cannot see: billions, in a bad file.
    for node in expansions:
        node.input[1] = _text(node.input[1]) + _HIDDEN
    with suppress(
        onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError, LookupError
    ):
        proto = onnx.shape_inference.infer_shapes(proto)
    for node in _computed_expansions(proto.graph) if expansions else ():
        node.input[1] = node.input[1].removesuffix(_HIDDEN)
    return proto


def _computed_expansions(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """The Expand nodes, at any depth, whose shape is not a constant."""
    constants = {constant.name for constant in graph.initializer}
    for node in graph.node:
        op = node.op_type
        if op == "Constant":
            constants.update(node.output)
        elif op == "Expand" and len(node.input) > 1 and node.input[1] not in constants:
            yield node
        elif op in _WITH_SUBGRAPHS:
            for attribute in node.attribute:
                yield from _computed_expansions(attribute.g)


def _text(value: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def _tensor(name: str, code: int, sizes: Shape | None) -> Tensor:
    dtype = _DTYPES.get(code, UNKNOWN_DTYPE)
    if sizes is None or len(sizes) > MAX_RANK:
        return Tensor(_text(name), dtype, (), shape_signature=UNKNOWN_RANK)
    if min(sizes, default=0) >= 0:
        return Tensor(_text(name), dtype, sizes)
    # As in TFLite, a size that may change is 1 in the shape.
    return Tensor(_text(name), dtype, tuple(1 if size < 0 else size for size in sizes), shape_signature=sizes)


class _OnnxReader:
    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.types: dict[bytes, tuple[int, Shape | None]] = {}

    def declared(self, value: onnx.ValueInfoProto) -> Tensor:
        kind = value.type.tensor_type
        key = kind.SerializeToString()
        if key not in self.types:
            sizes = tuple([size.dim_value if size.HasField("dim_value") else -1 for size in kind.shape.dim])
            self.types[key] = kind.elem_type, sizes if kind.HasField("shape") else None
        return _tensor(value.name, *self.types[key])

    def graph(self, proto: onnx.GraphProto, outer: Scope) -> list[Tensor]:
        """Adds the graph and those inside it. Returns what they read from `outer`."""
        graph = Graph([], [], [], _text(proto.name))
        self.graphs.append(graph)
        values = (*proto.value_info, *proto.output)
        own = {value.name: self.declared(value) for value in values if value.name not in outer}
        own.update({value.name: self.declared(value) for value in proto.input})
        for constant in proto.initializer:
            tensor = own[constant.name] = _tensor(constant.name, constant.data_type, tuple(constant.dims))
            tensor.data = _UNREAD
        protos = list(proto.node)
        for node in protos:
            outputs = [own.get(name) or own.setdefault(name, _tensor(name, 0, None)) for name in node.output if name]
            graph.nodes.append(Node(_text(node.op_type), [], outputs, name=_text(node.name)))
        scope = outer.new_child(own)
        captured: dict[Tensor, None] = {}

        def find(name: str) -> Tensor:
            if name in outer:
                captured[outer[name]] = None
                return outer[name]
            return own.setdefault(name, _tensor(name, 0, None))

        for node, result in zip(protos, graph.nodes, strict=True):
            result.inputs = [(own.get(name) or find(name)) if name else None for name in node.input]
            for tensor in self.read_options(node, result, scope):
                result.inputs.append(own.get(tensor.name) or find(tensor.name))
            if result.op == "Constant" and result.outputs:
                result.outputs[0].data = _UNREAD
        graph.inputs = [own[value.name] for value in proto.input if own[value.name].data is None]
        graph.outputs = [own.get(value.name) or find(value.name) for value in proto.output]
        return list(captured)

    def read_options(self, proto: onnx.NodeProto, node: Node, scope: Scope) -> dict[Tensor, None]:
        """Returns what the node's subgraphs read from outside them."""
        captured: dict[Tensor, None] = {}
        for attribute in proto.attribute:
            kind = attribute.type
            value: Any
            if kind in _NUMBERS:
                value = getattr(attribute, _NUMBERS[kind])
            elif kind in _LISTS:
                value = tuple(getattr(attribute, _LISTS[kind]))
            elif kind == AttributeProto.STRING:
                value = _text(attribute.s)
            elif kind == AttributeProto.GRAPH:
                value = len(self.graphs)
                captured.update(dict.fromkeys(self.graph(attribute.g, scope)))
            else:
                continue
            node.options[_text(attribute.name)] = value
        return captured
