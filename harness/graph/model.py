"""The graph type. Tensors and nodes compare by identity, so they serve as keys and survive rewrites."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


class DType(StrEnum):
    """TFLite's tensor types, under NumPy's names where it has them."""

    FLOAT16 = "float16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    BOOL = "bool"
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"
    STRING = "string"
    RESOURCE = "resource"
    VARIANT = "variant"
    BFLOAT16 = "bfloat16"
    FLOAT8_E4M3FN = "float8_e4m3fn"
    FLOAT8_E5M2 = "float8_e5m2"
    INT2 = "int2"
    INT4 = "int4"
    UINT4 = "uint4"

    @property
    def numpy(self) -> np.dtype[Any]:
        """Types that NumPy lacks are `object`. A string tensor is an object array of `bytes`."""
        return _NUMPY.get(self, _OBJECT)

    @property
    def is_float(self) -> bool:
        return self.numpy.kind == "f"


_OBJECT = np.dtype(object)
_NUMPY = {dtype: np.dtype(dtype.value) for dtype in DType if dtype.value in np.sctypeDict}


@dataclass(frozen=True, slots=True)
class Quantization:
    """What stored integers mean: scale * (stored - zero_point), for the whole tensor or each index along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    def dequantize(self, stored: Array) -> Array:
        scales, zero_points = self._broadcast(stored.ndim)
        return (stored.astype(np.float64) - zero_points) * scales

    def quantize(self, real: Array, dtype: DType) -> Array:
        scales, zero_points = self._broadcast(real.ndim)
        limits = np.iinfo(dtype.numpy)
        return np.asarray(np.clip(np.rint(real / scales) + zero_points, limits.min, limits.max), dtype.numpy)

    def _broadcast(self, rank: int) -> tuple[Array, Array]:
        shape = []
        if len(self.scales) > 1:
            shape = [-1 if axis == self.axis or rank == 1 else 1 for axis in range(rank)]
        return np.array(self.scales).reshape(shape), np.array(self.zero_points).reshape(shape)


@dataclass(eq=False, slots=True)
class Tensor:
    """An array that nodes read or write. A constant also has its data."""

    name: str
    dtype: DType
    shape: Shape
    data: bytes | memoryview | None = field(default=None, repr=False)
    """A constant's buffer, as TFLite stores it."""
    quantization: Quantization | None = None
    variable: bool = False
    shape_signature: Shape | None = None
    """The shape with -1 for each size that may change."""
    sparsity: Any = None
    """The schema's own description of how `data` is packed."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def values(self) -> Array | None:
        """The elements of a dense constant of a type that NumPy has."""
        dtype = self.dtype.numpy
        if self.data is None or self.sparsity or dtype.hasobject or len(self.data) != self.size * dtype.itemsize:
            return None
        return np.frombuffer(self.data, dtype).reshape(self.shape)


@dataclass(eq=False, slots=True)
class Node:
    """One use of an operator, with its operands and options."""

    op: str
    """The format's own name: `CONV_2D`, or ONNX's `Conv`. A custom operator goes by its own name."""
    inputs: list[Tensor | None]
    """None stands for an omitted optional input."""
    outputs: list[Tensor]
    options: dict[str, Any] = field(default_factory=dict)
    """The schema's field names and enum names: `{"stride_w": 2, "padding": "SAME"}`."""
    name: str = ""
    version: int | None = None
    """None is written as the lowest version that fits."""
    custom_options: bytes | None = None
    """Set on custom operators, and only there."""
    intermediates: list[Tensor] = field(default_factory=list)

    @property
    def operands(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor is not None]

    def input(self, position: int) -> Tensor | None:
        """None if that input is omitted, or if the node has fewer."""
        return self.inputs[position] if position < len(self.inputs) else None


@dataclass(eq=False, slots=True)
class Graph:
    """One subgraph of a model: its nodes, inputs and outputs."""

    nodes: list[Node]
    """In the order of execution."""
    inputs: list[Tensor]
    outputs: list[Tensor]
    name: str = "main"
    order: list[Tensor] = field(default_factory=list)
    """Tensors that must have these indices in the file. The others follow in order of use."""

    def tensors(self) -> list[Tensor]:
        """Every tensor, at its index in the file."""
        used = (tensor for node in self.nodes for tensor in (*node.operands, *node.outputs, *node.intermediates))
        return list(dict.fromkeys((*self.order, *self.inputs, *used, *self.outputs)))

    def producers(self) -> dict[Tensor, Node]:
        return {tensor: node for node in self.nodes for tensor in node.outputs}

    def edges(self) -> list[tuple[int, int]]:
        """The positions of each node and a node that it feeds. A pair repeats for each operand that joins them."""
        writers = {tensor: index for index, node in enumerate(self.nodes) for tensor in node.outputs}
        return [(writers[t], index) for index, node in enumerate(self.nodes) for t in node.inputs if t in writers]

    def consumers(self) -> dict[Tensor, list[Node]]:
        """In graph order, each node once. A tensor that no node reads is absent."""
        readers: dict[Tensor, list[Node]] = {}
        for node in self.nodes:
            for tensor in dict.fromkeys(node.operands):
                readers.setdefault(tensor, []).append(node)
        return readers


@dataclass(frozen=True, slots=True)
class Signature:
    """A named entry point of a model, with names for one graph's inputs and outputs."""

    key: str
    graph: int
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@dataclass(eq=False, slots=True)
class Model:
    """A TFLite or ONNX model in memory."""

    graphs: list[Graph]
    """The main graph first. Control-flow options refer to the others by index."""
    signatures: list[Signature] = field(default_factory=list)
    metadata: dict[str, bytes] = field(default_factory=dict)

    @property
    def main(self) -> Graph:
        return self.graphs[0]

    def nodes(self) -> Iterator[Node]:
        return (node for graph in self.graphs for node in graph.nodes)
