"""Tiny cases that show whether an accelerator is working, and which numbers it takes."""

from functools import cache

import numpy as np

from harness.cases.case import Case, Invocation
from harness.cases.execution import Ending, Execution
from harness.graph.model import DType, Graph, Model, Node, Quantization, Tensor

OPERATORS = ("ADD", "MUL", "CONV_2D")
_SHAPE = (1, 2, 2, 1)
_LEFT, _RIGHT = (1, 2, 3, 4), (8, 6, 4, 2)
_SCALE = 0.5
"""Of every quantized tensor. NNAPI wants a product's scale to exceed the product of its inputs' scales."""


@cache
def probe(op: str, dtype: DType) -> Case:
    def tensor(name: str) -> Tensor:
        return Tensor(name, dtype, _SHAPE, quantization=None if dtype.is_float else Quantization((_SCALE,), (0,)))

    left, right, result = tensor("left"), tensor("right"), tensor("result")
    node, inputs = Node(op, [left, right], [result]), [left, right]
    if op == "CONV_2D":
        right.shape, right.data, inputs = (1, 1, 1, 1), np.array(2, dtype.numpy).tobytes(), [left]
        bias = Tensor("bias", dtype, (1,), bytes(4))
        if not dtype.is_float:
            bias.dtype, bias.quantization = DType.INT32, Quantization((_SCALE**2,), (0,))
        options = {"stride_w": 1, "stride_h": 1, "dilation_w_factor": 1, "dilation_h_factor": 1, "padding": "VALID"}
        node = Node(op, [left, right, bias], [result], options)
    arrays = [np.array(values, dtype.numpy).reshape(_SHAPE) for values in (_LEFT, _RIGHT)[: len(inputs)]]
    return Case.of(f"{op} of {dtype}", Model([Graph([node], inputs, [result])]), [Invocation(arrays)])


def stored_values(op: str, dtype: DType) -> list[float]:
    """The right output of a probe."""
    left, right = np.array(_LEFT), np.array(_RIGHT)
    products = left * (2 if op == "CONV_2D" else right) * (1 if dtype.is_float else _SCALE)
    return (left + right if op == "ADD" else products).tolist()


@cache
def probes() -> tuple[Case, ...]:
    """Those that show that a driver is alive. ADD alone may be the very operation that kills it."""
    return tuple(probe(op, dtype) for op in ("ADD", "MUL") for dtype in (DType.FLOAT32, DType.UINT8))


def ran_delegated(execution: Execution) -> bool:
    return execution.ending is Ending.FINISHED and any(plan.partitions for plan in execution.plans.values())
