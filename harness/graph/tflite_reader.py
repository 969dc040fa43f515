"""Reads a TFLite flatbuffer that may be cut short, corrupt or hostile."""

import struct
from collections.abc import Callable, Iterator
from typing import Any

from ai_edge_litert import schema_py_generated as fb

from harness.errors import InputError
from harness.graph import schema
from harness.graph.model import Graph, Model, Node, Quantization, Signature, Tensor

MAX_MODEL_BYTES = (2 << 30) - 1
MAX_TABLES = 1_000_000
"""Tensors, nodes and subgraphs together. Offsets can be shared, so a small file could otherwise list billions."""
MAX_RANK = 16


def is_tflite(head: bytes) -> bool:
    return head[4:8] == b"TFL3"


def read_tflite(data: bytes, subject: object = "model") -> Model:
    """Constants are views of `data`, not copies."""
    if not is_tflite(data):
        raise InputError(f"{subject}: not a TFLite model (no TFL3 identifier). Convert it to .tflite first.")
    try:
        return _Reader(data).model()
    except _Malformed as error:
        raise InputError(f"{subject}: {error}. Convert or copy the model again.") from None
    except (struct.error, IndexError, TypeError, ValueError, OverflowError, AttributeError):
        raise InputError(f"{subject}: the model is cut short or corrupt. Convert or copy it again.") from None


class _Malformed(Exception):
    pass


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _numbers(vector: Any) -> tuple[Any, ...]:
    """The generated accessors give 0 for an absent vector."""
    return () if isinstance(vector, int) else tuple(vector.tolist())


def _pick(tensors: list[Tensor], indices: Any) -> list[Tensor]:
    if any(not 0 <= index < len(tensors) for index in indices):
        raise _Malformed("it refers to a tensor that it does not have")
    return [tensors[index] for index in indices]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.root = fb.Model.GetRootAs(data)
        self.budget = min(MAX_TABLES, len(data) // 4)
        self.buffers = [self.buffer(buffer) for buffer in self.each(self.root.Buffers, self.root.BuffersLength())]
        self.codes = [self.code(code) for code in self.each(self.root.OperatorCodes, self.root.OperatorCodesLength())]

    def each(self, table: Callable[[int], Any], count: int) -> Iterator[Any]:
        self.budget -= count
        if self.budget < 0:
            raise _Malformed(f"it lists more tensors and nodes than fit in it, or than the limit of {MAX_TABLES:,}")
        return map(table, range(count))

    def model(self) -> Model:
        root = self.root
        graphs = [self.graph(graph) for graph in self.each(root.Subgraphs, root.SubgraphsLength())]
        if not graphs:
            raise _Malformed("it has no graph")
        signatures = [self.signature(s, graphs) for s in self.each(root.SignatureDefs, root.SignatureDefsLength())]
        entries = self.each(root.Metadata, root.MetadataLength())
        return Model(graphs, signatures, {_text(m.Name()): bytes(self.buffers[m.Buffer()] or b"") for m in entries})

    def buffer(self, buffer: Any) -> memoryview | None:
        if not buffer.DataIsNone():
            return buffer.DataAsNumpy().data
        start = buffer.Offset()
        if start <= 1:
            return None
        if start + buffer.Size() > len(self.data):
            raise _Malformed("its weights end past the end of the file")
        return memoryview(self.data)[start : start + buffer.Size()]

    def code(self, code: Any) -> tuple[str, bool, int]:
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        if number == fb.BuiltinOperator.CUSTOM:
            return _text(code.CustomCode()), True, code.Version()
        if number not in schema.OPERATORS:
            raise _Malformed(f"its operator code {number} is unknown to the installed ai-edge-litert")
        return schema.OPERATORS[number], False, code.Version()

    def graph(self, graph: Any) -> Graph:
        tensors = [self.tensor(tensor) for tensor in self.each(graph.Tensors, graph.TensorsLength())]
        nodes = [self.node(node, tensors) for node in self.each(graph.Operators, graph.OperatorsLength())]
        inputs, outputs = _numbers(graph.InputsAsNumpy()), _numbers(graph.OutputsAsNumpy())
        return Graph(nodes, _pick(tensors, inputs), _pick(tensors, outputs), _text(graph.Name()), tensors)

    def tensor(self, tensor: Any) -> Tensor:
        name, shape, sparsity = _text(tensor.Name()), _numbers(tensor.ShapeAsNumpy()), tensor.Sparsity()
        if len(shape) > MAX_RANK or min(shape, default=0) < 0:
            raise _Malformed(f"tensor '{name}' has a negative size or more than {MAX_RANK} dimensions")
        if (dtype := schema.DTYPES.get(tensor.Type())) is None:
            raise _Malformed(f"tensor '{name}' has the unknown type {tensor.Type()}")
        index = tensor.Buffer()
        data = self.buffers[index] if index else None
        return Tensor(
            name,
            dtype,
            shape,
            data if data or 0 in shape else None,
            self.quantization(tensor.Quantization(), name),
            tensor.IsVariable(),
            _numbers(tensor.ShapeSignatureAsNumpy()) or None,
            sparsity and fb.SparsityParametersT.InitFromObj(sparsity),
        )

    def quantization(self, table: Any, name: str) -> Quantization | None:
        if table is None or not (scales := _numbers(table.ScaleAsNumpy())):
            return None
        zero_points = _numbers(table.ZeroPointAsNumpy())
        if len(zero_points) == 1:
            zero_points *= len(scales)
        if len(zero_points) != len(scales):
            raise _Malformed(f"tensor '{name}' has {len(scales)} scales but {len(zero_points)} zero points")
        return Quantization(scales, zero_points, table.QuantizedDimension())

    def node(self, node: Any, tensors: list[Tensor]) -> Node:
        op, custom, version = self.codes[node.OpcodeIndex()]
        options: dict[str, Any] = {}
        if table := not custom and schema.option_table(op):
            union, code = table
            stored_code = node.BuiltinOptions2Type() if union else node.BuiltinOptionsType()
            stored = node.BuiltinOptions2() if union else node.BuiltinOptions()
            if stored_code == code and stored is not None:
                options = schema.unpack_options(schema.OPTION_TABLES[union][code], self.data, stored.Pos)
        return Node(
            op,
            [None if index == -1 else _pick(tensors, [index])[0] for index in _numbers(node.InputsAsNumpy())],
            _pick(tensors, _numbers(node.OutputsAsNumpy())),
            options,
            version=version,
            custom_options=bytes(_numbers(node.CustomOptionsAsNumpy())) if custom else None,
            intermediates=_pick(tensors, _numbers(node.IntermediatesAsNumpy())),
        )

    def signature(self, signature: Any, graphs: list[Graph]) -> Signature:
        index = signature.SubgraphIndex()

        def named(table: Callable[[int], Any], count: int) -> dict[str, Tensor]:
            return {_text(m.Name()): _pick(graphs[index].order, [m.TensorIndex()])[0] for m in self.each(table, count)}

        inputs = named(signature.Inputs, signature.InputsLength())
        outputs = named(signature.Outputs, signature.OutputsLength())
        return Signature(_text(signature.SignatureKey()), index, inputs, outputs)
