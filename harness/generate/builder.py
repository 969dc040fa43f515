"""Builds a graph together with the values to run it on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.cases.case import Case, Invocation
from harness.errors import InputError
from harness.generate.draws import Draws
from harness.graph.model import Array, DType, Graph, Model, Node, Quantization, Shape, Tensor

Span = tuple[float, float]
"""The lowest and the highest real value of a tensor."""

INVOCATIONS = 2
MAX_ELEMENTS = 1 << 24
MAX_RANK = 8
MAX_TENSORS = 1000
_FEW_ELEMENTS = 1024

QUANTIZED = (DType.UINT8, DType.INT8)
FLOAT_AND_QUANTIZED = (DType.FLOAT32, *QUANTIZED)

_LOWEST = {DType.UINT8: 0, DType.INT8: -128}
# TFLite and NNAPI prescribe these operators' output scale and zero point. The zero point is uint8's.
_PRESCRIBED = {
    "LOGISTIC": (1 / 256, 0),
    "SOFTMAX": (1 / 256, 0),
    "TANH": (1 / 128, 128),
    "L2_NORMALIZATION": (1 / 128, 128),
    "LOG_SOFTMAX": (1 / 16, 255),
}


def require(condition: object, complaint: str) -> None:
    """Refuses a label whose parameters contradict each other."""
    if not condition:
        raise InputError(complaint)


def per_tensor(scale: float, zero_point: int = 0) -> Quantization:
    return Quantization((float(np.float32(scale)),), (zero_point,))


def fit(span: Span, dtype: DType) -> Quantization:
    """The 8-bit quantization that covers the span and zero."""
    low, high = min(span[0], 0.0), max(span[1], 0.0)
    scale = (high - low) / 255 or 1.0
    return per_tensor(scale, _LOWEST[dtype] + round(-low / scale))


class Builder:
    """Collects the nodes, constants and input values of one case. A family's function receives it as `g`."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.draws = Draws(label)
        self.nodes: list[Node] = []
        self.spans: dict[Tensor, Span] = {}
        self.feeds: dict[Tensor, Array] = {}
        """Each input's stored values. The first axis is the invocation."""
        self.named: dict[str, Array] = {}
        """The constants that were drawn with `draw`."""
        self.narrow_draws = False
        """Whether large tensors are drawn with few bits for each value. That is quicker, and gives other values."""
        self._elements = 0

    def input(
        self,
        shape: Shape,
        dtype: DType = DType.FLOAT32,
        span: Span | None = None,
        *,
        name: str = "input",
        constant: bool = False,
        gap: float = 0.0,
        distinct: int | None = None,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """A tensor of drawn values: a graph input, or a constant.

        Values keep `gap` away from zero, and differ along the axis `distinct`. An 8-bit tensor gets a quantization of
        its own, unless one is given.
        """
        span = span or ((-100, 100) if dtype in (DType.INT32, DType.INT64) else (-4, 4))
        if dtype in QUANTIZED and quantization is None:
            # Trimming each end by chance varies scales and zero points, while values still fill all 256 steps.
            span = (span[0] * self.draws.uniform(0.7, 1), span[1] * self.draws.uniform(0.7, 1))
            quantization = fit(span, dtype)
        tensor = self.tensor(name, shape, dtype, span, quantization)
        drawn = shape if constant else (INVOCATIONS, *shape)
        if distinct is None and not gap and self._is_narrow(shape):
            return self._fill(tensor, self._narrow_values(tensor, drawn, span), constant)
        if distinct is None:
            units = self.draws.units(drawn)
        else:
            units = self.draws.distinct(drawn, distinct % len(shape) - len(shape))
        return self._fill(tensor, _store(_spread(units, span, gap), tensor), constant)

    def plain_bytes(self, shape: Shape, name: str = "input") -> Tensor:
        """An input of uint8 integers. With no quantization, they are judged exactly."""
        tensor = self.tensor(name, shape, DType.UINT8, (0, 255))
        return self._fill(tensor, _store(self.draws.units((INVOCATIONS, *shape)) * 255, tensor), constant=False)

    def given(
        self,
        values: ArrayLike,
        dtype: DType = DType.INT32,
        *,
        name: str = "constant",
        constant: bool = True,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """A tensor of these stored values: a constant, or an input that is the same in each invocation."""
        stored = np.asarray(values, dtype.numpy)
        tensor = self.tensor(name, stored.shape, dtype, quantization=quantization)
        return self._fill(tensor, stored if constant else np.stack([stored] * INVOCATIONS), constant)

    def draw(self, shape: Shape, span: Span, name: str = "") -> Array:
        """Float32 values from which the family makes a constant."""
        self._count(shape)
        values = np.asarray(_spread(self.draws.units(shape), span, 0), np.float32)
        if name:
            self.named[name] = values
        return values

    def refill(self, tensor: Tensor, real: Array, span: Span | None = None) -> Tensor:
        """Gives an input other real values. With a `span`, a quantized input gets a scale that fits it."""
        if span:
            self.spans[tensor] = span
            tensor.quantization = fit(span, tensor.dtype) if tensor.quantization else None
        return self._fill(tensor, _store(real, tensor), constant=False)

    def freeze(self, tensor: Tensor) -> Tensor:
        """Makes a constant of an input."""
        return self._fill(tensor, self.feeds.pop(tensor)[0], constant=True)

    def state(self, shape: Shape, dtype: DType = DType.FLOAT32, quantization: Quantization | None = None) -> Tensor:
        """A variable that starts at zero and carries from one invocation to the next."""
        tensor = self.tensor("state", shape, dtype, quantization=quantization)
        tensor.variable = True
        return tensor

    def op(
        self,
        op: str,
        *inputs: Tensor | None,
        shape: Shape | None = None,
        dtype: DType | None = None,
        span: Span | None = None,
        quantization: Quantization | None = None,
        like: Tensor | None = None,
        **options: Any,
    ) -> Tensor:
        """A node with one output, which is like its first input unless told otherwise.

        A quantized output with a `span` gets a scale that fits it.
        """
        like = like or next(tensor for tensor in inputs if tensor)
        dtype = dtype or like.dtype
        if dtype in QUANTIZED and quantization is None:
            if op in _PRESCRIBED:
                scale, zero_point = _PRESCRIBED[op]
                quantization = per_tensor(scale, zero_point + _LOWEST[dtype])
            else:
                quantization = fit(span, dtype) if span else like.quantization
        shape = like.shape if shape is None else shape
        output = self.tensor(op.lower(), shape, dtype, span or self.spans[like], quantization)
        self.nodes.append(Node(op, list(inputs), [output], options))
        return output

    def node(self, op: str, inputs: Sequence[Tensor | None], outputs: list[Tensor], **options: Any) -> list[Tensor]:
        """A node whose outputs were made with `tensor` or `like`."""
        self.nodes.append(Node(op, list(inputs), outputs, options))
        return outputs

    def like(self, tensor: Tensor, shape: Shape) -> Tensor:
        return self.tensor("output", shape, tensor.dtype, self.spans[tensor], tensor.quantization)

    def tensor(
        self, name: str, shape: Shape, dtype: DType, span: Span = (-1, 1), quantization: Quantization | None = None
    ) -> Tensor:
        self._count(shape)
        if len(self.spans) == MAX_TENSORS:
            raise InputError(f"it has more than the limit of {MAX_TENSORS} tensors. Make it smaller.")
        tensor = Tensor(name, dtype, tuple(shape), quantization=quantization)
        self.spans[tensor] = span
        return tensor

    def case(self, outputs: Sequence[Tensor], shuffled: bool = False) -> Case:
        graph = Graph(self.nodes, list(self.feeds), list(outputs))
        tensors = graph.tensors()
        _name_apart(tensors)
        if shuffled:
            graph.order = self.draws.shuffled(tensors)
        feeds = self.feeds.values()
        invocations = [Invocation([values[index, ...] for values in feeds]) for index in range(INVOCATIONS)]
        return Case.of(self.label, Model([graph]), invocations)

    def _is_narrow(self, shape: Shape) -> bool:
        return self.narrow_draws and math.prod(shape) > _FEW_ELEMENTS

    def _narrow_values(self, tensor: Tensor, shape: Shape, span: Span) -> Array:
        if tensor.dtype in QUANTIZED:
            low, high = _store(np.array(span), tensor).tolist()
            steps = self.draws.integers(shape, 1) * np.uint16(high - low + 1)
            steps >>= 8
            return (steps.astype(np.uint8) + np.uint8(low % 256)).view(tensor.dtype.numpy)
        values = (self.draws.integers(shape, 4) >> 8).astype(np.float32)
        values *= np.float32((span[1] - span[0]) / 2**24)
        values += np.float32(span[0])
        return _store(values, tensor)

    def _fill(self, tensor: Tensor, stored: Array, constant: bool) -> Tensor:
        if constant:
            tensor.data = stored.tobytes()
        else:
            self.feeds[tensor] = stored
        return tensor

    def _count(self, shape: Shape) -> None:
        if len(shape) > MAX_RANK or min(shape, default=0) < 0:
            raise InputError(f"{list(shape)} is no shape. Use at most {MAX_RANK} sizes, none of them negative.")
        self._elements += math.prod(size or 1 for size in shape)
        if self._elements > MAX_ELEMENTS:
            raise InputError(f"its tensors pass the limit of {MAX_ELEMENTS:,} elements. Use smaller shapes.")


def _spread(units: Array, span: Span, gap: float) -> Array:
    low, high = span
    if not gap:
        return units * (high - low) + low
    values = units * (high - low - 2 * gap) + (low + gap)
    return values + np.copysign(gap, values)


def _store(real: Array, tensor: Tensor) -> Array:
    if tensor.quantization:
        return tensor.quantization.quantize(np.asarray(real), tensor.dtype)
    if tensor.dtype is DType.BOOL:
        return np.asarray(real > 0)
    return np.asarray(real if tensor.dtype.is_float else np.rint(real), tensor.dtype.numpy)


def _name_apart(tensors: list[Tensor]) -> None:
    """Zip tests and `.npz` files find a tensor by its name."""
    taken: set[str] = set()
    for index, tensor in enumerate(tensors):
        if tensor.name in taken:
            tensor.name = f"{tensor.name}_{index}"
        taken.add(tensor.name)
