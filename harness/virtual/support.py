"""Which operations an accelerator takes."""

from harness.virtual.model import DTYPES, FLOATS, QUANTIZED, Type
from harness.virtual.profile import ANY_OPERATION, AcceleratorProfile, Arithmetic, Support
from harness.virtual.program import Program, Step


def can_run(accelerator: AcceleratorProfile, step: Step, program: Program) -> bool:
    assert accelerator.feature_level
    return (
        step.feature_level <= accelerator.feature_level
        and _has_arithmetic(accelerator.arithmetic, step, program)
        and any(_covers(support, step, program) for support in accelerator.supports)
    )


def _has_arithmetic(arithmetic: Arithmetic | None, step: Step, program: Program) -> bool:
    if arithmetic not in (Arithmetic.EIGHT_BIT, Arithmetic.RELAXED):
        return True
    types = {program.operands[index].type for index in step.inputs + step.outputs}
    if arithmetic is Arithmetic.RELAXED:
        return program.relaxed or Type.TENSOR_FLOAT32 not in types
    return types.isdisjoint(FLOATS) and any(DTYPES[kind].itemsize == 1 for kind in types & QUANTIZED)


def _covers(support: Support, step: Step, program: Program) -> bool:
    if ANY_OPERATION not in support.ops and step.definition.name not in support.ops:
        return False
    if support.dtypes is not None:
        ends = (program.tensor_inputs(step)[0], program.operands[step.outputs[0]])
        if any(DTYPES[operand.type].name not in support.dtypes for operand in ends):
            return False
    if support.max_rank and any(len(operand.shape) > support.max_rank for operand in program.tensor_inputs(step)):
        return False
    if support.max_stride and any(abs(stride) > support.max_stride for stride in program.strides(step)):
        return False
    return support.broadcast or not program.broadcasts(step)
