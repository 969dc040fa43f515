"""FarmHash's Fingerprint64 (Geoff Pike, Google), by which LSH_PROJECTION is defined."""

import numpy as np

from harness.virtual.tensor import Array

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def fingerprint64(data: Array) -> Array:
    """Of each row of a matrix of bytes. A row has at least four."""
    return _short(data) if data.shape[1] <= 64 else _long(data)


def _word(data: Array, at: int, size: int = 8) -> Array:
    return data[:, at : at + size or None].view(f"<u{size}")[:, 0].astype(np.uint64)


def _rotate(value: Array, by: int) -> Array:
    return value >> by | value << (64 - by)


def _mix(value: Array) -> Array:
    return value ^ value >> 47


def _pair(u: Array, v: Array, factor: Array) -> Array:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor


def _short(data: Array) -> Array:
    size = data.shape[1]
    factor = np.full(len(data), _K2 + size * 2, np.uint64)
    if size < 8:
        return _pair(size + (_word(data, 0, 4) << 3), _word(data, -4, 4), factor)
    if size <= 16:
        a, b = _word(data, 0) + _K2, _word(data, -8)
        return _pair(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)
    a, b, c = _word(data, 0) * (_K1 if size <= 32 else _K2), _word(data, 8), _word(data, -8) * factor
    y = _rotate(a + b, 43) + _rotate(c, 30) + _word(data, -16) * _K2
    z = _pair(y, a + _rotate(b + _K2, 18) + c, factor)
    if size <= 32:
        return z
    e, f = _word(data, 16) * factor, _word(data, 24)
    g, h = (y + _word(data, -32)) * factor, (z + _word(data, -24)) * factor
    return _pair(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _absorb(words: list[Array], a: Array, b: Array) -> tuple[Array, Array]:
    first = a + words[0]
    total = first + words[1] + words[2]
    return total + words[3], _rotate(b + first + words[3], 21) + _rotate(total, 44) + first


def _long(data: Array) -> Array:
    seed = np.full(len(data), 81, np.uint64)
    x, y = seed * _K2 + _word(data, 0), seed * _K1 + 113
    z = _mix(y * _K2 + 113) * _K2
    v = w = (0 * seed, 0 * seed)
    factor, weight = np.full_like(seed, _K1), 1
    for start in [*range(0, (data.shape[1] - 1) // 64 * 64, 64), -64]:
        if start < 0:
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            w = (w[0] + ((data.shape[1] - 1) & 63), w[1])
            v = (v[0] + w[0], v[1])
            w = (w[0] + v[0], w[1])
        words = [_word(data, start + at) for at in range(0, 64, 8)]
        x = _rotate(x + y + v[0] + words[1], 37) * factor ^ w[1] * weight
        y = _rotate(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        z = _rotate(z + w[0], 33) * factor
        v, w = _absorb(words[:4], v[1] * factor, x + w[0]), _absorb(words[4:], z + w[1], y + words[2])
        x, z = z, x
    return _pair(_pair(v[0], w[0], factor) + _mix(y) * _K0 + z, _pair(v[1], w[1], factor) + x, factor)
