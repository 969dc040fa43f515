"""The bounds on a model of several nodes: each node alone on the reference's tensors, and the whole."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from harness.cases.case import Case, Invocation
from harness.graph.cuts import Cutter
from harness.graph.model import Array, Graph, Node, Tensor
from harness.judge import reference
from harness.judge.bounds import Bounds, difference, largest
from harness.judge.node_rule import INDEXING, node_bounds, plain_bounds
from harness.judge.prepared import Rule, Trial
from harness.judge.reference import Kernels, Reference, Unrunnable

SPREAD_FACTOR = 4
NOISE_OF_SLACK = 1 / 8
"""A node's float bounds leave a wide margin. This share of them is still more than correct kernels use."""
_NOISE_SIGNS = ((-1, 1), (-1, 1), (0, 1), (-1, 0))
"""One disturbed run each. Two lean one way, as a kernel that rounds differently does."""

_STEP_FUNCTIONS = frozenset(
    "CAST CEIL EQUAL FAKE_QUANT FLOOR FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LSH_PROJECTION "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 NOT_EQUAL ROUND SIGN UNIQUE WHERE "
    "TFLite_Detection_PostProcess".split()
)
_COPYING = frozenset(
    "BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE EXPAND_DIMS GATHER GATHER_ND MAX_POOL_2D MIRROR_PAD "
    "PACK PAD PADV2 RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V "
    "SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK".split()
)

Values = dict[Tensor, list[Array]]
"""A tensor's value in each invocation."""


def trace(case: Case) -> Values:
    """The reference's tensors: the graph's inputs, and what each node gives."""
    runner, results = reference.start(case, intermediates=True)
    return _by_tensor(case.graph.inputs, reference.inputs_of(case)) | _by_tensor(runner.tensors, results)


def cutter_for(case: Case, values: Values) -> Cutter:
    return Cutter(case.model, case.graph, {tensor: arrays[0] for tensor, arrays in values.items()})


def model_trials(case: Case, rule: Rule) -> tuple[Trial, dict[int, Trial | None]]:
    """The whole model, and by node index each cut. None marks a node that cannot run alone on the host."""
    values = trace(case)
    cutter, graph = cutter_for(case, values), case.graph
    positions = {node: index for index, node in enumerate(graph.nodes)}
    noise = _DisturbedRuns(graph, values, len(case.invocations))
    floors: dict[Tensor, list[Bounds]] = {}
    cuts: dict[int, Trial | None] = {}
    for node in cutter.nodes:
        cut = cutter.cut([node])
        cuts[positions[node]] = None
        if not all(tensor in values for tensor in (*cut.inputs, *cut.outputs)):
            continue
        inputs = _by_invocation(cut.inputs, values, len(case.invocations))
        alone = Case.of(case.label, cut.model, [Invocation(arrays) for arrays in inputs])
        try:
            runner, expected = reference.start(alone)
        except Unrunnable:
            continue
        bounds = node_bounds(alone, expected, rule)
        cuts[positions[node]] = Trial(alone, bounds)
        for position, tensor in enumerate(cut.outputs):
            floors[tensor] = [row[position] for row in bounds]
        noise.advance(node, cut.inputs, cut.outputs, runner, floors)

    stepped, other_kernels = behind_step_functions(graph, rule), _on_other_kernels(case)
    columns = []
    for tensor in graph.outputs:
        expected_values = values[tensor]
        floor = floors.get(tensor) or [plain_bounds(tensor, array, rule) for array in expected_values]
        if tensor in stepped:
            columns.append([_any_number(array) for array in expected_values])
            continue
        # Quantized nodes are disturbed by all that their bounds allow, so that spread needs less on top.
        disturbed = _spread(expected_values, noise.results(tensor)) * (2 if tensor.quantization else SPREAD_FACTOR)
        limit = max(disturbed, SPREAD_FACTOR * _spread(expected_values, [run[tensor] for run in other_kernels]))
        columns.append([_whole_bounds(*pair, limit) for pair in zip(expected_values, floor, strict=True)])
    return Trial(case, [[column[i] for column in columns] for i in range(len(case.invocations))]), cuts


class _DisturbedRuns:
    """The graph run node by node with errors of a legal size added to every result, to see how they grow."""

    def __init__(self, graph: Graph, values: Values, invocations: int) -> None:
        self._values, self._invocations = values, invocations
        self._runs: list[Values] = [{} for _ in _NOISE_SIGNS]
        self._last_reader = {t: nodes[-1] for t, nodes in graph.consumers().items() if t not in graph.outputs}
        self._random = np.random.PCG64(0)

    def advance(
        self,
        node: Node,
        inputs: list[Tensor],
        outputs: list[Tensor],
        runner: Reference,
        floors: dict[Tensor, list[Bounds]],
    ) -> None:
        amplitudes = {t: [_amplitude(bounds) for bounds in floors[t]] for t in outputs if not _is_exact(node, t)}
        for run, signs in zip(self._runs, _NOISE_SIGNS, strict=True):
            fed = {tensor: run.get(tensor, self._values[tensor]) for tensor in inputs}
            try:
                results = _by_tensor(outputs, runner.run(_by_invocation(inputs, fed, self._invocations)))
            except Unrunnable:  # A disturbed index or divisor can be illegal.
                results = {}
            for tensor, arrays in results.items():
                if [a.shape for a in arrays] != [a.shape for a in self._values[tensor]]:
                    continue
                sizes = amplitudes.get(tensor)
                run[tensor] = (
                    [self._disturb(*pair, signs) for pair in zip(arrays, sizes, strict=True)] if sizes else arrays
                )
            for tensor in inputs:
                if self._last_reader.get(tensor) is node:
                    run.pop(tensor, None)

    def results(self, tensor: Tensor) -> list[list[Array]]:
        return [run[tensor] for run in self._runs if tensor in run]

    def _disturb(self, array: Array, amplitude: Array, signs: tuple[int, int]) -> Array:
        coins = self._random.random_raw(array.size // 8 + 1).view(np.int8)[: array.size].reshape(array.shape) < 0
        disturbed = array + amplitude * np.where(coins, *np.array(signs, np.int8))
        if array.dtype.kind in "iu":
            disturbed = np.clip(disturbed, np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)
        elif array.dtype.kind == "f":
            # Rounding does not change a sign, and a square root or logarithm may follow.
            disturbed = np.where(disturbed * array > 0, disturbed, array)
        return np.asarray(disturbed, array.dtype)


def _is_exact(node: Node, output: Tensor) -> bool:
    """Every correct kernel gives the same bits, in the type's own precision."""
    if not output.quantization:
        return not output.dtype.is_float
    return node.op in _COPYING and all(t.quantization in (None, output.quantization) for t in node.operands)


def _amplitude(bounds: Bounds) -> Array:
    if bounds.low is None or bounds.high is None:
        return np.zeros((), np.float32)
    half = np.nan_to_num(difference(bounds.high, bounds.low) / 2, posinf=0).astype(np.float32)
    return half * np.float32(NOISE_OF_SLACK) if bounds.expected.dtype.kind == "f" else np.ceil(half)


def behind_step_functions(graph: Graph, rule: Rule) -> set[Tensor]:
    """The tensors that a legal error in an earlier node can change by any amount."""
    inexact = {tensor for tensor in graph.tensors() if rule.fp16 and tensor.dtype.is_float}
    stepped: set[Tensor] = set()
    for node in graph.nodes:
        uncertain = not inexact.isdisjoint(node.operands)
        widening = node.op == "CAST" and node.outputs[0].dtype.is_float
        if not stepped.isdisjoint(node.operands) or (uncertain and node.op in _STEP_FUNCTIONS and not widening):
            stepped.update(node.outputs)
        elif node.op in INDEXING:
            stepped.add(node.outputs[-1])
        inexact.update(tensor for tensor in node.outputs if uncertain or not _is_exact(node, tensor))
    return stepped


def _on_other_kernels(case: Case) -> list[Values]:
    trusted = reference.trusted_kernels(case.model)
    runs = []
    for kernels in {Kernels.OPTIMIZED, Kernels.XNNPACK} - {trusted[0]}:
        try:
            runs.append(_by_tensor(case.graph.outputs, Reference(case, kernels).run(reference.inputs_of(case))))
        except Unrunnable:
            continue
    return runs


def _spread(expected: list[Array], runs: list[list[Array]]) -> float:
    """The largest difference, pooled over elements and invocations."""
    pairs = (pair for run in runs for pair in zip(expected, run, strict=True))
    return max((largest(difference(a, b)) for a, b in pairs if a.shape == b.shape and not a.dtype.hasobject), default=0)


def _whole_bounds(expected: Array, floor: Bounds, limit: float) -> Bounds:
    if floor.expected.shape != expected.shape or floor.low is None or floor.high is None:
        return Bounds.around(expected, limit) if limit else Bounds(expected)
    spread = Bounds.around(expected, limit)
    assert spread.low is not None and spread.high is not None
    return Bounds(expected, np.asarray(np.fmin(spread.low, floor.low)), np.asarray(np.fmax(spread.high, floor.high)))


def _any_number(expected: Array) -> Bounds:
    """Only the type and the shape are known, and that a float is not NaN."""
    if expected.dtype.hasobject:
        return Bounds(expected)
    if expected.dtype.kind != "f":
        return Bounds.around(expected, np.inf)
    edge = np.finfo(expected.dtype).max
    return Bounds(expected, np.asarray(np.fmin(expected, -edge)), np.asarray(np.fmax(expected, edge)))


def _by_tensor(tensors: Sequence[Tensor], invocations: Sequence[Sequence[Array]]) -> Values:
    return {tensor: [arrays[position] for arrays in invocations] for position, tensor in enumerate(tensors)}


def _by_invocation(tensors: Sequence[Tensor], values: Values, count: int) -> list[list[Array]]:
    return [[values[tensor][invocation] for tensor in tensors] for invocation in range(count)]
