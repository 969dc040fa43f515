"""One output's bounds, as device/runner/compare.c reads them.

bounds = blob(type) blob(shape) kind width count blob(scale) blob(expected) blob(low) blob(high) blob(nan_allowed)
         row_length choices blob(ties)
"""

import numpy as np

from harness.devices.batch import Pieces, number
from harness.export.fields import array, texts
from harness.graph.buffers import dtype_of
from harness.graph.model import Array
from harness.judge.bounds import Bounds, largest

_KINDS = "Obiufc"
"""NumPy's kinds of type, in the order of compare.c's."""


def encode_bounds(bounds: Bounds) -> Pieces:
    expected, low, high, keys = bounds.expected, bounds.low, bounds.high, bounds.keys
    dtype, nan_allowed, scale = expected.dtype, None, 1.0
    if dtype.kind in "fc":
        scale = largest(expected) or 1.0
        with np.errstate(all="ignore"):
            accepted = ~bounds.wrong(np.full(expected.shape, np.nan, dtype))
            if dtype.kind == "c" and low is not None and high is not None:
                high = np.asarray((high - low).real / 2)
        nan_allowed = accepted if accepted.any() else None
    edges = (None if edge is None else np.broadcast_to(edge, expected.shape).astype(dtype) for edge in (low, high))
    return [
        *texts([dtype_of(expected).upper()]),
        *array(np.array(expected.shape, np.int32)),
        number(_KINDS.index(dtype.kind)),
        number(dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize),
        number(expected.size),
        *array(np.array(scale, np.float64)),
        *(piece for values in (expected, *edges, nan_allowed) for piece in array(values)),
        *(_ties(expected, keys) if keys is not None and keys.size else [number(0), number(0), *array(None)]),
    ]


def _ties(indices: Array, keys: Array) -> Pieces:
    _, numbers = np.unique(keys, return_inverse=True, equal_nan=False)
    return [number(indices.size // len(keys)), number(keys.shape[1]), *array(numbers.astype(np.int32))]
