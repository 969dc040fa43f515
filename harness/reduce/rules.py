"""Finds the fewest conditions that tell failing examples from passing ones. It knows attributes and nothing else."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from harness.graph.attributes import DERIVED, OF_SUPPORT
from harness.graph.patterns import Condition, Relation, Value

OF_VALUES = ("output_magnitude", "input_magnitude", "input_maximum", "output_minimum", "own_values")
"""Attributes that describe the values in a case. No pattern can test them."""

_SIZES = (
    *("channels", "output_channels", "height", "width", "batch", "size", "axis_size"),
    *("kernel", "filter_height", "filter_width"),
)
_PRODUCTS = ("size", "output_size", "weights_size", "fan_in", "kernel_size", "longest_side", "longest_axis")
"""Drivers have upper limits on these. Any other condition on one most likely stands for conditions on its factors."""
_FIRST = ("dtype", "quantized", "stride", "kernel", "dilation", "broadcast", "activation", "per_channel", "rank")
_PLACES = {name: place for place, name in enumerate(dict.fromkeys((*_FIRST, *DERIVED, *OF_VALUES)))}
_LARGE_VALUE = 7
_BEAM = 8
MAX_CONDITIONS = 6
_MAX_BOUNDS = 48


class Example(NamedTuple):
    """One occurrence of the operators in question: the attributes of each node, and whether it failed."""

    nodes: Sequence[Mapping[str, Value]]
    failed: bool
    probed: bool = True
    """False for a case of the run. Those count for less, as a case can fail for another cause."""


class Test(NamedTuple):
    """A condition on the node at one position."""

    node: int
    condition: Condition

    def value(self, example: Example) -> Value | None:
        return example.nodes[self.node].get(self.condition.attribute)

    def accepts(self, example: Example) -> bool:
        return self.condition.accepts(self.value(example))


Rule = tuple[Test, ...]


def accepts(rule: Rule, example: Example) -> bool:
    return all(test.accepts(example) for test in rule)


class _Candidate(NamedTuple):
    test: Test
    accepted: int
    """A bit for each example."""
    cost: float


def learn(examples: Sequence[Example], anchor: Example) -> Rule:
    """The best rule that `anchor` meets. A passing example that meets it counts most against a rule."""
    # A product can narrow the examples in one step, and so hide that its factors do it better.
    found = [_search(examples, anchor, left_out) for left_out in (_PRODUCTS, ())]
    tests = min(found, key=lambda each: each[0])[1]
    return tuple(sorted(tests, key=lambda test: (test.node, _written_place(test.condition.attribute), str(test))))


def _search(examples: Sequence[Example], anchor: Example, left_out: Sequence[str]) -> tuple[float, list[Test]]:
    """A beam search, and then swaps of one condition. Returns the score, which is lower for a better rule."""
    passing, failing, run_passing, run_failing = (
        sum(1 << index for index, each in enumerate(examples) if (each.probed, each.failed) == (probed, failed))
        for probed in (True, False)
        for failed in (False, True)
    )
    candidates = _candidates(examples, anchor, passing, run_passing, run_failing)
    candidates = [each for each in candidates if each.test.condition.attribute not in left_out]

    def accepted_by(chosen: frozenset[int]) -> int:
        accepted = (1 << len(examples)) - 1
        for index in chosen:
            accepted &= candidates[index].accepted
        return accepted

    def extensions(chosen: frozenset[int]) -> Iterator[tuple[float, float, frozenset[int]]]:
        """The rule and those with one more condition: each one's score, and the part of it that is missed failures."""
        base, cost = accepted_by(chosen), sum(candidates[index].cost for index in chosen)
        for index, (accepted, more) in enumerate([(base, 0.0), *((base & c.accepted, c.cost) for c in candidates)], -1):
            if index < 0 or accepted != base:
                wrong = 3 * (accepted & passing).bit_count() + 0.5 * (accepted & run_passing).bit_count()
                missed = (failing & ~accepted).bit_count() + 0.2 * (run_failing & ~accepted).bit_count()
                yield wrong + missed + cost + more, missed, chosen | {index} if index >= 0 else chosen

    beam = [frozenset[int]()]
    for _ in range(MAX_CONDITIONS):
        scored = {rule: (score, missed) for chosen in beam for score, missed, rule in extensions(chosen)}
        best = sorted(scored, key=lambda rule: scored[rule][0])[:_BEAM]
        # A true condition misses no failure, however few passes it rules out alone.
        cautious = sorted(scored, key=lambda rule: scored[rule][0] + 20 * scored[rule][1])[:_BEAM]
        if (following := list(dict.fromkeys(best + cautious))) == beam:
            break
        beam = following
    score, chosen = scored[beam[0]][0], beam[0]
    while chosen:
        swaps = (each for dropped in sorted(chosen) for each in extensions(chosen - {dropped}))
        if (swap := min(swaps, key=lambda each: each[0]))[0] >= score - 1e-9:
            break
        score, _, chosen = swap
    return score, [candidates[index].test for index in chosen]


def _written_place(name: str) -> int:
    return -1 if name == "quantized" else DERIVED.index(name) if name in DERIVED else len(DERIVED)


def _candidates(
    examples: Sequence[Example], anchor: Example, passing: int, run_passing: int, run_failing: int
) -> list[_Candidate]:
    """The tests that `anchor` meets and some passing example does not. Of those that agree, only the plainest."""
    plainest: dict[int, _Candidate] = {}
    for node, attributes in enumerate(anchor.nodes):
        for name, own in attributes.items():
            if name in OF_SUPPORT:
                continue
            holders: dict[Value, int] = defaultdict(int)
            failed: dict[Value, None] = {}
            for index, example in enumerate(examples):
                if (value := example.nodes[node].get(name)) is not None:
                    holders[value] |= 1 << index
                    if example.failed and example.probed:
                        failed[value] = None
            passed = [value for value, bits in holders.items() if bits & (passing | run_passing)]
            for condition, cost in _conditions(name, own, list(failed), passed):
                accepted = sum(bits for value, bits in holders.items() if condition.accepts(value))
                if name == "output_minimum":  # It has no bound to fit, so the run's failures are taken to meet it.
                    accepted |= run_failing
                cost += 0.003 * _PLACES.get(name, len(_PLACES))
                # The run's cases have no attributes of values, so those would rule them all out for nothing.
                useful = (passing if name in OF_VALUES else passing | run_passing) & ~accepted
                if useful and condition.accepts(own) and (accepted not in plainest or cost < plainest[accepted].cost):
                    plainest[accepted] = _Candidate(Test(node, condition), accepted, cost)
    return list(plainest.values())


def _members(values: Sequence[Value]) -> list[Value]:
    members = (member for value in values for member in (value if isinstance(value, frozenset) else (value,)))
    return sorted(set(members), key=lambda member: (isinstance(member, str), isinstance(member, tuple), member))


def _conditions(name: str, own: Value, failed: list[Value], passed: list[Value]) -> Iterator[tuple[Condition, float]]:
    """Conditions on one attribute, each with its cost. Bounds lie on values that failed."""
    failing = _members(failed)
    only_passing = [value for value in _members(passed) if value not in failing]
    if name == "own_values":
        yield Condition(name, Relation.IS, (True,)), 2.5
        return
    if name == "input_maximum":
        yield Condition(name, Relation.AT_MOST, (0,)), 1.0
        return
    if name == "output_minimum":
        yield Condition(name, Relation.AT_MOST, (-math.ulp(0),)), 1.1
        return
    if name not in (*OF_VALUES, *_PRODUCTS):
        yield from ((Condition(name, Relation.IS, (value,)), 0.6) for value in _members([own]))
        if name == "ratio" or (len(only_passing) <= 8 and name not in _SIZES):
            yield from ((Condition(name, Relation.IS_NOT, (value,)), 0.7) for value in only_passing)
    numbers = [value for value in failing if isinstance(value, int | float) and not isinstance(value, bool)]
    if not numbers and 1 < len(failing) <= 4:
        yield Condition(name, Relation.IS, tuple(failing)), 0.9
    if len(numbers) > _MAX_BOUNDS:
        numbers = numbers[: _MAX_BOUNDS // 2] + numbers[-_MAX_BOUNDS // 2 :]
    for number in numbers:
        # An ordinary magnitude is no limit of a driver's: a TANH that saturates at 1 fails because of its input.
        if name not in OF_VALUES or number >= _LARGE_VALUE:
            yield Condition(name, Relation.AT_LEAST, (number,)), 0.62
        if name not in OF_VALUES or (name == "input_magnitude" and number <= 1 / _LARGE_VALUE):
            yield Condition(name, Relation.AT_MOST, (number,)), 2.5 if name in _PRODUCTS else 0.75
    for modulus in (2, 4, 8, 16) if name in _SIZES else ():
        yield Condition(name, Relation.IS_NOT, (0,), modulus), 1.0
        yield from ((Condition(name, Relation.IS, (rest,), modulus), 1.2) for rest in range(min(modulus, 4)))
