"""QUANTIZED_LSTM. Its operands give the scales of its intermediate values, so it is computed in integers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.virtual.kernels import fixed_point
from harness.virtual.kernels.fixed_point import rescale, saturate, shift_right
from harness.virtual.kernels.recurrent import CELL_GATE, FORGET_GATE, INPUT_GATE, OUTPUT_GATE
from harness.virtual.model import require
from harness.virtual.registry import operation, whole_tensors
from harness.virtual.tensor import Array, Tensor

_GATE_SCALE = 2**-12
"""Of what goes into a gate's activation."""
_NORM_STEPS = 1024
"""A normalized value has ten fractional bits."""


def _integers(tensor: Tensor) -> Array:
    return tensor.stored.astype(np.int64) - tensor.operand.zero_point


def _normalize(sums: Array, weights: Tensor, bias: Array) -> Array:
    count = sums.shape[1]
    mean = np.trunc(sums.sum(axis=1, keepdims=True) * _NORM_STEPS / count)
    variance = np.floor((sums * sums).sum(axis=1, keepdims=True) / count - (mean / _NORM_STEPS) ** 2)
    rows = zip(sums * _NORM_STEPS - mean.astype(np.int64), np.maximum(variance[:, 0], 1), strict=True)
    normalized = np.stack([fixed_point.divide_by_root(row, int(spread)) for row, spread in rows])
    weighted = shift_right(normalized * _integers(weights) + bias, 10)
    return saturate(rescale(weighted, weights.scales / _GATE_SCALE))


def _gate_sums(inputs: Sequence[Any], gate: int, state: Array) -> Array:
    """What goes into the activation of one gate, in Q3.12."""
    x, previous, state_scale = inputs[0], inputs[18], inputs[19].scales
    input_weights, recurrent_weights, norm = inputs[1 + gate], inputs[5 + gate], inputs[20 + gate]
    peephole = (inputs[9], inputs[10], None, inputs[11])[gate]
    bias = _integers(inputs[12 + gate])
    scale = inputs[26 + gate].stored if norm else _GATE_SCALE
    products = [
        (_integers(x) @ _integers(input_weights).T + (0 if norm else bias), x.scales * input_weights.scales),
        (_integers(previous) @ _integers(recurrent_weights).T, previous.scales * recurrent_weights.scales),
    ]
    if peephole:
        products.append((state * _integers(peephole), state_scale * peephole.scales))
    sums = np.zeros_like(state)
    for product, product_scale in products:
        sums = saturate(sums + rescale(product, product_scale / scale))
    return _normalize(sums, norm, bias) if norm else sums


def _clip(x: Array, limit: float, scale: float) -> Array:
    return x.clip(-int(limit / scale), int(limit / scale)) if limit > 0 else x


@operation("QUANTIZED_LSTM", 95, "S Y{8} Z{3} I{4} Y I S Z Z{4} f{6} i f>S Z S", "S", read=whole_tensors)
def quantized_lstm(*inputs: Any) -> tuple[Array, Array, Array]:
    projection, projection_bias, previous, previous_state = inputs[16:20]
    cell_clip, projection_clip = inputs[24].stored, inputs[25].stored
    hidden_zero_point, hidden_scale = inputs[30].stored, inputs[31].stored
    state, state_bits = _integers(previous_state), 15 + round(math.log2(previous_state.scales))
    require(0 <= state_bits <= 6, "the cell state's scale must be a power of two from 2^-15 to 2^-9")

    forget = fixed_point.logistic(_gate_sums(inputs, FORGET_GATE, state))
    coupled = inputs[1 + INPUT_GATE] is None
    admit = fixed_point.ONE - forget if coupled else fixed_point.logistic(_gate_sums(inputs, INPUT_GATE, state))
    candidate = fixed_point.tanh(_gate_sums(inputs, CELL_GATE, state), 3)
    state = saturate(shift_right(forget * state, 15) + shift_right(admit * candidate, 15 + state_bits))
    state = _clip(state, cell_clip, previous_state.scales)

    gated = fixed_point.logistic(_gate_sums(inputs, OUTPUT_GATE, state)) * fixed_point.tanh(state, state_bits)
    output = saturate(rescale(gated, 2**-30 / hidden_scale) + hidden_zero_point, 8)
    if projection:
        sums = (output - hidden_zero_point) @ _integers(projection).T
        if projection_bias:
            sums += _integers(projection_bias)
        steps = rescale(sums, hidden_scale * projection.scales / previous.scales)
        output = _clip(steps, projection_clip, previous.scales) + previous.operand.zero_point
    return output, state, output
