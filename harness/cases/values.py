"""A tensor's elements and shape as a zip test spells them."""

import math
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec
import numpy as np

from harness.graph.buffers import from_buffer, to_buffer
from harness.graph.model import Array, DType, Shape
from harness.graph.tflite_reader import MAX_RANK

_PIECE = 1 << 15
"""Elements are converted in pieces, since a Python number takes eight times the room of a float32."""
_FLOATS = msgspec.json.Decoder(list[float])
_INTEGERS = msgspec.json.Decoder(list[int])
_WORDS = {"true": "1", "false": "0"}

# By a float32's exponent field, the power of ten that brings nine or ten digits before the point. Nine always read
# back as the same float32.
_NINE_DIGITS = np.array([10.0 ** (8 - math.floor(math.log10(2) * (max(field, 1) - 127))) for field in range(256)])


def format_shape(shape: Shape) -> str:
    return ",".join(map(str, shape))


def parse_shape(text: str) -> Shape:
    """Raises ValueError, with the fact, on anything but a shape."""
    sizes = text.strip().rstrip(",").split(",", MAX_RANK) if text.strip() else []
    if len(sizes) > MAX_RANK or not all(len(size) < 20 and size.strip().isdecimal() for size in sizes):
        raise ValueError(f"{text[:40]!r} is not a shape of at most {MAX_RANK} sizes")
    return tuple(map(int, sizes))


def format_values(array: Array) -> bytes:
    """Text that reads back as the same bits, but for a NaN's payload."""
    if array.dtype.hasobject:
        return to_buffer(array).hex().encode()
    flat = array.ravel()
    return b",".join(_format_piece(flat[start : start + _PIECE]) for start in range(0, flat.size, _PIECE))


def parse_values(text: str, dtype: DType) -> Array:
    """A flat array. Raises ValueError, with the fact, where the text holds something that the type cannot."""
    if dtype is DType.STRING:
        try:
            return from_buffer(bytes.fromhex(text), dtype, (-1,)) if text else np.empty(0, object)
        except ValueError:
            raise ValueError("its value is not the hex of a TFLite string buffer") from None
    if dtype.numpy.hasobject:
        raise ValueError(f"values of type {dtype} cannot be read")
    with np.errstate(over="ignore"):
        return np.concatenate([np.empty(0, dtype.numpy), *(_parse_piece(piece, dtype) for piece in _pieces(text))])


def _format_piece(flat: Array) -> bytes:
    kind = flat.dtype.kind
    if kind == "c":
        parts = zip(_format_piece(flat.real).split(b","), _format_piece(flat.imag).split(b","), strict=True)
        return b",".join(real + (b"" if imag.startswith(b"-") else b"+") + imag + b"j" for real, imag in parts)
    if kind != "f":
        return msgspec.json.encode((flat.view(np.uint8) if kind == "b" else flat).tolist())[1:-1]
    with np.errstate(invalid="ignore"):
        numbers = (flat if flat.dtype == np.float64 else _rounded(flat.astype(np.float32))).tolist()
    special = np.flatnonzero(~np.isfinite(flat))
    if not special.size:
        return msgspec.json.encode(numbers)[1:-1]
    words = np.where(np.signbit(flat[special]), "-", "") + np.where(np.isnan(flat[special]), "nan", "inf")
    for index, word in zip(special.tolist(), words.tolist(), strict=True):
        numbers[index] = word
    return msgspec.json.encode(numbers)[1:-1].replace(b'"', b"")


def _rounded(flat: Array) -> Array:
    """Doubles that print in about half the digits of the exact ones."""
    powers = _NINE_DIGITS[(flat.view(np.uint32) >> 23) & 0xFF]
    denormal = np.abs(flat) < np.finfo(np.float32).tiny
    return np.where(denormal, flat, np.rint(flat * powers) / powers)


def _pieces(text: str) -> Iterator[str]:
    text = text.strip().removesuffix(",")
    start = 0
    while start < len(text):
        end = text.find(",", start + 12 * _PIECE)
        end = len(text) if end < 0 else end
        yield text[start:end]
        start = end + 1


def _parse_piece(text: str, dtype: DType) -> Array:
    kind = dtype.numpy.kind
    numbers: list[Any]
    try:
        # Upstream writes integers and booleans with nine decimals too.
        whole = text if kind in "fc" else f"{text},".replace(".000000000,", ",")[:-1]
        numbers = (_FLOATS if kind in "fc" else _INTEGERS).decode(f"[{whole}]")
    except msgspec.DecodeError:
        numbers = [_parse_number(word, kind) for word in text.split(",")]
    try:
        return np.array(numbers, dtype.numpy)
    except OverflowError:
        raise ValueError(f"it holds a number outside the range of {dtype}") from None


def _parse_number(word: str, kind: str) -> complex | int:
    """For the spellings that JSON lacks: `nan`, `.5`, `1+2j`, `3.0` as an integer."""
    try:
        if kind in "fc":
            return float(word) if kind == "f" else complex(word)
        number = Decimal(_WORDS.get(word.strip().lower(), word))
        if number.is_finite() and number.adjusted() < 30 and number == number.to_integral_value():
            return int(number)
    except (ValueError, InvalidOperation):
        pass
    raise ValueError(f"{word.strip()[:40]!r} is not {'a number' if kind in 'fc' else 'an integer'}")
