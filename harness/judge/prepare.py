"""All that the host works out about a case before any device runs it. This runs in a worker."""

from __future__ import annotations

from collections import Counter

import numpy as np

from harness.cases.case import Case, Recipe
from harness.graph.cuts import reachable_graphs
from harness.graph.model import Model
from harness.graph.outline import outline_line
from harness.judge import reference
from harness.judge.bounds import Bounds
from harness.judge.model_bounds import behind_step_functions, model_trials
from harness.judge.node_bounds import is_hybrid, node_bounds
from harness.judge.prepared import Criteria, Prepared, Trial
from harness.judge.script_check import check_script
from harness.workers.spill import SpillStore


def prepare_recipe(criteria: Criteria, recipe: Recipe) -> Prepared:
    return prepare(criteria, recipe.load())


def prepare(criteria: Criteria, case: Case) -> Prepared:
    """Raises InputError where the case cannot be judged."""
    if not case.invocations:
        raise reference.Unrunnable("it is never invoked, so there is nothing to compare")
    cuts, folded = SpillStore[Trial](), 0
    with np.errstate(all="ignore"):
        if len(case.graph.nodes) == 1:
            whole = Trial(case, node_bounds(case, reference.outputs(case), criteria))
        else:
            whole, cuts, folded = model_trials(case, criteria)
        check_script(case, whole.bounds)
    model = case.model
    start = model.graphs.index(case.graph)
    ops = {index: [node.op for node in model.graphs[index].nodes] for index in reachable_graphs(model, start)}
    stepped = behind_step_functions(case.graph, criteria) if len(case.graph.nodes) > 1 else set()
    return Prepared(
        whole,
        cuts,
        graph=start,
        ops=ops,
        dtype=compute_type(model),
        weak=_is_weak(whole.bounds),
        outline=outline_line(case.label, model),
        by_node_only=not stepped.isdisjoint(case.graph.outputs),
        folded=folded,
    )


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


def _is_weak(bounds: list[list[Bounds]]) -> bool:
    """Some output would look right if it were left at zero or NaN, or left as the invocation before wrote it."""
    for column in zip(*bounds, strict=True):
        first, *others = arrays = [each.expected for each in column]
        floats = first.dtype.kind == "f"
        if not any(((array != 0) & (array == array) if floats else array.astype(bool)).any() for array in arrays):
            return True
        if others and all(np.array_equal(first, other, equal_nan=floats) for other in others):
            return True
    return not bounds[0]
