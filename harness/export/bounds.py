"""One output's bounds, as device/runner/bounds.c reads them.

bounds = blob(type) blob(shape) kind width count blob(numbers) blob(expected) blob(low) blob(high) blob(slack)
         blob(spread) flags row_length choices blob(key_low) blob(key_high)
"""

import numpy as np

from harness.devices.batch import Pieces, number
from harness.export.fields import array, texts
from harness.graph.buffers import dtype_of
from harness.graph.model import Array
from harness.judge.bounds import Bounds, largest

_KINDS = "Obiufc"
"""NumPy's kinds of type, in the order of bounds.h's."""
_CHECK_STEADY, _NEEDS_SMALL_ERRORS = 8, 16


def encode_bounds(bounds: Bounds) -> Pieces:
    expected, dtype, spread = bounds.expected, bounds.expected.dtype, bounds.spread
    scale = largest(expected) if dtype.kind in "fc" else 0
    numbers = (
        scale or 1,
        bounds.unit_share,
        *(bounds.averages or (0, 0)),
        *((spread.random, spread.leaning) if spread else (0, 0)),
    )
    slack = np.broadcast_to(bounds.slack, expected.shape) if np.ndim(bounds.slack) else bounds.slack
    flags = bounds.never | _CHECK_STEADY * bounds.check_steady | _NEEDS_SMALL_ERRORS * bounds.needs_small_errors
    return [
        *texts([dtype_of(expected).upper()]),
        *array(np.array(expected.shape, np.int32)),
        number(_KINDS.index(dtype.kind)),
        number(dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize),
        number(expected.size),
        *array(np.array(numbers, np.float64)),
        *(piece for values in (expected, *(bounds.span or (None, None))) for piece in array(values)),
        *array(np.array(slack, np.float32)),
        *array(spread.elements if spread else None),
        number(flags),
        *(_keys(expected, *bounds.keys) if bounds.keys and expected.size else [number(0), number(0), *array(None) * 2]),
    ]


def _keys(indices: Array, low: Array, high: Array) -> Pieces:
    """As ranks, so that the runner need not know their type. A NaN overlaps nothing."""
    _, ranks = np.unique(np.stack([low, high]), return_inverse=True)
    low_ranks, high_ranks = ranks.reshape(2, *low.shape).astype(np.int32)
    high_ranks[high != high] = -1
    return [number(indices.size // len(low)), number(low.shape[1]), *array(low_ranks), *array(high_ranks)]
