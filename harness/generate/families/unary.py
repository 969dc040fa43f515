"""Elementwise operators of one operand: activations, functions and changes of type."""

from collections.abc import Sequence

from harness.generate import layers, operands
from harness.generate.builder import FLOAT_AND_QUANTIZED, QUANTIZED, Builder, Span, per_tensor
from harness.generate.families.grids import BOTH, FLOAT, FLOAT_AND_INT, LARGE, SHAPES, SMALL_SHAPES
from harness.generate.registry import family
from harness.graph.model import DType, Shape, Tensor


def _function(op: str, span: Span | None, dtypes: Sequence[DType] = FLOAT) -> None:
    @family(op.lower(), dtype=dtypes, shape=SHAPES)
    def function(g: Builder, dtype: DType, shape: Shape) -> Tensor:
        return g.op(op, g.input(shape, dtype, span))


_function("ABS", (-8, 8))
_function("COS", (-3, 3))
_function("ELU", (-4, 4))
_function("EXP", (-5, 5))
_function("LOG", (0.05, 12))
_function("LOGICAL_NOT", None, [DType.BOOL])
_function("LOGISTIC", (-6, 6), FLOAT_AND_QUANTIZED)
_function("NEG", None, FLOAT_AND_INT)
_function("SIN", (-3, 3))
_function("SQRT", (0.05, 40))
_function("TANH", (-3, 3), FLOAT_AND_QUANTIZED)


def _clamp(op: str) -> None:
    @family(op.lower(), dtype=FLOAT_AND_QUANTIZED, shape=SHAPES, rescale=[False])
    @family(op.lower(), dtype=QUANTIZED, shape=SMALL_SHAPES[3:4], rescale=[True])
    def clamp(g: Builder, dtype: DType, shape: Shape, rescale: bool) -> Tensor:
        x = g.input(shape, dtype, layers.around_zero(1.3 * layers.REACH[op]))
        return g.op(op, x, span=layers.clamped(g.spans[x], op) if rescale else None)


for _op in ("RELU", "RELU6", "RELU_N1_TO_1"):
    _clamp(_op)


@family(dtype=FLOAT, shape=SHAPES)
def floor(g: Builder, dtype: DType, shape: Shape) -> Tensor:
    return g.op("FLOOR", operands.off_integers(g, g.input(shape, dtype, (-20, 20))))


@family(dtype=[DType.FLOAT32, DType.INT8], shape=SHAPES)
def rsqrt(g: Builder, dtype: DType, shape: Shape) -> Tensor:
    return g.op("RSQRT", g.input(shape, dtype, (0.4, 8)), span=(0, 2))


@family(dtype=FLOAT_AND_QUANTIZED, shape=SHAPES)
def hard_swish(g: Builder, dtype: DType, shape: Shape) -> Tensor:
    x = g.input(shape, dtype, (-5, 6))
    return g.op("HARD_SWISH", x, span=(-0.4, g.spans[x][1]))


@family(dtype=FLOAT_AND_QUANTIZED, shape=SMALL_SHAPES[1:], alpha=[0.1, 0.3, 1.5])
@family(dtype=FLOAT_AND_QUANTIZED, shape=[LARGE], alpha=[0.2])
@family(dtype=FLOAT, shape=SMALL_SHAPES[3:4], alpha=[-0.5, 0.0])
def leaky_relu(g: Builder, dtype: DType, shape: Shape, alpha: float) -> Tensor:
    x = g.input(shape, dtype)
    low, high = g.spans[x]
    return g.op("LEAKY_RELU", x, span=(min(low * alpha, 0), max(low * alpha, high)), alpha=alpha)


@family(
    dtype=[DType.FLOAT32, DType.INT32, DType.UINT8], to=[DType.FLOAT32, DType.INT32, DType.UINT8], shape=SHAPES[1:4]
)
@family(dtype=[DType.UINT8], to=FLOAT_AND_INT, shape=[(1, 1, 1, 65_543), (1, 259, 263, 1)])
@family(dtype=FLOAT, to=[DType.UINT8], shape=[(1, 259, 263, 1)])
def cast(g: Builder, dtype: DType, to: DType, shape: Shape) -> Tensor:
    span = (0, 255) if to is DType.UINT8 else (-100, 100)
    x = g.plain_bytes(shape) if dtype is DType.UINT8 else g.input(shape, dtype, span)
    x = operands.off_integers(g, x) if dtype.is_float else x
    return g.op("CAST", x, dtype=to)


@family(dtype=FLOAT_AND_QUANTIZED, to=QUANTIZED, shape=SHAPES[1:], saturate=BOTH)
def quantize(g: Builder, dtype: DType, to: DType, shape: Shape, saturate: bool) -> Tensor:
    x = g.input(shape, dtype, (-3, 5))
    low, high = g.spans[x]
    return g.op("QUANTIZE", x, dtype=to, span=(0.8 * low, 0.7 * high) if saturate else (1.3 * low, 1.1 * high))


@family(dtype=QUANTIZED, shape=SHAPES, symmetric=BOTH)
def dequantize(g: Builder, dtype: DType, shape: Shape, symmetric: bool) -> Tensor:
    centred = per_tensor(4 / 127, 128 if dtype is DType.UINT8 else 0)
    x = g.input(shape, dtype, (-4, 4), quantization=centred) if symmetric else g.input(shape, dtype, (-3, 9))
    return g.op("DEQUANTIZE", x, dtype=DType.FLOAT32)
