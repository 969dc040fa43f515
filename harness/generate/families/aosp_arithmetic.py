"""AOSP's elementwise, normalizing and reducing zip tests."""

import math
from typing import Annotated

import numpy as np

from harness.generate import layers, operands, shapes
from harness.generate.builder import Builder, Span, require
from harness.generate.families.grids import FLOAT, FLOAT_AND_INT
from harness.generate.registry import Each, Grid, family
from harness.generate.shapes import Axes, Image, Margin, Sizes
from harness.graph.model import DType, Shape, Tensor

PlainType = Annotated[DType, "checked by plain_input, since AOSP's lists have types that the built-in suite leaves out"]

_SHAPES = [(1,), (2, 3), (1, 1, 1, 1), (1, 3, 4, 3), (3, 15, 14, 3)]


def plain_input(g: Builder, shape: Shape, dtype: DType, name: str = "input", span: Span | None = None) -> Tensor:
    """An input of one of TensorFlow's own types, where uint8 holds plain integers."""
    plain = (DType.FLOAT32, DType.INT32, DType.INT64, DType.UINT8)
    require(dtype in plain, f"these parameters do not go with tf.{dtype}. Use tf.float32, tf.int32 or tf.int64.")
    return g.plain_bytes(shape, name) if dtype is DType.UINT8 else g.input(shape, dtype, span, name=name)


def float_input(g: Builder, shape: Shape, dtype: DType, span: Span) -> Tensor:
    require(dtype is DType.FLOAT32, f"these parameters do not go with tf.{dtype}. Use tf.float32.")
    return g.input(shape, span=span)


def _unary(name: str, op: str, span: Span) -> None:
    @family(name, input_shape=_SHAPES)
    def unary(g: Builder, input_shape: Shape) -> Tensor:
        return g.op(op, g.input(input_shape, span=span))


def _typed_unary(op: str, span: Span, input_shapes: list[Shape]) -> None:
    @family(op.lower(), input_dtype=FLOAT, input_shape=input_shapes)
    def unary(g: Builder, input_dtype: PlainType, input_shape: Shape) -> Tensor:
        x = float_input(g, input_shape, input_dtype, span)
        return g.op(op, operands.off_integers(g, x) if op == "FLOOR" else x)


_unary("abs", "ABS", (-10, 10))
_unary("relu", "RELU", (-4, 4))
_unary("relu1", "RELU_N1_TO_1", (-2, 2))
_unary("relu6", "RELU6", (-8, 10))
_typed_unary("EXP", (-5, 5), [(3,), (1, 100), (4, 2, 3)])
_typed_unary("FLOOR", (-20, 20), [(1,), (1, 2), (5, 6, 7, 8), (3, 4, 5, 6)])


def _binary(op: str) -> None:
    grid: Grid = {"activation": Each([False, True]), "dtype": FLOAT}

    @family(op.lower(), **grid, input_shape_1=[(1, 3, 4, 3), (3,)], input_shape_2=[(1, 3, 4, 3), (3,)])
    def binary(g: Builder, activation: bool, dtype: PlainType, input_shape_1: Shape, input_shape_2: Shape) -> Tensor:
        require(dtype is not DType.UINT8, "these parameters do not go with tf.uint8. Use tf.float32 or tf.int32.")
        a = plain_input(g, input_shape_1, dtype, "input1")
        if op == "DIV":
            return _divide(g, a, input_shape_2, activation)
        return layers.arithmetic(g, op, a, plain_input(g, input_shape_2, dtype, "input2"), _relu_if(activation))


def _relu_if(activation: bool) -> layers.Activation:
    return "RELU" if activation else "NONE"


def _divide(g: Builder, a: Tensor, divisor_shape: Shape, activation: bool) -> Tensor:
    shape = shapes.broadcast(a.shape, divisor_shape)
    b = g.input(divisor_shape, a.dtype, (-6, 6), name="input2", gap=1)
    if a.dtype.is_float:
        return g.op("DIV", a, b, shape=shape, fused_activation_function=_relu_if(activation))
    # tf.div rounds integers down. TFLite's FLOOR_DIV has neither int64 nor a fused activation.
    wide = a.dtype is DType.INT64
    narrow = [g.op("CAST", x, dtype=DType.INT32) if wide else x for x in (a, b)]
    quotient = g.op("FLOOR_DIV", *narrow, shape=shape)
    if activation:
        quotient = g.op("MAXIMUM", quotient, g.given(0))
    return g.op("CAST", quotient, dtype=DType.INT64) if wide else quotient


for _op in ("ADD", "SUB", "MUL", "DIV"):
    _binary(_op)


@family(
    input_dtype=FLOAT_AND_INT,
    input_shape_pair=[((1, 1, 1, 3), (1, 1, 1, 3)), ((2, 3, 4, 5), (2, 3, 4, 5)), ((5, 5), (1,)), ((10,), (2, 4, 10))],
)
def equal(g: Builder, input_dtype: PlainType, input_shape_pair: tuple[Shape, Shape]) -> Tensor:
    require(input_dtype is not DType.UINT8, "input_dtype must be tf.float32, tf.int32 or tf.int64.")
    a, b = (plain_input(g, shape, input_dtype, f"input{n}") for n, shape in enumerate(input_shape_pair, 1))
    operands.make_some_equal(g, a, b)
    return g.op("EQUAL", a, b, shape=shapes.broadcast(a.shape, b.shape), dtype=DType.BOOL)


@family(dim=[-1], dtype=FLOAT, input_shape=[(1, 3, 4, 3), (2, 3), (4, 7)])
@family(dim=[0], dtype=FLOAT, input_shape=[(2, 3)])
def softmax(g: Builder, dim: int, dtype: PlainType, input_shape: Sizes) -> Tensor:
    x = float_input(g, input_shape, dtype, (-3, 3))
    axis, swap = shapes.axis_of(dim, len(input_shape)), list(range(len(input_shape)))
    if axis == swap[-1]:
        return g.op("SOFTMAX", x, beta=1.0)
    swap[axis], swap[-1] = swap[-1], axis
    return layers.transpose(g, g.op("SOFTMAX", layers.transpose(g, x, tuple(swap)), beta=1.0), tuple(swap))


@family(dim=[3, 1, (2, 3), -2], epsilon=[None, 1e-12, 1e-3], input_shape=[(1, 3, 4, 3), (3, 15, 14, 3)])
@family(dim=[0, 1], epsilon=[None, 1e-3], input_shape=[(5, 7)])
def l2norm(g: Builder, dim: int | Axes, epsilon: float | None, input_shape: Sizes) -> Tensor:
    x = g.input(input_shape, gap=0.25)
    axes = tuple(shapes.axis_of(axis, len(input_shape)) for axis in ((dim,) if isinstance(dim, int) else dim))
    epsilon = epsilon or 1e-12
    # The fused operator has no epsilon, and none is needed while it is below every sum of squares.
    if axes == (len(input_shape) - 1,) and len(input_shape) <= 4 and epsilon < 0.25**2:
        return g.op("L2_NORMALIZATION", x, fused_activation_function="NONE")
    squares = layers.reduce(g, "SUM", layers.arithmetic(g, "MUL", x, x), axes, keep_dims=True)
    factor = g.op("RSQRT", g.op("MAXIMUM", squares, g.given(epsilon, DType.FLOAT32, name="epsilon")))
    return layers.arithmetic(g, "MUL", x, factor)


_LRN: Grid = {"depth_radius": [None, 0, 1, 3, 5], "input_shape": Each([(1, 1, 1, 1), (1, 3, 4, 3), (3, 15, 14, 3)])}


@family(**_LRN, alpha=Each([None, 2]), beta=[None, 0.25, 2], bias=[None, 0.3, -0.1])
@family(**_LRN, alpha=[-3], beta=[None, 0.25, 2], bias=[None, 0.3])
def local_response_norm(
    g: Builder,
    alpha: float | None,
    beta: float | None,
    bias: float | None,
    depth_radius: Margin | None,
    input_shape: Image,
) -> Tensor:
    alpha, beta = 1.0 if alpha is None else alpha, 0.5 if beta is None else beta
    bias, radius = 1.0 if bias is None else bias, 5 if depth_radius is None else depth_radius
    # Where the signs allow it, bias + alpha * sum(x^2) stays well above zero: no NaN, and no cancellation.
    if alpha < 0 < bias:
        reach = math.sqrt(bias / (-2 * alpha * min(2 * radius + 1, input_shape[3])))
        x = g.input(input_shape, span=(-reach, reach), gap=reach / 8)
    else:
        gap = math.sqrt(-3 * bias / alpha) if bias < 0 < alpha else 0.25
        x = g.input(input_shape, span=(-gap - 2, gap + 2), gap=gap)
    return g.op("LOCAL_RESPONSE_NORMALIZATION", x, radius=radius, bias=bias, alpha=alpha, beta=beta)


_MEAN: Grid = {"const_axis": [True], "input_dtype": FLOAT, "keepdims": [False, True]}


@family(**_MEAN, input_shape=[(3, 3, 2, 4)], axis=[0, 1, 2, (0, 1), (2, 0), (2, 1, 0), -1, -3, (1, -1), (2, 2, 0)])
@family(**_MEAN, input_shape=[(1, 8, 8, 3)], axis=[1, 3, (1, 2), (0, 3), (1, 2, 3), (0, -2), (3, -4), (-3, 2, 1)])
def mean(
    g: Builder, axis: int | Axes | None, const_axis: bool, input_dtype: PlainType, input_shape: Shape, keepdims: bool
) -> Tensor:
    # Values mostly of one sign keep a mean of many well away from zero.
    x = plain_input(g, input_shape, input_dtype, span=(-2, 6) if input_dtype.is_float else (-300, 900))
    given = tuple(range(len(input_shape))) if axis is None else axis
    shape = shapes.reduced(input_shape, (given,) if isinstance(given, int) else given, keepdims)
    return g.op("MEAN", x, g.given(given, name="axis", constant=const_axis), shape=shape, keep_dims=keepdims)


@family(
    input_dtype=FLOAT_AND_INT,
    input_shape=[(2, 3, 4, 5), (2, 3, 3), (5, 5)],
    is_arg_max=Each([True, False]),
    output_type=[DType.INT32],
)
def arg_min_max(
    g: Builder, input_dtype: PlainType, input_shape: Sizes, is_arg_max: bool, output_type: PlainType
) -> Tensor:
    require(input_dtype in FLOAT_AND_INT, "input_dtype must be tf.float32 or tf.int32.")
    require(output_type in (DType.INT32, DType.INT64), "output_type must be tf.int32 or tf.int64.")
    # TensorFlow's generator picks any axis by chance. Along one of size 1 the answer would always be 0.
    axis = g.draws.choice([axis for axis, size in enumerate(input_shape) if size > 1] or [0])
    g.named["axis"] = np.array(axis, np.int32)
    return layers.arg_extreme(g, "ARG_MAX" if is_arg_max else "ARG_MIN", input_shape, input_dtype, axis, output_type)
