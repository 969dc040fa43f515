"""Operations that pick rows by index, key or hash."""

import numpy as np

from harness.virtual.kernels.farmhash import fingerprint64
from harness.virtual.model import require
from harness.virtual.registry import FLOAT, NUMERIC, operation, stored_values
from harness.virtual.tensor import Array

SPARSE_WITHOUT_OFFSETS, DENSE, SPARSE = 1, 2, 3


@operation("GATHER", 51, "T i I>T", NUMERIC, read=stored_values)
def gather(x: Array, axis: int, indices: Array) -> Array:
    require(indices.min() >= 0, "an index is negative")
    return x.take(indices, axis)


@operation("EMBEDDING_LOOKUP", 7, "I T>T", NUMERIC, read=stored_values)
def embedding_lookup(indices: Array, rows: Array) -> Array:
    require(indices.ndim == 1 and rows.ndim >= 2, "the indices must have rank 1 and the values at least 2")
    return gather(rows, 0, indices)


@operation("HASHTABLE_LOOKUP", 10, "II T>T U", "FIU", read=stored_values)
def hashtable_lookup(wanted: Array, keys: Array, rows: Array) -> tuple[Array, Array]:
    at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    hits = keys[at] == wanted
    found = rows[at]
    found[~hits] = 0
    return found, hits


@operation("LSH_PROJECTION", 15, "T [FHIU] T i>I", FLOAT, read=stored_values)
def lsh_projection(seeds: Array, x: Array, weights: Array | None, kind: int) -> Array:
    require(kind in (SPARSE_WITHOUT_OFFSETS, DENSE, SPARSE), "no such projection type")
    functions, width = seeds.shape
    require(width <= 32, "a hash function has at most 32 bits")
    rows = np.frombuffer(x.tobytes(), np.uint8).reshape(len(x), -1)
    keys = np.frombuffer(seeds.astype(np.float32).tobytes(), np.uint8).reshape(-1, 4)
    hashes = fingerprint64(np.hstack([keys.repeat(len(rows), 0), np.tile(rows, (len(keys), 1))]))
    signed = hashes.view(np.int64).astype(np.float64).reshape(len(keys), len(rows))
    bits = (signed if weights is None else signed * weights).sum(axis=1) > 0
    if kind == DENSE:
        return bits
    signatures = bits.reshape(functions, width) @ (1 << np.arange(width)[::-1])
    if kind == SPARSE:
        signatures += np.arange(functions) << width
    return signatures.astype(np.int32)
