"""Inputs for a model that came without any. The same seed gives the same bits on every machine."""

import math
import string

import numpy as np

from harness.cases.case import Invocation
from harness.cases.input_ranges import Span, spans
from harness.cases.operands import structural_values
from harness.graph.model import Array, DType, Graph, Model, Shape, Tensor

INVOCATIONS = 2
_FLOATS = Span(-1, 1)
_INTEGERS = Span(-100, 100)
_REDRAWS = 20


def seeded_invocations(model: Model, graph: Graph, shapes: list[Shape], seed: int) -> list[Invocation]:
    sized = dict(zip(graph.inputs, shapes, strict=True))
    fixed = structural_values(graph, sized)
    wanted = spans(model, graph, sized)
    invocations = [Invocation([]) for _ in range(INVOCATIONS)]
    for position, (tensor, shape) in enumerate(zip(graph.inputs, shapes, strict=True)):
        bits = np.random.PCG64([seed, position])
        values = None
        for invocation in invocations:
            values = fixed[tensor] if tensor in fixed else _other_than(values, bits, tensor, shape, wanted.get(tensor))
            invocation.inputs.append(values)
    return invocations


def _other_than(last: Array | None, bits: np.random.PCG64, tensor: Tensor, shape: Shape, span: Span | None) -> Array:
    """A repeated input would hide an output that was left over from the invocation before."""
    for _ in range(_REDRAWS):
        values = _draw(bits, tensor, math.prod(shape), span).reshape(shape)
        if last is None or values.size > 64 or not np.array_equal(values, last):
            break
    return values


def _draw(bits: np.random.PCG64, tensor: Tensor, count: int, span: Span | None) -> Array:
    dtype = tensor.dtype
    if dtype is DType.STRING:
        return np.array([_word(number) for number in bits.random_raw(count).tolist()], object)
    if dtype.numpy.kind == "c":
        return (_unit(bits, 2 * count) * 2 - 1).view(np.complex128).astype(dtype.numpy)
    values = _unit(bits, count)
    if dtype.is_float:
        low, high = (span or _FLOATS).bounds
        values *= high - low
    else:
        low, high = _stored_bounds(tensor, span)
        np.floor(values * (high - low + 1), out=values)
    values += low
    return values.astype(dtype.numpy)


def _unit(bits: np.random.PCG64, count: int) -> Array:
    """In [0, 1). NumPy promises to keep the raw stream, but not what its distributions make of it."""
    return (bits.random_raw(count) >> 40) * 2.0**-24


def _stored_bounds(tensor: Tensor, span: Span | None) -> tuple[int, int]:
    if tensor.dtype is DType.BOOL:
        return 0, 1
    limits = np.iinfo(tensor.dtype.numpy)
    quantization = tensor.quantization
    if quantization and 0 < quantization.scales[0] < math.inf:
        scale, zero = quantization.scales[0], quantization.zero_points[0]
        # A wider type holds sums, of which only a 16-bit range is in use.
        low, high = (limits.min, limits.max) if limits.bits <= 16 else (-(1 << 15), (1 << 15) - 1)
        if span and not span.typical:
            low = max(low, math.ceil(span.low / scale) + zero)
            high = high if span.open_ended else math.floor(span.high / scale) + zero
    elif span:
        low, high = math.ceil(span.low), math.floor(span.high)
    elif "mask" in tensor.name.lower():
        low, high = 0, 1
    else:
        low, high = (limits.min, limits.max) if limits.bits == 8 else (int(_INTEGERS.low), int(_INTEGERS.high))
    low = min(max(low, limits.min), limits.max)
    return low, max(low, min(high, limits.max))


def _word(number: int) -> bytes:
    return "".join(string.ascii_lowercase[(number >> 5 * place) % 26] for place in range(1 + (number >> 61))).encode()
