"""The bounds on the outputs of one node that runs on known inputs. docs/judging.md gives the reasons."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.cases.case import Case
from harness.graph.attributes import is_hybrid
from harness.graph.model import Array, DType, Node, Tensor
from harness.graph.operators import Trait, operator
from harness.judge import terms, variants
from harness.judge.bounds import (
    FILL_BYTE,
    Bounds,
    Unwritten,
    difference,
    filled,
    finite_magnitudes,
    largest,
    largest_alike,
    sample,
    span_of,
)
from harness.judge.cts import cts_bounds, limits_for
from harness.judge.prepared import Criteria
from harness.judge.steady import shows_steady_errors
from harness.judge.terms import FP16, FP32, Precision
from harness.judge.variants import FP16_LEAST, FP16_MOST, Results
from harness.options import Tolerance

HYBRID_DEVIATIONS = 6
"""How many standard deviations of its rounding a hybrid product may be off."""
HYBRID_OF_ROW = 0.02
"""For other hybrid nodes: a share of the largest output in the row."""

_STEPS = {"RESIZE_BILINEAR": 2}


def is_exact(node: Node, output: Tensor) -> bool:
    """Whether every correct kernel gives the same bits."""
    if not output.quantization:
        return not output.dtype.is_float
    copies = operator(node.op).traits & (Trait.MOVES | Trait.SELECTS) or node.op == "RELU"
    # Other activations clamp at a value that has to be rounded.
    unclamped = node.options.get("fused_activation_function", "NONE") in ("NONE", "RELU")
    data = [tensor for tensor in node.operands if tensor.quantization or tensor.dtype.is_float]
    return bool(copies) and unclamped and all(tensor.quantization == output.quantization for tensor in data)


def zip_slack(expected: Array) -> Array:
    magnitudes = finite_magnitudes(expected)
    return np.where(magnitudes < 0.01, np.float32(1e-4), 0.01 * magnitudes)


def plain_bounds(tensor: Tensor, expected: Array, criteria: Criteria) -> Bounds:
    """For an output about whose producer nothing more is known."""
    if expected.dtype.kind in "fc":
        return _float_bounds(expected, [], terms.opaque_terms(expected), 1, _precision(expected, criteria))
    if tensor.quantization:
        return Bounds(expected, 1.0, zero_point=tensor.quantization.zero_points[0], unit_share=1)
    return Bounds(expected)


def node_bounds(case: Case, expected: Results, criteria: Criteria) -> list[list[Bounds]]:
    """`case` has one node, and `expected` is what the reference gives for it."""
    node = _NodeBounds(case, expected, criteria)
    columns = []
    for position in range(len(case.graph.outputs)):
        column = [node.bounds(invocation, position) for invocation in range(len(expected))]
        if criteria.tolerance is not Tolerance.DEFAULT:
            marked = forbid_unwritten(column, [0.0] * len(column))
            column = [node.under_tolerance(bounds, invocation) for invocation, bounds in enumerate(marked)]
        columns.append(column)
    return [[column[invocation] for column in columns] for invocation in range(len(expected))]


def forbid_unwritten(column: Sequence[Bounds], doubts: Sequence[Array | float]) -> list[Bounds]:
    """Marks the contents of an unwritten buffer that these bounds reject, so that they stay wrong under wider ones.

    `column` is one output in each invocation. `doubts` add to the slack: an element that close may be right by chance.
    """
    marked = []
    for invocation, (bounds, doubt) in enumerate(zip(column, doubts, strict=True)):
        expected, never = bounds.expected, bounds.never
        if expected.size and not expected.dtype.hasobject:
            slack = bounds.slack + doubt
            contents = {
                Unwritten.ZEROS: (filled(expected, 0), slack),
                Unwritten.FILL: (filled(expected, FILL_BYTE), slack),
            }
            if invocation and (before := column[invocation - 1]).expected.shape == expected.shape:
                contents[Unwritten.STALE] = before.expected, slack + before.slack + doubts[invocation - 1]
            for kind, (values, limit) in contents.items():
                if _any_beyond(bounds, values, limit):
                    never |= kind
        marked.append(replace(bounds, never=never))
    return marked


def _any_beyond(bounds: Bounds, values: Array, limit: Array | float) -> bool:
    if not (bounds.keys or bounds.span):  # A few elements nearly always settle it.
        some = values.flat[:1] if not any(values.strides) else sample(values)
        if (difference(sample(bounds.expected), some) > sample(limit)).any():
            return True
    return bool((bounds.distance(values) > limit).any())


def keys_in_rows(node: Node, keys: Array, axis_operand: Array) -> Array:
    """The values that the indices of an ARG_MAX, ARG_MIN or TOPK_V2 point to, in one row for each choice."""
    axis = -1 if node.op == "TOPK_V2" else int(axis_operand.ravel()[0])
    return np.moveaxis(keys, axis, -1).reshape(-1, keys.shape[axis])


class _NodeBounds:
    """Runs the variants that a node needs, and makes its bounds from them."""

    def __init__(self, case: Case, expected: Results, criteria: Criteria) -> None:
        self._case, self._expected, self._criteria = case, expected, criteria
        (self._node,) = (node,) = case.graph.nodes
        traits, self._hybrid = operator(node.op).traits, is_hybrid(node)
        floats = any(tensor.dtype is DType.FLOAT32 for tensor in node.operands)
        summing = floats and not self._hybrid and (Trait.SUMS in traits or node.op == "RESIZE_BILINEAR")
        sums_in_fp16 = criteria.quantized_in_fp16 and Trait.SUMS in traits and node.outputs[0].quantization
        self._sums = terms.summed_terms(case, FP16 if criteria.fp16 else FP32) if summing or sums_in_fp16 else None
        self._deviations = terms.hybrid_deviations(case) if self._hybrid and Trait.WEIGHTED in traits else None
        others: list[Results | None] = []
        if self._hybrid or (Trait.INEXACT_REFERENCE in traits and node.outputs[0].quantization):
            others.append(variants.unquantized(case))
        if criteria.fp16 and floats:
            others += variants.on_fp16_operands(case, only_if_too_large=summing)
        self._others = [results for results in others if results]

    def bounds(self, invocation: int, position: int) -> Bounds:
        """Under the default tolerance."""
        node, tensor, values = self._node, self._case.graph.outputs[position], self._expected[invocation][position]
        if tensor not in node.outputs or not values.size or values.dtype.hasobject:
            return Bounds(values)
        others = [results[invocation][position] for results in self._others]
        others = [other for other in others if other.shape == values.shape]
        if Trait.GIVES_INDICES in operator(node.op).traits and tensor is node.outputs[-1]:
            return Bounds(values, keys=self._keys(invocation))
        if values.dtype.kind in "fc":
            return self._float_bounds(invocation, position, others)
        if not (quantization := tensor.quantization):
            return Bounds(values, span=span_of([values, *others]))
        zero = quantization.zero_points[0]
        if self._criteria.quantized_in_fp16 and not all(map(_fits_fp16, (*node.operands, tensor))):
            return Bounds(values, _step_count(tensor), zero_point=zero, unit_share=1.0)
        if is_exact(node, tensor):
            return Bounds(values, zero_point=zero)
        stored = [quantization.quantize(o, tensor.dtype) if o.dtype.kind == "f" else o for o in others]
        steps, span = _STEPS.get(node.op, 1), span_of([values, *stored])
        slack: Array | float = steps
        if self._criteria.quantized_in_fp16:
            sizes = self._real_terms(invocation, position)
            slack = steps + np.rint(sizes * np.float32(FP16.of_terms / quantization.scales[0]))
        steady = values.itemsize == 1 and shows_steady_errors(node, self._operands(invocation), values, stored)
        return Bounds(values, slack, span, zero_point=zero, unit_share=1 / steps, check_steady=steady)

    def under_tolerance(self, bounds: Bounds, invocation: int) -> Bounds:
        """The same bounds under `--tolerance zip` or `cts`."""
        if self._criteria.tolerance is Tolerance.CTS:
            other = cts_bounds(bounds, limits_for([self._node.op]), self._criteria.fp16)
        elif bounds.expected.dtype.kind in "fc":
            other = replace(bounds, slack=np.where(np.isinf(bounds.slack), bounds.slack, zip_slack(bounds.expected)))
        else:
            return bounds
        if self._hybrid:  # Neither rule was made for these.
            other = replace(other, slack=other.slack + bounds.slack, averages=None)
        return replace(other, unit_share=_share(bounds.slack * bounds.unit_share, other.slack))

    def _float_bounds(self, invocation: int, position: int, others: list[Array]) -> Bounds:
        node, values = self._node, self._expected[invocation][position]
        precision, count, extra = _precision(values, self._criteria), 1, None
        sizes: Array | float
        if self._sums:
            sizes, count = finite_magnitudes(self._sums[invocation][position]), terms.count_terms(node, values)
        else:
            sizes = terms.other_terms(node, self._operands(invocation), values, precision)
        if self._deviations:
            extra = HYBRID_DEVIATIONS * self._deviations[invocation][position]
        elif self._hybrid:
            extra = HYBRID_OF_ROW * np.broadcast_to(finite_magnitudes(values).max(-1, keepdims=True), values.shape)
        if terms.is_opaque(node) and others:
            # One variant's elements are a sample of the error, not its limits.
            moved = np.maximum.reduce([finite_magnitudes(other - values) for other in others])
            sample = 2 * largest_alike(np.maximum(moved, sizes * precision.of_terms), octaves=4)
            extra = sample if extra is None else extra + sample
        bounds = _float_bounds(values, others, sizes, count, precision, extra)
        if self._sums and precision is FP16 and largest(self._sums[invocation][position]) > FP16_MOST:
            bounds = _with_overflowing_terms(bounds, sizes)
        return bounds

    def _real_terms(self, invocation: int, position: int) -> Array | float:
        """Σ|terms| of a quantized node that is computed in floats."""
        if self._sums:
            return finite_magnitudes(self._sums[invocation][position])
        stored = zip(self._node.operands, self._operands(invocation), strict=True)
        operands = [variants.real_values(tensor, values) if values.size else values for tensor, values in stored]
        result = variants.real_values(self._case.graph.outputs[position], self._expected[invocation][position])
        return terms.other_terms(self._node, operands, result, FP16)

    def _operands(self, invocation: int) -> list[Array]:
        """Empty for state, and for constants that are packed."""
        fed = dict(zip(self._case.graph.inputs, self._case.invocations[invocation].inputs, strict=True))
        found = (fed.get(tensor, tensor.values) for tensor in self._node.operands)
        return [np.zeros(0) if values is None else values for values in found]

    def _keys(self, invocation: int) -> tuple[Array, Array]:
        data, axis = self._operands(invocation)[:2]
        keys = keys_in_rows(self._node, data, axis)
        rounded = [variants.to_fp16(keys), variants.to_clamped_fp16(keys)] if self._criteria.fp16 else []
        return span_of([keys, *rounded]) or (keys, keys)


def _step_count(tensor: Tensor) -> int:
    return (1 << 8 * tensor.dtype.numpy.itemsize) - 1


def _fits_fp16(tensor: Tensor) -> bool:
    """Whether fp16 can hold one step and the whole range of a tensor that is quantized at run time."""
    if not tensor.quantization or tensor.values is not None:
        return True
    return FP16_LEAST <= tensor.quantization.scales[0] <= FP16_MOST / _step_count(tensor)


def _precision(values: Array, criteria: Criteria) -> Precision:
    return FP16 if criteria.fp16 or values.dtype == np.float16 else FP32


def _float_bounds(
    values: Array, others: list[Array], sizes: Array | float, count: int, p: Precision, extra: Array | None = None
) -> Bounds:
    """`sizes` is Σ|terms|, of `count` terms each. `extra` is slack for another reason than rounding."""
    magnitudes = finite_magnitudes(values)
    sizes = np.broadcast_to(sizes, values.shape) if np.ndim(sizes) else sizes
    slack = np.asarray(p.of_value * magnitudes + (p.of_terms * sizes + p.floor), magnitudes.dtype)
    # Rounding errors partly cancel. The unit is about six times the error of a kernel that rounds only its operands.
    usual = p.rounding * (4 * sample(magnitudes) + 1.5 / math.sqrt(count) * sample(sizes)) + p.floor
    if extra is not None:
        slack, usual = slack + extra, usual + sample(extra) / 3
    share = 0.0 if values.dtype.kind == "c" else _share(usual, sample(slack))
    for other in others:  # In fp16 an infinite operand can make a NaN, if only by a kernel's mask of zeros.
        if (undefined := ~np.isfinite(other) & ~np.isnan(values) & (other != values)).any():
            slack = np.where(undefined, np.float32(np.inf), slack)
    if p is FP16 and magnitudes.max(initial=0) > FP16_MOST / 2:
        overflows = np.where(magnitudes + slack > FP16_MOST, np.copysign(np.float32(np.inf), values), values)
        others = [*others, overflows, variants.to_clamped_fp16(values)]
    return Bounds(values, slack, span_of([values, *others]), unit_share=share)


def _with_overflowing_terms(bounds: Bounds, sizes: Array | float) -> Bounds:
    """Where terms cancel and those of one sign alone overflow fp16, the result depends on their order."""
    magnitudes = finite_magnitudes(bounds.expected)
    undefined = (sizes + magnitudes > 2 * FP16_MOST) & (sizes > 1.01 * magnitudes)
    return replace(bounds, slack=np.where(undefined, np.float32(np.inf), bounds.slack))


def _share(part: Array | float, whole: Array | float) -> float:
    """The mean ratio, up to 1."""
    return float(np.fmin(np.divide(part, whole), 1).mean()) if np.any(part) else 0.0
