"""Elementwise operators of two or three operands, which broadcast."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from harness.generate import layers, operands
from harness.generate.builder import FLOAT_AND_QUANTIZED, QUANTIZED, Builder, Span, per_tensor, require
from harness.generate.families.grids import BOTH, BROADCASTS, FLOAT, FLOAT_AND_INT, LARGE, NUMBERS, SHAPES
from harness.generate.layers import ACTIVATIONS, Activation, around_zero
from harness.generate.registry import Grid, family
from harness.generate.shapes import broadcast
from harness.graph.model import DType, Shape, Tensor

Shapes = tuple[Shape, Shape]
Constant = Literal["neither", "first", "second"]
Ratio = Annotated[float, Meta(ge=0.001, le=1000)]

_OPERANDS: Grid = {"shapes": BROADCASTS, "constant": ["neither", "first", "second"]}
_SCALAR: Grid = {"shapes": [((2, 3, 5), ())], "constant": ["second"]}
_LARGE: Grid = {"shapes": [(LARGE, LARGE), (LARGE, LARGE[-1:])], "constant": ["neither"]}


def _with_constant(g: Builder, a: Tensor, b: Tensor, constant: Constant) -> tuple[Tensor, Tensor]:
    return g.freeze(a) if constant == "first" else a, g.freeze(b) if constant == "second" else b


def _operand(g: Builder, shape: Shape, dtype: DType, reach: float) -> Tensor:
    # A lone value near zero would leave a product nothing, and a sum its other operand.
    return g.input(shape, dtype, around_zero(reach), gap=reach / 3 if math.prod(shape) == 1 else 0)


def _arithmetic(op: str) -> None:
    name = op.lower()

    @family(name, **_OPERANDS, dtype=FLOAT_AND_QUANTIZED, activation=ACTIVATIONS, shuffled=BOTH)
    @family(name, **_OPERANDS, dtype=[DType.INT32], activation=["NONE"])
    @family(name, **_SCALAR, dtype=NUMBERS, activation=["NONE"])
    @family(name, **_LARGE, dtype=FLOAT_AND_QUANTIZED, activation=["RELU6"])
    @family(name, shapes=BROADCASTS[:2], constant=["neither"], dtype=QUANTIZED, activation=["NONE"], ratio=[0.05, 12])
    def arithmetic(
        g: Builder, dtype: DType, shapes: Shapes, constant: Constant, activation: Activation, ratio: Ratio = 1
    ) -> Tensor:
        """`ratio` is the second operand's range over the first one's."""
        reach = layers.REACH[activation]
        reach = 40 if dtype is DType.INT32 else 1.4 * math.sqrt(reach) if op == "MUL" else 0.8 * reach
        a, b = _operand(g, shapes[0], dtype, reach), _operand(g, shapes[1], dtype, reach * ratio)
        return layers.arithmetic(g, op, *_with_constant(g, a, b, constant), activation)


for _op in ("ADD", "SUB", "MUL"):
    _arithmetic(_op)


@family(**_OPERANDS, dtype=FLOAT, activation=ACTIVATIONS, shuffled=BOTH)
@family(**_SCALAR, dtype=FLOAT, activation=["NONE"])
@family(**_LARGE, dtype=FLOAT, activation=["NONE"])
def div(g: Builder, dtype: DType, shapes: Shapes, constant: Constant, activation: Activation) -> Tensor:
    a = _operand(g, shapes[0], dtype, 1.5 * layers.REACH[activation])
    b = g.input(shapes[1], dtype, (-2.5, 2.5), gap=0.5)
    pair = _with_constant(g, a, b, constant)
    return g.op("DIV", *pair, shape=broadcast(*shapes), fused_activation_function=activation)


@family("pow", **_OPERANDS, dtype=FLOAT)
@family("pow", **_SCALAR, dtype=FLOAT)
def power(g: Builder, dtype: DType, shapes: Shapes, constant: Constant) -> Tensor:
    base, exponent = g.input(shapes[0], dtype, (0.3, 4)), g.input(shapes[1], dtype, (-2, 2.5), gap=0.25)
    return g.op("POW", *_with_constant(g, base, exponent, constant), shape=broadcast(*shapes))


@family(**_OPERANDS, dtype=FLOAT_AND_INT)
@family(shapes=BROADCASTS[:2], constant=["neither", "second"], dtype=[DType.INT8])
def squared_difference(g: Builder, dtype: DType, shapes: Shapes, constant: Constant) -> Tensor:
    reach = 40 if dtype is DType.INT32 else 3
    a, b = (g.input(shape, dtype, around_zero(reach)) for shape in shapes)
    pair = _with_constant(g, a, b, constant)
    return g.op("SQUARED_DIFFERENCE", *pair, shape=broadcast(*shapes), span=(0, 2.5 * reach * reach))


_SLOPES = [((1, 7, 5, 19), (1, 1, 19)), ((2, 3, 4, 5), (3, 4, 5)), ((2, 3, 4, 5), (5,)), ((3, 17), (1,))]


@family(dtype=FLOAT_AND_QUANTIZED, shapes=_SLOPES, constant=["neither", "second"], shuffled=BOTH)
@family(dtype=FLOAT_AND_QUANTIZED, shapes=[(LARGE, (1, 1, 19))], constant=["second"])
def prelu(g: Builder, dtype: DType, shapes: Shapes, constant: Constant) -> Tensor:
    require(broadcast(*shapes) == shapes[0], "the slopes must broadcast to the first shape.")
    x, slopes = g.input(shapes[0], dtype), g.input(shapes[1], dtype, (-0.6, 0.9), name="slopes", gap=0.1)
    return g.op("PRELU", *_with_constant(g, x, slopes, constant), span=(-3.6, 4))


def _alike(g: Builder, shapes: Shapes, dtype: DType, span: Span | None = None) -> tuple[Tensor, Tensor]:
    a = g.input(shapes[0], dtype, span)
    return a, g.input(shapes[1], dtype, g.spans[a], quantization=a.quantization)


def _extreme(op: str) -> None:
    @family(op.lower(), **_OPERANDS, dtype=NUMBERS)
    @family(op.lower(), **_SCALAR, dtype=NUMBERS)
    def extreme(g: Builder, dtype: DType, shapes: Shapes, constant: Constant) -> Tensor:
        return g.op(op, *_with_constant(g, *_alike(g, shapes, dtype), constant), shape=broadcast(*shapes))


_extreme("MAXIMUM")
_extreme("MINIMUM")


def _comparison(op: str, dtypes: Sequence[DType]) -> None:
    @family(op.lower(), dtype=dtypes, shapes=BROADCASTS, rescale=[False])
    @family(op.lower(), dtype=QUANTIZED, shapes=BROADCASTS[:3], rescale=[True])
    def comparison(g: Builder, dtype: DType, shapes: Shapes, rescale: bool) -> Tensor:
        require(dtype in QUANTIZED or not rescale, "rescale=True goes with tf.uint8 and tf.int8 only.")
        # Scales that are powers of two let equal values be equal in any arithmetic.
        zero = 120 if dtype is DType.UINT8 else -8
        coarse = per_tensor(1 / 16, zero) if dtype in QUANTIZED else None
        a, b = (g.input(shape, dtype, (-3, 3) if coarse else None, quantization=coarse) for shape in shapes)
        operands.make_some_equal(g, a, b)
        if rescale and coarse:
            b.quantization = per_tensor(1 / 32, zero + 13)
            g.feeds[b] = b.quantization.quantize(coarse.dequantize(g.feeds[b]), dtype)
        return g.op(op, a, b, shape=broadcast(*shapes), dtype=DType.BOOL)


for _op in ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
    _comparison(_op, NUMBERS)
for _op in ("EQUAL", "NOT_EQUAL"):
    _comparison(_op, [*NUMBERS, DType.BOOL])


def _logical(op: str) -> None:
    @family(op.lower(), shapes=BROADCASTS, constant=["neither"])
    @family(op.lower(), shapes=BROADCASTS[:4], constant=["first", "second"])
    def logical(g: Builder, shapes: Shapes, constant: Constant) -> Tensor:
        return g.op(op, *_with_constant(g, *_alike(g, shapes, DType.BOOL), constant), shape=broadcast(*shapes))


_logical("LOGICAL_AND")
_logical("LOGICAL_OR")


@family(dtype=NUMBERS, shape=SHAPES[:5], constant=["neither", "second"], shuffled=BOTH)
def select(g: Builder, dtype: DType, shape: Shape, constant: Constant) -> Tensor:
    condition = g.input(shape, DType.BOOL, name="condition")
    a, b = _with_constant(g, *_alike(g, (shape, shape), dtype), constant)
    return g.op("SELECT", condition, a, b, like=a)
