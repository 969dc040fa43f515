"""A small model that is being edited, together with the values of its tensors. It runs the reference, in a worker."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from harness.cases.case import Case, Invocation
from harness.errors import InputError
from harness.execute.candidates import LABEL
from harness.graph.buffers import dtype_of
from harness.graph.model import Array, Graph, Model, Node, Shape, Tensor
from harness.graph.tflite_reader import read_tflite
from harness.graph.versions import lowest_version
from harness.judge import reference

_LARGEST = 1 << 18
"""A tensor may grow to this many elements, or to four times the largest of the original if that is more."""
_MASK = -1e4
_MOST_DRAWN = 65521
"""Past this many values, which is a prime, they repeat."""


class Draft:
    """A copy of a case. Its leaves are the tensors that no node computes: inputs, constants and variables."""

    def __init__(self, case: Case) -> None:
        self.graph = read_tflite(case.flatbuffer, LABEL).main
        self.graph.order = []
        self.feeds = {t: [each.inputs[i] for each in case.invocations] for i, t in enumerate(self.graph.inputs)}
        """The values of inputs, and of the tensors that `run` has computed, in each invocation."""
        self.computed = set(self.graph.producers())
        self.random = np.random.default_rng(0)
        self._invocations = len(case.invocations)
        self._largest = max(_LARGEST, *(4 * tensor.size for tensor in self.graph.tensors()))

    def is_leaf(self, tensor: Tensor) -> bool:
        return tensor not in self.computed

    def values(self, tensor: Tensor) -> list[Array]:
        """One array for a constant or a variable, and otherwise one for each invocation."""
        if tensor in self.feeds:
            return self.feeds[tensor]
        values = np.zeros(tensor.shape, tensor.dtype.numpy) if tensor.data is None else tensor.values
        if values is None:
            raise InputError("a packed constant cannot be edited")
        return [values]

    def store(self, tensor: Tensor, arrays: list[Array]) -> None:
        """Gives a tensor new values, and their shape and type."""
        tensor.shape, tensor.shape_signature, tensor.dtype = arrays[0].shape, None, dtype_of(arrays[0])
        if tensor.data is not None:
            tensor.data = arrays[0].tobytes()
        elif not tensor.variable or tensor in self.feeds:
            self.feeds[tensor] = [arrays[index % len(arrays)] for index in range(self._invocations)]

    def add(self, like: Tensor, arrays: list[Array], constant: bool = False) -> Tensor:
        """A new leaf with the quantization of another tensor."""
        tensor = replace(like, data=b"" if constant else None, variable=False)
        self.store(tensor, arrays)
        return tensor

    def setting(self, values: object, dtype: object = np.int32) -> Tensor:
        array = np.array(values, dtype)  # type: ignore[call-overload]
        return Tensor("setting", dtype_of(array), array.shape, array.tobytes())

    def resize(self, tensor: Tensor, shape: Shape) -> None:
        """The new values are drawn from the old ones. A fault may need the extremes or a masked row, so those stay."""
        if shape == tensor.shape:
            return
        self._check_size(shape)
        arrays, size = [], math.prod(shape)
        for old in self.values(tensor):
            new = np.resize(self.random.choice(old.ravel(), min(size, _MOST_DRAWN)), size)
            if new.size > 4 and not new.dtype.hasobject:
                new[-2:] = old.min(), old.max()
            if shape and _has_masked_row(old):
                new[: shape[-1]] = old.min()
            arrays.append(new.reshape(shape))
        if (steps := tensor.quantization) and len(steps.scales) > 1:
            count = shape[min(steps.axis, len(shape) - 1)]
            scales = tuple(np.resize(steps.scales, count).tolist())
            tensor.quantization = replace(steps, scales=scales, zero_points=steps.zero_points[:1] * count)
        self.store(tensor, arrays)

    def run(self, node: Node) -> None:
        """Takes the shapes and values of a node's outputs from the reference."""
        node.version = min(filter(None, (node.version, lowest_version(node))))
        for tensor in node.outputs:
            tensor.shape = ()  # Some kernels refuse a declared shape that is out of date.
        results = reference.outputs(self._case([node], node.outputs))
        for tensor, arrays in zip(node.outputs, zip(*results, strict=True), strict=True):
            self._check_size(arrays[0].shape)
            self.store(tensor, list(arrays))

    def case(self) -> Case:
        return self._case(self.graph.nodes, self.graph.outputs)

    def _case(self, nodes: list[Node], outputs: list[Tensor]) -> Case:
        made = {tensor for node in nodes for tensor in node.outputs}
        read = dict.fromkeys(tensor for node in nodes for tensor in node.operands)
        graph = Graph(nodes, [t for t in read if t in self.feeds and t not in made], outputs)
        for index, tensor in enumerate(graph.tensors()):
            tensor.name = f"t{index}"
        invocations = [Invocation([self.feeds[t][index] for t in graph.inputs]) for index in range(self._invocations)]
        return Case.of(LABEL, Model([graph]), invocations)

    def _check_size(self, shape: Shape) -> None:
        if not 0 < math.prod(shape) <= self._largest:
            raise InputError("a tensor would be empty or too large")


def _has_masked_row(values: Array) -> bool:
    """Whether a whole row holds one large negative number, as after an attention mask."""
    if values.dtype.kind != "f" or values.shape[-1:] <= (1,) or values.min() > _MASK:
        return False
    return bool((values == values.min()).all(axis=-1).any())
