"""Writes a model as a TFLite flatbuffer."""

import struct
from collections.abc import Sequence

import flatbuffers
from ai_edge_litert import schema_py_generated as fb

from harness.graph import schema
from harness.graph.model import Graph, Model, Node, Quantization, Signature, Tensor
from harness.graph.versions import lowest_version

SCHEMA_VERSION = 3
_BUFFER_ALIGNMENT = 16
_BYTES_PER_SCALE = 12
_BYTES_PER_TENSOR = 512


def write_tflite(model: Model) -> bytes:
    indices = [{tensor: index for index, tensor in enumerate(graph.tensors())} for graph in model.graphs]
    return _Writer(_room([tensor for index in indices for tensor in index])).model(model, indices)


def _room(tensors: list[Tensor]) -> int:
    """Enough for most models. A builder that runs out doubles its buffer, and copies it."""
    constants = {id(tensor.data): len(tensor.data) for tensor in tensors if tensor.data}
    scales = sum(len(tensor.quantization.scales) for tensor in tensors if tensor.quantization)
    room = sum(constants.values()) + _BYTES_PER_SCALE * scales + _BYTES_PER_TENSOR * len(tensors)
    return min(room, flatbuffers.Builder.MAX_BUFFER_SIZE)


class _Writer:
    def __init__(self, room: int) -> None:
        self.builder = flatbuffers.Builder(room)
        self.buffers: list[int] = []
        self.views: dict[int, int] = {}
        self.codes: dict[tuple[str, bool, int], int] = {}
        self.vectors: dict[tuple[str, tuple[float, ...]], int] = {}
        self.buffer(None)  # Buffer 0 is the empty one that run-time tensors point to.

    def model(self, model: Model, indices: list[dict[Tensor, int]]) -> bytes:
        b = self.builder
        graphs = self.tables([self.graph(graph, index) for graph, index in zip(model.graphs, indices, strict=True)])
        signatures = model.signatures and self.tables([self.signature(s, indices[s.graph]) for s in model.signatures])
        metadata = model.metadata and self.tables([self.metadata(*entry) for entry in model.metadata.items()])
        codes = self.tables([self.code(*key) for key in self.codes])
        buffers = self.tables(self.buffers)
        fb.ModelStart(b)
        fb.ModelAddVersion(b, SCHEMA_VERSION)
        fb.ModelAddOperatorCodes(b, codes)
        fb.ModelAddSubgraphs(b, graphs)
        fb.ModelAddBuffers(b, buffers)
        if signatures:
            fb.ModelAddSignatureDefs(b, signatures)
        if metadata:
            fb.ModelAddMetadata(b, metadata)
        b.Finish(fb.ModelEnd(b), b"TFL3")
        return bytes(memoryview(b.Bytes)[b.head :])  # `Output` would make one more copy.

    def graph(self, graph: Graph, index: dict[Tensor, int]) -> int:
        b = self.builder
        tensors = self.tables([self.tensor(tensor) for tensor in index])
        nodes = self.tables([self.node(node, index) for node in graph.nodes])
        inputs, outputs = self.indices(graph.inputs, index), self.indices(graph.outputs, index)
        name = b.CreateString(graph.name)
        fb.SubGraphStart(b)
        fb.SubGraphAddTensors(b, tensors)
        fb.SubGraphAddInputs(b, inputs)
        fb.SubGraphAddOutputs(b, outputs)
        fb.SubGraphAddOperators(b, nodes)
        fb.SubGraphAddName(b, name)
        return fb.SubGraphEnd(b)

    def tensor(self, tensor: Tensor) -> int:
        b = self.builder
        buffer = 0 if tensor.data is None else self.constant(tensor.data)
        name, shape = b.CreateString(tensor.name), self.numbers("i", tensor.shape)
        signature = tensor.shape_signature and self.numbers("i", tensor.shape_signature)
        quantization = tensor.quantization and self.quantization(tensor.quantization)
        sparsity = tensor.sparsity and tensor.sparsity.Pack(b)
        fb.TensorStart(b)
        fb.TensorAddShape(b, shape)
        fb.TensorAddName(b, name)
        fb.TensorAddBuffer(b, buffer)
        if quantization:
            fb.TensorAddQuantization(b, quantization)
        if signature:
            fb.TensorAddShapeSignature(b, signature)
        if sparsity:
            fb.TensorAddSparsity(b, sparsity)
        fb.TensorAddType(b, schema.DTYPE_CODES[tensor.dtype])
        fb.TensorAddIsVariable(b, tensor.variable)
        fb.TensorAddHasRank(b, not tensor.shape)  # Without it, a scalar reads as a tensor of unknown rank.
        return fb.TensorEnd(b)

    def quantization(self, quantization: Quantization) -> int:
        b = self.builder
        scales, zero_points = self.numbers("f", quantization.scales), self.numbers("q", quantization.zero_points)
        fb.QuantizationParametersStart(b)
        fb.QuantizationParametersAddScale(b, scales)
        fb.QuantizationParametersAddZeroPoint(b, zero_points)
        fb.QuantizationParametersAddQuantizedDimension(b, quantization.axis)
        return fb.QuantizationParametersEnd(b)

    def node(self, node: Node, index: dict[Tensor, int]) -> int:
        b = self.builder
        custom = node.custom_options is not None
        code = self.codes.setdefault((node.op, custom, node.version or lowest_version(node)), len(self.codes))
        inputs, outputs = self.indices(node.inputs, index), self.indices(node.outputs, index)
        intermediates = node.intermediates and self.indices(node.intermediates, index)
        custom_options = node.custom_options and b.CreateByteVector(node.custom_options)
        table = schema.option_table(node.op) if node.options else None
        if node.options and not table:
            raise ValueError(f"{node.op} takes no options, but has {', '.join(node.options)}.")
        options = table and schema.pack_options(schema.OPTION_TABLES[table[0]][table[1]], node.options, b)
        fb.OperatorStart(b)
        fb.OperatorAddOpcodeIndex(b, code)
        fb.OperatorAddInputs(b, inputs)
        fb.OperatorAddOutputs(b, outputs)
        if intermediates:
            fb.OperatorAddIntermediates(b, intermediates)
        if custom_options:
            fb.OperatorAddCustomOptions(b, custom_options)
        if table and table[0] == 0:
            fb.OperatorAddBuiltinOptions(b, options)
            fb.OperatorAddBuiltinOptionsType(b, table[1])
        elif table:
            fb.OperatorAddBuiltinOptions2(b, options)
            fb.OperatorAddBuiltinOptions2Type(b, table[1])
        return fb.OperatorEnd(b)

    def code(self, op: str, custom: bool, version: int) -> int:
        b = self.builder
        code = schema.OPERATOR_CODES["CUSTOM" if custom else op]
        name = custom and b.CreateString(op)
        fb.OperatorCodeStart(b)
        fb.OperatorCodeAddBuiltinCode(b, code)
        fb.OperatorCodeAddVersion(b, version)
        if name:
            fb.OperatorCodeAddCustomCode(b, name)
        fb.OperatorCodeAddDeprecatedBuiltinCode(b, min(code, fb.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES))
        return fb.OperatorCodeEnd(b)

    def signature(self, signature: Signature, index: dict[Tensor, int]) -> int:
        def tensor_maps(tensors: dict[str, Tensor]) -> list[object]:
            return [fb.TensorMapT(name=name, tensorIndex=index[tensor]) for name, tensor in tensors.items()]

        return fb.SignatureDefT(
            inputs=tensor_maps(signature.inputs),
            outputs=tensor_maps(signature.outputs),
            signatureKey=signature.key,
            subgraphIndex=signature.graph,
        ).Pack(self.builder)

    def metadata(self, name: str, data: bytes) -> int:
        return fb.MetadataT(name=name, buffer=self.buffer(data)).Pack(self.builder)

    def constant(self, data: bytes | memoryview) -> int:
        """Tensors that shared a buffer in the file that they came from, as tied weights do, still share one."""
        if not isinstance(data, memoryview):
            return self.buffer(data)
        if id(data) not in self.views:
            self.views[id(data)] = self.buffer(data)
        return self.views[id(data)]

    def buffer(self, data: bytes | memoryview | None) -> int:
        b = self.builder
        if data is not None:
            b.Prep(_BUFFER_ALIGNMENT, len(data))
            vector = b.CreateByteVector(bytes(data))
        fb.BufferStart(b)
        if data is not None:
            fb.BufferAddData(b, vector)
        self.buffers.append(fb.BufferEnd(b))
        return len(self.buffers) - 1

    def indices(self, tensors: Sequence[Tensor | None], index: dict[Tensor, int]) -> int:
        return self.numbers("i", tuple(-1 if tensor is None else index[tensor] for tensor in tensors))

    def numbers(self, kind: str, values: tuple[float, ...]) -> int:
        """A vector of scalars. Equal ones, such as most shapes, are stored once."""
        if (offset := self.vectors.get((kind, values))) is None:
            b, size = self.builder, struct.calcsize(kind)
            b.StartVector(size, len(values), size)
            b.head -= size * len(values)
            struct.pack_into(f"<{len(values)}{kind}", b.Bytes, b.head, *values)
            offset = self.vectors[kind, values] = b.EndVector()
        return offset

    def tables(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()
