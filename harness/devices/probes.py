"""Tiny cases that show whether an accelerator is there and working."""

from functools import cache

import numpy as np

from harness.cases.case import Case, Invocation
from harness.cases.execution import Ending, Execution
from harness.graph.model import DType, Graph, Model, Node, Quantization, Tensor

_SHAPE = (1, 2, 2, 1)
_LEFT, _RIGHT = (1, 2, 3, 4), (8, 6, 7, 5)
SUM = [left + right for left, right in zip(_LEFT, _RIGHT, strict=True)]


def _probe(op: str, dtype: DType) -> Case:
    def tensor(name: str, scale: float) -> Tensor:
        return Tensor(name, dtype, _SHAPE, quantization=None if dtype.is_float else Quantization((scale,), (0,)))

    # NNAPI wants a quantized product's scale to exceed the product of its inputs' scales.
    left, right, result = tensor("left", 0.5), tensor("right", 0.5), tensor("result", 0.5)
    model = Model([Graph([Node(op, [left, right], [result])], [left, right], [result])])
    inputs = [np.array(values, dtype.numpy).reshape(_SHAPE) for values in (_LEFT, _RIGHT)]
    return Case.of(f"{op} of {dtype}", model, [Invocation(inputs)])


@cache
def additions() -> tuple[Case, ...]:
    """Two, since some accelerators take only floats and others only 8-bit types. Each stores SUM."""
    return _probe("ADD", DType.FLOAT32), _probe("ADD", DType.UINT8)


@cache
def probes() -> tuple[Case, ...]:
    """More than ADD, which may be the very operation that kills the driver."""
    return *additions(), _probe("MUL", DType.FLOAT32), _probe("MUL", DType.UINT8)


def ran_delegated(execution: Execution) -> bool:
    return execution.ending is Ending.FINISHED and any(plan.partitions for plan in execution.plans.values())
