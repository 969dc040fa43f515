"""How far errors of a legal size in each node can move the tensors after it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from harness.graph.model import Array, Graph, Node, Tensor
from harness.judge.bounds import Bounds, difference, largest
from harness.judge.reference import Reference, Unrunnable

NOISE_OF_SLACK = 1 / 8
"""A node's float bounds leave a wide margin. This share of them is still more than correct kernels use."""
_NOISE_SIGNS = ((-1, 1), (-1, 1), (0, 1), (-1, 0))
"""One disturbed run each. Two lean one way, as a kernel that rounds differently does."""

_COPYING = frozenset(
    "BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE EXPAND_DIMS GATHER GATHER_ND MAX_POOL_2D MIRROR_PAD "
    "PACK PAD PADV2 RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V "
    "SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK".split()
)
# Over ranges of inputs, these have their extremes where each input is at one end of its range.
_MONOTONE = _COPYING | frozenset(
    "ADD AVERAGE_POOL_2D DEQUANTIZE LOGISTIC MAXIMUM MEAN MINIMUM MUL QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 "
    "RELU_N1_TO_1 RESIZE_BILINEAR SUB TANH".split()
)
_MAX_UNCERTAIN_INPUTS = 2

Values = dict[Tensor, list[Array]]
"""A tensor's value in each invocation."""


def by_tensor(tensors: Sequence[Tensor], invocations: Sequence[Sequence[Array]]) -> Values:
    return {tensor: [arrays[position] for arrays in invocations] for position, tensor in enumerate(tensors)}


def by_invocation(tensors: Sequence[Tensor], values: Values, count: int) -> list[list[Array]]:
    return [[values[tensor][invocation] for tensor in tensors] for invocation in range(count)]


def is_exact(node: Node, output: Tensor) -> bool:
    """Every correct kernel gives the same bits."""
    if not output.quantization:
        return not output.dtype.is_float
    return node.op in _COPYING and all(t.quantization in (None, output.quantization) for t in node.operands)


@dataclass(frozen=True, slots=True)
class Step:
    """A node that is ready to run alone on the host."""

    node: Node
    inputs: list[Tensor]
    runner: Reference
    bounds: dict[Tensor, list[Bounds]]
    """For each output and invocation, on the reference's inputs."""

    def run(self, fed: Values) -> Values:
        """Leaves out what fails or changes its shape: a disturbed index or divisor can be illegal."""
        count = len(next(iter(self.bounds.values())))
        try:
            results = by_tensor(list(self.bounds), self.runner.run(by_invocation(self.inputs, fed, count)))
        except Unrunnable:
            return {}
        return {
            tensor: arrays
            for tensor, arrays in results.items()
            if [array.shape for array in arrays] == [bounds.expected.shape for bounds in self.bounds[tensor]]
        }


class DisturbedRuns:
    """The graph run node by node, with a random error added to every result."""

    def __init__(self, graph: Graph, values: Values) -> None:
        self._values = values
        self._runs: list[Values] = [{} for _ in _NOISE_SIGNS]
        outputs = set(graph.outputs)
        self._last_reader = {t: nodes[-1] for t, nodes in graph.consumers().items() if t not in outputs}
        self._random = np.random.PCG64(0)

    def advance(self, step: Step) -> None:
        sizes = {t: list(map(_amplitude, bounds)) for t, bounds in step.bounds.items() if not is_exact(step.node, t)}
        for run, signs in zip(self._runs, _NOISE_SIGNS, strict=True):
            run |= step.run({tensor: run.get(tensor, self._values[tensor]) for tensor in step.inputs})
            for tensor in sizes:
                if tensor in run:
                    run[tensor] = [self._disturb(*pair, signs) for pair in zip(run[tensor], sizes[tensor], strict=True)]
            for tensor in step.inputs:
                if self._last_reader.get(tensor) is step.node:
                    run.pop(tensor, None)

    def results(self, tensor: Tensor) -> list[list[Array]]:
        return [run[tensor] for run in self._runs if tensor in run]

    def _disturb(self, array: Array, amplitude: Array, signs: tuple[int, int]) -> Array:
        coins = self._random.random_raw(array.size // 8 + 1).view(np.int8)[: array.size].reshape(array.shape) < 0
        heads, tails = signs
        disturbed = array + amplitude * (coins * np.int8(heads - tails) + np.int8(tails))  # np.where is slow on noise.
        if array.dtype.kind in "iu":
            disturbed = np.clip(disturbed, np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)
        elif array.dtype.kind == "f":
            # Rounding does not change a sign, and a square root or logarithm may follow.
            disturbed = np.where(disturbed * array > 0, disturbed, array)
        return np.asarray(disturbed, array.dtype)


def _amplitude(bounds: Bounds) -> Array:
    half = np.nan_to_num(difference(*bounds.edges) / 2, posinf=0).astype(np.float32)
    return half * np.float32(NOISE_OF_SLACK) if bounds.expected.dtype.kind == "f" else np.ceil(half)


def carry_bounds(
    step: Step, values: Values, given: Set[Tensor], known: Mapping[Tensor, list[Bounds]]
) -> dict[Tensor, list[Bounds]]:
    """The worst case for each element of the step's outputs, where the `known` bounds of its inputs tell it.

    One step before a quantized TANH is a dozen after it near zero, and none at the ends. A limit that is pooled over
    all elements would allow the dozen everywhere.
    """
    uncertain = [tensor for tensor in step.inputs if tensor not in given]
    if not uncertain:
        return step.bounds
    quantized = all(tensor.quantization and tensor in known for tensor in uncertain)
    repeated = len(set(step.node.operands)) < len(step.node.operands)  # x·x is not monotone.
    if step.node.op not in _MONOTONE or not quantized or repeated or len(uncertain) > _MAX_UNCERTAIN_INPUTS:
        return {}
    corners = []
    for ends in itertools.product((0, 1), repeat=len(uncertain)):
        moved = {t: [bounds.edges[end] for bounds in known[t]] for t, end in zip(uncertain, ends, strict=True)}
        corners.append(step.run({tensor: moved.get(tensor, values[tensor]) for tensor in step.inputs}))
    return {
        tensor: [
            Bounds.around(bounds.expected, _widest(bounds), *(corner[tensor][invocation] for corner in corners))
            for invocation, bounds in enumerate(own)
        ]
        for tensor, own in step.bounds.items()
        if all(tensor in corner for corner in corners)
    }


def _widest(bounds: Bounds) -> float:
    return max(largest(difference(edge, bounds.expected)) for edge in bounds.edges)
