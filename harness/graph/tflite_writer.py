"""Writes a model as a TFLite flatbuffer."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from ai_edge_litert import schema_py_generated as fb

from harness.graph import schema
from harness.graph.flat_builder import MAX_ALIGNMENT, FlatBuilder, Packed, packed
from harness.graph.model import Graph, Model, Node, Quantization, Signature, Tensor
from harness.graph.versions import lowest_version

SCHEMA_VERSION = 3


def write_tflite(model: Model) -> bytes:
    indices = [{tensor: index for index, tensor in enumerate(graph.tensors())} for graph in model.graphs]
    return _Writer().model(model, indices)


@lru_cache(maxsize=1024)
def _packed_options(table: str, options: tuple[tuple[str, Any], ...]) -> Packed:
    return packed(partial(schema.pack_options, table, dict(options)))


class _Writer:
    """Each `table` call gives its fields in the order of TFLite's schema."""

    def __init__(self) -> None:
        self.builder = FlatBuilder()
        self.buffers = [self.builder.table("")]  # Buffer 0 is the empty one that run-time tensors point to.
        self.views: dict[int, int] = {}
        self.codes: dict[tuple[str, bool, int], int] = {}

    def model(self, model: Model, indices: list[dict[Tensor, int]]) -> bytes:
        b = self.builder
        graphs = b.tables([self.graph(graph, index) for graph, index in zip(model.graphs, indices, strict=True)])
        signatures = (
            b.tables([self.signature(s, indices[s.graph]) for s in model.signatures]) if model.signatures else 0
        )
        metadata = b.tables([self.metadata(*entry) for entry in model.metadata.items()]) if model.metadata else 0
        codes, buffers = b.tables([self.code(*key) for key in self.codes]), b.tables(self.buffers)
        root = b.table("nooooooo", SCHEMA_VERSION, codes, graphs, 0, buffers, 0, metadata, signatures)
        return b.finish(root, b"TFL3")

    def graph(self, graph: Graph, index: dict[Tensor, int]) -> int:
        b = self.builder
        tensors = b.tables([self.tensor(tensor) for tensor in index])
        nodes = b.tables([self.node(node, index) for node in graph.nodes])
        inputs, outputs = self.indices(graph.inputs, index), self.indices(graph.outputs, index)
        return b.table("ooooo", tensors, inputs, outputs, nodes, b.string(graph.name))

    def tensor(self, tensor: Tensor) -> int:
        b = self.builder
        return b.table(
            "onnoonoon",
            b.numbers("i", tensor.shape),
            schema.DTYPE_CODES[tensor.dtype],
            0 if tensor.data is None else self.constant(tensor.data),
            b.string(tensor.name),
            self.quantization(tensor.quantization) if tensor.quantization else 0,
            tensor.variable,
            b.embed(packed(tensor.sparsity.Pack)) if tensor.sparsity else 0,
            b.numbers("i", tensor.shape_signature) if tensor.shape_signature else 0,
            not tensor.shape,  # Without `has_rank`, a scalar reads as a tensor of unknown rank.
        )

    def quantization(self, quantization: Quantization) -> int:
        b = self.builder
        scales, zero_points = b.numbers("f", quantization.scales), b.numbers("q", quantization.zero_points)
        return b.table("oooonon", 0, 0, scales, zero_points, 0, 0, quantization.axis)

    def node(self, node: Node, index: dict[Tensor, int]) -> int:
        b = self.builder
        custom = node.custom_options is not None
        code = self.codes.setdefault((node.op, custom, node.version or lowest_version(node)), len(self.codes))
        inputs, outputs = self.indices(node.inputs, index), self.indices(node.outputs, index)
        intermediates = self.indices(node.intermediates, index) if node.intermediates else 0
        custom_options = b.blob(node.custom_options) if node.custom_options else 0
        first, second = self.options(node)
        fields = code, inputs, outputs, *first, custom_options, 0, 0, intermediates, 0, 0, *second
        return b.table("noonoonoonnno", *fields)

    def options(self, node: Node) -> list[tuple[int, int]]:
        """The type and the offset of the options, for each of the schema's two unions."""
        unions = [(0, 0), (0, 0)]
        if node.options:
            if not (table := schema.option_table(node.op)):
                raise ValueError(f"{node.op} takes no options, but has {', '.join(node.options)}.")
            union, code = table
            options = tuple((name, tuple(v) if isinstance(v, list) else v) for name, v in node.options.items())
            unions[union] = code, self.builder.embed(_packed_options(schema.OPTION_TABLES[union][code], options))
        return unions

    def code(self, op: str, custom: bool, version: int) -> int:
        code = schema.OPERATOR_CODES["CUSTOM" if custom else op]
        old_code = min(code, fb.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
        return self.builder.table("nonn", old_code, self.builder.string(op) if custom else 0, version, code)

    def signature(self, signature: Signature, index: dict[Tensor, int]) -> int:
        def tensor_maps(tensors: dict[str, Tensor]) -> list[object]:
            return [fb.TensorMapT(name=name, tensorIndex=index[tensor]) for name, tensor in tensors.items()]

        definition = fb.SignatureDefT(
            inputs=tensor_maps(signature.inputs),
            outputs=tensor_maps(signature.outputs),
            signatureKey=signature.key,
            subgraphIndex=signature.graph,
        )
        return self.builder.embed(packed(definition.Pack))

    def metadata(self, name: str, data: bytes) -> int:
        return self.builder.table("on", self.builder.string(name), self.buffer(data))

    def constant(self, data: bytes | memoryview) -> int:
        """Tensors that shared a buffer in the file that they came from, as tied weights do, still share one."""
        if not isinstance(data, memoryview):
            return self.buffer(data)
        if id(data) not in self.views:
            self.views[id(data)] = self.buffer(data)
        return self.views[id(data)]

    def buffer(self, data: bytes | memoryview) -> int:
        self.buffers.append(self.builder.table("o", self.builder.blob(data, MAX_ALIGNMENT)))
        return len(self.buffers) - 1

    def indices(self, tensors: Sequence[Tensor | None], index: dict[Tensor, int]) -> int:
        return self.builder.numbers("i", tuple([-1 if tensor is None else index[tensor] for tensor in tensors]))
