"""Values for inputs that give an operator its structure: shapes, axes, permutations, paddings.

Each follows from the output's declared shape where the model has one, and is merely valid where it has not.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from harness.graph.model import Array, Graph, Node, Shape, Tensor

Operands = dict[int, Sequence[object] | Array]
"""By position among the node's inputs."""
_TRIES = math.factorial(7)
"""How many choices of axes are searched for one that gives the declared shape."""


@dataclass(frozen=True, slots=True)
class _Site:
    node: Node
    sized: Mapping[Tensor, Shape]

    def shape(self, position: int = 0) -> Shape:
        tensor = self.node.inputs[position]
        return self.sized.get(tensor, tensor.shape) if tensor else ()

    def count(self, position: int) -> int:
        return math.prod(self.shape(position))

    def constant(self, position: int, default: Sequence[int]) -> list[int]:
        tensor = self.node.inputs[position]
        return list(default) if tensor is None or tensor.values is None else tensor.values.ravel().tolist()

    def output(self, rank: int) -> Shape | None:
        """The declared shape, if it is wholly known and of this rank."""
        output = self.node.outputs[0]
        return output.shape if len(output.shape) == rank and -1 not in (output.shape_signature or ()) else None


def structural_values(graph: Graph, sized: Mapping[Tensor, Shape]) -> dict[Tensor, Array]:
    """`sized` has the shapes of the inputs."""
    found: dict[Tensor, Array] = {}
    for node in graph.nodes:
        if node.op not in _RULES or not any(_is_structural(tensor, sized) for tensor in node.operands):
            continue
        # A node that is not well formed gets no values here, and TFLite then says what is wrong with it.
        with suppress(ValueError, IndexError, ArithmeticError):
            for position, values in _RULES[node.op](_Site(node, sized)).items():
                if (tensor := node.inputs[position]) and _is_structural(tensor, sized):
                    found.setdefault(tensor, np.array(values, tensor.dtype.numpy).reshape(sized[tensor]))
    return found


def _is_structural(tensor: Tensor, sized: Mapping[Tensor, Shape]) -> bool:
    return tensor in sized and tensor.dtype.numpy.kind == "i" and tensor.dtype.numpy.itemsize > 1


def _reshape(site: _Site) -> Operands:
    rank, declared = site.count(1), site.output(site.count(1))
    if declared is not None and math.prod(declared) == site.count(0):
        return {1: declared}
    return {1: [1] * (rank - 1) + [-1] * min(rank, 1)}


def _reduce(site: _Site) -> Operands:
    shape, count, declared = site.shape(), site.count(1), site.node.outputs[0].shape
    axes = range(len(shape) - 1, -1, -1)

    def result(chosen: tuple[int, ...]) -> Shape:
        kept = (1 if axis in chosen else size for axis, size in enumerate(shape))
        return tuple(kept if site.node.options.get("keep_dims") else np.delete(shape, chosen).tolist())

    choices = itertools.islice(itertools.combinations_with_replacement(axes, min(count, 16)), _TRIES)
    fitting = (chosen for chosen in choices if chosen and result(chosen) == declared)
    return {1: np.resize(next(fitting, tuple(axes) or (0,)), count)}


def _expand_dims(site: _Site) -> Operands:
    shape, declared = site.shape(), site.node.outputs[0].shape
    fitting = (axis for axis in range(len(shape) + 1) if (*shape[:axis], 1, *shape[axis:]) == declared)
    return {1: [next(fitting, 0)]}


def _transpose(site: _Site) -> Operands:
    shape, declared = site.shape(), site.node.outputs[0].shape
    backwards = tuple(reversed(range(len(shape))))
    orders = itertools.islice(itertools.permutations(backwards), _TRIES)
    return {1: next((order for order in orders if tuple(shape[axis] for axis in order) == declared), backwards)}


def _pad(site: _Site) -> Operands:
    shape = site.shape()
    grown = site.output(len(shape)) or ()
    if len(grown) != len(shape) or any(new < old for new, old in zip(grown, shape, strict=True)):
        grown = tuple(size + 2 * (size > 1) for size in shape)
    return {1: [((new - old) // 2, (new - old + 1) // 2) for new, old in zip(grown, shape, strict=True)]}


def _tile(site: _Site) -> Operands:
    shape = site.shape()
    grown = site.output(len(shape)) or (*shape[:-1], 2 * shape[-1])
    return {1: [max(new // max(old, 1), 1) for new, old in zip(grown, shape, strict=True)]}


def _slice(site: _Site) -> Operands:
    shape = site.shape()
    declared = site.output(len(shape)) or [(size + 1) // 2 for size in shape]
    sizes = site.constant(2, declared)
    from_end = [max(whole - part, 0) if part >= 0 else 0 for whole, part in zip(shape, sizes, strict=True)]
    begin = site.constant(1, from_end)
    return {1: begin, 2: [min(part, whole - start) for whole, part, start in zip(shape, sizes, begin, strict=True)]}


def _strided_slice(site: _Site) -> Operands:
    shape = np.resize(site.shape(), site.count(1)).tolist()
    strides = site.constant(3, [1] * len(shape))
    lengths = site.output(len(shape)) or shape
    begin = site.constant(1, [0 if step > 0 else size - 1 for size, step in zip(shape, strides, strict=True)])
    ends = (
        start % max(size, 1) + n * step for start, size, n, step in zip(begin, shape, lengths, strides, strict=True)
    )
    return {1: begin, 2: [end if end >= 0 else -size - 1 for end, size in zip(ends, shape, strict=True)], 3: strides}


def _split(site: _Site) -> Operands:
    shape, parts, declared = site.shape(1), len(site.node.outputs), site.node.outputs[0].shape
    even = [axis for axis, size in enumerate(shape) if size % parts == 0]
    fitting = (axis for axis in even if (*shape[:axis], shape[axis] // parts, *shape[axis + 1 :]) == declared)
    return {0: [next(fitting, even[-1])]}


def _split_v(site: _Site) -> Operands:
    shape, outputs = site.shape(), [tensor.shape for tensor in site.node.outputs]
    differing = [axis for axis, (old, new) in enumerate(zip(shape, outputs[0], strict=False)) if old != new]
    (axis,) = site.constant(2, differing[:1] or [len(shape) - 1])
    sizes = [output[axis] if len(output) == len(shape) else -1 for output in outputs]
    if sum(sizes) != shape[axis] or min(sizes) < 0:
        sizes = [(shape[axis] + part) // len(outputs) for part in range(len(outputs))]
    return {1: sizes, 2: [axis]}


def _resize(site: _Site) -> Operands:
    return {1: (site.output(4) or [2 * size for size in site.shape()])[1:3]}


def _transpose_conv(site: _Site) -> Operands:
    (batch, *sizes, _), (channels, *kernel, _), options = site.shape(2), site.shape(1), site.node.options
    strides = options.get("stride_h", 1), options.get("stride_w", 1)
    valid = options.get("padding") == "VALID"
    grown = [(n - 1) * s + k if valid else n * s for n, s, k in zip(sizes, strides, kernel, strict=True)]
    declared = site.output(4)
    return {0: declared if declared and declared[0] == batch and declared[3] == channels else [batch, *grown, channels]}


def _space_to_batch(site: _Site) -> Operands:
    fixed_padding = site.constant(2, [])  # With it, only a block of 1 is sure to divide the sizes.
    block = site.constant(1, [1 if fixed_padding else 2] * site.count(1))
    return {1: block, 2: [(0, -size % step) for size, step in zip(site.shape()[1:], block, strict=False)]}


def _batch_to_space(site: _Site) -> Operands:
    block = [1] * (site.count(1) - 1) + [site.shape()[0]]
    return {1: block, 2: [0] * site.count(2)}


def _output_shape(position: int) -> Callable[[_Site], Operands]:
    return lambda site: {position: site.output(site.count(position)) or [2] * site.count(position)}


def _broadcast_to(site: _Site) -> Operands:
    return {1: site.output(site.count(1)) or [2] * (site.count(1) - len(site.shape())) + list(site.shape())}


def _top_k(site: _Site) -> Operands:
    shape = site.shape()
    wanted = site.output(len(shape)) or [(shape[-1] + 1) // 2]
    return {1: [min(wanted[-1], shape[-1])]}


def _segment_sum(site: _Site) -> Operands:
    count = site.count(1)
    segments = (site.output(len(site.shape())) or [(count + 1) // 2])[0]
    return {1: np.arange(count) * min(segments, count) // max(count, 1)}


def _one_hot(site: _Site) -> Operands:
    declared = site.node.outputs[0].shape[site.node.options.get("axis", -1) :]
    return {1: [declared[0] if declared else 4]}


def _range(site: _Site) -> Operands:
    start, step = site.constant(0, [0])[0], site.constant(2, [1])[0]
    return {0: [start], 1: [start + 5 * step], 2: [step]}


def _last_axes(site: _Site) -> Operands:
    return {1: range(len(site.shape()))[-site.count(1) :]}


_RULES: dict[str, Callable[[_Site], Operands]] = {
    **dict.fromkeys(("MEAN", "SUM", "ARG_MAX", "ARG_MIN"), _reduce),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"), _reduce),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), _pad),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _resize),
    **dict.fromkeys(("REVERSE_V2", "CUMSUM"), _last_axes),
    **dict.fromkeys(("FILL", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"), _output_shape(0)),
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_TO": _broadcast_to,
    "EXPAND_DIMS": _expand_dims,
    "ONE_HOT": _one_hot,
    "RANGE": _range,
    "RESHAPE": _reshape,
    "SCATTER_ND": _output_shape(2),
    "SEGMENT_SUM": _segment_sum,
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPARSE_TO_DENSE": _output_shape(1),
    "SPLIT": _split,
    "SPLIT_V": _split_v,
    "STRIDED_SLICE": _strided_slice,
    "TILE": _tile,
    "TOPK_V2": _top_k,
    "TRANSPOSE": _transpose,
    "TRANSPOSE_CONV": _transpose_conv,
}
