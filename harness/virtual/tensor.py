"""Stored values, and the real numbers that they stand for."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.virtual.model import DTYPES, FLOATS, QUANTIZED, TENSORS, Operand, Type
from harness.virtual.profile import Rounding

Array = NDArray[Any]

BLOCK_ELEMENTS = 1 << 15
"""A large tensor is worked on in blocks of this size, whose float64 temporaries stay in the processor's cache."""

_FLOAT64_SLACK = 1e-9
"""In steps. Without it, an exact result that float64 has just missed would be rounded the wrong way."""
_REAL = FLOATS | QUANTIZED
_RANGES = {dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in DTYPES.values() if dtype.kind in "iu"}


class Tensor:
    """An operand with its value. `stored` is an array, or a Python number for a scalar operand."""

    __slots__ = ("_in_fp16", "_real", "operand", "stored")

    def __init__(self, operand: Operand, stored: Any) -> None:
        self.operand, self.stored = operand, stored
        self._real = None if operand.type in _REAL else stored
        self._in_fp16: Tensor | None = None

    @classmethod
    def from_bytes(cls, operand: Operand, shape: tuple[int, ...], data: bytes) -> "Tensor":
        """A view of the data, not a copy."""
        if operand.type not in TENSORS:
            return _scalar(operand, data)
        return cls(operand, np.ndarray(shape, DTYPES[operand.type], data))

    @classmethod
    def from_stored(cls, operand: Operand, values: Array) -> "Tensor":
        """Converts as C does, except that integers saturate."""
        dtype = DTYPES[operand.type]
        if values.dtype != dtype:
            if dtype in _RANGES:
                low, high = _RANGES[dtype]
                values = values.astype(np.float64, copy=False).clip(low, high)
            values = values.astype(dtype)
        return cls(operand, values)

    @classmethod
    def from_real(cls, operand: Operand, values: Array, rounding: Rounding | None = None) -> "Tensor":
        """Rounds to the operand's type and scale, and saturates."""
        if operand.type not in QUANTIZED:
            return cls.from_stored(operand, values)
        dtype = DTYPES[operand.type]
        real, stored = values.reshape(-1), np.empty(values.size, dtype)
        for start in range(0, values.size, BLOCK_ELEMENTS):
            block = slice(start, start + BLOCK_ELEMENTS)
            steps = real[block] / operand.scale
            _round_in_place(steps, rounding)
            steps += operand.zero_point
            stored[block] = steps.clip(*_RANGES[dtype], out=steps)
        return cls(operand, stored.reshape(values.shape))

    @property
    def scales(self) -> Any:
        """One number, or one for each channel."""
        operand = self.operand
        if operand.channel_scales:
            return np.frombuffer(operand.channel_scales, np.float32).astype(np.float64)
        return operand.scale

    @property
    def real(self) -> Any:
        """Float and quantized tensors as float64, and everything else as it is stored."""
        if self._real is None:
            self._real = self._to_real()
        return self._real

    def _to_real(self) -> Array:
        operand = self.operand
        values = self.stored.astype(np.float64)
        if operand.channel_scales:
            values *= self.scales.reshape(-1, *[1] * (values.ndim - 1 - operand.channel_axis))
        elif operand.type in QUANTIZED:
            values -= operand.zero_point
            values *= operand.scale
        return values

    def rows(self, rows: slice) -> "Tensor":
        """A part along the first axis, of a tensor that has one scale."""
        return Tensor(self.operand, self.stored[rows])

    def in_fp16(self) -> "Tensor":
        """As an accelerator that has only fp16 sees it."""
        if self.operand.type is not Type.TENSOR_FLOAT32:
            return self
        if self._in_fp16 is None:
            self._in_fp16 = Tensor(self.operand, self.stored.astype(np.float16).astype(np.float32))
        return self._in_fp16


def _round_in_place(steps: Array, rounding: Rounding | None) -> None:
    match rounding:
        case Rounding.DOWN:
            steps += _FLOAT64_SLACK
            np.floor(steps, out=steps)
        case Rounding.HALF_AWAY:
            steps += np.copysign(0.5 + _FLOAT64_SLACK, steps)
            np.trunc(steps, out=steps)
        case _:
            np.rint(steps, out=steps)


@lru_cache(maxsize=256)
def _scalar(operand: Operand, data: bytes) -> Tensor:
    """Most of a model's operands are scalars, and few of those differ."""
    return Tensor(operand, np.frombuffer(data, DTYPES[operand.type]).item())
