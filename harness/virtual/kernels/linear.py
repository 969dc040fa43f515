"""Matrix products."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from harness.virtual.kernels.common import fuse, real_bias
from harness.virtual.model import Operand, require
from harness.virtual.registry import FLOAT, QUANT8, Inputs, operation, valid
from harness.virtual.tensor import Array, Tensor

_MAX_BAND_WEIGHTS = 1 << 18


def _matrix_shapes(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
    data, weights, bias = (operand.shape for operand in inputs[:3])
    if data and weights and bias:
        valid(len(data) >= 2 and len(weights) == 2 and len(bias) == 1, "the ranks must be at least 2, 2 and 1")
        valid(not weights[1] or prod(data) % weights[1] == 0, "the input does not divide into rows of the weights")
        valid(not weights[0] or bias[0] in (0, weights[0]), "the bias needs a value for each unit")


def _with_whole_weights(inputs: Inputs) -> list[Any]:
    data, weights, bias, activation = inputs
    assert data and weights and bias and activation, "no input can be omitted"
    return [data.real, weights, real_bias(data, weights, bias), activation.stored]


@operation("FULLY_CONNECTED", 9, "TTA i>T", FLOAT + QUANT8, max_rank=4, read=_with_whole_weights, rule=_matrix_shapes)
def fully_connected(x: Array, weights: Tensor, bias: Array, activation: int) -> Array:
    units, width = weights.stored.shape
    x = x.reshape(-1, width)
    result = np.empty((len(x), units))
    # Millions of weights are not held in float64 all at once.
    band = max(_MAX_BAND_WEIGHTS // width, 1)
    for first in range(0, units, band):
        rows = slice(first, first + band)
        result[:, rows] = x @ weights.rows(rows).real.T
    result += bias
    return fuse(result, activation)


@operation("BATCH_MATMUL", 102, "TT bb>T", FLOAT + "SI")
def batch_matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    require(2 <= a.ndim == b.ndim <= 4, "the inputs must have one rank, from 2 to 4")
    require(a.shape[:-2] == b.shape[:-2], "batch dimensions do not broadcast")
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)
