"""Smaller shapes. Equal sizes change together, which keeps most operands in agreement; the reference vets the rest."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from harness.cases.case import Case, Invocation
from harness.errors import InputError
from harness.execute.candidates import Maker, Source, rewritten
from harness.graph.attributes import settings
from harness.graph.model import Array, Graph, Node, Shape, Tensor
from harness.graph.operators import Role, operator

Sizes = Mapping[int, int]
"""The new size for each old one that changes."""


def smaller_shapes(case: Case) -> list[Maker]:
    """Smallest first: a cap on every size, or one size made smaller."""
    fixed = settings(case.graph)
    shapes = [tensor.shape for tensor in case.graph.tensors() if tensor not in fixed]
    sizes = sorted({size for shape in shapes for size in shape if size > 1})
    caps = [1 << power for power in range(max(sizes, default=1).bit_length())]
    changes = [{size: cap for size in sizes if size > cap} for cap in caps]
    changes += [{size: less} for size in sizes for less in (1, 2, size // 4, size // 2) if 0 < less < size]
    distinct = {tuple(change.items()): change for change in changes if change}.values()
    ordered = sorted(distinct, key=lambda change: sum(prod(_changed(shape, change)) for shape in shapes))
    return [partial(_resized, change) for change in ordered]


def _resized(sizes: Sizes, source: Source) -> Case:
    case = source.copy()
    graph, before = case.graph, _elements(case.graph)
    fixed = settings(graph)
    for tensor in graph.tensors():
        if tensor not in fixed:
            _crop_tensor(tensor, sizes)
    for node in graph.nodes:
        _resize_operand(node, sizes)
        if node.op == "DEPTHWISE_CONV_2D":
            node.options["depth_multiplier"] = node.operands[1].shape[-1] // max(1, node.operands[0].shape[-1])
    invocations = [
        Invocation([a if t in fixed else _crop(a, sizes) for t, a in zip(graph.inputs, each.inputs, strict=True)])
        for each in case.invocations
    ]
    # The copy takes each result's shape from the reference.
    resized = Source(rewritten(case.model, invocations)).copy()
    if _elements(resized.graph) >= before or _empties(resized.graph) > _empties(source.case.graph):
        raise InputError("the model is no smaller, or has lost its data")
    return resized


def _elements(graph: Graph) -> int:
    return sum(tensor.size for tensor in graph.tensors())


def _empties(graph: Graph) -> int:
    return sum(not tensor.size for tensor in graph.tensors())


def _changed(shape: Shape, sizes: Sizes) -> Shape:
    return tuple(sizes.get(size, size) for size in shape)


def _crop(array: Array, sizes: Sizes) -> Array:
    return array[tuple(map(slice, _changed(array.shape, sizes)))].copy() if array.ndim else array


def _crop_tensor(tensor: Tensor, sizes: Sizes) -> None:
    values, shape = tensor.values, _changed(tensor.shape, sizes)
    if shape == tensor.shape:
        return
    if values is not None:
        tensor.data = _crop(values, sizes).tobytes()
    elif tensor.data is not None:
        raise InputError("a packed constant cannot be cropped")
    tensor.shape, tensor.shape_signature = shape, None
    if old := tensor.quantization:
        count = sizes.get(len(old.scales))
        tensor.quantization = replace(old, scales=old.scales[:count], zero_points=old.zero_points[:count])


def _resize_operand(node: Node, sizes: Sizes) -> None:
    """Some operators are told their result's shape."""
    position = min(operator(node.op).positions(Role.SHAPE), default=len(node.inputs))
    operand = node.input(position)
    if operand is None or (values := operand.values) is None:
        return
    changed = list(_changed(tuple(values.ravel().tolist()), sizes))
    if node.op == "RESHAPE":
        node.options.pop("new_shape", None)
        if changed and -1 not in changed:
            changed[int(values.argmax())] = -1
    node.inputs[position] = replace(operand, data=np.array(changed, values.dtype).tobytes())
