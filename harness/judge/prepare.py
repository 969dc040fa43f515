"""All that the host works out about a case before any device runs it. This runs in a worker."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.cases.case import Case, Recipe
from harness.cases.kind import CaseKind
from harness.graph.attributes import is_hybrid
from harness.graph.cuts import reachable_graphs
from harness.graph.model import Model
from harness.graph.outline import outline_line
from harness.judge import reference
from harness.judge.comparison import is_weak
from harness.judge.model_bounds import model_trials
from harness.judge.node_bounds import node_bounds
from harness.judge.prepared import Criteria, Cuts, Prepared, Trial
from harness.judge.script_check import check_script


def prepare_recipe(criteria: Sequence[Criteria], recipe: Recipe) -> dict[Criteria, Prepared]:
    """A model with many samples gets no bounds yet, since a device must first show which of them are the worst."""
    case = recipe.load()
    if case.samples:
        return {each: _prepared(each, Trial(case, []), Cuts()) for each in criteria}
    # Each node of a model or a random graph is a test of its own. Those of a family's case are there for the whole.
    reuse_outputs = recipe.kind is CaseKind.GENERATED and recipe.family != "random"
    return {each: prepare(each, case, reuse_outputs=reuse_outputs) for each in criteria}


def prepare(criteria: Criteria, case: Case, *, as_whole: bool = False, reuse_outputs: bool = False) -> Prepared:
    """Raises InputError where the case cannot be judged.

    `as_whole` is for an experiment in which only the whole matters: it gets no windows, and nodes run alone on demand.
    With `reuse_outputs`, a cut does not run if the outputs of the whole are within the cut's own bounds.
    """
    if not case.invocations:
        raise reference.Unrunnable("it is never invoked, so there is nothing to compare")
    cuts = Cuts()
    with np.errstate(all="ignore"):
        if len(case.graph.nodes) == 1:
            whole = Trial(case, node_bounds(case, reference.outputs(case), criteria))
        else:
            whole, cuts = model_trials(case, criteria, windows=not as_whole, reuse_outputs=reuse_outputs)
        check_script(case, whole.bounds)
    expected = [[each.expected for each in row] for row in whole.bounds]
    weak = bool(case.left_out) or is_weak(whole.bounds, expected)
    return replace(_prepared(criteria, whole, cuts), weak=weak, cuts_on_demand=as_whole)


def _prepared(criteria: Criteria, whole: Trial, cuts: Cuts) -> Prepared:
    case, model = whole.case, whole.case.model
    start = model.graphs.index(case.graph)
    ops = {index: [node.op for node in model.graphs[index].nodes] for index in reachable_graphs(model, start)}
    outline = outline_line(case.label, model)
    return Prepared(whole, cuts, start, ops, compute_type(model), weak=False, outline=outline, criteria=criteria)


def recipe_type(recipe: Recipe) -> str:
    return compute_type(recipe.load().model)


def compute_type(model: Model) -> str:
    """`hybrid`, or the type of most of the data that the nodes read. Real numbers outrank shapes and indices."""
    if any(map(is_hybrid, model.nodes())):
        return "hybrid"
    operands = [tensor for node in model.nodes() for tensor in node.operands] or model.main.inputs
    real = [tensor for tensor in operands if tensor.quantization or tensor.dtype.is_float]
    sizes: Counter[str] = Counter()
    for tensor in [t for t in real if t.data is None] or real or [t for t in operands if t.data is None] or operands:
        sizes[tensor.dtype.value] += tensor.size + bool(tensor.quantization)
    return max(sizes, key=sizes.__getitem__, default="")
