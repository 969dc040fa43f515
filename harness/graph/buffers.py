"""Arrays as TFLite lays them out in a tensor's buffer."""

import itertools
import struct

import numpy as np

from harness.graph.model import Array, DType, Shape

_DTYPES = {dtype.numpy: dtype for dtype in DType} | {DType.STRING.numpy: DType.STRING}


def dtype_of(array: Array) -> DType:
    return _DTYPES[array.dtype]


def to_buffer(array: Array) -> bytes:
    if not array.dtype.hasobject:
        return array.tobytes()
    strings = array.ravel().tolist()
    offsets = itertools.accumulate(map(len, strings), initial=4 * (len(strings) + 2))
    return struct.pack(f"<{len(strings) + 2}i", len(strings), *offsets) + b"".join(strings)


def from_buffer(data: bytes, dtype: DType, shape: Shape) -> Array:
    """Raises ValueError where the buffer does not hold that type and shape."""
    if dtype is not DType.STRING:
        return np.frombuffer(data, dtype.numpy).reshape(shape)
    (count,) = np.frombuffer(data, "<u4", count=1).tolist()
    offsets = np.frombuffer(data, "<u4", count=count + 1, offset=4).tolist()
    if offsets != sorted(offsets) or offsets[-1] > len(data):
        raise ValueError("the offsets of its strings leave the buffer")
    return np.array([data[start:end] for start, end in itertools.pairwise(offsets)], object).reshape(shape)
