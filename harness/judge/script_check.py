"""Checks a zip test's own expected values against the reference."""

from dataclasses import replace

import numpy as np

from harness.cases.case import Case, Expected
from harness.errors import InputError
from harness.graph.model import Array, Tensor
from harness.judge.bounds import Bounds, Unwritten
from harness.judge.comparison import find_deviation
from harness.judge.judgement import describe
from harness.judge.node_bounds import zip_slack

# A quantized model's expected values come from float TensorFlow. These are upstream's allowances for that.
_QUANTIZED_RELATIVE, _QUANTIZED_ABSOLUTE = 0.2, 0.1
_QUANTIZED_STEPS = {1: 4, 2: 512}


def check_script(case: Case, bounds: list[list[Bounds]]) -> None:
    for number, (invocation, row) in enumerate(zip(case.invocations, bounds, strict=True)):
        for position, claim in invocation.expected.items():
            if problem := _contradiction(case, case.graph.outputs[position], claim, row[position]):
                raise InputError(
                    f"TFLite's CPU contradicts the file's output {position} of invocation {number}: {problem}. "
                    "Generate the test again."
                )


def _contradiction(case: Case, tensor: Tensor, claim: Expected, bounds: Bounds) -> str | None:
    computed = bounds.expected
    if claim.shape is not None and claim.shape != computed.shape:
        return f"the shape is {list(computed.shape)}, not {list(claim.shape)}"
    if claim.values is None:
        return None
    if claim.values.size != computed.size:
        return f"it has {computed.size} elements, not {claim.values.size}"
    claimed = claim.values.reshape(computed.shape)
    if tensor.quantization or tensor.dtype.is_float:
        claimed, bounds = _real_bounds(case, tensor, claimed, computed)
    elif claimed.dtype != computed.dtype:
        claimed = claimed.astype(computed.dtype)
    as_elements = replace(bounds, averages=None, never=Unwritten.NONE)
    deviation = find_deviation([[as_elements]], [[claimed]])
    return describe(deviation.worst, "the CPU gives", "the file has") if deviation else None


def _real_bounds(case: Case, tensor: Tensor, claimed: Array, computed: Array) -> tuple[Array, Bounds]:
    step = 0.0
    if tensor.quantization:
        step = max(tensor.quantization.scales)
        computed = tensor.quantization.dequantize(computed)
        claimed = claimed if claimed.dtype.kind == "f" else tensor.quantization.dequantize(claimed)
    claimed, computed = np.asarray(claimed, np.float64), np.asarray(computed, np.float64)
    slack = zip_slack(claimed)
    if any(tensor.quantization for tensor in case.graph.tensors()):
        floor = max(_QUANTIZED_ABSOLUTE, step * _QUANTIZED_STEPS.get(tensor.dtype.numpy.itemsize, 0))
        slack = np.maximum(floor, _QUANTIZED_RELATIVE * np.nan_to_num(np.abs(claimed), posinf=0))
    return claimed, Bounds(computed, slack)
