"""Replaces what is the user's own in a case, so that a report need not give a model away."""

from collections.abc import Set
from enum import StrEnum
from functools import partial

import numpy as np

from harness.cases.case import Case, Invocation
from harness.execute.candidates import Maker, Source, rewritten
from harness.graph.attributes import settings
from harness.graph.model import Array, Graph, Model, Tensor

_DRAWS = 4
_STREAM = 1 << 30
"""Apart from the streams that seeded inputs come from."""


class Private(StrEnum):
    """A part of a case that may be the user's secret."""

    WEIGHTS = "weights"
    INPUTS = "inputs"
    NAMES = "names"


def replacements(left: Set[Private]) -> list[tuple[frozenset[Private], Maker]]:
    """Ways to replace some of what is `left`, the most thorough first."""
    weights, inputs, names = Private
    choices = ({weights, inputs, names}, {weights, names}, {inputs, names}, {names}, {weights, inputs})
    return [
        (parts, partial(_replaced, parts, seed))
        for parts in dict.fromkeys(frozenset(choice & left) for choice in choices)
        if parts
        for seed in range(1 if parts == {names} else _DRAWS)
    ]


def remaining(case: Case, replaced: Set[Private]) -> tuple[Private, ...]:
    """What the case still holds of the user's."""
    graph, fixed = case.graph, settings(case.graph)
    others = [tensor for other in case.model.graphs if other is not graph for tensor in _weights(other)]
    irreplaceable = others or any(tensor.values is None for tensor in _weights(graph))
    held = {
        Private.WEIGHTS: irreplaceable or (Private.WEIGHTS not in replaced and _weights(graph)),
        Private.INPUTS: Private.INPUTS not in replaced and not fixed.issuperset(graph.inputs),
        Private.NAMES: Private.NAMES not in replaced,
    }
    return tuple(part for part in Private if held[part])


def _weights(graph: Graph) -> list[Tensor]:
    fixed = settings(graph)
    return [tensor for tensor in graph.tensors() if tensor.data and tensor not in fixed]


def _replaced(parts: Set[Private], seed: int, source: Source) -> Case:
    case, random = source.copy(), np.random.default_rng([_STREAM, seed])
    graph, invocations, fixed = case.graph, case.invocations, settings(case.graph)
    if Private.WEIGHTS in parts:
        # The graphs that a loop calls keep theirs: with a random limit it might never end.
        for tensor in _weights(graph):
            if (values := tensor.values) is not None:
                tensor.data = _like(values, tensor, random).tobytes()
    if Private.INPUTS in parts:
        invocations = [
            Invocation([a if t in fixed else _like(a, t, random) for t, a in zip(graph.inputs, i.inputs, strict=True)])
            for i in invocations
        ]
    if Private.NAMES in parts:
        _rename(case.model)
    return rewritten(case.model, invocations)


def _rename(model: Model) -> None:
    shared: dict[str, str] = {}
    for number, graph in enumerate(model.graphs):
        graph.name = f"graph{number}"
        for index, tensor in enumerate(graph.tensors()):
            tensor.name = f"t{index}"
    for node in model.nodes():
        for option in ("container", "shared_name"):
            if name := node.options.get(option):
                node.options[option] = shared.setdefault(name, f"v{len(shared)}")


def _like(values: Array, tensor: Tensor, random: np.random.Generator) -> Array:
    """Random values. All that they take from the old ones is a power of two, and whether any is negative."""
    dtype, shape = values.dtype, values.shape
    if dtype.hasobject:
        return np.array([b"%d" % number for number in random.integers(1000, size=values.size)], object).reshape(shape)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    zero = tensor.quantization.zero_points[0] if tensor.quantization else 0
    real = np.nan_to_num(values.real.astype(np.float64), posinf=0, neginf=0) - zero
    # Plain integers may be indices, which must not grow.
    plain = dtype.kind in "iu" and not tensor.quantization
    size = np.abs(real).max(initial=0) if plain else 3 * np.sqrt(np.square(real).sum() / max(1, real.size))
    high = 2 ** np.floor(np.log2(size)) if size else float(not plain)
    drawn = random.uniform(-high if (real < 0).any() else high / 16, high, shape) + zero
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        # Symmetric weights may not hold the lowest value.
        drawn = np.clip(np.rint(drawn), limits.min + (dtype.kind == "i"), limits.max)
    return np.asarray(drawn, dtype)
