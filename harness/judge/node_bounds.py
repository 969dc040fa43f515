"""The bounds on the outputs of one node that runs on known inputs. docs/judging.md gives the reasons."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from harness.cases.case import Case
from harness.graph.attributes import attributes
from harness.graph.cuts import called_graphs
from harness.graph.model import Array, DType, Node, Tensor
from harness.judge import variants
from harness.judge.bounds import Bounds, difference, largest
from harness.judge.prepared import Criteria
from harness.options import Tolerance


@dataclass(frozen=True, slots=True)
class Precision:
    """slack = of_largest·max|ref| + of_value·|ref| + of_terms·Σ|terms| + floor"""

    of_largest: float
    of_value: float
    of_terms: float
    floor: float


FP32 = Precision(of_largest=2e-6, of_value=5e-5, of_terms=2e-6, floor=1e-9)
FP16 = Precision(of_largest=2**-10, of_value=5 * 2**-10, of_terms=3 * 2**-11, floor=2**-14)
HYBRID_OF_LARGEST = 0.02

INDEXING = ("ARG_MAX", "ARG_MIN", "TOPK_V2")
_SUMMING = frozenset(
    "AVERAGE_POOL_2D BATCH_MATMUL CONV_2D CONV_3D CONV_3D_TRANSPOSE CUMSUM DEPTHWISE_CONV_2D FULLY_CONNECTED MEAN "
    "ADD_N SEGMENT_SUM SUM TRANSPOSE_CONV".split()
)
_RECURRENT = frozenset(
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN LSTM RNN SVDF UNIDIRECTIONAL_SEQUENCE_LSTM "
    "UNIDIRECTIONAL_SEQUENCE_RNN".split()
)
# Hardware computes these to an absolute error, however small the result.
_UNIT_SCALE = frozenset("COS ELU GELU LOG LOGISTIC SIN TANH".split())
# TFLite's own quantized kernels for these can be several steps from the true value.
_SETTLED_EXACTLY = frozenset("LOG MEAN RELU_N1_TO_1 RESIZE_BILINEAR SQUARED_DIFFERENCE".split())
_STEPS = {"RESIZE_BILINEAR": 2}


def is_hybrid(node: Node) -> bool:
    """Float data and quantized weights."""
    return bool(attributes(node).get("hybrid"))


def zip_slack(expected: Array) -> Array:
    magnitudes = _finite_magnitudes(expected)
    return np.where(magnitudes < 0.01, 1e-4, 0.01 * magnitudes)


def plain_bounds(tensor: Tensor, expected: Array, criteria: Criteria) -> Bounds:
    """For an output about whose producer nothing more is known."""
    if expected.dtype.kind in "fc":
        return Bounds.around(expected, _float_slack(expected, 0.0, criteria))
    return Bounds.around(expected, 1) if tensor.quantization else Bounds(expected)


def node_bounds(case: Case, expected: list[list[Array]], criteria: Criteria) -> list[list[Bounds]]:
    """`case` has one node, and `expected` is what the reference gives for it."""
    (node,) = case.graph.nodes
    hybrid = is_hybrid(node)
    floats = any(tensor.dtype is DType.FLOAT32 for tensor in node.operands)
    summing = node.op in _SUMMING and floats and not hybrid
    settled = node.op in _SETTLED_EXACTLY and node.outputs[0].quantization
    sums = variants.summed_magnitudes(case) if summing else None
    real = variants.unquantized(case) if hybrid or settled else None
    rounded = variants.on_fp16_operands(case) if criteria.fp16 and floats and not summing else None

    def bounds(invocation: int, output: int, tensor: Tensor) -> Bounds:
        values = expected[invocation][output]
        if tensor not in node.outputs or not values.size or values.dtype.hasobject:
            return Bounds(values)
        others = [twin[invocation][output] for twin in (real, rounded) if twin]
        others = [other for other in others if other.shape == values.shape]
        if node.op in INDEXING and tensor is node.outputs[-1]:
            return Bounds(values, keys=_keys(node, _operands(case, invocation), criteria))
        if tensor.quantization and values.dtype.kind in "iu":
            stored = [tensor.quantization.quantize(o, tensor.dtype) if o.dtype.kind == "f" else o for o in others]
            return Bounds.around(values, _STEPS.get(node.op, 1), *stored)
        if values.dtype.kind not in "fc":
            return Bounds.around(values, 0, *others) if others else Bounds(values)
        terms = sums[invocation][output] if sums else _terms(node, _operands(case, invocation), values, criteria)
        slack = _float_slack(values, _finite_magnitudes(terms) if sums else terms, criteria)
        if hybrid:
            slack = slack + HYBRID_OF_LARGEST * largest(values)
        if _is_opaque(node):
            slack = slack + 2 * max((largest(difference(values, other)) for other in others), default=0)
        return Bounds.around(values, slack, *others)

    return [
        [bounds(invocation, output, tensor) for output, tensor in enumerate(case.graph.outputs)]
        for invocation in range(len(expected))
    ]


def _is_opaque(node: Node) -> bool:
    """It rounds many times inside, so one twin's elements are a sample of the error, not its limits."""
    return node.op in _RECURRENT or bool(called_graphs(node))


def _finite_magnitudes(values: Array | float) -> Array:
    magnitudes = np.abs(values)
    return np.where(np.isfinite(magnitudes), magnitudes, 0)


def _precision(criteria: Criteria) -> Precision:
    return FP16 if criteria.fp16 else FP32


def _float_slack(expected: Array, terms: Array | float, criteria: Criteria) -> Array:
    if criteria.tolerance is Tolerance.ZIP:
        return zip_slack(expected)
    magnitudes = _finite_magnitudes(expected).astype(np.float64)
    half = criteria.fp16 or expected.dtype == np.float16
    if criteria.tolerance is Tolerance.CTS:
        return 5 * 2**-10 * (1 + magnitudes) if half else 1e-5 + 5 * 2**-23 * magnitudes
    p = FP16 if half else FP32
    return p.of_value * magnitudes + (p.of_largest * magnitudes.max(initial=0) + p.floor) + p.of_terms * terms


def _operands(case: Case, invocation: int) -> list[Array]:
    """Empty for state, and for constants that are packed."""
    fed = dict(zip(case.graph.inputs, case.invocations[invocation].inputs, strict=True))
    found = (fed.get(tensor, tensor.values) for tensor in case.graph.nodes[0].operands)
    return [np.zeros(0) if values is None else values for values in found]


def _terms(node: Node, operands: list[Array], expected: Array, criteria: Criteria) -> Array | float:
    """The size of what a kernel adds up or cancels on its way, where the node is not linear."""
    if _is_opaque(node):
        return 4 * max(1.0, largest(expected))
    if node.op in _UNIT_SCALE:
        return 1.0
    if node.op == "LOG_SOFTMAX":
        return max(1.0, largest(operands[0]))
    if node.op == "RESIZE_BILINEAR":
        # Each source coordinate is a float32 product, so its error grows with the image.
        coordinate_error = max(operands[0].shape[1:3]) * 2**-22
        return largest(operands[0]) * (1 + coordinate_error / _precision(criteria).of_terms)
    if node.op == "LOCAL_RESPONSE_NORMALIZATION":
        return _normalization_terms(node, operands[0], expected, criteria)
    return 0.0


def _normalization_terms(node: Node, data: Array, expected: Array, criteria: Criteria) -> Array:
    """x / (bias + alpha·Σx²)^beta has a pole where bias and alpha differ in sign. Next to it any result is right."""
    radius, bias, alpha, beta = (node.options.get(name, 0) for name in ("radius", "bias", "alpha", "beta"))
    channels = np.arange(data.shape[-1])
    squares = np.square(data, dtype=np.float64) @ (np.abs(channels[:, None] - channels) <= radius)
    condition = (abs(bias) + abs(alpha) * squares) / np.abs(bias + alpha * squares)
    at_pole = condition * _precision(criteria).of_terms > 0.25
    return np.where(at_pole, np.inf, abs(beta) * np.nan_to_num(condition) * _finite_magnitudes(expected))


def _keys(node: Node, operands: list[Array], criteria: Criteria) -> Array:
    keys = variants.to_fp16(operands[0]) if criteria.fp16 else operands[0]
    axis = -1 if node.op == "TOPK_V2" else int(operands[1].ravel()[0])
    return np.moveaxis(keys, axis, -1).reshape(-1, keys.shape[axis])
