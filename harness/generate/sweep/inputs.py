"""Draws an operator's inputs: ordinary values, or values of an unusual kind."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.generate.builder import INVOCATIONS, QUANTIZED, Builder, Span
from harness.generate.layers import around_zero
from harness.graph.model import Array, DType, Shape, Tensor

Values = Literal[
    "plain",
    "large",
    "small",
    "one_sign",
    "far",
    "whole",
    "mask",
    "zero_point_low",
    "zero_point_high",
    "second_wider",
    "second_narrower",
    "few_steps",
    "saturating",
    "overflowing",
    "channels_apart",
    "long_sums",
    "past_fp16",
    "lowest_mask",
    "zeros",
    "weights_low",
    "weights_high",
    "weights_large",
    "weights_small",
    "weights_pruned",
]
"""The kinds of values. docs/families.md describes each."""

_MASK = -10_000
_SCALE_RATIOS = {"second_wider": 300, "second_narrower": 1 / 300}


@dataclass(frozen=True)
class Domain:
    """The inputs on which an operator has one right answer, also in fp16."""

    span: Span = (-4, 4)
    """Of ordinary values. If it is above zero, values of every kind are."""
    largest: float = 60_000
    smallest: float = 2**-24
    highest: float = math.inf
    """Large values above this are made negative."""
    largest_integer: int = 2**30
    quantized: Span = (1e-4, 30_000)
    """The largest real value of an 8-bit tensor with a small scale, and of one with a large scale."""


@dataclass(frozen=True)
class Inputs:
    """Makes the inputs of one node."""

    g: Builder
    domain: Domain
    values: Values = "plain"
    repeat: bool = False
    """Whether the first operand also serves as the others."""

    def first(self, shape: Shape, dtype: DType) -> Tensor:
        span = (-40, 40) if dtype is DType.INT32 else self.domain.span
        x = self.g.input(shape, dtype, span)
        if dtype in QUANTIZED:
            return self._quantized(x)
        if self.values in ("plain", "overflowing") or self.values.startswith("weights_"):
            return x
        real = self._unusual(x)
        return self.g.refill(x, real, around_zero(float(np.abs(real).max())))

    def second(self, x: Tensor, shape: Shape | None = None, same_scale: bool = False) -> Tensor:
        """Another operand with values like those of `x`."""
        if self.repeat:
            return x
        g, shape = self.g, x.shape if shape is None else shape
        if x.quantization and same_scale:
            other = g.input(shape, x.dtype, g.spans[x], quantization=x.quantization)
            return self._quantized(other) if self.values in ("one_sign", "whole") else other
        if self.values == "plain" or self.values in _SCALE_RATIOS:
            ratio = _SCALE_RATIOS.get(self.values, 1)
            return g.input(shape, x.dtype, (g.spans[x][0] * ratio, g.spans[x][1] * ratio))
        return self.first(shape, x.dtype)

    def factor(self, x: Tensor, shape: Shape | None, span: Span, gap: float) -> Tensor:
        """An operand that scales `x`. It is of an ordinary size, so that the result stays in range."""
        if self.repeat or (x.quantization and self.values != "plain"):
            return self.second(x, shape)
        return self.g.input(x.shape if shape is None else shape, x.dtype, span, gap=gap)

    def can_shape(self, x: Tensor) -> bool:
        """Whether the operator may replace the values of `x` with ones that suit it."""
        return self.values == "plain" and x in self.g.feeds

    def _quantized(self, x: Tensor) -> Tensor:
        g, (low, high) = self.g, self.g.spans[x]
        if self.values == "whole":
            return g.refill(x, np.rint(self._units(x) * 6 - 3))
        if self.values == "one_sign":
            return g.refill(x, _each_invocation(x, low, high) * (0.1 + 0.9 * self._units(x)))
        if self.values == "long_sums":
            return g.refill(x, 4 * self._units(x) + _each_invocation(x, 4, 1), (0, 8))
        spans = {"zero_point_low": (0, 2 * high), "zero_point_high": (2 * low, 0)}
        for kind, peak in zip(("small", "large"), self.domain.quantized, strict=True):
            spans[kind] = (peak * low / high, peak)
        if self.values not in spans:
            return x
        low, high = spans[self.values]
        return g.refill(x, low + (high - low) * self._units(x), (low, high))

    def _unusual(self, x: Tensor) -> Array:
        """Values for a float or int32 input. The two invocations take different parts of the range."""
        domain, plain, is_float = self.domain, self.g.feeds[x].astype(np.float64), x.dtype.is_float
        largest = domain.largest if is_float else domain.largest_integer
        match self.values:
            case "whole":
                return np.rint(plain)
            case "zeros":
                return np.where(self._units(x) < 0.4, 0, plain)
            case "mask":
                return np.where(self._units(x) < 0.4, _MASK, plain)
            case "lowest_mask":
                masked = (self._units(x) < 0.4) | _first_row(x)
                return np.where(masked, np.finfo(np.float32).min, plain)
            case "past_fp16":
                return np.where(_first_row(x), 2**15 * (np.abs(plain) + 0.5), plain)
            case "one_sign":
                return _each_invocation(x, -1, 1) * (0.9 * np.abs(plain) + 0.1 * domain.span[1])
            case "small":
                octaves = -3 - math.frexp(domain.smallest)[1]
                return self._octaves(x, _each_invocation(x, 8 * domain.smallest, 2**-3), 3, max(octaves, 3))
            case "far":
                spread = largest / 128 if is_float else 1
                real = _each_invocation(x, -0.9 * largest, 0.9 * largest) + spread * plain
            case _:
                real = self._octaves(x, largest, math.frexp(largest)[1] + 1, 2)
                real = np.where(real > domain.highest, -real, real)
        # fp16 holds these exactly. Rounding a large input would change a steep function's result by any amount.
        return real.astype(np.float16).astype(np.float64) if is_float else real

    def _octaves(self, x: Tensor, top: Array | float, *counts: int) -> Array:
        """Values up to `top`, spread evenly over this many powers of two in each invocation."""
        halvings = (self._units(x) * _each_invocation(x, *counts)).astype(np.int32)
        magnitudes = np.ldexp(top * (0.5 + 0.5 * self._units(x)), -halvings)
        return magnitudes if self.domain.span[0] > 0 else np.copysign(magnitudes, self._units(x) - 0.5)

    def _units(self, x: Tensor) -> Array:
        return self.g.draws.units((INVOCATIONS, *x.shape))


def _first_row(x: Tensor) -> Array:
    return (np.arange(x.size) < math.prod(x.shape[-1:])).reshape(x.shape)


def _each_invocation(x: Tensor, *numbers: float) -> Array:
    return np.array(numbers, np.float64).reshape(INVOCATIONS, *[1] * len(x.shape))
