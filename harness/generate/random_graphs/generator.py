"""Generates a random graph: which steps are drawn, how often, and where they are attached."""

from collections.abc import Callable
from functools import partial

from harness.generate import shapes
from harness.generate.builder import QUANTIZED, Builder
from harness.generate.random_graphs import elementwise_steps as elementwise
from harness.generate.random_graphs import layer_steps as layer
from harness.generate.random_graphs import moving_steps as moving
from harness.generate.random_graphs.partial_graph import PartialGraph, need
from harness.graph.model import DType, Tensor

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
    branches = [layer.conv(s, x, s.draws.choice(layer.CHANNELS[:5])) for _ in range(s.between(1, 2))]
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


def generate(g: Builder, dtype: DType, nodes: int) -> list[Tensor]:
    """Adds exactly this many nodes, and returns the graph's outputs."""
    s = PartialGraph(g)
    # The converter leaves a quantized model with float inputs and outputs unless it is told otherwise.
    float_ends = dtype in QUANTIZED and nodes > 3 and s.chance(0.2)
    s.most_nodes = nodes - float_ends
    while not g.feeds:
        with s.attempt():
            last = first = _start(s, dtype, float_ends)
    taps = []
    while len(g.nodes) < s.most_nodes:
        with s.attempt():
            last = _extend(s, first, last)
            # Later nodes shrink an error while 8-bit rounding grows, so a fault shows best in an output close by.
            if dtype in QUANTIZED and s.chance(0.3):
                taps.append(last)
    if float_ends:
        g.op("DEQUANTIZE", last, dtype=DType.FLOAT32)
    if s.chance(0.15):
        # A fusion must keep an inner tensor that is an output too.
        taps.append(s.draws.choice(s.computed()))
    return list(dict.fromkeys([*s.unread(), *taps]))


def _start(s: PartialGraph, dtype: DType, from_float: bool) -> Tensor:
    batch = s.draws.choice((1, 1, 1, 2))
    image = (batch, s.between(4, 12 // batch), s.between(4, 12), s.draws.choice((1, 3, *layer.CHANNELS)))
    shape = image if s.chance(0.9) else shapes.with_size(image, s.between(0, 1))
    x = s.check(s.g.input(shape, DType.FLOAT32 if from_float else dtype, s.draws.choice(((-4, 4), (-2, 3), (-1, 1)))))
    return elementwise.quantize(s, x, dtype) if from_float else x


def _extend(s: PartialGraph, first: Tensor, last: Tensor) -> Tensor:
    """Goes on from the last result, joins it to a loose end, or starts a branch."""
    ends = s.unread()
    if len(ends) > 1 and s.chance(0.5):
        y = _JOIN(s, s.draws.choice(ends))
        need(len(s.unread()) < len(ends))
    elif len(last.shape) < 4 and s.chance(0.15):
        y = moving.reshape(s, last)
    elif s.chance(0.06):
        y = _ANY(s, s.draws.choice([first, *s.computed()][-6:]))
    else:
        y = _ANY(s, last)
    need(len(s.unread()) <= _MAX_BRANCHES)
    return y
