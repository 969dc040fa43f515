"""Edits of a draft's shapes. When one size changes, the node's other operands and its settings follow."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from harness.graph.attributes import PADDING, attributes, axis_operand, data_of
from harness.graph.model import Node, Shape
from harness.graph.operators import Role, Trait, operator
from harness.reduce.draft import Draft
from harness.reduce.retyping import bias_of

Place = tuple[int, int]
"""An operand's position, and one of its axes."""

# A letter for each of the last axes of each operand. Axes with the same letter have the same size.
_LETTERS = {
    "CONV_2D": ("nhwc", "oyxc", "o"),
    "CONV_3D": ("ndhwc", "zyxco", "o"),
    "DEPTHWISE_CONV_2D": ("nhwc", "-yx-", "-"),
    "FULLY_CONNECTED": ("c", "oc", "o"),
    "TRANSPOSE_CONV": ("", "oyxc", "nhwc", "o"),
}
_ONE_NUMBER_AN_AXIS = (*PADDING, "SLICE", "STRIDED_SLICE", "TILE", "TRANSPOSE")
_GATHERS = ("GATHER", "EMBEDDING_LOOKUP")


def data_positions(node: Node) -> list[int]:
    return [i for i, tensor in enumerate(node.inputs) if tensor and operator(node.op).role(i) is Role.DATA]


def tied_axes(node: Node) -> list[tuple[Place, ...]]:
    """The axes of the node's operands, in groups whose sizes must change together."""
    groups: dict[object, list[Place]] = defaultdict(list)
    for position, tensor in enumerate(node.inputs):
        if tensor and position not in operator(node.op).settings:
            for axis, size in enumerate(tensor.shape):
                if (name := _axis_name(node, position, axis - len(tensor.shape))) != "-":
                    groups[name, size].append((position, axis))
    return list(map(tuple, groups.values()))


def _axis_name(node: Node, position: int, axis: int) -> object:
    """`axis` counts from the end. Where an operator has no rule of its own, its operands are aligned at their ends."""
    row, letters = operator(node.op), _LETTERS.get(node.op, ())
    if node.op == "BATCH_MATMUL":
        letters = "km" if node.options.get("adj_x") else "mk", "nk" if node.options.get("adj_y") else "kn"
    if position < len(letters) and -axis <= len(letters[position]):
        return letters[position][axis]
    if Trait.RECURRENT in row.traits:
        return None
    return (position, axis) if row.role(position) is Role.INDEX and Trait.MOVES in row.traits else axis


def set_sizes(draft: Draft, node: Node, sizes: Mapping[Place, int]) -> None:
    """Resizes the node's leaves."""
    for position, tensor in enumerate(node.inputs):
        if tensor and draft.is_leaf(tensor) and any(place[0] == position for place in sizes):
            draft.resize(tensor, tuple(sizes.get((position, axis), size) for axis, size in enumerate(tensor.shape)))


def follow_data(draft: Draft, node: Node, original: Node) -> None:
    """Changes what depends on the data's shape, where it is not simply tied to it."""
    if node.options.get("padding") == "VALID" and node.op.endswith("_2D"):
        _make_room_for_window(draft, node)
    data, old = data_of(node), data_of(original).shape
    if node.op == "DEPTHWISE_CONV_2D":
        channels = data.shape[-1] * node.options["depth_multiplier"]
        set_sizes(draft, node, {(1, 3): channels, (2, 0): channels})
    elif node.op == "FULLY_CONNECTED" and data.shape != old and old[-1] != original.operands[1].shape[-1]:
        set_sizes(draft, node, {(1, 1): _reshaped(data.size, original.outputs[0].shape)[-1]})
    elif node.op in _GATHERS:
        _spread_indices(draft, node, original)
    for position in operator(node.op).positions(Role.SHAPE):
        tensor = node.input(position)
        if tensor and (data.shape != old or node.op == "TRANSPOSE_CONV"):
            sizes = _output_sizes(node, original, draft.values(tensor)[0].ravel().tolist())
            draft.store(tensor, [np.array(sizes, tensor.dtype.numpy).reshape(-1 if tensor.shape else ())])
    if node.op == "RESHAPE" and data.shape != old and len(node.operands) > 1:
        node.options.pop("new_shape", None)


def fit_blocks(draft: Draft, node: Node) -> None:
    """Rounds up the sizes that a block must divide."""
    shape, block = data_of(node).shape, node.options.get("block_size", 1)
    units, margins = {}, np.zeros((len(shape), 2), int)
    if node.op == "DEPTH_TO_SPACE":
        units = {3: block * block}
    elif node.op == "SPACE_TO_DEPTH":
        units = {1: block, 2: block}
    elif node.op == "BATCH_TO_SPACE_ND":
        units = {0: int(draft.values(node.operands[1])[0].prod())}
    elif node.op == "SPACE_TO_BATCH_ND":
        units = dict(enumerate(draft.values(node.operands[1])[0].tolist(), 1))
        margins[1 : 1 + len(units)] = draft.values(node.operands[2])[0]
    padded = np.add(shape, margins.sum(axis=1)).tolist()
    set_sizes(draft, node, {(0, axis): shape[axis] + -padded[axis] % unit for axis, unit in units.items()})


def _make_room_for_window(draft: Draft, node: Node) -> None:
    described, shape = attributes(node), node.operands[0].shape
    for axis, side in ((1, "height"), (2, "width")):
        window, dilation = described[f"filter_{side}"], node.options.get(f"dilation_{side[0]}_factor", 1)
        assert isinstance(window, int)
        set_sizes(draft, node, {(0, axis): max(shape[axis], (window - 1) * dilation + 1)})


def _output_sizes(node: Node, original: Node, sizes: list[int]) -> list[int]:
    """The new value of an operand that tells a node its output's shape."""
    new, old, output = data_of(node).shape, data_of(original).shape, original.outputs[0].shape
    if node.op == "TRANSPOSE_CONV":
        return [new[0], *(_transposed_size(node, original, axis) for axis in (1, 2)), node.operands[1].shape[0]]
    if node.op.startswith("RESIZE_"):
        return [max(1, round(size * new[axis] / old[axis])) for axis, size in enumerate(sizes, 1)]
    if node.op == "RESHAPE":
        return _reshaped(math.prod(new), output)
    if node.op in ("SLICE", "STRIDED_SLICE") and len(sizes) == len(new) == len(old):
        return [max(1, size + n - o) if size > 0 else size for size, n, o in zip(sizes, new, old, strict=True)]
    return [min(size, new[-1]) for size in sizes] if node.op == "TOPK_V2" else sizes


def _transposed_size(node: Node, original: Node, axis: int) -> int:
    def natural(each: Node) -> int:
        stride = each.options["stride_h" if axis == 1 else "stride_w"]
        overlap = each.operands[1].shape[axis] - stride if each.options["padding"] == "VALID" else 0
        return data_of(each).shape[axis] * stride + overlap

    return original.outputs[0].shape[axis] if natural(node) == natural(original) else natural(node)


def _reshaped(size: int, like: Shape) -> list[int]:
    """A shape of this many elements that keeps as much of `like` as it can."""
    sizes = []
    for old in like[:-1]:
        sizes.append(math.gcd(size, old))
        size //= sizes[-1]
    return [*sizes, size]


def _spread_indices(draft: Draft, node: Node, original: Node) -> None:
    """Indices keep their relative places along the axis that they choose from."""
    position = operator(node.op).positions(Role.INDEX)[0]
    new, old = (each.operands[1 - position].shape[each.options.get("axis", 0)] for each in (node, original))
    indices = node.operands[position]
    if new != old and draft.is_leaf(indices):
        spread = [np.rint(array * ((new - 1) / max(old - 1, 1))) for array in draft.values(indices)]
        draft.store(indices, [np.asarray(array, indices.dtype.numpy) for array in spread])


def set_rank(draft: Draft, node: Node, rank: int) -> None:
    """Adds leading axes of size 1, or merges the leading axes. The node goes on working along the same last axes."""
    old = len(data_of(node).shape)
    for position, tensor in enumerate(node.inputs):
        if not tensor or not draft.is_leaf(tensor):
            continue
        if tensor is axis_operand(node):
            draft.store(tensor, [_moved_axes(draft.values(tensor)[0], old, rank).astype(tensor.dtype.numpy)])
        elif position in operator(node.op).settings and node.op in _ONE_NUMBER_AN_AXIS:
            draft.store(tensor, [_for_rank(node.op, position, draft.values(tensor)[0], rank)])
        elif position in data_positions(node) and len(tensor.shape) == old and tensor is not bias_of(node):
            merged = (math.prod(tensor.shape[: 1 - rank or None]), *tensor.shape[old + 1 - rank :])
            shape = (1,) * (rank - old) + tensor.shape if rank > old else merged
            draft.store(tensor, [array.reshape(shape) for array in draft.values(tensor)])
    if "axis" in node.options:
        node.options["axis"] = int(_moved_axes(np.array(node.options["axis"]), old, rank))


def _moved_axes(axes: np.ndarray, old: int, new: int) -> np.ndarray:
    return np.asarray(np.where(axes < 0, np.maximum(axes, -new), np.maximum(axes + new - old, 0)))


def _for_rank(op: str, position: int, values: np.ndarray, rank: int) -> np.ndarray:
    """An operand with one entry for each axis. A new axis gets the entry that leaves it alone."""
    extra = rank - len(values)
    if op == "TRANSPOSE":
        return np.array([*range(extra), *(axis + extra for axis in values if axis + extra >= 0)], values.dtype)
    neutral = 1 if op == "TILE" or position > 1 else 0
    return np.concatenate([np.full((max(extra, 0), *values.shape[1:]), neutral, values.dtype), values[-rank:]])


def add_last_axis(draft: Draft, node: Node) -> None:
    """The node goes on working along the same first axes."""
    rank, axes = len(data_of(node).shape), axis_operand(node)
    for tensor in {node.operands[position] for position in data_positions(node)}:
        draft.resize(tensor, (*tensor.shape, 2))
    if axes:
        draft.store(axes, [np.asarray(draft.values(axes)[0] % rank)])
    else:
        node.options["axis"] %= rank


def set_adjoint(draft: Draft, node: Node, position: int, adjoint: bool) -> None:
    """Transposes an operand of a matrix product, so that the result stays the same."""
    name, tensor = ("adj_x", "adj_y")[position], node.operands[position]
    if bool(node.options.get(name)) != adjoint:
        node.inputs[position] = draft.add(
            tensor, [a.swapaxes(-1, -2).copy() for a in draft.values(tensor)], bool(tensor.data)
        )
        node.options[name] = adjoint


def set_flattening(draft: Draft, node: Node, flattens: bool) -> None:
    data, width = node.operands[0], node.operands[1].shape[-1]
    shape = (-1, *_reshaped(width, (2, 1))[::-1]) if flattens else (-1, width)
    draft.store(data, [array.reshape(shape) for array in draft.values(data)])


def set_parts(draft: Draft, node: Node, count: int) -> None:
    """Splits into this many parts, each as large as before. It must be the last node."""
    data, axis = data_of(node), draft.values(node.operands[0])[0].item()
    shape = list(data.shape)
    shape[axis] = max(1, shape[axis] // len(node.outputs)) * count
    draft.resize(data, tuple(shape))
    others = [tensor for tensor in draft.graph.outputs if tensor not in node.outputs]
    node.outputs = [replace(node.outputs[0]) for _ in range(count)]
    node.options["num_splits"], draft.graph.outputs = count, others + node.outputs
    draft.computed.update(node.outputs)


def set_negative_bounds(draft: Draft, node: Node, negative: bool) -> None:
    """Writes the begin and end of a strided slice from the other end of each axis."""
    sizes = np.array(node.operands[0].shape, np.int32)
    for tensor in node.operands[1:3]:
        bounds = draft.values(tensor)[0]
        plain = np.where(bounds < 0, np.maximum(bounds + sizes, 0), bounds)
        draft.store(tensor, [np.where(plain < sizes, plain - sizes, plain) if negative else plain])


def set_axis(draft: Draft, node: Node, axis: Any) -> None:
    """`axis` is a tuple for an operator that takes several."""
    if tensor := axis_operand(node):
        draft.store(tensor, [np.array(axis, np.int32).reshape(-1 if tensor.shape else ())])
        return
    if node.op in (*PADDING, "TILE"):
        old = draft.values(node.operands[1])[0]
        new = np.full_like(old, 1 if node.op == "TILE" else 0)
        new[axis] = old.max(axis=0)
        draft.store(node.operands[1], [new])
        return
    node.options["axis"] = axis
    if node.op == "CONCATENATION":
        shape = next((t for t in node.operands if not draft.is_leaf(t)), node.operands[0]).shape
        for tensor in filter(draft.is_leaf, node.operands):
            draft.resize(tensor, shape)
