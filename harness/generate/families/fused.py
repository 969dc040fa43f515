"""Operations that drivers commonly fuse, and that may be right alone and wrong together."""

from collections.abc import Callable, Sequence
from typing import Literal

from harness.generate import layers
from harness.generate.builder import FLOAT_AND_QUANTIZED, QUANTIZED, Builder, require
from harness.generate.families.grids import BOTH
from harness.generate.registry import Each, Grid, family
from harness.generate.shapes import Image
from harness.graph.model import DType, Tensor

Step = Callable[[Builder, Tensor], Tensor]


def _per_channel(g: Builder, x: Tensor, reach: float) -> Tensor:
    return g.input(x.shape[-1:], x.dtype, layers.around_zero(reach), name="channels", constant=True, gap=reach / 4)


def _squash(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, span=(-1, 1) if op == "TANH" else (0, 1))


_STEPS: dict[str, Step] = {
    "conv": lambda g, x: layers.conv(g, x, 6, (3, 3), weights=layers.usual_weights(x)),
    "strided_conv": lambda g, x: layers.conv(g, x, 6, (3, 3), (2, 2), "VALID", weights=layers.usual_weights(x)),
    "pointwise": lambda g, x: layers.conv(g, x, 9, (1, 1), weights=layers.usual_weights(x)),
    "depthwise": lambda g, x: layers.depthwise_conv(g, x, 1, (3, 3), weights=layers.usual_weights(x)),
    "fully_connected": lambda g, x: layers.fully_connected(g, x, 10),
    "add": lambda g, x: layers.arithmetic(g, "ADD", x, _per_channel(g, x, 2)),
    "mul": lambda g, x: layers.arithmetic(g, "MUL", x, _per_channel(g, x, 1.5)),
    "residual": lambda g, x: layers.arithmetic(g, "ADD", x, g.input(x.shape, x.dtype)),
    "relu": lambda g, x: g.op("RELU", x),
    "relu6": lambda g, x: g.op("RELU6", x),
    "prelu": lambda g, x: g.op("PRELU", x, _per_channel(g, x, 0.8), span=(-4, 5)),
    "tanh": lambda g, x: _squash(g, "TANH", x),
    "logistic": lambda g, x: _squash(g, "LOGISTIC", x),
    "swish": lambda g, x: layers.arithmetic(g, "MUL", x, _squash(g, "LOGISTIC", x)),
    "hard_swish": lambda g, x: g.op("HARD_SWISH", x),
    "softmax": lambda g, x: g.op("SOFTMAX", x, span=(0, 1), beta=1.0),
    "max_pool": lambda g, x: layers.pool(g, "MAX_POOL_2D", x, (2, 2), (2, 2), "SAME"),
    "average_pool": lambda g, x: layers.pool(g, "AVERAGE_POOL_2D", x, (2, 2), (2, 2), "SAME"),
    "mean": lambda g, x: layers.reduce(g, "MEAN", x, (1, 2), keep_dims=True),
    "pad": lambda g, x: layers.pad(g, x, ((0, 0), (0, 1), (2, 1), (0, 0))),
    "transpose": lambda g, x: layers.transpose(g, x, (0, 2, 1, 3)),
    "flatten": lambda g, x: layers.reshape(g, x, (x.shape[0], x.size // x.shape[0])),
    "concatenate": lambda g, x: layers.concatenate(
        g, [x, g.input(x.shape, x.dtype, g.spans[x], quantization=x.quantization)], 3
    ),
}

_ACTIVATIONS = ["relu", "relu6", "prelu", "tanh", "logistic", "swish", "hard_swish"]
_IMAGES: Grid = {"dtype": FLOAT_AND_QUANTIZED, "shape": [(1, 7, 9, 5), (2, 6, 5, 16)]}
_ONE_IMAGE: Grid = {**_IMAGES, "shape": _IMAGES["shape"][:1]}


@family(**_IMAGES, first=Each(["conv", "depthwise", "fully_connected"]), then=[*_ACTIVATIONS, "add", "mul", "residual"])
@family(**_IMAGES, first=["conv", "depthwise"], then=["max_pool", "average_pool", "pointwise", "concatenate", "mean"])
@family(**_IMAGES, first=["pad", "transpose", "mul"], then=["strided_conv", "depthwise", "max_pool", "average_pool"])
@family(**_IMAGES, first=["add", "mul", "residual"], then=["relu", "add", "tanh"])
@family(**_IMAGES, first=["flatten", "mean"], then=["fully_connected"])
@family(**_IMAGES, first=["fully_connected", "pointwise"], then=["softmax"])
@family(**_ONE_IMAGE, first=["conv", "depthwise"], then=Each(["relu", "add", "max_pool"]), tap=[True], shuffled=BOTH)
def fused(g: Builder, dtype: DType, shape: Image, first: str, then: str, tap: bool = False) -> Sequence[Tensor]:
    """Two steps. `tap` makes an output of what lies between them too, which a fusion must then keep."""
    require(first in _STEPS and then in _STEPS, f"first and then are each one of {', '.join(_STEPS)}.")
    between = _STEPS[first](g, g.input(shape, dtype))
    result = _STEPS[then](g, between)
    return [result, between] if tap else [result]


@family(dtype=QUANTIZED, shape=_IMAGES["shape"], step=["conv", "depthwise", "fully_connected", "add", "max_pool"])
def float_boundary(
    g: Builder, dtype: DType, shape: Image, step: Literal["conv", "depthwise", "fully_connected", "add", "max_pool"]
) -> Tensor:
    """A quantized step between QUANTIZE and DEQUANTIZE, as the converter leaves a model with float inputs."""
    x = g.op("QUANTIZE", g.input(shape), dtype=dtype, span=(-4, 4))
    return g.op("DEQUANTIZE", _STEPS[step](g, x), dtype=DType.FLOAT32)
