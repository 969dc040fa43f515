"""The reference: LiteRT on this host. Its kernels can crash, so call it in a worker (see `workers`)."""

import math
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from enum import Enum

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from harness.cases.case import Case
from harness.errors import InputError
from harness.graph.cuts import called_graphs
from harness.graph.model import Array, DType, Model, Node, Tensor
from harness.graph.operators import Trait, operators_with
from harness.judge.bounds import largest
from harness.workers.watchdog import limiting_loops

MAX_TENSOR_BYTES = 4 << 30
"""For all of a model's run-time tensors together."""

_PLAIN_KERNELS_MAX_PRODUCTS = 20_000_000
_QUICK_MAX_PRODUCTS = 100_000
"""For float models, whose kernels differ only by rounding, and where a step more or less does not matter."""
_CLOSE = 1e-4
_DEPTHWISE_BUFFER = 4832
_WEIGHTED = operators_with(Trait.WEIGHTED)


class Kernels(Enum):
    """The sets of CPU kernels that LiteRT has."""

    PLAIN = OpResolverType.BUILTIN_REF
    OPTIMIZED = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    XNNPACK = OpResolverType.BUILTIN


class Unrunnable(InputError):
    """TFLite's CPU cannot run the case."""


def trusted_kernels(model: Model, quick: bool = False) -> list[Kernels]:
    """The kernels to take as the reference, best first."""
    if any(map(_breaks_plain_kernel, model.nodes())):
        return [Kernels.OPTIMIZED]
    if any(map(_hangs_optimized_kernel, model.nodes())):
        return [Kernels.PLAIN]
    quick = quick or not _is_quantized(model)
    if _products(model) > (_QUICK_MAX_PRODUCTS if quick else _PLAIN_KERNELS_MAX_PRODUCTS):
        return [Kernels.OPTIMIZED, Kernels.PLAIN]
    return [Kernels.PLAIN, Kernels.OPTIMIZED]


def _is_quantized(model: Model) -> bool:
    return any(tensor.quantization for node in model.nodes() for tensor in node.operands)


def _breaks_plain_kernel(node: Node) -> bool:
    if node.op == "SOFTMAX" and node.operands and (quantization := node.operands[0].quantization):
        return node.options.get("beta", 1) * quantization.scales[0] <= 2**-26  # It aborts. Untrained models get here.
    return node.op == "LOCAL_RESPONSE_NORMALIZATION"  # Its window is one element short.


def _hangs_optimized_kernel(node: Node) -> bool:
    """The float depthwise kernel never ends if one pixel's channels do not fit in its buffer."""
    weights = node.input(1) if node.op == "DEPTHWISE_CONV_2D" else None
    return weights is not None and weights.dtype is DType.FLOAT32 and weights.shape[-1:] > (_DEPTHWISE_BUFFER,)


def _products(model: Model) -> int:
    """Roughly how many multiplications an invocation takes."""
    return sum(
        node.outputs[0].size * node.operands[1].size // max(1, *node.outputs[0].shape[-1:], 1)
        for node in model.nodes()
        if node.op in _WEIGHTED and len(node.operands) > 1 and node.outputs
    )


class Reference:
    """One model on one set of kernels."""

    def __init__(self, case: Case, kernels: Kernels, *, intermediates: bool = False) -> None:
        self.kernels = kernels
        self._subgraph = case.model.graphs.index(case.graph)
        indices = {tensor: index for index, tensor in enumerate(case.graph.tensors())}
        self._itemsizes = {index: t.dtype.numpy.itemsize for t, index in indices.items() if t.data is None}
        _check_size(sum(tensor.size * tensor.dtype.numpy.itemsize for tensor in indices if tensor.data is None))
        wanted = case.graph.outputs
        if intermediates:
            # A loop or a branch gives no buffer to an output that nothing reads.
            read = case.graph.consumers()
            produced = (t for node in case.graph.nodes for t in node.outputs if t in read or not called_graphs(node))
            wanted = [*wanted, *(t for t in produced if t.dtype is DType.STRING or not t.dtype.numpy.hasobject)]
        self._inputs = [indices[tensor] for tensor in case.graph.inputs]
        self._outputs = [indices[tensor] for tensor in wanted]
        self.tensors: list[Tensor] = wanted
        """What `run` returns for each invocation: the graph's outputs, then any intermediates."""
        self._time_limit = limiting_loops if any(node.op == "WHILE" for node in case.model.nodes()) else nullcontext
        self._shapes: list[tuple[int, ...]] | None = None
        try:
            with warnings.catch_warnings(action="ignore"):  # It warns that intermediates cost memory.
                interpreter = Interpreter(
                    model_content=case.flatbuffer,
                    experimental_op_resolver_type=kernels.value,
                    experimental_preserve_all_tensors=intermediates,
                )
        except (ValueError, RuntimeError) as error:
            raise _unrunnable(error) from None
        # Only the wrapper underneath takes a subgraph with tensor indices, and it is several times quicker.
        self._wrapper = interpreter._interpreter

    def run(self, invocations: Sequence[Sequence[Array]]) -> list[list[Array]]:
        """Starts from zero state."""
        try:
            if self._shapes is not None:
                self._wrapper.ResetVariableTensors()
            with self._time_limit():
                return [self._invoke(inputs) for inputs in invocations]
        except (ValueError, RuntimeError) as error:
            raise _unrunnable(error) from None

    def _invoke(self, inputs: Sequence[Array]) -> list[Array]:
        wrapper, subgraph = self._wrapper, self._subgraph
        shapes = [array.shape for array in inputs]
        if shapes != self._shapes:
            for index, shape in zip(self._inputs, shapes, strict=True):
                wrapper.ResizeInputTensor(index, np.array(shape, np.int32), False, subgraph)
            wrapper.AllocateTensors(subgraph)
            # Kernels override the shapes that the file declares.
            _check_size(sum(size * math.prod(self._shape(index)) for index, size in self._itemsizes.items()))
            self._shapes = shapes
        for index, array in zip(self._inputs, inputs, strict=True):
            if array.size:
                wrapper.SetTensor(index, array, subgraph)
        wrapper.Invoke(subgraph)
        return [self._read(index, tensor) for index, tensor in zip(self._outputs, self.tensors, strict=True)]

    def _read(self, index: int, tensor: Tensor) -> Array:
        try:
            # The type is the kernel's, which may override the one that the file declares.
            return np.asarray(
                self._wrapper.GetTensor(index, self._subgraph), object if tensor.dtype is DType.STRING else None
            )
        except ValueError:
            shape = self._shape(index)
            if 0 not in shape:  # An empty tensor has no buffer to read.
                raise
            return np.empty(shape, tensor.dtype.numpy)

    def _shape(self, index: int) -> tuple[int, ...]:
        return tuple(self._wrapper.TensorSize(index, self._subgraph).tolist())


def _check_size(size: int) -> None:
    if size > MAX_TENSOR_BYTES:
        raise Unrunnable(f"its tensors take {size >> 30} GiB, over the limit of {MAX_TENSOR_BYTES >> 30} GiB")


def _unrunnable(error: Exception) -> Unrunnable:
    return Unrunnable("TFLite's CPU cannot run it: " + " ".join(str(error).split()))


def inputs_of(case: Case) -> list[list[Array]]:
    return [invocation.inputs for invocation in case.invocations]


def start(case: Case, *, intermediates: bool = False) -> tuple[Reference, list[list[Array]]]:
    """The case on the best kernels that run it, and what they give."""
    custom = sorted({node.op for node in case.model.nodes() if node.custom_options is not None})
    for kernels in trusted_kernels(case.model):
        try:
            reference = Reference(case, kernels, intermediates=intermediates)
            return reference, reference.run(inputs_of(case))
        except Unrunnable as error:
            failure = error
    if custom and "custom op" in str(failure):
        raise Unrunnable(
            f"TFLite has no kernel for its custom operator {', '.join(custom)}. Only one in the main graph of a "
            "model file can be left out. Export the model without it."
        )
    raise failure


def outputs(case: Case) -> list[list[Array]]:
    """For each invocation, the graph's outputs. Raises Unrunnable."""
    return start(case)[1]


def sample_outputs(case: Case) -> list[list[Array]]:
    """`outputs` for many samples. XNNPACK is much quicker, and serves if it gets the first one right in float32."""
    if all(tensor.dtype is DType.FLOAT32 for tensor in case.graph.outputs) and not _is_quantized(case.model):
        (first,) = outputs(replace(case, invocations=case.invocations[:1]))
        with suppress(Unrunnable):
            results = Reference(case, Kernels.XNNPACK).run(inputs_of(case))
            if all(map(_is_close, first, results[0])):
                return results
    return outputs(case)


def _is_close(expected: Array, other: Array) -> bool:
    return expected.shape == other.shape and np.allclose(other, expected, 0, _CLOSE * largest(expected), equal_nan=True)
