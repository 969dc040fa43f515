"""The limits of Android's CTS fuzzer (runtime/test/fuzzing/TestRandomGraph.cpp), which every certified driver meets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.graph.operators import CtsClass, Trait, operator
from harness.judge.bounds import Bounds, finite_magnitudes

_SMALL_GRAPH_NODES = 5


@dataclass(frozen=True, slots=True)
class Limits:
    """For one class of operations, by type: the largest error, the mean error and the mean squared error."""

    quantized: tuple[float, float, float]
    float32: tuple[float, float, float]
    float16: tuple[float, float, float]


_BY_CLASS = {
    CtsClass.STRICT: Limits((1, 0.1, 0.1), (1e-6, 1e-7, 1e-10), (1e-3, 1e-4, 1e-8)),
    CtsClass.MEDIUM: Limits((2, 1.2, 1.2), (1e-5, 1e-6, 1e-8), (1e-2, 1e-3, 1e-5)),
    CtsClass.RELAXED: Limits((10, 1.5, 1.5), (1e-3, 3e-5, 1e-6), (1, 5e-3, 1e-3)),
    CtsClass.CONV: Limits((10, 1.5, 1.5), (2e-2, 4e-4, 1e-5), (1, 5e-2, 1e-2)),
}
_SMALL_GRAPH = Limits((12, 2, 2), (1e-2, 4e-4, 1e-5), (1, 5e-2, 1e-2))
_LARGE_GRAPH = Limits((12, 2, 2), (1e-1, 1e-2, 1e-4), (1, 1e-1, 5e-2))


def limits_for(ops: Sequence[str]) -> Limits:
    """For a graph of these operators. One that the fuzzer does not test gets the class of those like it."""
    if len(ops) > 1:
        return _SMALL_GRAPH if len(ops) <= _SMALL_GRAPH_NODES else _LARGE_GRAPH
    row = operator(ops[0])
    return _BY_CLASS[row.cts or (CtsClass.STRICT if row.traits & (Trait.MOVES | Trait.SELECTS) else CtsClass.RELAXED)]


def cts_bounds(bounds: Bounds, limits: Limits, fp16: bool) -> Bounds:
    """The same right answers under CTS's limits. Integers that are not quantized keep their bounds."""
    expected = bounds.expected
    slack: np.ndarray | float
    if bounds.zero_point is not None:
        slack, mean, mean_square = limits.quantized
    elif expected.dtype.kind == "f":
        most, mean, mean_square = limits.float16 if fp16 or expected.dtype == np.float16 else limits.float32
        slack = np.where(np.isinf(bounds.slack), np.float32(np.inf), most * (1 + finite_magnitudes(expected)))
    else:
        return bounds
    return replace(bounds, slack=slack, averages=(mean, mean_square), check_steady=False, spread=None)
