"""NNAPI's operations, written from its specification. Importing this package registers them all."""

from harness.virtual.kernels import (
    elementwise,
    layout,
    linear,
    lookup,
    quantized_lstm,
    recurrent,
    reductions,
    resize,
    windows,
)
from harness.virtual.registry import DEFINITIONS

__all__ = [
    "DEFINITIONS",
    "elementwise",
    "layout",
    "linear",
    "lookup",
    "quantized_lstm",
    "recurrent",
    "reductions",
    "resize",
    "windows",
]
