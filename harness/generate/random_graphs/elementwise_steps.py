"""Steps that work on each element: activations, functions, arithmetic and changes of type."""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.generate import layers
from harness.generate.builder import Span, fit
from harness.generate.random_graphs import estimates
from harness.generate.random_graphs.layer_steps import activation
from harness.generate.random_graphs.partial_graph import PartialGraph, need
from harness.graph.model import Array, DType, Quantization, Tensor

_MAX_INPUTS = 3
_ANY: Span = (-np.inf, np.inf)
_POSITIVE: Span = (0.1, np.inf)

# Each operator's estimate, and the inputs on which it neither flattens out nor blows an error up.
_FUNCTIONS: dict[str, tuple[Callable[[Array], Array], Span]] = {
    "RELU": (lambda x: x.clip(0, None), _ANY),
    "RELU6": (lambda x: x.clip(0, 6), _ANY),
    "RELU_N1_TO_1": (lambda x: x.clip(-1, 1), _ANY),
    "TANH": (lambda x: 2 * estimates.logistic(2 * x) - 1, (-7, 7)),
    "LOGISTIC": (estimates.logistic, (-9, 9)),
    "HARD_SWISH": (lambda x: x * (x + 3).clip(0, 6) / 6, _ANY),
    "ABS": (np.abs, _ANY),
    "NEG": (np.negative, _ANY),
    "ELU": (lambda x: np.where(x < 0, estimates.exp(x) - 1, x), _ANY),
    "EXP": (estimates.exp, (-9, 4)),
    "SIN": (estimates.sin, (-6, 6)),
    "COS": (estimates.cos, (-6, 6)),
    "LOG": (estimates.log, _POSITIVE),
    "SQRT": (np.sqrt, _POSITIVE),
    "RSQRT": (lambda x: 1 / np.sqrt(x), _POSITIVE),
}
_CLAMPS = ("RELU", "RELU6", "RELU_N1_TO_1")
_QUANTIZED_FUNCTIONS = (*_CLAMPS, "TANH", "LOGISTIC", "HARD_SWISH")

_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) * (a - b),
    "POW": lambda a, b: estimates.exp(b * estimates.log(a)),
}


def function(op: str, s: PartialGraph, x: Tensor) -> Tensor:
    (estimate, (lowest, highest)), (low, high) = _FUNCTIONS[op], s.g.spans[x]
    need(lowest <= low and high <= highest and (x.dtype.is_float or op in _QUANTIZED_FUNCTIONS))
    need(op not in (*_CLAMPS, "ABS") or layers.clamped((low, high), "RELU" if op == "ABS" else op) != (low, high))
    return s.estimate(s.g.op(op, x), estimate, x, calibrate=op == "HARD_SWISH")


def leaky_relu(s: PartialGraph, x: Tensor) -> Tensor:
    need(s.g.spans[x][0] < 0)
    alpha = s.draws.choice((0.1, 0.2, 0.3))
    y = s.g.op("LEAKY_RELU", x, alpha=alpha)
    return s.estimate(y, lambda values: np.maximum(values, alpha * values), x, calibrate=True)


def prelu(s: PartialGraph, x: Tensor) -> Tensor:
    need(s.g.spans[x][0] < 0)
    slopes = s.g.input(x.shape[-1:], x.dtype, (-0.4, 0.8), name="slopes", constant=True, gap=0.1)
    return s.estimate(s.g.op("PRELU", x, slopes), lambda a, b: np.where(a < 0, a * b, a), x, slopes, calibrate=True)


def binary(op: str, s: PartialGraph, a: Tensor, b: Tensor) -> Tensor:
    shape = np.broadcast_shapes(a.shape, b.shape)
    if op in ("MAXIMUM", "MINIMUM"):
        a, b = on_one_scale(s, [a, b])
        return s.estimate(s.g.op(op, a, b, shape=shape), _BINARY[op], a, b)
    need(a.dtype.is_float or op in ("ADD", "SUB", "MUL"))
    need(op != "DIV" or np.abs(s.values(b)).min() >= 0.25)
    need(op != "POW" or s.g.spans[a][0] >= 0.25)
    options: dict[str, Any] = (
        {} if op in ("SQUARED_DIFFERENCE", "POW") else {"fused_activation_function": activation(s)}
    )
    return s.estimate(s.g.op(op, a, b, shape=shape, **options), _BINARY[op], a, b, calibrate=True)


def with_constant(op: str, s: PartialGraph, x: Tensor) -> Tensor:
    """As a bias or a batch normalization leaves it: mostly one value for each channel."""
    low, high = s.g.spans[x]
    peak = max(-low, high)
    spans = {"MUL": layers.around_zero(5 / peak), "DIV": layers.around_zero(max(peak / 2, 1)), "POW": (-1.5, 2)}
    span = spans.get(op, (low / 2, high / 2))
    shape = s.draws.choice((x.shape[-1:], x.shape[-1:], (1,) * (len(x.shape) - 1) + x.shape[-1:], (1,), x.shape))
    constant = s.g.input(
        shape,
        x.dtype,
        span,
        name="operand",
        constant=True,
        gap=span[1] / 3 if op in spans else 0,
        quantization=x.quantization if op in ("MAXIMUM", "MINIMUM") else None,
    )
    return binary(op, s, *((constant, x) if op != "POW" and s.chance(0.2) else (x, constant)))


def made_positive(s: PartialGraph, x: Tensor) -> Tensor:
    """An ADD that lifts the values clear of zero."""
    low = s.g.spans[x][0]
    need(low < 0.25)
    return binary("ADD", s, x, s.g.input(x.shape[-1:], x.dtype, (0.5 - low, 1 - low), name="lift", constant=True))


def join(op: str, s: PartialGraph, x: Tensor) -> Tensor:
    other = partner(s, x, lambda tensor: _broadcasts_to(tensor, x) or _broadcasts_to(x, tensor))
    return binary(op, s, *s.draws.shuffled([x, other]))


def partner(s: PartialGraph, x: Tensor, fits: Callable[[Tensor], bool]) -> Tensor:
    """A second operand: the end of another branch if one fits, else an earlier tensor or a new input."""

    def fitting(tensors: list[Tensor]) -> list[Tensor]:
        return [tensor for tensor in tensors if tensor is not x and tensor.dtype is x.dtype and fits(tensor)]

    earlier = fitting(s.unread()) or fitting([*s.g.feeds, *s.computed()])
    if earlier and s.chance(0.9):
        return s.draws.choice(earlier)
    need(len(s.g.feeds) < _MAX_INPUTS)
    return s.check(s.g.input(x.shape, x.dtype, s.g.spans[x], quantization=x.quantization if s.chance(0.5) else None))


def _broadcasts_to(small: Tensor, large: Tensor) -> bool:
    sizes = zip(reversed(small.shape), reversed(large.shape), strict=False)
    return len(small.shape) <= len(large.shape) and all(size in (1, whole) for size, whole in sizes)


def quantize(s: PartialGraph, x: Tensor, dtype: DType, quantization: Quantization | None = None) -> Tensor:
    y = s.g.op("QUANTIZE", x, dtype=dtype, quantization=quantization)
    return s.estimate(y, np.asarray, x, calibrate=quantization is None)


def requantize(s: PartialGraph, x: Tensor) -> Tensor:
    need(x.quantization)
    return quantize(s, x, x.dtype)


def on_one_scale(s: PartialGraph, parts: list[Tensor]) -> list[Tensor]:
    """Requantizes what needs it, as the converter does. A scale that covers all the parts is kept."""
    if len({part.quantization for part in parts}) == 1:
        return parts
    ends = np.array([end for part in parts for end in s.g.spans[part]])
    scales = [part.quantization for part in parts if part.quantization]
    dtype = parts[0].dtype
    covering = (q for q in scales if np.abs(q.dequantize(q.quantize(ends, dtype)) - ends).max() <= q.scales[0])
    common = next(covering, None) or fit((float(ends.min()), float(ends.max())), dtype)
    return [part if part.quantization == common else quantize(s, part, dtype, common) for part in parts]
