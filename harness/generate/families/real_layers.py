"""Layers and blocks of the models that phones run, at their true sizes and with drawn weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.generate import layers
from harness.generate.builder import FLOAT_AND_QUANTIZED, QUANTIZED, Builder, require
from harness.generate.families.grids import FLOAT
from harness.generate.layers import Activation, Sampling
from harness.generate.registry import Row, listed_family
from harness.generate.shapes import Axes, Padding, Window
from harness.generate.sweep.inputs import Inputs
from harness.generate.sweep.table import TABLE
from harness.graph.model import DType, Shape, Tensor

Step = Callable[[Builder, Tensor], Tensor]


def _square(size: int | Window) -> Window:
    return (size, size) if isinstance(size, int) else size


def _conv(
    filters: int,
    window: int | Window = 1,
    stride: int = 1,
    activation: Activation = "NONE",
    padding: Padding = "SAME",
    dilation: int = 1,
) -> Step:
    sliding = (_square(window), _square(stride), padding, _square(dilation), activation)
    return lambda g, x: layers.conv(g, x, filters, *sliding, layers.usual_weights(x))


def _depthwise(
    window: int | Window, stride: int = 1, activation: Activation = "NONE", padding: Padding = "SAME", dilation: int = 1
) -> Step:
    sliding = (_square(window), _square(stride), padding, _square(dilation), activation)
    return lambda g, x: layers.depthwise_conv(g, x, 1, *sliding, layers.usual_weights(x))


def _up_conv(filters: int, window: int, stride: int) -> Step:
    return lambda g, x: layers.transpose_conv(
        g, x, filters, _square(window), _square(stride), weights=layers.usual_weights(x)
    )


def _dense(units: int, activation: Activation = "NONE") -> Step:
    return lambda g, x: layers.fully_connected(g, x, units, activation)


def _resize(op: str, size: int, sampling: Sampling) -> Step:
    return lambda g, x: layers.resize(g, op, x, (size, size), sampling)


def _pad(before: int, after: int) -> Step:
    return lambda g, x: layers.pad(g, x, ((0, 0), (before, after), (before, after), (0, 0)))


def _reshape(*shape: int) -> Step:
    return lambda g, x: layers.reshape(g, x, shape)


def _op(op: str, **settings: object) -> Step:
    """An operator of the table, with inputs that suit it."""

    def step(g: Builder, x: Tensor) -> Tensor:
        result = TABLE[op].step(op, Inputs(g, TABLE[op].domain), x, **settings)
        assert isinstance(result, Tensor)
        return result

    return step


def _chain(*steps: Step) -> Step:
    def chain(g: Builder, x: Tensor) -> Tensor:
        for step in steps:
            x = step(g, x)
        return x

    return chain


def _joined(op: str, *steps: Step) -> Step:
    """ADD or MUL of a tensor and what these steps make of it."""
    return lambda g, x: layers.arithmetic(g, op, x, _chain(*steps)(g, x))


def _added(first: Step, second: Step) -> Step:
    return lambda g, x: layers.arithmetic(g, "ADD", first(g, x), second(g, x))


def _shuffle_unit(g: Builder, x: Tensor) -> Tensor:
    """Half the channels go through a convolution, and the other half go around it."""
    kept, changed = layers.split(g, x, -1, 2)
    return _concatenated(lambda g, _: kept, _conv(changed.shape[-1]))(g, changed)


def _concatenated(*branches: Step) -> Step:
    def step(g: Builder, x: Tensor) -> Tensor:
        parts = [branch(g, x) for branch in branches]
        # The converter gives all the parts one scale. An input that is a part keeps its own.
        for part in parts:
            part.quantization = parts[0].quantization
        return layers.concatenate(g, parts, -1)

    return step


def _attention(g: Builder, x: Tensor) -> Tensor:
    """Scaled scores, their softmax, and the weighted sum of the values. `x` is the queries."""
    heads, tokens, depth = x.shape
    keys = g.input(x.shape, x.dtype, layers.around_zero(2 / math.sqrt(depth)), name="keys")
    scores = g.op("BATCH_MATMUL", x, keys, shape=(heads, tokens, tokens), span=(-10, 10), adj_x=False, adj_y=True)
    shares, values = g.op("SOFTMAX", scores, beta=1.0), g.input(x.shape, x.dtype, name="values")
    return g.op("BATCH_MATMUL", shares, values, shape=x.shape, span=(-4, 4), adj_x=False, adj_y=False)


def _class_token(g: Builder, x: Tensor) -> Tensor:
    token = g.input((1, 1, x.shape[-1]), x.dtype, name="token", constant=True, quantization=x.quantization)
    return layers.concatenate(g, [token, x], 1)


def _embedding(g: Builder, table: Tensor) -> Tensor:
    return _op("GATHER", axis=0, count=128)(g, g.freeze(table))


def _layer_normalization(g: Builder, x: Tensor) -> Tensor:
    last: Axes = (len(x.shape) - 1,)
    mean = layers.reduce(g, "MEAN", x, last, keep_dims=True)
    variance = layers.reduce(g, "MEAN", g.op("SQUARED_DIFFERENCE", x, mean), last, keep_dims=True)
    return layers.arithmetic(g, "MUL", layers.arithmetic(g, "SUB", x, mean), g.op("RSQRT", variance))


@dataclass(frozen=True)
class Layer:
    """A part of a model: the shape of its input, and what it does with it."""

    shape: Shape
    step: Step
    dtypes: Sequence[DType] = FLOAT_AND_QUANTIZED


_NO_UINT8 = (DType.FLOAT32, DType.INT8)
_GLOBAL_MEAN = _op("MEAN", axes=(1, 2))
_SWISH = _joined("MUL", _op("LOGISTIC"))

LAYERS = {
    "bert_attention": Layer((2, 128, 64), _attention, _NO_UINT8),
    "bert_embedding": Layer((30522, 128), _embedding, QUANTIZED),
    "bert_feed_forward": Layer((128, 128), _dense(512, "RELU")),
    "bert_layer_norm": Layer((1, 128, 128), _layer_normalization, FLOAT),
    "conformer_depthwise": Layer((1, 1, 100, 144), _depthwise((1, 32))),
    "convnext_depthwise": Layer((1, 14, 14, 384), _depthwise(7)),
    "deeplab_argmax": Layer((1, 129, 129, 21), _op("ARG_MAX")),
    "deeplab_atrous": Layer((1, 33, 33, 320), _depthwise(3, 1, "RELU", dilation=12)),
    "deeplab_dequantize": Layer((1, 129, 129, 21), _op("DEQUANTIZE"), QUANTIZED),
    "deeplab_softmax": Layer((1, 129, 129, 21), _op("SOFTMAX")),
    "deeplab_upsample": Layer((1, 33, 33, 21), _resize("RESIZE_BILINEAR", 129, "align_corners")),
    "densenet_layer": Layer((1, 7, 7, 512), _concatenated(_chain(), _chain(_conv(128, 1, 1, "RELU"), _conv(32, 3)))),
    "densenet_transition": Layer((1, 14, 14, 512), _op("AVERAGE_POOL_2D", window=(2, 2), stride=(2, 2))),
    "ds_cnn_stem": Layer((1, 49, 10, 1), _conv(64, (10, 4), 2, "RELU")),
    "efficientnet_depthwise": Layer((1, 14, 14, 672), _depthwise(5, 2)),
    "efficientnet_squeeze_excite": Layer(
        (1, 7, 7, 672), _joined("MUL", _GLOBAL_MEAN, _conv(28), _SWISH, _conv(672), _op("LOGISTIC"))
    ),
    "efficientnet_swish": Layer((1, 112, 112, 32), _SWISH),
    "espcn_pixel_shuffle": Layer((1, 85, 85, 9), _op("DEPTH_TO_SPACE", block=3)),
    "fsrcnn_deconvolution": Layer((1, 32, 32, 56), _up_conv(1, 9, 3)),
    "fsrcnn_prelu": Layer((1, 64, 64, 56), _op("PRELU")),
    "gcnet_context": Layer((1, 14, 14, 256), _joined("ADD", _GLOBAL_MEAN, _conv(256))),
    "image_mean": Layer((1, 224, 224, 3), _op("SUB", other=(3,))),
    "image_quantize": Layer((1, 224, 224, 3), _op("QUANTIZE", to=DType.INT8), (DType.FLOAT32, DType.UINT8)),
    "image_transpose": Layer((1, 3, 224, 224), _op("TRANSPOSE", axes=(0, 2, 3, 1))),
    "inception_v1_block": Layer(
        (1, 14, 14, 480),
        _concatenated(
            _conv(192, 1, 1, "RELU"),
            _chain(_conv(96, 1, 1, "RELU"), _conv(208, 3, 1, "RELU")),
            _chain(_conv(16, 1, 1, "RELU"), _conv(48, 5, 1, "RELU")),
            _chain(_op("MAX_POOL_2D", window=(3, 3)), _conv(64, 1, 1, "RELU")),
        ),
    ),
    "inception_v3_1x7": Layer((1, 17, 17, 128), _conv(128, (1, 7), 1, "RELU")),
    "inception_v3_7x1": Layer((1, 17, 17, 128), _conv(192, (7, 1), 1, "RELU")),
    "inception_v3_pool": Layer((1, 8, 8, 2048), _op("AVERAGE_POOL_2D", window=(8, 8), padding="VALID")),
    "micro_speech_depthwise": Layer((1, 49, 40, 1), _op("DEPTHWISE_CONV_2D", filters=8, window=(10, 8), stride=(2, 2))),
    "mobilenet_v1_classifier": Layer((1, 1, 1, 1024), _conv(1001)),
    "mobilenet_v1_depthwise": Layer((1, 56, 56, 128), _depthwise(3, 2, "RELU6")),
    "mobilenet_v1_pointwise": Layer((1, 14, 14, 512), _conv(512, 1, 1, "RELU6")),
    "mobilenet_v1_stem": Layer((1, 224, 224, 3), _conv(32, 3, 2, "RELU6")),
    "mobilenet_v2_block": Layer(
        (1, 7, 7, 160), _joined("ADD", _conv(960, 1, 1, "RELU6"), _depthwise(3, 1, "RELU6"), _conv(160))
    ),
    "mobilenet_v2_mean": Layer((1, 7, 7, 1280), _GLOBAL_MEAN),
    "mobilenet_v2_pad": Layer((1, 112, 112, 96), _op("PAD")),
    "mobilenet_v2_reduction": Layer((1, 14, 14, 576), _chain(_pad(0, 1), _depthwise(3, 2, "RELU6", "VALID"))),
    "mobilenet_v3_depthwise": Layer((1, 7, 7, 576), _chain(_depthwise(5), _op("HARD_SWISH"))),
    "mobilenet_v3_hard_swish": Layer((1, 112, 112, 16), _op("HARD_SWISH")),
    "pix2pix_tanh": Layer((1, 256, 256, 3), _op("TANH")),
    "resnet_add": Layer((1, 56, 56, 256), _op("ADD")),
    "resnet_block": Layer((1, 14, 14, 256), _joined("ADD", _conv(256, 3))),
    "resnet_classifier": Layer((1, 2048), _dense(1000)),
    "resnet_pool": Layer((1, 112, 112, 64), _op("MAX_POOL_2D", window=(3, 3), stride=(2, 2))),
    "resnet_projection": Layer((1, 14, 14, 128), _added(_conv(256, 3, 2), _conv(256, 1, 2))),
    "resnet_stem": Layer((1, 224, 224, 3), _conv(64, 7, 2, "RELU")),
    "shufflenet_unit": Layer((1, 14, 14, 232), _shuffle_unit),
    "ssd_class_head": Layer((1, 5, 5, 512), _chain(_conv(546), _reshape(1, 150, 91))),
    "ssd_scores": Layer((1, 1917, 91), _op("LOGISTIC")),
    "style_mirror_pad": Layer((1, 256, 256, 3), _op("MIRROR_PAD", margin=4)),
    "unet_skip": Layer((1, 56, 56, 32), _op("CONCATENATION")),
    "unet_up_conv": Layer((1, 16, 16, 256), _up_conv(128, 2, 2)),
    "vit_attention": Layer((3, 197, 64), _attention, _NO_UINT8),
    "vit_class_token": Layer((1, 196, 192), _class_token),
    "vit_mlp": Layer((197, 192), _dense(768)),
    "vit_patches": Layer((1, 224, 224, 3), _conv(192, 16, 16, padding="VALID")),
    "wav2vec_stem": Layer((1, 1, 4000, 1), _op("CONV_2D", filters=512, window=(1, 10), stride=(1, 5), padding="VALID")),
    "yolo_downsample": Layer((1, 26, 26, 64), _chain(_pad(1, 0), _conv(128, 3, 2, padding="VALID"))),
    "yolo_focus": Layer((1, 320, 320, 3), _op("STRIDED_SLICE", axis=1, step=2)),
    "yolo_head": Layer((1, 13, 13, 512), _conv(255)),
    "yolo_leaky_relu": Layer((1, 104, 104, 64), _op("LEAKY_RELU")),
    "yolo_pool": Layer((1, 13, 13, 512), _op("MAX_POOL_2D", window=(13, 13))),
    "yolo_reshape": Layer((1, 40, 40, 255), _reshape(1, 4800, 85)),
    "yolo_tiny_conv": Layer((1, 13, 13, 512), _conv(1024, 3)),
    "yolo_upsample": Layer((1, 13, 13, 128), _resize("RESIZE_NEAREST_NEIGHBOR", 26, "half_pixel_centers")),
}


# In float32 these would add 110 MB to what the suite pushes. Their labels still build.
_LISTED_IN_8_BITS = """
    deeplab_argmax deeplab_softmax efficientnet_swish fsrcnn_prelu inception_v1_block mobilenet_v1_classifier
    mobilenet_v1_depthwise mobilenet_v2_pad pix2pix_tanh resnet_add resnet_block resnet_classifier resnet_pool
    style_mirror_pad vit_attention yolo_focus yolo_leaky_relu yolo_reshape yolo_tiny_conv
""".split()


def _rows() -> Iterator[Row]:
    for name, layer in LAYERS.items():
        for dtype in layer.dtypes:
            if dtype in QUANTIZED or name not in _LISTED_IN_8_BITS:
                yield {"name": name, "dtype": dtype}


@listed_family("real_layer", _rows)
def real_layer(g: Builder, name: str, dtype: DType) -> Tensor:
    require(name in LAYERS, f"there is no such layer. Use one of {', '.join(LAYERS)}.")
    layer = LAYERS[name]
    require(
        dtype in layer.dtypes, f"this layer is built in {' and '.join(f'tf.{each}' for each in layer.dtypes)} only."
    )
    g.narrow_draws = True
    return layer.step(g, g.input(layer.shape, dtype))
