"""Reads a TFLite flatbuffer that may be cut short, corrupt or hostile."""

import struct
from functools import lru_cache
from typing import Any

from ai_edge_litert import schema_py_generated as fb

from harness.errors import InputError
from harness.graph import schema
from harness.graph.flat import Flat, Malformed, uint32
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
    except Malformed as error:
        raise InputError(f"{subject}: {error}. Convert or copy the model again.") from None
    except (struct.error, IndexError, TypeError, ValueError, OverflowError, AttributeError):
        raise InputError(f"{subject}: the model is cut short or corrupt. Convert or copy it again.") from None


class _Reader(Flat):
    """Each method names its table's fields in the schema's order."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.view = memoryview(data)
        self.tables_left = min(MAX_TABLES, len(data) // 4)
        self.buffers: list[memoryview | None] = []
        self.codes: list[tuple[str, bool, int]] = []

    def each(self, table: int, field: int) -> list[int]:
        self.tables_left -= self.length(table, field)
        if self.tables_left < 0:
            raise Malformed(f"it lists more tensors and nodes than fit in it, or than the limit of {MAX_TABLES:,}")
        return self.tables(table, field)

    def text(self, table: int, field: int) -> str:
        return self.copy(table, field).decode(errors="replace")

    def pick(self, tensors: list[Tensor], indices: tuple[int, ...]) -> list[Tensor]:
        self.spend(len(indices))
        if indices and not 0 <= min(indices) <= max(indices) < len(tensors):
            raise Malformed("it refers to a tensor that it does not have")
        return [tensors[index] for index in indices]

    def model(self) -> Model:
        at = self.follow(0)
        _, codes, subgraphs, _, buffers, _, metadata, signatures = self.fields(at)[:8]
        self.buffers = [self.buffer(buffer) for buffer in self.each(at, buffers)]
        self.codes = [self.code(code) for code in self.each(at, codes)]
        graphs = [self.graph(graph) for graph in self.each(at, subgraphs)]
        if not graphs:
            raise Malformed("it has no graph")
        return Model(
            graphs,
            [self.signature(signature, graphs) for signature in self.each(at, signatures)],
            dict(map(self.metadata, self.each(at, metadata))),
        )

    def buffer(self, at: int) -> memoryview | None:
        data, offset, size = self.fields(at)[:3]
        if data:
            return self.view[self.span(at, data)]
        start = self.scalar(at, offset, "Q")
        if start <= 1:
            return None
        end = start + self.scalar(at, size, "Q")
        if end > len(self.data):
            raise Malformed("its weights end past the end of the file")
        return self.view[start:end]

    def code(self, at: int) -> tuple[str, bool, int]:
        old_code, custom_name, version, code = self.fields(at)[:4]
        number = max(self.scalar(at, code, "i"), self.scalar(at, old_code, "b"))
        version = self.scalar(at, version, "i") if version else 1
        if number == fb.BuiltinOperator.CUSTOM:
            return self.text(at, custom_name), True, version
        if number not in schema.OPERATORS:
            raise Malformed(f"its operator code {number} is unknown to the installed ai-edge-litert")
        return schema.OPERATORS[number], False, version

    def graph(self, at: int) -> Graph:
        tensor_tables, inputs, outputs, operators, name = self.fields(at)[:5]
        tensors = [self.tensor(tensor) for tensor in self.each(at, tensor_tables)]
        return Graph(
            [self.node(node, tensors) for node in self.each(at, operators)],
            self.pick(tensors, self.numbers(at, inputs)),
            self.pick(tensors, self.numbers(at, outputs)),
            self.text(at, name),
            tensors,
        )

    def tensor(self, at: int) -> Tensor:
        sizes, kind, buffer, label, quantization, variable, sparsity, signature = self.fields(at)[:8]
        name, shape = self.text(at, label), self.numbers(at, sizes)
        if shape and (len(shape) > MAX_RANK or min(shape) < 0):
            raise Malformed(f"tensor '{name}' has a negative size or more than {MAX_RANK} dimensions")
        if (dtype := schema.DTYPES.get(kind and self.data[at + kind])) is None:
            raise Malformed(f"tensor '{name}' has the unknown type {self.data[at + kind]}")
        index = buffer and uint32(self.data, at + buffer)[0]
        data = self.buffers[index] if index else None
        shape_signature = self.numbers(at, signature) if signature else ()
        return Tensor(
            name,
            dtype,
            shape,
            data if data or 0 in shape else None,
            self.quantization(self.follow(at + quantization), name) if quantization else None,
            bool(variable and self.data[at + variable]),
            shape_signature or None,
            self.sparsity(self.follow(at + sparsity)) if sparsity else None,
        )

    def quantization(self, at: int, name: str) -> Quantization | None:
        _, _, scale, zero_point, _, _, axis = self.fields(at)[:7]
        if not (scale and (scales := self.numbers(at, scale, "f"))):
            return None
        zero_points = self.numbers(at, zero_point, "q")
        if len(zero_points) == 1 < len(scales):
            self.spend(len(scales))
            zero_points *= len(scales)
        if len(zero_points) != len(scales):
            raise Malformed(f"tensor '{name}' has {len(scales)} scales but {len(zero_points)} zero points")
        return Quantization(scales, zero_points, self.scalar(at, axis, "i"))

    def sparsity(self, at: int) -> Any:
        table = fb.SparsityParameters()
        table.Init(self.data, at)
        if table.DimMetadataLength() > 2 * MAX_RANK:
            raise Malformed(f"a sparse tensor has more than {MAX_RANK} dimensions")
        return fb.SparsityParametersT.InitFromObj(table)

    def node(self, at: int, tensors: list[Tensor]) -> Node:
        code, inputs, outputs, kind, options, custom_options, _, _, intermediates, _, _, kind2, options2 = self.fields(
            at
        )
        op, custom, version = self.codes[code and uint32(self.data, at + code)[0]]
        node = Node(op, self.optional(tensors, self.numbers(at, inputs)), self.pick(tensors, self.numbers(at, outputs)))
        node.version = version
        if intermediates:
            node.intermediates = self.pick(tensors, self.numbers(at, intermediates))
        if custom:
            node.custom_options = self.copy(at, custom_options)
        elif table := schema.option_table(op):
            union, wanted = table
            kind, options = (kind2, options2) if union else (kind, options)
            if kind and options and self.data[at + kind] == wanted:
                node.options = self.options(schema.OPTION_TABLES[union][wanted], self.follow(at + options))
        return node

    def optional(self, tensors: list[Tensor], indices: tuple[int, ...]) -> list[Tensor | None]:
        if -1 not in indices:
            return [*self.pick(tensors, indices)]
        self.spend(len(indices))
        return [None if index == -1 else self.pick(tensors, (index,))[0] for index in indices]

    def options(self, table: str, at: int) -> dict[str, Any]:
        if schema.holds_only_scalars(table):
            return _scalar_options(table, *self.detach(at)).copy()
        options = schema.unpack_options(table, self.data, at)
        self.spend(sum(len(value) for value in options.values() if isinstance(value, tuple | bytes)))
        return options

    def signature(self, at: int, graphs: list[Graph]) -> Signature:
        inputs, outputs, key, _, subgraph = self.fields(at)[:5]
        index = self.scalar(at, subgraph, "I")
        tensors = graphs[index].order

        def named(field: int) -> dict[str, Tensor]:
            entries = map(self.entry, self.each(at, field))
            return {name: self.pick(tensors, (tensor,))[0] for name, tensor in entries}

        return Signature(self.text(at, key), index, named(inputs), named(outputs))

    def metadata(self, at: int) -> tuple[str, bytes]:
        name, index = self.entry(at)
        data = bytes(self.buffers[index] or b"")
        self.spend(len(data))
        return name, data

    def entry(self, at: int) -> tuple[str, int]:
        name, index = self.fields(at)[:2]
        return self.text(at, name), self.scalar(at, index, "I")


_scalar_options = lru_cache(maxsize=1024)(schema.unpack_options)
