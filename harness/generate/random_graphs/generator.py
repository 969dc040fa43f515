"""Generates a random graph: which steps are drawn, how often, and where they are attached."""

import math
from collections.abc import Callable
from functools import partial

from harness.generate import shapes
from harness.generate.builder import QUANTIZED, Builder
from harness.generate.random_graphs import elementwise_steps as elementwise
from harness.generate.random_graphs import layer_steps as layer
from harness.generate.random_graphs import moving_steps as moving
from harness.generate.random_graphs.one_operator import generate_around_operator
from harness.generate.random_graphs.partial_graph import CHANNELS, PartialGraph, Sizes, StepRejected, need
from harness.graph.model import DType, Shape, Tensor

Step = Callable[[PartialGraph, Tensor], Tensor]

_MAX_BRANCHES = 3


def _one_of(*weighted: tuple[int, Step]) -> Step:
    steps = [step for weight, step in weighted for _ in range(weight)]
    return lambda s, x: s.draws.choice(steps)(s, x)


def _any_op(step: Callable[[str, PartialGraph, Tensor], Tensor], **weights: int) -> Step:
    return _one_of(*((weight, partial(step, op)) for op, weight in weights.items()))


def _chain(*steps: Step) -> Step:
    def chain(s: PartialGraph, x: Tensor) -> Tensor:
        for step in steps:
            x = step(s, x)
        return x

    return chain


def _maybe(step: Step) -> Step:
    return _one_of((1, step), (1, _chain()))


def _swish(s: PartialGraph, x: Tensor) -> Tensor:
    return elementwise.binary("MUL", s, x, elementwise.function("LOGISTIC", s, x))


_CONV = _one_of((3, layer.conv), (2, layer.depthwise_conv))
_POOL = _any_op(layer.pool, MAX_POOL_2D=4, AVERAGE_POOL_2D=4, L2_POOL_2D=1)
_ACTIVATION = _one_of(
    (14, _any_op(elementwise.function, RELU=3, RELU6=2, RELU_N1_TO_1=2, TANH=3, LOGISTIC=2, HARD_SWISH=2, ELU=1)),
    (2, elementwise.prelu),
    (1, elementwise.leaky_relu),
    (1, _swish),
)
_AFFINE = _any_op(elementwise.with_constant, ADD=4, MUL=4, SUB=2, DIV=1, MAXIMUM=1, MINIMUM=1)
_JOIN = _one_of(
    (8, _any_op(elementwise.join, ADD=5, MUL=3, SUB=2, MAXIMUM=1, MINIMUM=1, SQUARED_DIFFERENCE=1)),
    (4, moving.concatenate),
    (1, moving.pack),
)
_FUNCTION = _any_op(elementwise.function, ABS=1, NEG=1, EXP=1, SIN=1, COS=1)
_OF_POSITIVE = _one_of(
    (3, _any_op(elementwise.function, LOG=1, SQRT=1, RSQRT=1)), (1, partial(elementwise.with_constant, "POW"))
)
_REDUCTION = _any_op(layer.reduce, MEAN=4, SUM=2, REDUCE_MAX=1, REDUCE_MIN=1)
_NORMALIZATION = _one_of(
    (3, layer.softmax), (1, layer.log_softmax), (2, layer.l2_normalization), (1, layer.local_response_normalization)
)
_PAD = _any_op(moving.pad, PAD=4, PADV2=1, MIRROR_PAD=1)
_RESIZE = _any_op(moving.resize, RESIZE_BILINEAR=1, RESIZE_NEAREST_NEIGHBOR=1)
_MOVE = _one_of(
    (1, moving.reshape),
    (1, moving.transpose),
    (2, _PAD),
    (2, _any_op(moving.cut, SLICE=1, STRIDED_SLICE=1)),
    (3, _RESIZE),
    (2, partial(moving.space_to, "SPACE_TO_DEPTH")),
    (2, partial(moving.to_space, "DEPTH_TO_SPACE")),
    (2, moving.split),
    (2, moving.unpack),
    (2, moving.expand_dims),
    (1, moving.squeeze),
    (1, moving.gather),
    (1, moving.reverse),
    (1, moving.tile),
    (1, elementwise.requantize),
)


def _same_shape(s: PartialGraph, x: Tensor) -> Tensor:
    if len(x.shape) < 4:
        return layer.fully_connected(s, x, x.shape[-1])
    return layer.conv(s, x, x.shape[3]) if s.chance(0.6) else layer.depthwise_conv(s, x, keep_shape=True)


def _residual(s: PartialGraph, x: Tensor) -> Tensor:
    branch = _chain(_maybe(_chain(_same_shape, _ACTIVATION)), _same_shape)(s, x)
    return elementwise.binary("ADD", s, *s.draws.shuffled([x, branch]))


def _inception(s: PartialGraph, x: Tensor) -> Tensor:
    branches = [layer.conv(s, x, s.draws.choice(CHANNELS[:5])) for _ in range(s.between(1, 2))]
    branches.append(layer.pool(s.draws.choice(("MAX_POOL_2D", "AVERAGE_POOL_2D")), s, x, keep_shape=True))
    return moving.concatenate_all(s, branches, 3)


def _squeeze_and_excite(s: PartialGraph, x: Tensor) -> Tensor:
    need(len(x.shape) == 4)
    gate = elementwise.function("LOGISTIC", s, layer.fully_connected(s, layer.reduce("MEAN", s, x, (1, 2)), x.shape[3]))
    return elementwise.binary("MUL", s, x, gate)


def _layer_normalization(s: PartialGraph, x: Tensor) -> Tensor:
    need(x.dtype.is_float)
    channels = (len(x.shape) - 1,)
    mean = layer.reduce("MEAN", s, x, channels)
    variance = layer.reduce("MEAN", s, elementwise.binary("SQUARED_DIFFERENCE", s, x, mean), channels)
    factor = elementwise.function("RSQRT", s, elementwise.made_positive(s, variance))
    return elementwise.binary("MUL", s, elementwise.binary("SUB", s, x, mean), factor)


_SINGLE = _one_of(
    (3, _CONV),
    (1, layer.fully_connected),
    (1, _one_of((1, layer.transpose_conv), (1, layer.batch_matmul))),
    (3, _POOL),
    (4, _ACTIVATION),
    (2, _AFFINE),
    (3, _JOIN),
    (2, _FUNCTION),
    (1, _chain(_maybe(elementwise.made_positive), _OF_POSITIVE)),
    (1, _REDUCTION),
    (2, _NORMALIZATION),
    (8, _MOVE),
)
_FUSIBLE = _one_of(
    (7, _chain(_CONV, _ACTIVATION)),
    (3, _chain(_CONV, _AFFINE, _maybe(_ACTIVATION))),
    (2, _chain(_CONV, _maybe(_ACTIVATION), _POOL)),
    (2, _chain(layer.depthwise_conv, layer.conv)),
    (4, _chain(_PAD, _one_of((3, _CONV), (1, _POOL)))),
    (1, _chain(moving.transpose, _maybe(_one_of((1, _ACTIVATION), (1, _AFFINE), (1, _CONV))), moving.transpose)),
    (2, _chain(layer.fully_connected, _one_of((3, _ACTIVATION), (3, _AFFINE), (1, layer.softmax)))),
    (1, _chain(_one_of((1, moving.flatten), (1, _REDUCTION)), layer.fully_connected)),
    (1, _chain(_AFFINE, _AFFINE)),
    (1, _chain(_JOIN, _ACTIVATION)),
    (1, _chain(_RESIZE, _CONV)),
    (1, _chain(partial(moving.space_to, "SPACE_TO_BATCH_ND"), _CONV, partial(moving.to_space, "BATCH_TO_SPACE_ND"))),
    (2, _chain(_residual, _maybe(_ACTIVATION))),
    (1, _inception),
    (1, _one_of((2, _squeeze_and_excite), (1, _layer_normalization))),
)
_ANY = _one_of((3, _SINGLE), (2, _FUSIBLE))


def _same_operand(s: PartialGraph, x: Tensor) -> Tensor:
    if s.chance(0.4):
        return moving.concatenate_all(s, [x] * s.between(2, 3), s.between(0, len(x.shape) - 1))
    return elementwise.binary(s.draws.choice(("ADD", "MUL", "MUL")), s, x, x)


def _twice(s: PartialGraph, x: Tensor) -> Tensor:
    """Draws the second step until it is the same operator as the first."""
    y, count = _SINGLE(s, x), len(s.g.nodes)
    for _ in range(30):
        with s.attempt():
            result = _SINGLE(s, y)
            need(s.g.nodes[count].op == s.g.nodes[count - 1].op)
            return result
    raise StepRejected


def _many_readers(s: PartialGraph, x: Tensor) -> Tensor:
    count = s.between(3, min(s.most_nodes - len(s.g.nodes) - 1, 9))
    return moving.concatenate_all(s, [_AFFINE(s, x) for _ in range(count)], len(x.shape) - 1)


_FORMS = _one_of((3, _same_operand), (1, _twice), (2, _many_readers), (2, _chain(elementwise.requantize, _ANY)))
_STEPS = {1: _ANY, 2: _one_of((7, _ANY), (1, _FORMS))}
_TAP_CHANCE = {1: 0.15, 2: 0.4}


def _large_sizes(s: PartialGraph) -> Sizes:
    usual, rate = Sizes(), s.between(2, 6)
    return Sizes(
        most_elements=20_000,
        most_terms=2500,
        filters=(*CHANNELS, 33, 67, 131, 259),
        windows=(*usual.windows, (4, 4), (7, 7), (7, 7), (1, 7), (7, 1), (9, 9)),
        strides=(*usual.strides, (3, 3), (4, 4)),
        dilation=(rate, rate),
    )


def generate(g: Builder, dtype: DType, nodes: int, version: int) -> list[Tensor]:
    """Adds exactly this many nodes, and returns the graph's outputs."""
    s = PartialGraph(g)
    if version > 1 and (nodes == 1 or (nodes <= 4 and s.chance(0.5))):
        return generate_around_operator(s, dtype, nodes)
    large = version > 1 and nodes <= 12 and s.chance(0.25)
    if large:
        s.sizes = _large_sizes(s)
    # The converter leaves a quantized model with float inputs and outputs unless it is told otherwise.
    float_ends = dtype in QUANTIZED and nodes > 3 and s.chance(0.2)
    s.most_nodes = nodes - float_ends
    while not g.feeds:
        with s.attempt():
            last = first = _start(s, dtype, float_ends, large)
    taps = []
    while len(g.nodes) < s.most_nodes:
        with s.attempt():
            last = _extend(s, first, last, _STEPS[version])
            # Later nodes shrink an error while 8-bit rounding grows, so a fault shows best in an output close by.
            if dtype in QUANTIZED and s.chance(0.3):
                taps.append(last)
    if float_ends:
        g.op("DEQUANTIZE", last, dtype=DType.FLOAT32)
    if s.chance(_TAP_CHANCE[version]):
        # A fusion must keep an inner tensor that is an output too.
        taps.append(s.draws.choice(s.computed()))
    return list(dict.fromkeys([*s.unread(), *taps]))


def _start(s: PartialGraph, dtype: DType, from_float: bool, large: bool) -> Tensor:
    batch = s.draws.choice((1, 1, 1, 2))
    image: Shape = (batch, s.between(4, 12 // batch), s.between(4, 12), s.draws.choice((1, 3, *CHANNELS)))
    if large:
        axis, sizes = s.between(1, 3), (s.between(7, 14), s.between(7, 14), s.between(2, 4))
        image = shapes.with_size((1, *sizes), axis, s.draws.choice((16, 32, 64, 128, 256)) + s.between(1, 3))
        need(math.prod(image) <= s.sizes.most_elements)
    shape = image if s.chance(0.9) else shapes.with_size(image, s.between(0, 1))
    x = s.check(s.g.input(shape, DType.FLOAT32 if from_float else dtype, s.draws.choice(((-4, 4), (-2, 3), (-1, 1)))))
    return elementwise.quantize(s, x, dtype) if from_float else x


def _extend(s: PartialGraph, first: Tensor, last: Tensor, step: Step) -> Tensor:
    """Goes on from the last result, joins it to a loose end, or starts a branch."""
    ends = s.unread()
    if len(ends) > 1 and s.chance(0.5):
        y = _JOIN(s, s.draws.choice(ends))
        need(len(s.unread()) < len(ends))
    elif len(last.shape) < 4 and s.chance(0.15):
        y = moving.reshape(s, last)
    elif s.chance(0.06):
        y = step(s, s.draws.choice([first, *s.computed()][-6:]))
    else:
        y = step(s, last)
    need(len(s.unread()) <= _MAX_BRANCHES)
    return y
