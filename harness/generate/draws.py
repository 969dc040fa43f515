"""Seeded values that are the same on every machine and with every NumPy.

Only the raw bits of PCG64, stable sorts and single IEEE operations are used. NumPy may change the streams of its
`Generator` methods, and its `exp`, `tanh` and matrix products vary with the CPU.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from harness.graph.model import Array, Shape

T = TypeVar("T")

_FEW = 128


class Draws:
    """A source of random values, seeded by a text such as a label."""

    def __init__(self, seed: str) -> None:
        self._bits = np.random.PCG64(int.from_bytes(hashlib.sha256(seed.encode()).digest()[:16], "little"))

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (int(self._bits.random_raw()) >> 11) * 2.0**-53 * (high - low)

    def below(self, count: int) -> int:
        return int(self._bits.random_raw()) % count

    def choice(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return [items[index] for index in self._bits.random_raw(len(items)).argsort(kind="stable")]

    def units(self, shape: Shape) -> Array:
        """Values in [0, 1). A few are spread evenly, so that chance leaves no part of the range out."""
        size = math.prod(shape)
        if size <= _FEW:
            return self.distinct((size,), 0).reshape(shape)
        return (self._bits.random_raw(shape) >> 11) * 2.0**-53

    def integers(self, shape: Shape, width: int) -> Array:
        """Unsigned integers of this many bytes. Narrow ones are much quicker to draw than `units`."""
        size = math.prod(shape)
        words = self._bits.random_raw(-(-size * width // 8)).astype("<u8", copy=False)
        return words.view(f"<u{width}")[:size].reshape(shape)

    def distinct(self, shape: Shape, axis: int) -> Array:
        """Values in [0, 1) that are at least 0.5 / shape[axis] apart along that axis."""
        bits = self._bits.random_raw(shape)
        return (bits.argsort(axis, kind="stable") + ((bits & 0xFFFFFFFF) * 2.0**-33 + 0.25)) / shape[axis]
