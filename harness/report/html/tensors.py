"""Expected against actual: heat maps, and the largest differences."""

from __future__ import annotations

import base64
import math
import struct
import zlib
from dataclasses import dataclass

import numpy as np

from harness.graph.model import Array
from harness.judge.bounds import difference

MAX_SIDE = 64
DIFFERENCES_SHOWN = 5

_LEVELS = 32
_NOT_FINITE = (230, 0, 200)
# Both ramps run from light to dark, so they read without colour. report.css repeats them in the legends.
_VALUES = ((240, 246, 252), (96, 156, 208), (12, 44, 96))
_ERRORS = ((255, 250, 240), (244, 150, 60), (128, 16, 16))


@dataclass(frozen=True, slots=True)
class HeatMap:
    """A tensor as a small image, with the values at both ends of its colour scale."""

    title: str
    image: str
    """A data URL."""
    low: str
    high: str
    note: str = ""
    """In place of the scale, where it would have no range."""


@dataclass(frozen=True, slots=True)
class TensorComparison:
    """An expected tensor beside the actual one."""

    maps: list[HeatMap]
    caption: str
    largest: list[tuple[str, str, str, str]]
    """Index, expected, actual and difference."""


def contrast(expected: Array, actual: Array) -> TensorComparison | None:
    """None unless the two are numbers of one shape."""
    if expected.shape != actual.shape or not expected.size or {expected.dtype.kind, actual.dtype.kind} - set("biufc"):
        return None
    with np.errstate(all="ignore"):
        agree = (expected == actual) | ((expected != expected) & (actual != actual))
        errors = np.where(agree, 0, difference(expected, actual))
        errors[np.isnan(errors)] = np.inf
        split = _squarest_split(expected.shape)
        rows = math.prod(expected.shape[:split])
        samples = [_sample(each.reshape(rows, -1)) for each in (expected, actual)]
        pooled = _pool(errors.reshape(rows, -1))
        low, high = _span(np.stack(samples))
        maps = [
            _heat_map("Expected", samples[0], low, high, _VALUES),
            _heat_map("Actual", samples[1], low, high, _VALUES),
            _heat_map("Error", pooled, 0, _span(pooled)[1], _ERRORS),
        ]
    caption = f"{actual.dtype}{list(actual.shape)}, with {list(actual.shape[:split])} down and the rest across."
    caption = caption if split else f"{actual.dtype}{list(actual.shape)}, in one row."
    if pooled.size < errors.size:
        caption += " Values are sampled, and each cell has its block's largest error."
    if not all(np.isfinite(each).all() for each in (*samples, pooled)):
        caption += " Magenta is NaN or infinite."
    return TensorComparison(maps, caption, _largest(expected, actual, errors))


def _squarest_split(shape: tuple[int, ...]) -> int:
    size = math.prod(shape)
    return min(range(max(1, len(shape))), key=lambda split: abs(math.log(math.prod(shape[:split]) ** 2 / size)))


def _starts(length: int) -> Array:
    cells = min(length, MAX_SIDE)
    return np.arange(cells) * length // cells


def _sample(matrix: Array) -> Array:
    picked = matrix[np.ix_(*map(_starts, matrix.shape))]
    return (np.abs(picked) if picked.dtype.kind == "c" else picked).astype(np.float64)


def _pool(matrix: Array) -> Array:
    """By the maximum, so that one wrong element in a million still shows."""
    rows, columns = map(_starts, matrix.shape)
    return np.maximum.reduceat(np.maximum.reduceat(matrix, columns, axis=1), rows, axis=0)


def _span(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 0)


def _heat_map(title: str, values: Array, low: float, high: float, ramp: tuple[tuple[int, ...], ...]) -> HeatMap:
    levels = np.nan_to_num(np.ceil((values - low) / (high - low or 1) * (_LEVELS - 1)))
    pixels = np.where(np.isfinite(values), levels, _LEVELS).astype(np.uint8)
    steps = np.linspace(0, len(ramp) - 1, _LEVELS)
    colours = np.transpose([np.interp(steps, range(len(ramp)), channel) for channel in zip(*ramp, strict=True)])
    image = _png(pixels, colours.astype(np.uint8).tobytes() + bytes(_NOT_FINITE))
    url = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    return HeatMap(title, url, f"{low:.4g}", f"{high:.4g}", _without_range(values, low, high))


def _without_range(values: Array, low: float, high: float) -> str:
    finite = np.isfinite(values)
    if not finite.any():
        return "all NaN" if np.isnan(values).all() else "all unbounded"
    if low != high:
        return ""
    return f"all {low:.4g}" if finite.all() else f"{low:.4g}, or not finite"


def _png(pixels: Array, palette: bytes) -> bytes:
    height, width = pixels.shape
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),
        b"PLTE" + palette,
        b"IDAT" + zlib.compress(np.insert(pixels, 0, 0, axis=1).tobytes()),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)


def _largest(expected: Array, actual: Array, errors: Array) -> list[tuple[str, str, str, str]]:
    rows = []
    for _ in range(DIFFERENCES_SHOWN):
        index = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        if not errors[index]:
            break
        rows.append((str(list(index)), str(expected[index]), str(actual[index]), f"{errors[index]:.4g}"))
        errors[index] = 0
    return rows
