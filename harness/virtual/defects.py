"""Where a profile's defects strike in a model, and what they do to values."""

import random
from collections.abc import Sequence

import numpy as np

from harness.virtual.model import DTYPES, FLOATS, QUANTIZED
from harness.virtual.profile import ANY_OPERATION, Condition, Defect, Effect
from harness.virtual.program import Program, Step
from harness.virtual.tensor import Tensor


def locate(defects: Sequence[Defect], program: Program) -> dict[Step, list[Defect]]:
    """The defects that strike each step.

    A flake is drawn once for the model, so that it is as likely in a large model as in a small one.
    """
    struck: dict[Step, list[Defect]] = {}
    for defect in defects:
        if random.random() < defect.probability:
            for step in _chain_ends(defect.ops, program.steps):
                if _holds(defect.when, step, program):
                    struck.setdefault(step, []).append(defect)
    return struck


def _chain_ends(names: Sequence[str], steps: Sequence[Step]) -> list[Step]:
    """The last steps of the chains in which each named operation feeds the next."""
    ends: list[Step] = []
    for position, name in enumerate(names):
        fed = {index for step in ends for index in step.outputs}
        named = [step for step in steps if name in (ANY_OPERATION, step.definition.name)]
        ends = [step for step in named if not fed.isdisjoint(step.inputs)] if position else named
    return ends


def _holds(when: Condition, step: Step, program: Program) -> bool:
    first = program.tensor_inputs(step)[0]
    return (
        (when.dtype is None or when.dtype == DTYPES[first.type].name)
        and when.rank in (None, len(first.shape))
        and (when.stride is None or when.stride in program.strides(step))
        and (when.broadcast is None or when.broadcast == program.broadcasts(step))
    )


def corrupt(tensor: Tensor, defect: Defect) -> Tensor:
    """Applies `scale`, `offset`, `inexact`, `nan` or `unwritten`. Other effects leave values alone."""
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
        case Effect.INEXACT if operand.type in QUANTIZED:
            # Of every 64 values one is too high and one too low. Zero is always right.
            steps = stored.astype(np.int32) - operand.zero_point
            values = stored + np.select([steps % 64 == 19, steps % 64 == 51], [amount, -amount])
        case Effect.SCALE if operand.type in QUANTIZED:
            return Tensor.from_real(operand, tensor.real * amount)
        case Effect.SCALE:
            values = stored.astype(np.float64) * amount
        case _:
            return tensor
    return Tensor.from_stored(operand, values if operand.type in FLOATS else np.rint(values))
