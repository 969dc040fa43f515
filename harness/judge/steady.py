"""Decides on which 8-bit outputs a steady error of one step must be the driver's fault."""

import numpy as np

from harness.graph.model import Array, Node, Tensor
from harness.graph.operators import Trait, operator
from harness.judge.bounds import sample, signed_difference

_ARITHMETIC = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}
_MOSTLY = 0.7


def shows_steady_errors(node: Node, operands: list[Array], expected: Array, others: list[Array]) -> bool:
    """Whether a correct driver cannot be a step from the reference in nearly all values.

    `others` are further right answers.
    """
    if any(abs(signed_difference(other, expected).mean()) > 0.2 for other in others):
        return False
    # Android's own int8 kernel, from which CTS takes its values, rounds each negative result up.
    if node.op == "RESIZE_BILINEAR" and (np.unique(expected) >= 0).mean() <= 0.25:
        return False
    return Trait.WEIGHTED in operator(node.op).traits or not _has_one_fraction(node, operands)


def _has_one_fraction(node: Node, operands: list[Array]) -> bool:
    """Whether the values before rounding all lie on one side of a step, as they do when the scale hardly changes.

    Rounding down is then a whole step from rounding to the nearest, in every element.
    """
    quantization = node.outputs[0].quantization
    assert quantization
    given = zip(node.operands, operands, strict=True)
    data = [(tensor, values) for tensor, values in given if tensor.quantization or tensor.dtype.is_float]
    if node.op in _ARITHMETIC and len(data) == 2 and all(values.size for _, values in data):
        pair = zip(data, np.broadcast_arrays(*(values for _, values in data)), strict=True)
        results = [_ARITHMETIC[node.op](*(_real(tensor, values) for (tensor, _), values in pair))]
    else:
        results = [_real(tensor, values) for tensor, values in data if values.size > 1]
    if node.op == "LEAKY_RELU":
        results = [np.where(result < 0, result * node.options.get("alpha", 0), result) for result in results]
    for result in results:
        steps = result[result != 0] / quantization.scales[0]
        rounding = np.rint(steps) - steps
        if max(np.count_nonzero(rounding > 1e-9), np.count_nonzero(rounding < -1e-9)) > _MOSTLY * steps.size:
            return True
    return False


def _real(tensor: Tensor, values: Array) -> Array:
    """A sample of the real values."""
    some = sample(values).astype(np.float64)
    return (some - tensor.quantization.zero_points[0]) * tensor.quantization.scales[0] if tensor.quantization else some
