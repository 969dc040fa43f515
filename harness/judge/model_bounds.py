"""The trials for a model of several nodes: each node alone, short windows of nodes, and the whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from harness.cases.case import Case, Invocation
from harness.graph.cuts import Cut, Cutter, called_graphs
from harness.graph.model import Node, Tensor
from harness.graph.operators import Trait, operator
from harness.judge import reference
from harness.judge.bounds import Bounds
from harness.judge.error_propagation import (
    Propagation,
    Step,
    Values,
    by_invocation,
    by_tensor,
    step_inputs,
    with_answers,
)
from harness.judge.node_bounds import node_bounds, plain_bounds
from harness.judge.prepared import Criteria, Cuts, Trial
from harness.judge.reference import Kernels, Reference, Unrunnable

MAX_WINDOW = 4

_FUSED_AFTER_WEIGHTS = frozenset(
    "ADD DIV ELU GELU HARD_SWISH LEAKY_RELU LOGISTIC MAXIMUM MINIMUM MUL PRELU RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 SUB "
    "TANH".split()
)
_FEW_ELEMENTS = 64
_SMALL_TENSOR = 1 << 14

Window = tuple[Step, ...]
"""Nodes that each feed the next."""


def trace(case: Case) -> Values:
    """The reference's tensors: the graph's inputs, and what each node gives."""
    runner, results = reference.start(case, intermediates=True)
    return by_tensor(case.graph.inputs, reference.inputs_of(case)) | by_tensor(runner.tensors, results)


def cutter_for(case: Case, values: Values) -> Cutter:
    return Cutter(case.model, case.graph, {tensor: arrays[0] for tensor, arrays in values.items()})


def model_trials(case: Case, criteria: Criteria, windows: bool, reuse_outputs: bool) -> tuple[Trial, Cuts]:
    """The whole model, and the parts of it that the host can run alone."""
    graph, values = case.graph, trace(case)
    cutter = cutter_for(case, values)
    positions = {node: index for index, node in enumerate(graph.nodes)}
    last_readers = {tensor: nodes[-1] for tensor, nodes in graph.consumers().items()}
    is_small = all(arrays[0].size <= _SMALL_TENSOR for arrays in values.values())
    random_pairs = max(2 if is_small else 1, _random_pairs(graph.outputs, values))
    whole = Propagation(values, random_pairs, {*graph.outputs, *step_inputs(graph.nodes)})
    cuts = Cuts(len(graph.nodes), folded=len(graph.nodes) - len(cutter.nodes))
    ending_in: dict[Tensor, list[Window]] = {}

    def add(steps: Window, cut: Cut, trial: Trial) -> None:
        is_shown = reuse_outputs and all(tensor in graph.outputs for tensor in cut.outputs)
        in_whole = [graph.outputs.index(tensor) for tensor in cut.outputs] if is_shown else []
        cuts.add(tuple(step.index for step in steps), trial, in_whole)

    for node in cutter.nodes:
        cut = cutter.cut([node])
        if alone := _alone(case, cut, node, positions[node], values, criteria):
            step, trial = alone
            whole.add(step, is_read=any(tensor in last_readers for tensor in node.outputs))
            if called_graphs(node):
                cuts.has_control_flow = True
            else:
                add((step,), cut, trial)
                earlier = dict.fromkeys(window for tensor in step.inputs for window in ending_in.get(tensor, ()))
                ending_here = [(*window, step) for window in earlier if _extends(window, node)]
                for window in ending_here:
                    if len(window) < len(cutter.nodes):
                        cut = cutter.cut([each.node for each in window], as_window=True)
                        add(window, cut, _window_trial(case, cut, window, values))
                if windows:
                    ending_in |= {tensor: [(step,), *ending_here] for tensor in step.bounds if tensor in last_readers}
        for tensor in node.operands:
            if last_readers[tensor] is node:
                whole.forget(tensor)
                ending_in.pop(tensor, None)
    return Trial(case, _rows(list(_output_bounds(case, whole, values, criteria)))), cuts


def _alone(
    case: Case, cut: Cut, node: Node, index: int, values: Values, criteria: Criteria
) -> tuple[Step, Trial] | None:
    """None for a node that the host cannot run alone, such as one that reads a resource."""
    if index in case.left_out or not cut.outputs or not all(tensor in values for tensor in (*cut.inputs, *cut.outputs)):
        return None
    alone = _case_of(case, cut, values)
    try:
        runner, expected = reference.start(alone)
    except Unrunnable:
        return None
    if (quick := reference.trusted_kernels(alone.model, quick=True)[0]) is not runner.kernels:
        runner = Reference(alone, quick)
    bounds = node_bounds(alone, expected, criteria)
    columns = {tensor: [row[position] for row in bounds] for position, tensor in enumerate(cut.outputs)}
    return Step(node, index, cut.inputs, runner, columns), Trial(alone, bounds)


def _extends(window: Window, node: Node) -> bool:
    """Any two nodes are a window. Longer ones are what drivers fuse: a product with weights, then elementwise nodes."""
    if len(window) == 1:
        return True
    followers = [*(step.node for step in window[1:]), node]
    has_weights = Trait.WEIGHTED in operator(window[0].node.op).traits
    return has_weights and len(window) < MAX_WINDOW and all(each.op in _FUSED_AFTER_WEIGHTS for each in followers)


def _window_trial(case: Case, cut: Cut, window: Window, values: Values) -> Trial:
    nodes = [step.node for step in window]
    propagation = Propagation(values, _random_pairs(cut.outputs, values), {*cut.outputs, *step_inputs(nodes)})
    for step in window:
        propagation.add(step, is_read=step is not window[-1])
    return Trial(_case_of(case, cut, values), _rows([propagation.bounds[tensor] for tensor in cut.outputs]))


def _case_of(case: Case, cut: Cut, values: Values) -> Case:
    inputs = by_invocation(cut.inputs, values, len(case.invocations))
    return Case.of(case.label, cut.model, [Invocation(arrays) for arrays in inputs])


def _random_pairs(outputs: Sequence[Tensor], values: Values) -> int:
    """An output with few elements needs more runs, as each run gives few samples of its error."""
    return 4 if any(values[tensor][0].size < _FEW_ELEMENTS for tensor in outputs) else 1


def _rows(columns: Sequence[Sequence[Bounds]]) -> list[list[Bounds]]:
    return [list(row) for row in zip(*columns, strict=True)]


def _output_bounds(case: Case, whole: Propagation, values: Values, criteria: Criteria) -> Iterator[list[Bounds]]:
    """The nodes that stay on the device's CPU run on TFLite's optimized kernels, so their result is right too."""
    optimized: Values = {}
    if Kernels.OPTIMIZED in reference.trusted_kernels(case.model)[1:]:
        with suppress(Unrunnable):
            optimized = by_tensor(case.graph.outputs, Reference(case, Kernels.OPTIMIZED).run(reference.inputs_of(case)))
    for tensor in case.graph.outputs:
        column = whole.bounds.get(tensor) or [plain_bounds(tensor, array, criteria) for array in values[tensor]]
        if tensor in optimized and not column[0].keys:
            column = [with_answers(bounds, [other]) for bounds, other in zip(column, optimized[tensor], strict=True)]
        yield column
