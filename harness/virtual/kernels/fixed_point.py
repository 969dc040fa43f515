"""The 16-bit fixed-point arithmetic that NNAPI's integer LSTM is defined in.

Numbers are held in int64 arrays. Q3.12 has 3 integer bits and 12 fractional bits, and Q0.15 has 15 fractional bits.
"""

import math

import numpy as np

from harness.virtual.tensor import Array

ONE = 32767
"""The nearest that Q0.15 comes to 1."""
_ONE_Q2_13 = 1 << 13


def saturate(x: Array, bits: int = 16) -> Array:
    return np.clip(x, -(1 << (bits - 1)), (1 << (bits - 1)) - 1)


def shift_right(x: Array, bits: int) -> Array:
    """Divides by a power of two, and rounds halves away from zero."""
    return np.sign(x) * ((np.abs(x) + ((1 << bits) >> 1)) >> bits)


def rescale(x: Array, factor: float) -> Array:
    """Multiplies by a 31-bit fraction and then by a power of two, rounding after each."""
    return _multiply_and_shift(x, *math.frexp(factor))


def divide_by_root(x: Array, square: int) -> Array:
    """As `rescale` by 1 / sqrt(square), but with the fraction that Android uses, which is from 0.09 to 0.18."""
    exponent = 3 - square.bit_length() // 2
    return _multiply_and_shift(x, 2**-exponent / math.sqrt(square), exponent)


def _multiply_and_shift(x: Array, fraction: float, exponent: int) -> Array:
    widened = saturate(x << max(exponent, 0), 32)
    product = (widened * round(fraction * 2**31) + (1 << 30)) >> 31
    return shift_right(product, max(-exponent, 0))


def logistic(x: Array) -> Array:
    """From Q3.12 to Q0.15."""
    positive = saturate(_two_over_one_plus(_exp_of_negative(-np.abs(x), 3)) * 2)
    return np.select([x > 0, x < 0], [positive, ONE - positive], 1 << 14)


def tanh(x: Array, integer_bits: int) -> Array:
    """To Q0.15. It is 2 / (1 + exp(-2x)) - 1, and one more integer bit doubles x."""
    quotient = _two_over_one_plus(_exp_of_negative(-np.abs(x), integer_bits + 1))
    return np.sign(x) * saturate((quotient - _ONE_Q2_13) * 4)


def _multiply(a: Array, b: Array | int) -> Array:
    """The product has the integer bits of both factors."""
    return saturate((np.multiply(a, b) + (1 << 14)) >> 15)


def _q0_15(real: float) -> int:
    return round(real * (1 << 15))


def _exp_of_negative(x: Array, integer_bits: int) -> Array:
    """To Q0.15: a series for the last quarter of x, times a constant for each higher bit."""
    fraction_bits = 15 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    last_quarter = (x & (quarter - 1)) - quarter
    result = _exp_near_zero(last_quarter << integer_bits)
    rest = last_quarter - x
    for exponent in range(-2, integer_bits):
        has_bit = rest & (1 << (fraction_bits + exponent))
        result = np.where(has_bit, _multiply(result, _q0_15(math.exp(-(2**exponent)))), result)
    return np.where(x == 0, ONE, result)


def _exp_near_zero(x: Array) -> Array:
    """Taylor's series around -1/8 to the fourth power, for x from -1/4 up to 0."""
    offset = x + _q0_15(1 / 8)
    square = _multiply(offset, offset)
    higher = _multiply(shift_right(_multiply(square, square), 2) + _multiply(square, offset), _q0_15(1 / 3))
    series = offset + shift_right(higher + square, 1)
    centre = _q0_15(math.exp(-1 / 8))
    return saturate(centre + _multiply(series, centre))


def _two_over_one_plus(x: Array) -> Array:
    """From Q0.15 to Q2.13, by three steps of Newton's method."""
    half_sum = (x + ONE + 1) // 2
    estimate = round(48 / 17 * _ONE_Q2_13) + _multiply(half_sum, round(-32 / 17 * _ONE_Q2_13))
    for _ in range(3):
        error = _ONE_Q2_13 - _multiply(half_sum, estimate)
        estimate = estimate + saturate(_multiply(estimate, error) * 4)
    return estimate
