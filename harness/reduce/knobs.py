"""What probing can change in a small model, and the values that it tries. `variants` makes the changes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from harness.cases.case import Case
from harness.graph.attributes import PADDING, attributes, axis_operand, data_of
from harness.graph.model import DType, Node, Tensor
from harness.graph.operators import Role, Trait, operator
from harness.reduce.resizing import data_positions, tied_axes
from harness.reduce.retyping import TYPES, bias_of, is_quantized, prescribed

NEIGHBOURS = ("RESHAPE", "MAXIMUM")
"""Operators that can copy a tensor, to stand before or after a node."""
MILD = 4.0
"""The magnitude of ordinary values."""

_PAIRS = (("stride_h", "stride_w"), ("dilation_h_factor", "dilation_w_factor"), ("filter_height", "filter_width"))
_COUNTS = (*(name for pair in _PAIRS for name in pair), "depth_multiplier", "block_size", "radius")
_SWITCHES = "keep_dims keep_num_dims align_corners half_pixel_centers exclusive reverse approximate".split()
_CHOICES: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(_SWITCHES, (False, True)),
    **dict.fromkeys(("begin_mask", "end_mask", "shrink_axis_mask"), (0, 1, 2)),
    **dict.fromkeys(("alpha", "beta"), (0.25, 0.5, 1.0, 2.0)),
    "fused_activation_function": ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"),
    "mode": ("REFLECT", "SYMMETRIC"),
    "padding": ("SAME", "VALID"),
}
_ANY_COUNT = ("ADD_N", "CONCATENATION", "PACK")
_MOST_AXES = 24
"""Of one node. A concatenation can have very many."""


class Edit(Enum):
    """A kind of change."""

    DTYPE = auto()
    VALUES = auto()  # New inputs: "mild" ones, or the old ones all made "positive".
    MAGNITUDE = auto()  # A factor for the inputs, or for their scales.
    OPTION = auto()
    SIZE = auto()
    RANK = auto()
    LAST_AXIS = auto()  # One more, after the others.
    AXIS = auto()
    ADJOINT = auto()
    FLATTENING = auto()
    NEGATIVE_BOUNDS = auto()
    RATIO = auto()  # A resize's, for the height and the width.
    SETTING = auto()  # Some elements of an operand such as a resize's sizes.
    ORDER = auto()  # A transpose's permutation.
    BROADCAST = auto()  # An operand's shape: for each of the last axes, whether it has the output's size or 1.
    CONSTANT = auto()
    REPEATED = auto()
    OPERANDS = auto()
    PARTS = auto()  # A split's.
    BIAS = auto()
    PER_CHANNEL = auto()
    ZERO_POINT = auto()
    WEIGHTS_ZERO_POINT = auto()
    OUTPUT_ZERO_POINT = auto()
    OUTPUT_SCALE = auto()  # A factor.
    SECOND_SCALE = auto()  # A factor for the second operand's.
    BEFORE = auto()  # Whether a neighbour computes each input.
    READERS = auto()
    OUTPUT = auto()  # Whether a result that neighbours read is still an output of the model.
    NEIGHBOUR = auto()  # The neighbours' operator.
    REPLACED = auto()  # An operator that copies the model's result, in place of the model.


class Knob(NamedTuple):
    """One thing that can be changed: in a node, and there in some options, axes or elements."""

    edit: Edit
    node: int = 0
    where: Any = None


Variant = frozenset[tuple[Knob, Any]]
"""The knobs that differ from the original, with their values."""


@dataclass(frozen=True)
class Range:
    """The values of a knob: any whole number from 1 up, unless it has `choices`."""

    original: Any
    choices: tuple[Any, ...] | None = None
    most: float = float("inf")

    def around(self, value: Any) -> list[Any]:
        """Values that show whether the knob matters, and roughly where."""
        if self.choices is not None:
            return [choice for choice in self.choices if choice != value]
        near = {1, 2, 3, 4, value // 2, value - 1, value + 1, 2 * value, 4 * value + 1, value + -value % 16}
        return sorted(each for each in near - {value} if 1 <= each <= self.most)

    def far_from(self, value: Any) -> list[Any]:
        """Fewer values, for a second look."""
        if self.choices is not None:
            return self.around(value)[:3]
        return sorted({1, min(2 * value + 1, self.most)} - {value})


def turned(variant: Variant, changes: Mapping[Knob, Any]) -> Variant:
    return frozenset((dict(variant) | dict(changes)).items())


def magnitude(arrays: list[Any]) -> float:
    """The largest finite one."""
    return max((float(np.abs(a[np.isfinite(a)].astype(np.float64)).max(initial=0)) for a in arrays), default=0.0)


def has_plain_numbers(tensor: Tensor) -> bool:
    return tensor.dtype in (DType.FLOAT32, DType.INT32) and not tensor.quantization


def knobs_of(case: Case, peak: float, all_negative: bool) -> dict[Knob, Range]:
    """`peak` is the largest magnitude among the case's inputs and outputs."""
    graph = case.graph
    computed, dtype = set(graph.producers()), data_of(graph.nodes[-1]).dtype
    knobs = {
        Knob(Edit.BEFORE): Range(False, (False, True)),
        Knob(Edit.READERS): Range(0, (0, 1, 2, 3, 5, 9)),
        Knob(Edit.OUTPUT): Range(True, (False, True)),
        Knob(Edit.VALUES): Range(None, ("mild", "positive") if all_negative else ("mild",)),
    }
    if dtype in TYPES:
        knobs[Knob(Edit.DTYPE, where=dtype)] = Range(dtype, TYPES)
    if peak > 4 * MILD:
        knobs[Knob(Edit.MAGNITUDE)] = Range(1.0, tuple((MILD / peak) ** power for power in (1, 0.1, 0.3, 0.6)))
    elif 0 < peak < 0.01:
        knobs[Knob(Edit.MAGNITUDE)] = Range(1.0, tuple((MILD / peak) ** power for power in (1, 0.3, 0.6)))
    if graph.nodes[-1].op == "SPLIT" and data_of(graph.nodes[-1]) not in computed:
        parts = len(graph.nodes[-1].outputs)
        knobs[Knob(Edit.PARTS, len(graph.nodes) - 1)] = Range(parts, most=parts + 8)
    for index, node in enumerate(graph.nodes):
        leaves = {position for position, tensor in enumerate(node.inputs) if tensor and tensor not in computed}
        found = (*_of_options(node), *_of_shapes(node, leaves), *_of_operands(node, leaves), *_of_scales(node, leaves))
        knobs.update((Knob(edit, index, where), values) for edit, where, values in found)
    return knobs


_Found = Iterator[tuple[Edit, Any, Range]]


def _of_options(node: Node) -> _Found:
    options = node.options
    for names in (*_PAIRS, *((name,) for name in _COUNTS)):
        if names[0] in options:
            yield Edit.OPTION, names, Range(max(options[name] for name in names), most=max(8, 4 * options[names[0]]))
    for name in sorted(_CHOICES.keys() & options.keys()):
        if name != "fused_activation_function" or Trait.RECURRENT not in operator(node.op).traits:
            yield Edit.OPTION, (name,), Range(options[name], _CHOICES[name])


def _of_shapes(node: Node, leaves: set[int]) -> _Found:
    row, rank = operator(node.op), len(data_of(node).shape)
    for group in tied_axes(node)[:_MOST_AXES]:
        if all(position in leaves for position, _ in group):
            position, axis = group[0]
            yield Edit.SIZE, group, Range(node.inputs[position].shape[axis])  # type: ignore[union-attr]
    if Trait.CONVOLUTION_2D in row.traits and 1 in leaves:
        kernel = max(node.operands[1].shape[1:3])
        yield Edit.SIZE, ((1, 1), (1, 2)), Range(kernel, most=kernel + 8)
    if leaves.issuperset(data_positions(node)) and "stride_w" not in node.options and rank:
        yield Edit.RANK, None, Range(rank, (1, 2, 3, 4, 5))
    if "axis" in node.options or axis_operand(node) or node.op in (*PADDING, "TILE"):
        pairs = itertools.combinations(range(rank), 2) if "keep_dims" in node.options else ()
        yield Edit.AXIS, None, Range(None, (-1, *range(rank), -rank, *pairs))
    if leaves.issuperset(data_positions(node)) and ("axis" in node.options or axis_operand(node)):
        yield Edit.LAST_AXIS, None, Range(False, (False, True))
    if node.op == "BATCH_MATMUL":
        yield from ((Edit.ADJOINT, position, Range(None, (False, True))) for position in leaves)
    if node.op == "FULLY_CONNECTED" and 0 in leaves:
        yield Edit.FLATTENING, None, Range(None, (False, True))
    if node.op == "TRANSPOSE":
        axes = tuple(range(rank))
        orders = {axes[::-1], axes[1:] + axes[:1], axes[:-2] + axes[:-3:-1], axes[:1] + axes[2:] + axes[1:2]}
        yield Edit.ORDER, None, Range(None, tuple(sorted(orders)))
    yield from _of_settings(node)


def _of_settings(node: Node) -> _Found:
    values = node.operands[-1 if node.op == "STRIDED_SLICE" else min(1, len(node.operands) - 1)].values
    numbers = [] if values is None or values.size > 16 else values.ravel().tolist()
    if node.op.startswith("RESIZE_") and numbers:
        even = [(ratio, ratio) for ratio in (2, 1.5, 0.5, 1, 2.5, 3, 4)]
        yield Edit.RATIO, None, Range(None, (*even, (2, 3), (2, 1), (1, 2), (2, 1.5), (0.5, 2), (2, 0.5)))
        yield Edit.SETTING, (1, (0, 1)), Range(None, tuple(numbers))
    begins = node.operands[1].values if node.op in ("SLICE", "STRIDED_SLICE") else None
    if begins is not None and (begin := int(begins.max(initial=0))) > 1:
        yield Edit.SETTING, (1, (int(begins.argmax()),)), Range(begin, most=begin)
    if node.op.startswith("RESIZE_") or node.op in ("TILE", "TOPK_V2"):
        yield from ((Edit.SETTING, (1, (index,)), Range(number)) for index, number in enumerate(numbers))
    elif node.op in PADDING:
        for axis in range(len(numbers) // 2):
            yield Edit.SETTING, (1, (2 * axis, 2 * axis + 1)), Range(None, (0, 1))
        yield Edit.SETTING, (1, tuple(range(0, len(numbers), 2))), Range(None, (0,))
        if any(numbers):
            yield Edit.SETTING, (1, tuple(np.flatnonzero(numbers).tolist())), Range(max(numbers))
    elif node.op.endswith("_ND") and "SPACE" in node.op and numbers:
        yield Edit.SETTING, (1, tuple(range(len(numbers)))), Range(max(numbers))
    elif node.op == "STRIDED_SLICE" and numbers:
        yield Edit.NEGATIVE_BOUNDS, None, Range(None, (False, True))
        yield Edit.SETTING, (3, tuple(range(len(numbers)))), Range(None, (1, 2, 3))


def _of_operands(node: Node, leaves: set[int]) -> _Found:
    row, described = operator(node.op), attributes(node)
    data = [position for position in data_positions(node) if position != operator(node.op).bias]
    if Trait.BROADCASTS in row.traits and len(data) == 2:
        rank = len(node.outputs[0].shape)
        forms = [(True,) * kept for kept in range(rank, -1, -1)]
        forms += [(False,), *(tuple(axis != one for axis in range(rank)) for one in range(rank))]
        yield from ((Edit.BROADCAST, each, Range(None, tuple(forms))) for each in data if each in leaves)
        yield Edit.BROADCAST, None, Range(None, (None, "none"))
    if len(data) > 1 and Trait.RECURRENT not in row.traits:
        yield Edit.REPEATED, None, Range(described["repeated"], (False, True))
    for position in {*data[:2], *row.positions(Role.WEIGHTS, Role.INDEX)} & leaves if len(node.operands) > 1 else ():
        yield Edit.CONSTANT, position, Range(node.inputs[position].data is not None, (False, True))  # type: ignore[union-attr]
    if node.op in _ANY_COUNT:
        yield Edit.OPERANDS, None, Range(len(data), most=2 * len(data) + 8)
    if node.op in ("FULLY_CONNECTED", "TRANSPOSE_CONV"):  # The other convolutions must have one.
        yield Edit.BIAS, None, Range(bias_of(node) is not None, (False, True))
    if operator(node.op).bias and is_quantized(data_of(node)) and 1 in leaves:
        yield Edit.PER_CHANNEL, None, Range(described["per_channel"], (False, True))


def _of_scales(node: Node, leaves: set[int]) -> _Found:
    """Zero points count from the lowest value of the type."""
    data, output, traits = data_of(node), node.outputs[0], operator(node.op).traits
    if is_quantized(data) and node.inputs.index(data) in leaves:
        yield Edit.ZERO_POINT, None, Range(_zero_point(data), (0, 128, 255, 100))
    second = node.input(1) if 1 in leaves else None
    if second and is_quantized(second) and second.dtype is DType.UINT8 and Trait.WEIGHTED in traits:
        yield Edit.WEIGHTS_ZERO_POINT, None, Range(_zero_point(second), (0, 128, 255, 100))
    if is_quantized(output) and not prescribed(node) and not traits & (Trait.MOVES | Trait.SELECTS):
        yield Edit.OUTPUT_ZERO_POINT, None, Range(_zero_point(output), (0, 128, 255, 100))
        scales = [tensor.quantization.scales[0] for tensor in (data, output) if tensor.quantization]
        yield Edit.OUTPUT_SCALE, None, Range(1.0, (0.5, 2.0, scales[0] / scales[-1]))
        if second and (steps := second.quantization) and steps.scales[0] and Trait.BROADCASTS in traits:
            yield Edit.SECOND_SCALE, None, Range(1.0, (0.25, 4.0, scales[0] / steps.scales[0]))


def _zero_point(tensor: Tensor) -> int:
    assert tensor.quantization
    return tensor.quantization.zero_points[0] - np.iinfo(tensor.dtype.numpy).min
