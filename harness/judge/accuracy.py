"""How close a model's outputs are to the reference's, over any number of samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.graph.model import Array, Tensor
from harness.judge.bounds import Bounds, finite_magnitudes
from harness.judge.details import EXACT_SNR, OutputDetails
from harness.judge.outcome import UNBOUNDED


@dataclass(slots=True)
class _Totals:
    """What is kept of one output."""

    max_error: float = 0
    signal: float = 0
    noise: float = 0
    rows: int = 0
    agreeing: int = 0


class Accuracy:
    """Takes the outputs of one sample at a time, and keeps only totals."""

    def __init__(self, outputs: Sequence[Tensor], names: Sequence[str]) -> None:
        self._tensors, self._names = outputs, names
        self._totals = [_Totals() for _ in outputs]

    def add(self, expected: Sequence[Array], actual: Sequence[Array]) -> float:
        """Returns how bad this sample is: the largest ratio of noise to signal among its outputs."""
        with np.errstate(all="ignore"):
            return max(map(_add, self._totals, self._tensors, expected, actual), default=0)

    def outputs(self) -> list[OutputDetails]:
        return [
            OutputDetails(
                name=name,
                max_error=totals.max_error,
                snr_db=_decibels(totals.signal, totals.noise),
                top1_agreement=totals.agreeing / totals.rows if totals.rows else None,
            )
            for name, totals in zip(self._names, self._totals, strict=True)
        ]


def _add(totals: _Totals, tensor: Tensor, expected: Array, actual: Array) -> float:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        totals.max_error, totals.noise = UNBOUNDED, math.inf
        return math.inf
    if tensor.quantization:
        expected, actual = map(tensor.quantization.dequantize, (expected, actual))
    errors = np.asarray(Bounds(expected).distance(actual), np.float64)
    sizes = np.ones(expected.shape) if expected.dtype.hasobject else finite_magnitudes(expected).astype(np.float64)
    signal, noise = float(np.square(sizes).sum()), float(np.square(errors).sum())
    totals.max_error = max(totals.max_error, min(float(errors.max(initial=0)), UNBOUNDED))
    totals.signal += signal
    totals.noise += noise
    if expected.dtype.kind == "f" and expected.ndim and expected.shape[-1] > 1:
        chosen = np.take_along_axis(expected, actual.argmax(-1, keepdims=True), -1)[..., 0]
        totals.rows += chosen.size
        totals.agreeing += int(((chosen == expected.max(-1)) & ~np.isnan(actual).any(-1)).sum())
    return noise / (signal or 1)


def _decibels(signal: float, noise: float) -> float:
    if not noise:
        return EXACT_SNR
    if not signal or math.isinf(noise):
        return -EXACT_SNR
    return round(max(-EXACT_SNR, min(10 * math.log10(signal / noise), EXACT_SNR)), 2)
