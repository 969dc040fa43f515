"""Values that many families take."""

from harness.generate.builder import FLOAT_AND_QUANTIZED
from harness.graph.model import DType

FLOAT = (DType.FLOAT32,)
FLOAT_AND_INT = (DType.FLOAT32, DType.INT32)
NUMBERS = (*FLOAT_AND_QUANTIZED, DType.INT32)
BOTH = (False, True)

LARGE = (1, 37, 41, 19)
"""More than one tile of most accelerators in each direction, and a multiple of none."""
SMALL_SHAPES = ((7,), (3, 17), (2, 5, 9), (1, 7, 5, 3), (2, 3, 4, 33), (1, 4, 4, 16))
SHAPES = (*SMALL_SHAPES, LARGE)

BROADCASTS = (
    ((2, 5, 3, 7), (2, 5, 3, 7)),
    ((1, 7, 5, 19), (19,)),
    ((1, 1, 1, 5), (2, 3, 4, 5)),
    ((2, 1, 5, 1), (1, 3, 1, 4)),
    ((3, 17), (1,)),
    ((4, 1, 6), (5, 1)),
)
