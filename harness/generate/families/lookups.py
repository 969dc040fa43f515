"""Operators that pick rows by index, key or hash."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from harness.generate import operands, shapes
from harness.generate.builder import Builder
from harness.generate.families.grids import BOTH, FLOAT, NUMBERS
from harness.generate.registry import family
from harness.generate.shapes import Count, Sizes
from harness.graph.model import DType, Tensor

Table = Annotated[tuple[Count, ...], Meta(min_length=2)]

_TABLES = [(9, 4), (5, 3, 7), (67, 33)]


@family(
    dtype=NUMBERS,
    shape=[(9, 4), (5, 3, 7), (3, 4, 2, 17)],
    axis=[0, 1, -1],
    indices=[(3,), (11,)],
    constant=["neither", "table", "indices"],
)
@family(dtype=NUMBERS, shape=[(9, 4)], axis=[0, 1], indices=[(2, 3)], constant=["neither"], shuffled=[True])
def gather(
    g: Builder, dtype: DType, shape: Sizes, axis: int, indices: Sizes, constant: Literal["neither", "table", "indices"]
) -> Tensor:
    """`indices` is their shape."""
    output = shapes.with_size(shape, axis, *indices)
    table, picks = (
        g.input(shape, dtype, name="table", constant=constant == "table"),
        operands.indices(g, indices, shape[axis]),
    )
    return g.op("GATHER", table, g.freeze(picks) if constant == "indices" else picks, shape=output, axis=axis)


@family(dtype=FLOAT, shape=_TABLES, count=[1, 5, 19], constant=BOTH, shuffled=BOTH)
def embedding_lookup(g: Builder, dtype: DType, shape: Table, count: Count, constant: bool) -> Tensor:
    picks, table = operands.indices(g, (count,), shape[0]), g.input(shape, dtype, name="table", constant=constant)
    return g.op("EMBEDDING_LOOKUP", picks, table, like=table, shape=(count, *shape[1:]))


@family(dtype=FLOAT, shape=_TABLES, count=[5, 19], constant=BOTH, shuffled=BOTH)
@family(dtype=FLOAT, shape=[(4099, 2)], count=[4099], constant=[True])
@family(dtype=FLOAT, shape=[(5, 16_411)], count=[5], constant=[True])
def hashtable_lookup(g: Builder, dtype: DType, shape: Table, count: Count, constant: bool) -> Sequence[Tensor]:
    table = g.input(shape, dtype, name="table", constant=constant)
    keys = g.given(np.arange(shape[0]) * 14 - 21, name="keys")
    wanted = operands.indices(g, (count,), shape[0])
    # One lookup in three misses, and never the same one twice.
    misses = (np.arange(count) + np.arange(2)[:, None]) % 3 == 1
    g.feeds[wanted] = g.feeds[wanted] * 14 - 21 + misses
    hits = g.tensor("hits", (count,), DType.UINT8)
    return g.node("HASHTABLE_LOOKUP", [wanted, keys, table], [g.like(table, (count, *shape[1:])), hits])


@family(kind=["DENSE", "SPARSE"], shape=[(3, 2), (7,), (5, 2, 3)], hashes=[(4, 3), (9, 5)])
@family(kind=["DENSE", "SPARSE"], shape=[(275, 2)], hashes=[(69, 16)])
def lsh_projection(
    g: Builder, kind: Literal["DENSE", "SPARSE"], shape: Sizes, hashes: tuple[Count, Annotated[int, Meta(ge=1, le=16)]]
) -> Tensor:
    """`hashes` is the number of functions, and of bits in each."""
    # fp16 holds these seeds exactly: a seed that is rounded hashes to something else altogether.
    seeds = g.given(np.rint(g.draw(hashes, (-500, 500))) / 256, DType.FLOAT32, name="seeds")
    x = g.input(shape, DType.INT32, (-10_000, 10_000))
    if kind == "SPARSE":
        return g.op("LSH_PROJECTION", seeds, x, like=x, shape=hashes[:1], type=kind)
    weights = g.given(np.rint(g.draw(shape[:1], (32, 256))) / 128, DType.FLOAT32, name="weights")
    return g.op("LSH_PROJECTION", seeds, x, weights, like=x, shape=(seeds.size,), type=kind)
