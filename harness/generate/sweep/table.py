"""The table of operators that can be built at any size, on any values and after any other operator."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.generate.builder import FLOAT_AND_QUANTIZED, QUANTIZED
from harness.generate.families.grids import FLOAT, FLOAT_AND_INT, NUMBERS
from harness.generate.sweep import elementwise_steps as elementwise
from harness.generate.sweep import layer_steps as layer
from harness.generate.sweep import moving_steps as moving
from harness.generate.sweep.inputs import Domain
from harness.graph.model import DType, Shape, Tensor

ANY_RANK = (1, 2, 3, 4)
_ANY = Domain()


@dataclass(frozen=True)
class Entry:
    """How to build one operator, and on which inputs."""

    step: Callable[..., Tensor | list[Tensor]]
    """Takes the operator's name, an `Inputs` and the first operand. Its further parameters are the settings."""
    dtypes: Sequence[DType] = FLOAT_AND_QUANTIZED
    """The types that the delegate maps and computes correctly."""
    domain: Domain = _ANY
    least: Shape = (1, 1, 1, 1)
    """The smallest shape that is worth testing. The operator takes any multiple of each of its sizes."""
    ranks: Sequence[int] = ANY_RANK

    @cached_property
    def settings(self) -> list[str]:
        return list(inspect.signature(self.step).parameters)[3:]


_BOOL = (DType.BOOL,)
_IMAGE, _MATRIX_UP, _UP_TO_3 = (4,), (2, 3, 4), (1, 2, 3)
_ROWS = (1, 1, 1, 2)

# fp16 ends at 65,504, and its normal numbers start at 2**-14. Results, sums and squares must stay between them.
_HALF = Domain(largest=30_000, largest_integer=2**29)
_SUMS = Domain(largest=4000)
_SQUARES = Domain(largest=60, smallest=2**-7, largest_integer=23_000)
_STEPS = Domain(smallest=2**-14)
_POSITIVE = Domain((1.2, 7.5), smallest=2**-14)
_CURVE = Domain(quantized=(0.5, 120))
_CLAMP = Domain((-7.5, 7.5), quantized=(1e-4, 30))
_GATES = Domain((-2, 2), largest=120)

TABLE: dict[str, Entry] = {
    "ABS": Entry(elementwise.function, FLOAT),
    "ADD": Entry(elementwise.add, NUMBERS, _HALF),
    "ARG_MAX": Entry(layer.search, NUMBERS, _STEPS, _ROWS, _MATRIX_UP),
    "ARG_MIN": Entry(layer.search, NUMBERS, _STEPS, _ROWS, _MATRIX_UP),
    "AVERAGE_POOL_2D": Entry(layer.pool, domain=_SUMS, least=(1, 1, 2, 1), ranks=_IMAGE),
    "BATCH_MATMUL": Entry(layer.batch_matmul, (DType.FLOAT32, DType.INT8), _SUMS, (1, 1, 2), _MATRIX_UP),
    "BATCH_TO_SPACE_ND": Entry(moving.space_and_batch, least=(4, 1, 1, 1), ranks=_IMAGE),
    "BIDIRECTIONAL_SEQUENCE_LSTM": Entry(layer.cell, FLOAT, _GATES, (1, 2, 2), (3,)),
    "CAST": Entry(elementwise.cast, FLOAT_AND_INT, Domain(largest_integer=60_000)),
    "CONCATENATION": Entry(moving.concatenate),
    "CONV_2D": Entry(layer.conv, domain=_SUMS, least=_ROWS, ranks=_IMAGE),
    "COS": Entry(elementwise.function, FLOAT),
    "DEPTHWISE_CONV_2D": Entry(layer.conv, domain=_SUMS, least=_ROWS, ranks=_IMAGE),
    "DEPTH_TO_SPACE": Entry(moving.space_and_depth, least=(1, 1, 1, 4), ranks=_IMAGE),
    "DEQUANTIZE": Entry(elementwise.dequantize, QUANTIZED, Domain(quantized=(0.02, 30_000))),
    "DIV": Entry(elementwise.divide, FLOAT, Domain(largest=30_000, smallest=2**-12)),
    "ELU": Entry(elementwise.function, FLOAT),
    "EMBEDDING_LOOKUP": Entry(moving.gather, FLOAT, least=(2, 1), ranks=_MATRIX_UP),
    "EQUAL": Entry(elementwise.compare, (*NUMBERS, DType.BOOL), _STEPS),
    "EXP": Entry(elementwise.function, FLOAT, Domain((-3, 2), largest=44_000, highest=11)),
    "EXPAND_DIMS": Entry(moving.expand_dims, NUMBERS, least=(1, 1, 1), ranks=_UP_TO_3),
    "FLOOR": Entry(elementwise.floor, FLOAT, _STEPS),
    "FULLY_CONNECTED": Entry(layer.fully_connected, domain=_SUMS, least=(1, 2), ranks=_MATRIX_UP),
    "GATHER": Entry(moving.gather, NUMBERS, least=_ROWS),
    "GREATER": Entry(elementwise.compare, NUMBERS, _STEPS),
    "GREATER_EQUAL": Entry(elementwise.compare, NUMBERS, _STEPS),
    "HARD_SWISH": Entry(elementwise.hard_swish, domain=Domain(largest=10_000, quantized=(0.5, 120))),
    "L2_NORMALIZATION": Entry(layer.l2_normalization, domain=_SQUARES, least=_ROWS),
    "L2_POOL_2D": Entry(layer.pool, FLOAT, _SQUARES, (1, 1, 2, 1), _IMAGE),
    "LEAKY_RELU": Entry(elementwise.leaky_relu),
    "LESS": Entry(elementwise.compare, NUMBERS, _STEPS),
    "LESS_EQUAL": Entry(elementwise.compare, NUMBERS, _STEPS),
    "LOCAL_RESPONSE_NORMALIZATION": Entry(layer.local_response_normalization, FLOAT, _SQUARES, _ROWS, _IMAGE),
    "LOG": Entry(elementwise.function, FLOAT, _POSITIVE),
    "LOGICAL_AND": Entry(elementwise.choose, _BOOL),
    "LOGICAL_NOT": Entry(elementwise.function, _BOOL),
    "LOGICAL_OR": Entry(elementwise.choose, _BOOL),
    "LOGISTIC": Entry(elementwise.function, domain=_CURVE),
    "LOG_SOFTMAX": Entry(layer.softmax, FLOAT, _HALF, _ROWS),
    "LSTM": Entry(layer.cell, FLOAT, _GATES, (1, 2), (2,)),
    "MAXIMUM": Entry(elementwise.choose, NUMBERS),
    "MAX_POOL_2D": Entry(layer.pool, least=(1, 1, 2, 1), ranks=_IMAGE),
    "MEAN": Entry(layer.reduce, domain=_SUMS, least=_ROWS),
    "MINIMUM": Entry(elementwise.choose, NUMBERS),
    "MIRROR_PAD": Entry(moving.pad, NUMBERS),
    "MUL": Entry(elementwise.multiply, NUMBERS, Domain(largest=30_000, largest_integer=2**25)),
    "NEG": Entry(elementwise.function, FLOAT_AND_INT),
    "NOT_EQUAL": Entry(elementwise.compare, (*NUMBERS, DType.BOOL), _STEPS),
    "PACK": Entry(moving.pack, NUMBERS, least=(1, 1, 1), ranks=_UP_TO_3),
    "PAD": Entry(moving.pad),
    "PADV2": Entry(moving.pad),
    "POW": Entry(elementwise.power, FLOAT, Domain((0.6, 3), largest=16_000, smallest=2**-14)),
    "PRELU": Entry(elementwise.prelu),
    "QUANTIZE": Entry(elementwise.quantize, domain=Domain(smallest=2**-14, quantized=(0.02, 30_000))),
    "REDUCE_ANY": Entry(layer.reduce, _BOOL, least=_ROWS),
    "REDUCE_MAX": Entry(layer.reduce, least=_ROWS),
    "REDUCE_MIN": Entry(layer.reduce, least=_ROWS),
    "REDUCE_PROD": Entry(layer.reduce, FLOAT, Domain((-2, 2), largest=3.9, smallest=2**-7), _ROWS),
    "RELU": Entry(elementwise.function),
    "RELU6": Entry(elementwise.function, domain=_CLAMP),
    "RELU_N1_TO_1": Entry(elementwise.function, domain=Domain((-2, 2), quantized=(1e-4, 8))),
    "RESHAPE": Entry(moving.reshape, NUMBERS),
    "RESIZE_BILINEAR": Entry(moving.resize, domain=_HALF, ranks=_IMAGE),
    "RESIZE_NEAREST_NEIGHBOR": Entry(moving.resize, ranks=_IMAGE),
    "REVERSE_V2": Entry(moving.reverse, NUMBERS),
    "RNN": Entry(layer.cell, FLOAT, _GATES, (1, 2), (2,)),
    "RSQRT": Entry(
        elementwise.function, (DType.FLOAT32, DType.INT8), Domain((0.6, 7.5), smallest=2**-14, quantized=(0.02, 30_000))
    ),
    "SELECT": Entry(elementwise.select, NUMBERS),
    "SIN": Entry(elementwise.function, FLOAT, Domain(largest=2000)),
    "SLICE": Entry(moving.cut, NUMBERS),
    "SOFTMAX": Entry(layer.softmax, domain=Domain(largest=30_000, quantized=(0.5, 120)), least=_ROWS),
    "SPACE_TO_BATCH_ND": Entry(moving.space_and_batch, least=(1, 2, 2, 1), ranks=_IMAGE),
    "SPACE_TO_DEPTH": Entry(moving.space_and_depth, least=(1, 2, 2, 1), ranks=_IMAGE),
    "SPLIT": Entry(moving.split, NUMBERS, least=_ROWS),
    "SPLIT_V": Entry(moving.split, NUMBERS, least=_ROWS),
    "SQRT": Entry(elementwise.function, FLOAT, _POSITIVE),
    "SQUARED_DIFFERENCE": Entry(
        elementwise.squared_difference, FLOAT_AND_INT, Domain((-3, 3), 120, 2**-7, largest_integer=23_000)
    ),
    "SQUEEZE": Entry(moving.squeeze, ranks=_MATRIX_UP),
    "STRIDED_SLICE": Entry(moving.cut),
    "SUB": Entry(elementwise.add, NUMBERS, _HALF),
    "SUM": Entry(layer.reduce, FLOAT, _SUMS, _ROWS),
    "SVDF": Entry(layer.cell, FLOAT, Domain((-2, 2), largest=4000), (1, 2), (2,)),
    "TANH": Entry(elementwise.function, domain=_CURVE),
    "TILE": Entry(moving.tile, NUMBERS),
    "TOPK_V2": Entry(layer.top_k, NUMBERS, _STEPS, _ROWS),
    "TRANSPOSE": Entry(moving.transpose, least=(1, 2, 1, 2)),
    "TRANSPOSE_CONV": Entry(layer.transpose_conv, domain=_SUMS, least=_ROWS, ranks=_IMAGE),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Entry(layer.cell, FLOAT, _GATES, (1, 2, 2), (3,)),
    "UNIDIRECTIONAL_SEQUENCE_RNN": Entry(layer.cell, FLOAT, _GATES, (1, 2, 2), (3,)),
    "UNPACK": Entry(moving.unpack, least=(1, 2, 1, 1), ranks=_MATRIX_UP),
}

_SMALL_SHAPES = {
    "BATCH_TO_SPACE_ND": (16, 2, 3, 3),
    "DEPTH_TO_SPACE": (1, 3, 4, 16),
    "EXPAND_DIMS": (18, 8),
    "PACK": (18, 8),
    "SPACE_TO_BATCH_ND": (1, 8, 4, 5),
    "SPACE_TO_DEPTH": (1, 8, 4, 5),
    "SQUEEZE": (1, 1, 18, 8),
    "UNPACK": (2, 3, 5, 8),
}


def small_shape(op: str) -> Shape:
    """An ordinary shape, on which the operator can also run twice in a row."""
    return _SMALL_SHAPES.get(op) or {2: (18, 8), 3: (3, 6, 8), 4: (1, 5, 6, 8)}[len(TABLE[op].least)]
