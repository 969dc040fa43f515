"""How errors in some nodes move the tensors after them, found by running the nodes with errors added."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from harness.graph.model import Array, DType, Node, Tensor
from harness.graph.operators import Trait, operator
from harness.judge.bounds import (
    ANY_NUMBER,
    Bounds,
    Spread,
    integer_range,
    largest_alike,
    root_mean_square,
    span_of,
)
from harness.judge.error_size import ErrorSize
from harness.judge.node_bounds import forbid_unwritten, keys_in_rows
from harness.judge.reference import Reference, Unrunnable
from harness.judge.variants import unclamped

_ALIKE_OCTAVES = 4
_LEANING_SHARE = 1 / 4
"""Errors seldom all have one sign, so those runs count for less in the limit on an element."""
_USUAL_ERRORS = ErrorSize(rms=1)
_MONOTONE_STEPS = frozenset(
    "CAST CEIL FAKE_QUANT FLOOR FLOOR_DIV GREATER GREATER_EQUAL LESS LESS_EQUAL ROUND SIGN".split()
)

Values = dict[Tensor, list[Array]]
"""A tensor's value in each invocation."""


class Noise(Enum):
    """What one run does to the result of each node."""

    RANDOM = auto()
    BY_CHANNEL = auto()
    """One random sign for each channel, as from a rounded weight. That is only a part of a float's error."""
    UP = auto()
    DOWN = auto()
    OVERFLOW = auto()
    """No error, but what is too large for fp16 becomes infinite, and what has no right answer becomes NaN."""
    SATURATE = auto()
    """No error, but what is too large for fp16 becomes its largest number."""


_RANDOM, _LEANING, _RANGE = (Noise.RANDOM, Noise.BY_CHANNEL), (Noise.UP, Noise.DOWN), (Noise.OVERFLOW, Noise.SATURATE)


def by_tensor(tensors: Sequence[Tensor], invocations: Sequence[Sequence[Array]]) -> Values:
    return {tensor: [arrays[position] for arrays in invocations] for position, tensor in enumerate(tensors)}


def by_invocation(tensors: Sequence[Tensor], values: Values, count: int) -> list[list[Array]]:
    return [[values[tensor][invocation] for tensor in tensors] for invocation in range(count)]


@dataclass(slots=True, eq=False)
class Step:
    """A node that is ready to run alone on the host."""

    node: Node
    index: int
    inputs: list[Tensor]
    runner: Reference
    bounds: dict[Tensor, list[Bounds]]
    """For each output and invocation, on the reference's inputs."""
    _units: dict[Tensor, list[tuple[Array, Array | None]]] = field(default_factory=dict)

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

    def units(self, tensor: Tensor) -> list[tuple[Array, Array | None]]:
        """For each invocation: the size of the error to add, and which elements are out of range, if any are."""
        if tensor not in self._units:
            self._units[tensor] = list(map(_unit, self.bounds[tensor]))
        return self._units[tensor]


def _unit(bounds: Bounds) -> tuple[Array, Array | None]:
    unit = np.asarray(bounds.unit(), np.float32)
    if bounds.zero_point is not None:
        return np.rint(unit).astype(np.int32 if bounds.expected.itemsize > 1 else np.int16), None
    if np.isfinite(unit.max(initial=0)):
        return unit, None
    return np.where(np.isfinite(unit), unit, 0), np.isinf(unit)


class _Change(NamedTuple):
    """The most that each element of a tensor moved in the random runs, in the leaning runs, and in either."""

    random: Array
    leaning: Array
    either: Array


class Propagation:
    """Several runs of a sequence of nodes, each with another kind of error added to every result."""

    def __init__(self, values: Values, random_pairs: int, wanted: Set[Tensor]) -> None:
        """It works out the `bounds` of the `wanted` tensors."""
        self.bounds: dict[Tensor, list[Bounds]] = {}
        self._values, self._wanted = values, wanted
        kinds = (*_RANDOM * random_pairs, *_LEANING, *_RANGE)
        self._runs: list[tuple[Noise, Values]] = [(noise, {}) for noise in kinds]
        """Each holds only the tensors that differ from the reference's."""
        self._depths: dict[Tensor, int] = {}
        """For each tensor that a correct device may compute differently: how many nodes lead to it."""
        self._unbounded: set[Tensor] = set()
        self._random = np.random.PCG64(0)

    def add(self, step: Step, is_read: bool) -> None:
        """Runs the next node. Its own errors matter only if a later node reads its results."""
        depth = max((self._depths.get(tensor, 0) for tensor in step.inputs), default=0)
        for noise, run in self._runs:
            if not run.keys().isdisjoint(step.inputs):
                results = step.run({tensor: run.get(tensor, self._values[tensor]) for tensor in step.inputs})
                run |= {t: list(map(unclamped, r)) for t, r in results.items()} if noise is Noise.OVERFLOW else results
        for tensor, own in step.bounds.items():
            unbounded = not self._unbounded.isdisjoint(step.inputs)
            steps = _is_step_function(step.node, tensor)
            if tensor in self._wanted:
                self.bounds[tensor] = self._bounds(step, tensor, depth, unbounded, steps)
            if unbounded or (steps and (depth or own[0].span or own[0].keys)):
                self._unbounded.add(tensor)
            if depth or own[0].unit_share or tensor in self._unbounded:
                self._depths[tensor] = depth + 1
            if own[0].unit_share and is_read:
                self._disturb(step, tensor)

    def forget(self, tensor: Tensor) -> None:
        """Frees a tensor that no later node reads."""
        for _, run in self._runs:
            run.pop(tensor, None)

    def _disturb(self, step: Step, tensor: Tensor) -> None:
        own, units = step.bounds[tensor], step.units(tensor)
        for noise, run in self._runs:
            arrays = run.get(tensor) or [bounds.expected for bounds in own]
            if noise not in _RANGE:
                run[tensor] = [
                    _add_error(array, unit * self._signs(noise, array), bounds.expected)
                    for array, (unit, _), bounds in zip(arrays, units, own, strict=True)
                ]
            elif any(outside is not None for _, outside in units):
                run[tensor] = [
                    array if outside is None else np.where(outside & ~np.isnan(array), _edge(bounds, noise), array)
                    for array, (_, outside), bounds in zip(arrays, units, own, strict=True)
                ]
        if own[0].zero_point is not None:
            _, first = self._runs[0]
            first[tensor] = [_moved(array, bounds.expected) for array, bounds in zip(first[tensor], own, strict=True)]

    def _signs(self, noise: Noise, array: Array) -> Array | int:
        if noise in _LEANING:
            return 1 if noise is Noise.UP else -1
        shape = array.shape[-1:] if noise is Noise.BY_CHANNEL else array.shape
        count = math.prod(shape)
        signs = (self._random.random_raw(count // 8 + 1).view(np.int8)[:count].reshape(shape) >> 7) | 1
        return signs * np.float32(0.5) if noise is Noise.BY_CHANNEL and array.dtype.kind == "f" else signs

    def _results(self, tensor: Tensor, invocation: int, kinds: Sequence[Noise]) -> list[Array]:
        return [run[tensor][invocation] for noise, run in self._runs if noise in kinds and tensor in run]

    def _bounds(self, step: Step, tensor: Tensor, depth: int, unbounded: bool, steps: bool) -> list[Bounds]:
        own = step.bounds[tensor]
        if not depth or not own[0].expected.size or own[0].expected.dtype.hasobject:
            return own
        own = [self._with_range(bounds, tensor, invocation) for invocation, bounds in enumerate(own)]
        changes = [self._change(bounds.expected, tensor, invocation) for invocation, bounds in enumerate(own)]
        if unbounded or steps:
            marked = forbid_unwritten(own, [np.where(change.either > 0, np.inf, 0) for change in changes])
            known = None if unbounded else self._across_step(step, tensor, marked)
            return known or list(map(_any_number, marked))
        # Behind one quantized node, the two leaning runs give each element's worst case exactly.
        exact = depth == 1 and _is_monotone(step, self._depths.keys())
        marked = forbid_unwritten(own, [change.either for change in changes])
        return [
            replace(bounds, spread=_spread(bounds, change, unit, exact), check_steady=False, averages=None)
            for bounds, change, (unit, _) in zip(marked, changes, step.units(tensor), strict=True)
        ]

    def _change(self, expected: Array, tensor: Tensor, invocation: int) -> _Change:
        random, leaning = (_largest_change(expected, self._results(tensor, invocation, k)) for k in (_RANDOM, _LEANING))
        return _Change(random, leaning, np.maximum(random, leaning * np.float32(_LEANING_SHARE)))

    def _with_range(self, bounds: Bounds, tensor: Tensor, invocation: int) -> Bounds:
        """Adds the results of the runs in which an earlier tensor was out of range."""
        results = self._results(tensor, invocation, _RANGE)
        return with_answers(bounds, results) if results and not bounds.keys else bounds

    def _across_step(self, step: Step, tensor: Tensor, own: list[Bounds]) -> list[Bounds] | None:
        """Allows each result that a step function gives between the limits of its inputs, where those are known."""
        uncertain = [each for each in step.inputs if each in self._depths]
        if not all(each in self.bounds for each in uncertain):
            return None
        limits = {each: list(map(_USUAL_ERRORS.limits, self.bounds[each])) for each in uncertain}
        if own[0].keys:
            data, axis = step.node.operands[:2]
            if uncertain != [data] or (axes := axis.values) is None:
                return None
            rows = partial(keys_in_rows, step.node, axis_operand=axes)
            keys = [(rows(low), rows(high)) for low, high in limits[data]]
            return [replace(bounds, keys=k, needs_small_errors=True) for bounds, k in zip(own, keys, strict=True)]
        if step.node.op not in _MONOTONE_STEPS or (step.node.op == "CAST" and tensor.dtype is DType.BOOL):
            return None
        corners = [step.run(fed).get(tensor) for fed in self._corners(step, limits)]
        if not all(corners):
            return None
        return [
            replace(with_answers(bounds, [c[invocation] for c in corners if c]), needs_small_errors=True, averages=None)
            for invocation, bounds in enumerate(own)
        ]

    def _corners(self, step: Step, limits: dict[Tensor, list[tuple[Array, Array]]]) -> Iterator[Values]:
        """The step's inputs, with each uncertain one at one end of its limits."""
        for ends in itertools.product((0, 1), repeat=len(limits)):
            moved = {t: [pair[end] for pair in limits[t]] for t, end in zip(limits, ends, strict=True)}
            yield {tensor: moved.get(tensor, self._values[tensor]) for tensor in step.inputs}


def with_answers(bounds: Bounds, answers: Sequence[Array]) -> Bounds:
    """Also allows these results. Where one is NaN, any value is right."""
    answers = [answer for answer in answers if answer.shape == bounds.expected.shape]
    slack = bounds.slack
    for answer in answers:
        if answer.dtype.kind == "f" and (undefined := np.isnan(answer) & ~np.isnan(bounds.expected)).any():
            slack = np.where(undefined, np.float32(np.inf), slack)
    return replace(bounds, slack=slack, span=span_of([*bounds.edges, *answers]))


def step_inputs(nodes: Sequence[Node]) -> set[Tensor]:
    """The tensors whose bounds are needed to bound the step functions among these nodes."""
    return {t for node in nodes if any(_is_step_function(node, out) for out in node.outputs) for t in node.operands}


def _is_step_function(node: Node, output: Tensor) -> bool:
    """Whether the smallest error in an input can change this output by any amount."""
    traits = operator(node.op).traits
    if Trait.GIVES_INDICES in traits:
        return output is node.outputs[-1]
    return Trait.STEPS in traits and not (node.op == "CAST" and output.dtype.is_float)


def _is_monotone(step: Step, uncertain: Set[Tensor]) -> bool:
    """Whether the node is monotone in its one uncertain operand, and that operand is quantized."""
    operands = [tensor for tensor in step.node.operands if tensor in uncertain]
    monotone = operator(step.node.op).traits & (Trait.MOVES | Trait.MONOTONE)
    return bool(monotone) and len(operands) == 1 and operands[0].quantization is not None


def _add_error(array: Array, error: Array, expected: Array) -> Array:
    disturbed = np.asarray(array + error)
    if array.dtype.kind in "iu":
        least, most = integer_range(array.dtype)
        disturbed = np.minimum(np.maximum(disturbed, least), most)
    elif array.size and expected.min() >= 0:  # Rounding does not make it negative, and a root or logarithm may follow.
        disturbed = np.abs(disturbed)
    return np.asarray(disturbed, array.dtype)


def _moved(steps: Array, expected: Array) -> Array:
    """Moves by one step the elements whose errors cancelled, which by chance they can do in every run."""
    step = np.where((expected & 1) == 0, 1, -1)  # Both signs occur, and neither leaves the type's range.
    return np.where(steps == expected, expected + step, steps).astype(steps.dtype)


def _edge(bounds: Bounds, noise: Noise) -> Array:
    """What the elements that are out of range become in a run."""
    low, high = bounds.edges
    edge = np.where(np.isinf(low) == (noise is Noise.OVERFLOW), low, high)
    return np.where(np.isinf(bounds.slack), np.nan, edge).astype(edge.dtype)


def _largest_change(expected: Array, results: Sequence[Array]) -> Array:
    exact, change = Bounds(expected), np.zeros(expected.shape, np.float32)
    for result in results:
        np.maximum(change, exact.distance(result), out=change, casting="unsafe")
    return change


def _spread(bounds: Bounds, change: _Change, unit: Array, exact: bool) -> Spread:
    if exact:
        # At the least growth, an element's limit is twice its spread.
        elements, random = np.maximum(change.leaning / 2, np.float32(2**-20)), change.leaning
    else:
        least = np.float32(0.5) if bounds.zero_point is not None else unit / 2
        move, random = np.asarray(np.maximum(change.either, least)), np.maximum(change.random, least)
        if bounds.expected.dtype.kind == "f":
            move = _with_clamped(bounds.expected, move)
        # A few runs say little about one element, so it shares its limit with those that moved about as far.
        elements = largest_alike(move, _ALIKE_OCTAVES)
    shares = [np.fmax(each / elements, 0) for each in (random, change.leaning)]
    return Spread(np.asarray(elements, np.float32), *map(root_mean_square, shares))


def _with_clamped(expected: Array, move: Array) -> Array:
    """Gives zeros the movement of the smallest other elements: a ReLU may hold one at 0 in every run by chance."""
    zeros = expected == 0
    if not zeros.any() or zeros.all():
        return move
    stride = expected.size // 4096 | 1
    values, moves = np.abs(expected.ravel()[::stride]), move.ravel()[::stride]
    smallest = np.argsort(values)[np.count_nonzero(values == 0) :]
    if not smallest.size:
        return move
    return np.maximum(move, zeros * np.median(moves[smallest[: smallest.size // 10 + 1]]))


def _any_number(bounds: Bounds) -> Bounds:
    """Only the type and the shape are known, and that it is a number and was written."""
    slack = np.where(np.isinf(bounds.slack), np.float32(np.inf), np.float32(ANY_NUMBER))
    return Bounds(bounds.expected, slack, bounds.span, zero_point=bounds.zero_point, never=bounds.never)
