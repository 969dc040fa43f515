"""Builds the small models that lie near a bug's boundary."""

from functools import partial

from harness.generate import layers
from harness.generate.builder import QUANTIZED, Builder
from harness.generate.sweep.graphs import operator_graph
from harness.generate.sweep.table import small_shape
from harness.graph.model import DType


def build(
    label, op, dtype="float32", shape=(1, 14, 14, 4), span=None, before=None, after=None, also_output=False, **own
):
    """One operator with its `own` parameters, and perhaps one operator before it and one after."""
    g, dtype = Builder(label), DType(dtype)
    if before == "QUANTIZE":
        x = g.op("QUANTIZE", g.input(shape), dtype=dtype, span=(-4, 4))
    else:
        x = _apply(g, before, g.input(shape, dtype, span))
    result = _apply(g, op, x, **own)
    last = _apply(g, after, result)
    return g.case([last, result] if also_output else [last])


def build_swept(label, op, dtype="float32", shape=None, **parameters):
    """With the parameters of a `form` label."""
    g = Builder(label)
    return g.case(operator_graph(g, op, DType(dtype), shape or small_shape(op), **parameters))


def _apply(g, op, x, **own):
    return _OPERATORS.get(op, _unary)(g, op, x, **own) if op else x


def _unary(g, op, x):
    return g.op(op, x, **({"beta": 1.0} if op == "SOFTMAX" else {}))


def _binary(g, op, x, other=None, constant=False, repeated=False, activation="NONE"):
    y = x if repeated else g.input(other or x.shape, x.dtype, g.spans[x], constant=constant)
    if x.dtype in QUANTIZED and op != "PRELU":
        return layers.arithmetic(g, op, x, y, activation)
    return g.op(op, x, y)


def _power(g, op, x, exponent):
    return g.op(op, x, g.given([exponent], DType.FLOAT32))


def _convolution(g, op, x, kernel=3, stride=1, dilation=1, units=4, multiplier=1, **options):
    layer, count = (layers.conv, units) if op == "CONV_2D" else (layers.depthwise_conv, multiplier)
    return layer(g, x, count, (kernel, kernel), (stride, stride), dilation=(dilation, dilation), **options)


def _transposed_convolution(g, op, x, units=2, weights="constant", bias=False):
    batch, height, width, channels = x.shape
    shape = (batch, 2 * height, 2 * width, units)
    filters, offsets = layers.weights_and_bias(g, x, (units, 3, 3, channels), 0, weights, 4)
    inputs = [g.given(shape), filters, x, *([offsets] if bias else [])]
    return g.op(op, *inputs, like=x, shape=shape, span=(-5, 5), **layers.window_options((2, 2), "SAME"))


def _dense(g, op, x, units=4, flatten=False):
    width = x.size if flatten else x.shape[-1]
    parameters = layers.weights_and_bias(g, x, (units, width), 0, "constant", 4)
    return g.op(op, x, *parameters, shape=(x.size // width, units), span=(-5, 5))


def _matmul(g, op, x, units=4, adj_x=False, adj_y=False):
    *batch, rows, depth = x.shape
    y = g.input((*batch, units, depth) if adj_y else (*batch, depth, units), x.dtype)
    return g.op(op, x, y, shape=(*batch, rows, units), adj_x=adj_x, adj_y=adj_y)


def _pool(g, op, x, kernel, padding="VALID"):
    return layers.pool(g, op, x, (kernel, kernel), (1, 1), padding)


def _reduce(g, op, x, axes=(-1,)):
    return layers.reduce(g, op, x, axes, keep_dims=True)


def _concatenate(g, op, x, count=2, axis=-1, repeated=False, constant=False):
    other = partial(g.input, x.shape, x.dtype, constant=constant, quantization=x.quantization)
    others = [x if repeated else other() for _ in range(count - 1)]
    return layers.concatenate(g, [x, *others], axis)


def _resize(g, op, x, to=(20, 20), align_corners=False):
    return g.op(op, x, g.given(to), shape=(x.shape[0], *to, x.shape[3]), align_corners=align_corners)


def _pad(g, op, x, axis):
    rank = len(x.shape)
    return layers.pad(g, x, tuple((0, 2 if each == axis % rank else 0) for each in range(rank)))


def _slice(g, op, x, begin):
    rows, columns = x.shape
    bounds = [g.given(each) for each in ((0, begin), (rows, columns), (1, 1))]
    return g.op(op, x, *bounds, shape=(rows, columns - begin % columns))


_OPERATORS = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "DIV", "PRELU"), _binary),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), _convolution),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), _pool),
    **dict.fromkeys(("MEAN", "SUM"), _reduce),
    "BATCH_MATMUL": _matmul,
    "CONCATENATION": _concatenate,
    "FULLY_CONNECTED": _dense,
    "PAD": _pad,
    "POW": _power,
    "RESHAPE": lambda g, op, x: layers.reshape(g, x, (x.size,)),
    "RESIZE_BILINEAR": _resize,
    "STRIDED_SLICE": _slice,
    "TRANSPOSE_CONV": _transposed_convolution,
}
