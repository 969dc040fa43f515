"""Runs the kernel of one step, by the quickest way that gives the same result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from harness.virtual.model import DTYPES, QUANTIZED, TENSORS, Lifetime, NnapiError, Operand, Status, require
from harness.virtual.profile import Rounding
from harness.virtual.registry import Definition, Inputs, as_input, stored_values, whole_tensors
from harness.virtual.tensor import BLOCK_ELEMENTS, Array, Tensor

_EVERY_BYTE = np.arange(256, dtype=np.uint8)


def compute(
    definition: Definition, inputs: Inputs, outputs: Sequence[Operand], rounding: Rounding | None
) -> list[Tensor]:
    """Any failure becomes an NnapiError."""
    try:
        if definition.elementwise and any(tensor.stored.size > BLOCK_ELEMENTS for tensor in _tensors(inputs)):
            results = [_large_elementwise(definition, inputs, outputs[0], rounding)]
        else:
            results = _run_kernel(definition, inputs, outputs, rounding)
        for tensor in results:
            _check_shape(tensor)
    except Exception as error:
        raise NnapiError(Status.OP_FAILED, f"{definition.name}: {error or repr(error)}") from error
    return results


def _tensors(inputs: Inputs) -> list[Tensor]:
    """Without the scalars and the omitted operands."""
    return [tensor for tensor in inputs if tensor and tensor.operand.type in TENSORS]


def _run_kernel(
    definition: Definition, inputs: Inputs, outputs: Sequence[Operand], rounding: Rounding | None
) -> list[Tensor]:
    read = definition.read
    if definition.copies and all(as_input(tensor.operand) == as_input(outputs[0]) for tensor in _tensors(inputs)):
        read = stored_values
    results: Any = definition.kernel(*read(inputs))
    if not isinstance(results, tuple | list):
        results = [results]
    # A kernel returns its optional outputs whether or not the model has them.
    require(len(results) >= len(outputs), "too many outputs")
    tensors = []
    for declared, result in zip(outputs, results, strict=False):
        output = _with_required_quantization(definition, inputs, declared)
        values = np.atleast_1d(result)  # NNAPI has no tensors of rank 0.
        if read in (stored_values, whole_tensors):
            tensors.append(Tensor.from_stored(output, values))
        else:
            tensors.append(Tensor.from_real(output, values, rounding))
    return tensors


def _large_elementwise(definition: Definition, inputs: Inputs, output: Operand, rounding: Rounding | None) -> Tensor:
    tensors = _tensors(inputs)
    scalars = inputs[len(tensors) :]

    def run_on(parts: Sequence[Array]) -> Tensor:
        operands = [Tensor(tensor.operand, part) for tensor, part in zip(tensors, parts, strict=True)]
        return _run_kernel(definition, [*operands, *scalars], [output], rounding)[0]

    arrays = [tensor.stored for tensor in tensors]
    if len(arrays) == 1 and arrays[0].dtype in (np.uint8, np.int8):
        table = run_on([_EVERY_BYTE.view(arrays[0].dtype)])
        return Tensor(table.operand, table.stored.take(arrays[0].view(np.uint8)))
    stored = np.empty(np.broadcast_shapes(*(array.shape for array in arrays)), DTYPES[output.type])
    access: Any = [["readonly"]] * len(arrays) + [["writeonly"]]
    with np.nditer([*arrays, stored], ["external_loop", "buffered"], access, buffersize=BLOCK_ELEMENTS) as blocks:
        for *parts, block in blocks:
            block[...] = run_on(parts).stored
    return Tensor(_with_required_quantization(definition, inputs, output), stored)


def _with_required_quantization(definition: Definition, inputs: Inputs, output: Operand) -> Operand:
    if not definition.quantization or output.type not in QUANTIZED:
        return output
    scale, zero_point = definition.quantization(_tensors(inputs)[0].operand)
    if (scale, zero_point) == (output.scale, output.zero_point):
        return output
    # Like Android, overrule what the model says about a temporary, which the client never sees.
    require(output.lifetime is Lifetime.TEMPORARY, f"the output needs scale {scale} and zero point {zero_point}")
    return replace(output, scale=scale, zero_point=zero_point)


def _check_shape(output: Tensor) -> None:
    declared, actual = output.operand.shape, output.stored.shape
    if declared and declared != actual:
        fits = len(declared) == len(actual) and all(a in (0, b) for a, b in zip(declared, actual, strict=True))
        require(fits, f"the output has shape {list(actual)}, but the model declares {list(declared)}")
