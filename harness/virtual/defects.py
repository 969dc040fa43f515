"""Where a profile's defects strike in a model, and what they do to values."""

import random
from collections.abc import Sequence

import numpy as np

from harness.virtual.model import DTYPES, FLOATS, QUANTIZED, TENSORS
from harness.virtual.profile import ANY_OPERATION, Condition, Defect, Effect
from harness.virtual.program import Program, Step
from harness.virtual.registry import stored_values
from harness.virtual.tensor import Tensor


def locate(defects: Sequence[Defect], program: Program) -> dict[Step, list[Defect]]:
    """A flake is drawn once for the model, so that it is as likely in a large model as in a small one."""
    struck: dict[Step, list[Defect]] = {}
    for defect in defects:
        if random.random() < defect.probability:
            for step in _chain_ends(defect.ops, program.steps):
                if _holds(defect.when, step, program):
                    struck.setdefault(step, []).append(defect)
    return struck


def _chain_ends(names: Sequence[str], steps: Sequence[Step]) -> list[Step]:
    ends: list[Step] = []
    for position, name in enumerate(names):
        fed = {index for step in ends for index in step.outputs}
        named = [step for step in steps if name in (ANY_OPERATION, step.definition.name)]
        ends = [step for step in named if not fed.isdisjoint(step.inputs)] if position else named
    return ends


def _holds(when: Condition, step: Step, program: Program) -> bool:
    tensors = [program.operands[index] for index in step.inputs if program.operands[index].type in TENSORS]
    first, definition = tensors[0], step.definition
    if when.stride is not None:
        constants = stored_values([program.constants.get(index) for index in step.inputs])
        if not definition.strides or when.stride not in definition.strides(*constants):
            return False
    return (
        when.dtype in (None, DTYPES[first.type].name)
        and when.rank in (None, len(first.shape))
        and when.broadcast in (None, definition.broadcasts and first.shape != tensors[1].shape)
    )


def corrupt(tensor: Tensor, defect: Defect) -> Tensor:
    """Applies `scale`, `offset`, `nan` or `unwritten`. Other effects leave values alone."""
    operand, stored, amount = tensor.operand, tensor.stored, defect.amount or 0.0
    match defect.effect:
        case Effect.UNWRITTEN:
            return Tensor(operand, np.zeros_like(stored))
        case Effect.NAN if operand.type in FLOATS:
            return Tensor(operand, np.full_like(stored, np.nan))
        case Effect.NAN | Effect.OFFSET if stored.dtype == bool:
            return Tensor(operand, ~stored)
        case Effect.NAN:
            top_bit = np.array(1 << (8 * stored.itemsize - 1)).astype(stored.dtype)
            return Tensor(operand, stored ^ top_bit)
        case Effect.OFFSET:
            values = stored.astype(np.float64) + amount
        case Effect.SCALE if operand.type in QUANTIZED:
            return Tensor.from_real(operand, tensor.real * amount)
        case Effect.SCALE:
            values = stored.astype(np.float64) * amount
        case _:
            return tensor
    return Tensor.from_stored(operand, values if operand.type in FLOATS else np.rint(values))
