"""Small cases whose right answers are plain to see."""

import numpy as np

from harness.cases.case import Case, Invocation
from harness.graph.model import DType, Graph, Model, Node, Tensor
from harness.options import Backend
from harness.virtual.profile import Defect, Effect, Profile

NPU = Backend(accelerator="virtual-npu")


def floats(*values):
    return np.array(values, np.float32)


def chain(*ops, inputs=None):
    """Each operator takes the last result, twice if it takes two operands."""
    inputs = [floats(1, -2, 3)] if inputs is None else inputs
    tensors = [Tensor(f"t{index}", DType.FLOAT32, inputs[0].shape) for index in range(len(ops) + 1)]
    nodes = [
        Node(op, [tensors[index]] * (2 if op in ("ADD", "MUL") else 1), [tensors[index + 1]])
        for index, op in enumerate(ops)
    ]
    model = Model([Graph(nodes, tensors[:1], tensors[-1:])])
    return Case.of(">".join(ops), model, [Invocation([array]) for array in inputs])


def flawed(op, effect, **details):
    return Profile(defects=(Defect((op,), Effect(effect), **details),))


def values(execution):
    """The first output of each invocation."""
    return [outputs[0].tolist() for outputs in execution.outputs]


def endings(executions):
    return [str(execution.ending) for execution in executions]
