"""The bounds on a model of several nodes: each node alone on the reference's tensors, and the whole."""

from __future__ import annotations

import numpy as np

from harness.cases.case import Case, Invocation
from harness.graph.cuts import Cutter
from harness.graph.model import Array, Graph, Tensor
from harness.judge import reference
from harness.judge.bounds import Bounds, difference, largest
from harness.judge.error_propagation import (
    DisturbedRuns,
    Step,
    Values,
    by_invocation,
    by_tensor,
    carry_bounds,
    is_exact,
)
from harness.judge.node_bounds import INDEXING, node_bounds, plain_bounds
from harness.judge.prepared import Criteria, Trial
from harness.judge.reference import Kernels, Reference, Unrunnable
from harness.workers.spill import SpillStore

SPREAD_FACTOR = 4

_STEP_FUNCTIONS = frozenset(
    "CAST CEIL EQUAL FAKE_QUANT FLOOR FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LSH_PROJECTION "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 NOT_EQUAL ROUND SIGN UNIQUE WHERE "
    "TFLite_Detection_PostProcess".split()
)


def trace(case: Case) -> Values:
    """The reference's tensors: the graph's inputs, and what each node gives."""
    runner, results = reference.start(case, intermediates=True)
    return by_tensor(case.graph.inputs, reference.inputs_of(case)) | by_tensor(runner.tensors, results)


def cutter_for(case: Case, values: Values) -> Cutter:
    return Cutter(case.model, case.graph, {tensor: arrays[0] for tensor, arrays in values.items()})


def model_trials(case: Case, criteria: Criteria) -> tuple[Trial, SpillStore[Trial], int]:
    """The whole model, each node that the host can run alone, and how many nodes were folded into constants."""
    values = trace(case)
    cutter, whole = cutter_for(case, values), _WholeBounds(case, values, criteria)
    positions = {node: index for index, node in enumerate(case.graph.nodes)}
    cuts = SpillStore[Trial]()
    for node in cutter.nodes:
        cut = cutter.cut([node])
        if not cut.outputs or not all(tensor in values for tensor in (*cut.inputs, *cut.outputs)):
            continue
        inputs = by_invocation(cut.inputs, values, len(case.invocations))
        alone = Case.of(case.label, cut.model, [Invocation(arrays) for arrays in inputs])
        try:
            runner, expected = reference.start(alone)
        except Unrunnable:
            continue
        bounds = node_bounds(alone, expected, criteria)
        cuts.put(positions[node], Trial(alone, bounds))
        columns = {tensor: [row[position] for row in bounds] for position, tensor in enumerate(cut.outputs)}
        whole.advance(Step(node, cut.inputs, runner, columns))
    return Trial(case, whole.of_outputs()), cuts, len(positions) - len(cutter.nodes)


class _WholeBounds:
    """Bounds on the tensors of a model that runs in one piece, worked out node by node."""

    def __init__(self, case: Case, values: Values, criteria: Criteria) -> None:
        self._case, self._values, self._criteria = case, values, criteria
        self._inputs, self._outputs = set(case.graph.inputs), set(case.graph.outputs)
        self._disturbed = DisturbedRuns(case.graph, values)
        self._other_kernels = _on_other_kernels(case)
        self._known: dict[Tensor, list[Bounds]] = {}

    def advance(self, step: Step) -> None:
        self._disturbed.advance(step)
        wanted = [tensor for tensor in step.bounds if tensor.quantization or tensor in self._outputs]
        carried = carry_bounds(step, self._values, self._inputs, self._known) if wanted else {}
        for tensor in wanted:
            pooled = self._pooled(tensor, step.bounds[tensor])
            self._known[tensor] = list(map(Bounds.within, pooled, carried.get(tensor, pooled)))

    def of_outputs(self) -> list[list[Bounds]]:
        graph = self._case.graph
        stepped = behind_step_functions(graph, self._criteria)
        columns = []
        for tensor in graph.outputs:
            expected = self._values[tensor]
            if tensor in stepped:
                columns.append(list(map(_any_number, expected)))
            else:
                plain = (plain_bounds(tensor, array, self._criteria) for array in expected)
                columns.append(self._known.get(tensor) or self._pooled(tensor, list(plain)))
        return [[column[invocation] for column in columns] for invocation in range(len(self._case.invocations))]

    def _pooled(self, tensor: Tensor, floors: list[Bounds]) -> list[Bounds]:
        """One limit for all elements, and never less than the node's own bounds."""
        expected = self._values[tensor]
        # Quantized nodes are disturbed by all that their bounds allow, so that spread needs less on top.
        disturbed = _spread(expected, self._disturbed.results(tensor)) * (2 if tensor.quantization else SPREAD_FACTOR)
        kernels = _spread(expected, [run[tensor] for run in self._other_kernels if tensor in run]) * SPREAD_FACTOR
        limit = max(disturbed, kernels)
        spreads = (Bounds.around(array, limit) if limit else Bounds(array) for array in expected)
        return list(map(Bounds.joined, spreads, floors))


def behind_step_functions(graph: Graph, criteria: Criteria) -> set[Tensor]:
    """The tensors that a legal error in an earlier node can change by any amount."""
    inexact = {tensor for tensor in graph.tensors() if criteria.fp16 and tensor.dtype.is_float}
    stepped: set[Tensor] = set()
    for node in graph.nodes:
        uncertain = not inexact.isdisjoint(node.operands)
        widening = node.op == "CAST" and node.outputs[0].dtype.is_float
        if not stepped.isdisjoint(node.operands) or (uncertain and node.op in _STEP_FUNCTIONS and not widening):
            stepped.update(node.outputs)
        elif node.op in INDEXING:
            stepped.add(node.outputs[-1])
        inexact.update(tensor for tensor in node.outputs if uncertain or not is_exact(node, tensor))
    return stepped


def _on_other_kernels(case: Case) -> list[Values]:
    trusted = reference.trusted_kernels(case.model)
    runs = []
    for kernels in {Kernels.OPTIMIZED, Kernels.XNNPACK} - {trusted[0]}:
        try:
            runs.append(by_tensor(case.graph.outputs, Reference(case, kernels).run(reference.inputs_of(case))))
        except Unrunnable:
            continue
    return runs


def _spread(expected: list[Array], runs: list[list[Array]]) -> float:
    """The largest difference, pooled over elements and invocations."""
    pairs = (pair for run in runs for pair in zip(expected, run, strict=True))
    return max((largest(difference(a, b)) for a, b in pairs if a.shape == b.shape and not a.dtype.hasobject), default=0)


def _any_number(expected: Array) -> Bounds:
    """Only the type and the shape are known, and that a float is not NaN."""
    if expected.dtype.hasobject:
        return Bounds(expected)
    if expected.dtype.kind != "f":
        return Bounds.around(expected, np.inf)
    edge = np.finfo(expected.dtype).max
    return Bounds(expected, np.asarray(np.fmin(expected, -edge)), np.asarray(np.fmax(expected, edge)))
