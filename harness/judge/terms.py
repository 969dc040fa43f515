"""For each output element of a float node, the size of what the kernel adds up or cancels on its way.

A correct kernel's error is in proportion to these terms, not to its result.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from harness.cases.case import Case
from harness.graph.cuts import called_graphs
from harness.graph.model import Array, Node, Tensor
from harness.graph.operators import Trait, operator
from harness.judge import variants
from harness.judge.bounds import finite_magnitudes, largest_alike
from harness.judge.variants import FP16_LEAST, Results

_HYBRID_STEP = 1 / 127
"""Of the largest input: the step to which a hybrid kernel may round its inputs."""


@dataclass(frozen=True, slots=True)
class Precision:
    """slack = of_value·|ref| + of_terms·Σ|terms| + floor"""

    of_value: float
    of_terms: float
    floor: float
    rounding: float
    """The relative error of one rounding, for fp32 with room for approximate functions."""


FP32 = Precision(of_value=5e-5, of_terms=2e-6, floor=1e-9, rounding=2**-21)
FP16 = Precision(of_value=5 * 2**-10, of_terms=3 * 2**-11, floor=FP16_LEAST, rounding=2**-11)


def is_opaque(node: Node) -> bool:
    """Whether it rounds many times inside, in steps that the judge cannot follow."""
    return Trait.RECURRENT in operator(node.op).traits or bool(called_graphs(node))


def summed_terms(case: Case, precision: Precision) -> Results | None:
    """Σ|terms| for a node that is linear in each operand: the same node, run on the magnitudes of its operands."""
    resizes = case.graph.nodes[0].op == "RESIZE_BILINEAR"

    def magnitudes(tensor: Tensor, values: Array) -> Array:
        if not tensor.dtype.is_float and not tensor.quantization:
            return values
        sizes = np.asarray(np.abs(variants.real_values(tensor, values)))
        if precision is FP16:  # Such a term may be lost whole.
            sizes = np.where(sizes < FP16_LEAST, sizes / precision.of_terms, sizes)
        if resizes:
            # Each source coordinate is a float32 product, whose error grows with the image and brings in a neighbour.
            sizes = _largest_neighbour(sizes) * (1 + max(sizes.shape[1:3]) * 2**-22 / precision.of_terms)
        return sizes

    return variants.converted(case, magnitudes, linear=True, retype=True)


def count_terms(node: Node, expected: Array) -> int:
    """About how many terms a summing node adds for one output element."""
    data, traits = node.operands[operator(node.op).data], operator(node.op).traits
    if node.op == "BATCH_MATMUL":
        return data.shape[-2 if node.options.get("adj_x") else -1]
    if Trait.WEIGHTED in traits:
        return max(1, node.operands[1].size // max(1, *expected.shape[-1:], 1))
    return max(1, data.size // expected.size)


def hybrid_deviations(case: Case) -> Results | None:
    """The standard deviation of the error that a hybrid product gets from rounding its inputs to 8 bits."""
    (node,) = case.graph.nodes
    data, weights = node.operands[operator(node.op).data], node.operands[1]

    def variances(tensor: Tensor, values: Array) -> Array:
        if tensor is weights:
            return np.square(variants.real_values(tensor, values))
        if tensor is not data:
            return np.zeros_like(values) if tensor.dtype.is_float else values
        # TFLite scales each row of a product, and each image of a convolution, by its own largest value.
        by_row = node.op == "FULLY_CONNECTED"
        rows = finite_magnitudes(values).reshape((-1, weights.shape[-1]) if by_row else (len(values), -1))
        steps = rows.max(1, keepdims=True, initial=0) * np.float32(_HYBRID_STEP)
        return np.broadcast_to(np.square(steps) / 12, rows.shape).reshape(values.shape).copy()

    results = variants.converted(case, variances, linear=True, retype=True)
    return results and [[np.sqrt(finite_magnitudes(array)) for array in row] for row in results]


def opaque_terms(expected: Array) -> Array:
    """Where the terms are not known, they are taken to be as large as the output's other elements of like size."""
    return 4 * largest_alike(np.maximum(finite_magnitudes(expected), 1), octaves=10)


def other_terms(node: Node, operands: list[Array], expected: Array, precision: Precision) -> Array | float:
    """For a node that is not a sum."""
    if is_opaque(node):
        return opaque_terms(expected)
    if node.op in ("SIN", "COS"):  # The angle is reduced, or shifted by a quarter turn, and rounded.
        return 1 + finite_magnitudes(operands[0]) / 2
    if Trait.ABSOLUTE_ERROR in operator(node.op).traits:
        return 1.0
    if not all(operand.size and not operand.dtype.hasobject for operand in operands):
        return 0.0
    match node.op:
        case "ADD" | "SUB" | "FLOOR_MOD":
            return finite_magnitudes(operands[0]) + finite_magnitudes(operands[1])
        case "SQUARED_DIFFERENCE":
            sizes = finite_magnitudes(operands[0]) + finite_magnitudes(operands[1])
            return 2 * sizes * np.sqrt(finite_magnitudes(expected))
        case "HARD_SWISH":  # x + 3 cancels near -3, and below that the result is exactly 0.
            return np.where(np.abs(operands[0]) < 4, finite_magnitudes(operands[0]), 0)
        case "EXP" | "POW" | "SOFTMAX":  # The exponent is rounded.
            sizes = finite_magnitudes(expected)
            return sizes * finite_magnitudes(np.log(sizes))
        case "LOG_SOFTMAX":
            return np.maximum(finite_magnitudes(operands[0].max(-1, keepdims=True)), 1)
        case "DEQUANTIZE" if quantization := node.operands[0].quantization:
            # A kernel may scale the stored value and the zero point apart, counting from the type's lowest value.
            return max(quantization.scales) * 2.0 ** (8 * operands[0].itemsize)
        case "LOCAL_RESPONSE_NORMALIZATION":
            return _normalization_terms(node, operands[0], expected, precision)
    return 0.0


def _largest_neighbour(images: Array) -> Array:
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    rows = np.maximum(np.maximum(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1])
    return np.maximum(np.maximum(rows[:, :, :-2], rows[:, :, 2:]), rows[:, :, 1:-1])


def _normalization_terms(node: Node, data: Array, expected: Array, precision: Precision) -> Array:
    """x / (bias + alpha·Σx²)^beta has a pole where bias and alpha differ in sign. Next to it any result is right."""
    radius, bias, alpha, beta = (node.options.get(name, 0) for name in ("radius", "bias", "alpha", "beta"))
    channels = np.arange(data.shape[-1])
    running = np.cumulative_sum(np.square(data, dtype=np.float64), axis=-1, include_initial=True)
    ends, starts = np.minimum(channels + radius + 1, len(channels)), np.maximum(channels - radius, 0)
    squares = running[..., ends] - running[..., starts]
    condition = (abs(bias) + abs(alpha) * squares) / np.abs(bias + alpha * squares)
    at_pole = condition * precision.of_terms > 0.25
    return np.where(at_pole, math.inf, abs(beta) * np.nan_to_num(condition) * finite_magnitudes(expected))
