"""Operations on single elements."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from harness.virtual.kernels.common import ACTIVATIONS, fuse, logistic
from harness.virtual.model import QUANTIZED, Operand, require
from harness.virtual.registry import (
    FLOAT,
    NUMERIC,
    QUANT8,
    Kernel,
    as_input,
    operation,
    spanning,
    stored_values,
    valid,
)
from harness.virtual.tensor import Array

unary = partial(operation, signature="T>T", elementwise=True)
unary("ABS", 38, types=FLOAT + "I")(np.abs)
unary("NEG", 67, types=FLOAT + "I")(np.negative)
unary("EXP", 49, types=FLOAT)(np.exp)
unary("LOG", 60, types=FLOAT)(np.log)
unary("SIN", 85, types=FLOAT)(np.sin)
unary("SQRT", 88, types=FLOAT)(np.sqrt)
unary("RSQRT", 83, types=FLOAT + QUANT8)(lambda x: 1 / np.sqrt(x))
unary("FLOOR", 8, types=FLOAT, max_rank=4)(np.floor)
unary("LOGICAL_NOT", 62, types="L")(np.logical_not)
unary("HARD_SWISH", 99, types=FLOAT + QUANT8)(lambda x: x * (x + 3).clip(0, 6) / 6)

activation = partial(unary, types=FLOAT + QUANT8, max_rank=4)
activation("RELU", 19, quantization=as_input)(ACTIVATIONS[1])
activation("RELU1", 20, quantization=as_input)(ACTIVATIONS[2])
activation("RELU6", 21, quantization=as_input)(ACTIVATIONS[3])
activation("LOGISTIC", 14, quantization=spanning(0, 1))(logistic)
activation("TANH", 28, quantization=spanning(-1, 1))(np.tanh)


@operation("ELU", 98, "T r>T", FLOAT, elementwise=True)
def elu(x: Array, alpha: float) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _same_shape(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
    before, after = inputs[0].shape, outputs[0].shape
    valid(not before or not after or 0 in after or before == after, "the output's shape is not the input's")


# These three are wholly done by reading the input and storing the output.
@operation("CAST", 45, "[FHIU]>[FHIU] | T>T", NUMERIC + "LXYZ", read=stored_values, rule=_same_shape)
@operation("QUANTIZE", 72, "T>[US]", FLOAT, elementwise=True)
@operation("DEQUANTIZE", 6, "T>[FH]", QUANT8 + "YC", max_rank=4)
def convert(x: Array) -> Array:
    return x


def _with_activation(function: Kernel) -> Kernel:
    def kernel(a: Array, b: Array, activation: int) -> Array:
        require(a.dtype != np.int32 or not activation, "int32 takes no fused activation")
        return fuse(function(a, b), activation)

    return kernel


def _divide(a: Array, b: Array) -> Array:
    """Integers round toward negative infinity, and give 0 for a divisor of 0."""
    return a // b if a.dtype == np.int32 else a / b


def _product_scale(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
    if outputs[0].type in QUANTIZED:
        product = float(np.float32(inputs[0].scale * inputs[1].scale))
        valid(outputs[0].scale > product, "the output scale must exceed the product of the input scales")


arithmetic = partial(operation, signature="TT i>T", max_rank=4, broadcasts=True, elementwise=True)
arithmetic("ADD", 0, types=NUMERIC)(_with_activation(np.add))
arithmetic("SUB", 36, types=NUMERIC)(_with_activation(np.subtract))
arithmetic("MUL", 18, types=NUMERIC, rule=_product_scale)(_with_activation(np.multiply))
arithmetic("DIV", 30, types=FLOAT + "I")(_with_activation(_divide))

binary = partial(operation, signature="TT>T", broadcasts=True, elementwise=True)
binary("MAXIMUM", 65, types=NUMERIC)(np.maximum)
binary("MINIMUM", 66, types=NUMERIC)(np.minimum)
binary("POW", 70, types=FLOAT)(np.power)
binary("PRELU", 71, types=FLOAT + QUANT8)(lambda x, alpha: np.where(x < 0, x * alpha, x))
binary("LOGICAL_AND", 61, types="L")(np.logical_and)
binary("LOGICAL_OR", 63, types="L")(np.logical_or)

comparison = partial(operation, signature="TT>L", types=NUMERIC + "L", broadcasts=True, elementwise=True)
comparison("EQUAL", 48)(np.equal)
comparison("NOT_EQUAL", 68)(np.not_equal)
comparison("GREATER", 53)(np.greater)
comparison("GREATER_EQUAL", 54)(np.greater_equal)
comparison("LESS", 58)(np.less)
comparison("LESS_EQUAL", 59)(np.less_equal)


@operation("SELECT", 84, "L TT>T", NUMERIC)
def select(condition: Array, a: Array, b: Array) -> Array:
    require(condition.shape == a.shape == b.shape, "the inputs must have one shape")
    return np.where(condition, a, b)
