"""Learns on the device under which conditions a few nodes fail, by running variants of them.

To fail is whatever the caller's predicate says, so the same search finds the conditions of a wrong result, of a crash,
or of being declined.
"""

from __future__ import annotations

import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from harness.analysis.results import Flake
from harness.cases.case import Case
from harness.execute.oracle import Observation, Oracle
from harness.explain.faults import NO_LEVEL, knowledge
from harness.graph.attributes import attributes
from harness.graph.editing import Editor
from harness.graph.model import Array, Tensor
from harness.graph.patterns import Relation, Value
from harness.reduce.knobs import NEIGHBOURS, Edit, Knob, Range, Variant, knobs_of, magnitude, turned
from harness.reduce.rules import MAX_CONDITIONS, Example, Rule, Test, accepts, learn
from harness.reduce.variants import build_variant, data_inputs

Predicate = Callable[[Observation], bool | None]
"""Whether an attempt shows what is looked for. None if it says nothing either way."""

_MAX_ROUNDS = 24
_POINTS = 6
"""Tried between a failing and a passing value in one round."""
_TRIES_AT_A_GAP = 3
"""Some gaps cannot be closed, as no variant in them is valid or says anything."""
_MIXTURES = 16
_COMBINED = (Edit.DTYPE, Edit.OPTION, Edit.SIZE, Edit.BROADCAST, Edit.AXIS, Edit.PER_CHANNEL)
_SMALL = 4096
"""A model with larger tensors is shrunk first, since every variant costs about as much as it does."""
_LARGE = 60_000
"""Fewer variants are tried of a model that cannot be shrunk below this, as of a flake."""
_FINE = 1.01
"""A bound that is not a whole number is known when it is known to within this factor."""


class Probe:
    """The experiments on one small case. `origin` is a variant of it that is known to fail."""

    def __init__(
        self,
        oracle: Oracle,
        case: Case,
        predicate: Predicate,
        origin: Variant = frozenset(),
        flake: Flake | None = None,
    ) -> None:
        self._oracle, self._case, self._predicate, self._origin, self._flake = oracle, case, predicate, origin, flake
        self.seen: dict[Variant, Example | None] = {}
        """None for a variant that could not be built, or said nothing."""
        self._knobs: dict[Knob, Range] = {}
        self._costly = False
        faults = knowledge(oracle.backend.delegate).faults("mismatch", level=NO_LEVEL - 1)
        self._other_faults = [fault for fault in faults if not any(fault.matches(case.graph))]
        self._attempts: Counter[tuple[Test, float, float]] = Counter()
        self.settled = False
        """Whether the last rule withstood every experiment that it called for."""

    @property
    def examples(self) -> list[Example]:
        return [example for variant, example in self.seen.items() if example and not _is_replaced(variant)]

    def run(self, variants: Iterable[Variant]) -> bool:
        """Tries those that are new, in one batch. A flake's that pass get a second. Returns whether any was new."""
        new = left = [variant for variant in dict.fromkeys(variants) if variant not in self.seen]
        self.seen.update(dict.fromkeys(new))
        for copies in (math.ceil(1 / self._flake.rate), self._flake.repeats) if self._flake else (1,):
            makers = [partial(build_variant, variant) for variant in left]
            with closing(self._oracle.observe(self._case, makers, copies)) as observations:
                for position, seen in observations:
                    earlier, failed = self.seen[left[position]], self._predicate(seen)
                    if failed and self._has_other_fault(seen):
                        continue
                    if failed is not None and (not earlier or failed > earlier.failed):
                        self.seen[left[position]] = Example(self._describe(left[position], seen), failed)
            left = [variant for variant in left if (example := self.seen[variant]) and not example.failed]
        return bool(new)

    def _has_other_fault(self, seen: Observation) -> bool:
        """Whether the variant holds a known fault of the delegate that the original does not."""
        return any(any(fault.matches(seen.case.graph)) for fault in self._other_faults)

    def fails(self, variant: Variant) -> bool:
        example = self.seen.get(variant)
        return bool(example and example.failed)

    def find_rule(self, known: Sequence[Example] = ()) -> Rule | None:
        """`known` are occurrences of the same operators in other cases. None if the origin does not fail again."""
        self.run([self._origin])
        if not self.fails(self._origin):
            return None
        last = self._example(self._origin).nodes[-1]
        peak = max(_number(last.get(name), 0) for name in ("input_magnitude", "output_magnitude"))
        self._knobs = knobs_of(self._case, peak, all_negative=_number(last.get("input_maximum"), 1) <= 0)
        self._shrink()
        self._costly = bool(self._flake) or self._elements(self._origin) > _LARGE
        self.run([*self._one_change(self._origin, thorough=not self._costly), *self._many_changes()])
        examined: set[object] = set()
        for _ in range(_MAX_ROUNDS):
            rule = learn([*self.examples, *known], self._example(self._origin))
            if self._oracle.out_of_time:
                break
            narrowing = (variant for test in rule for variant in self._narrowing(rule, test))
            self.settled = not self.run(narrowing) and not self.run(self._checks(rule, examined))
            if self.settled:
                break
        # A condition that only the run's cases suggest, and that no variant could test, is left to mining.
        return tuple(test for test in rule if self._outside(rule, test))

    def is_exact(self, rule: Rule) -> bool:
        """Whether the rule is settled, hardly a passing variant meets it, and each of its conditions is needed.

        Some variants may fail without meeting it, since a driver can have two faults in one operator.
        """
        if len(rule) >= MAX_CONDITIONS:
            return False  # So many conditions fit any examples.
        inside = [example.failed for example in self.examples if accepts(rule, example)]
        needed = all(3 * sum(outside) <= len(outside) for outside in map(partial(self._outside, rule), rule))
        return self.settled and needed and len(inside) > 2 and inside.count(False) <= 0.05 * len(inside)

    def _outside(self, rule: Rule, test: Test) -> list[bool]:
        """Whether each variant failed that only this test rules out."""
        rest = tuple(other for other in rule if other != test)
        return [each.failed for each in self.examples if accepts(rest, each) and not test.accepts(each)]

    def needed(self, rule: Rule) -> Rule:
        """The conditions that every failing variant meets."""
        return tuple(test for test in rule if all(test.accepts(each) for each in self.examples if each.failed))

    def other_operators(self) -> list[Example]:
        """Simple operators in the place of a lone node, on its result. Empty unless all that ran failed too."""
        variants = [turned(self._origin, {Knob(Edit.REPLACED): op}) for op in (*NEIGHBOURS, "RELU")]
        self.run(variants)
        found = [example for variant in variants if (example := self.seen[variant])]
        return found if sum(example.failed for example in found) >= max(2, len(found) - 1) else []

    def _example(self, variant: Variant) -> Example:
        example = self.seen[variant]
        assert example
        return example

    def _value(self, variant: Variant, knob: Knob) -> Any:
        return dict(variant).get(knob, self._knobs[knob].original)

    def _describe(self, variant: Variant, seen: Observation) -> list[dict[str, Value]]:
        """The attributes of the original's nodes. The last node also gets those of the case's values."""
        graph, knobs = seen.case.graph, dict(variant)
        count = 1 if _is_replaced(variant) else len(self._case.graph.nodes)
        results = 1 if _is_replaced(variant) else len(self._case.graph.nodes[-1].outputs)
        results = knobs.get(Knob(Edit.PARTS, count - 1), results)
        end, wiring = len(graph.nodes) - knobs.get(Knob(Edit.READERS), 0) * results, Editor(graph)
        nodes = [attributes(node, wiring) for node in graph.nodes[end - count : end]]
        nodes[-1].update(value_attributes(seen.case, [b.expected for row in seen.prepared.whole.bounds for b in row]))
        nodes[-1]["own_values"] = Knob(Edit.VALUES) not in knobs
        return nodes

    def _elements(self, variant: Variant) -> float:
        """Of its largest tensor."""
        names = ("size", "output_size", "weights_size")
        return max(_number(node.get(name), 0) for node in self._example(variant).nodes for name in names)

    def _shrink(self) -> None:
        """Moves the origin to smaller sizes at which it still fails."""
        while (before := self._elements(self._origin)) > _SMALL:
            sizes = {knob: self._value(self._origin, knob) for knob in self._knobs if knob.edit is Edit.SIZE}
            large = [knob for knob, size in sizes.items() if size > 12]
            steps = [{knob: max(7, sizes[knob] // by)} for knob in large for by in (2, 8, 1 << 30)]
            steps += [{knob: 7 for knob in large if knob != kept} for kept in (None, *large)]
            variants = [turned(self._origin, step) for step in steps]
            self.run(variants)
            self._origin = min([self._origin, *filter(self.fails, variants)], key=self._elements)
            if self._elements(self._origin) > before / 1.5:
                return

    def _one_change(self, variant: Variant, thorough: bool = False) -> Iterator[Variant]:
        for knob, values in self._knobs.items():
            value = self._value(variant, knob)
            # Whether a result is an output is a choice only once something reads it.
            readers = {Knob(Edit.READERS): self._value(variant, Knob(Edit.READERS)) or 1}
            for other in values.around(value) if thorough else values.far_from(value):
                yield turned(variant, {knob: other} | (readers if knob.edit is Edit.OUTPUT else {}))

    def _exchanges(self, variant: Variant) -> Iterator[Variant]:
        """The largest size changes places with each other one. That tells a limit on one axis from one on any."""
        sizes = {knob: self._value(variant, knob) for knob in self._knobs if knob.edit is Edit.SIZE}
        for largest in sorted(sizes, key=sizes.__getitem__)[-1:]:
            yield from (turned(variant, {largest: size, knob: sizes[largest]}) for knob, size in sizes.items())

    def _many_changes(self) -> Iterator[Variant]:
        """The origin may fail for two reasons, and then no single change makes it pass."""
        draws = random.Random(0)
        choices = {knob: values.far_from(self._value(self._origin, knob)) for knob, values in self._knobs.items()}
        knobs = [knob for knob in choices if choices[knob] and knob.edit in _COMBINED]
        for _ in range(0 if self._costly else _MIXTURES):
            yield turned(self._origin, {knob: draws.choice(choices[knob]) for knob in knobs if draws.random() < 0.5})

    def _sides(self, rule: Rule, test: Test) -> tuple[list[Variant], list[Variant]]:
        """The failing variants that meet the rule, and the passing ones that only this test rules out.

        For a bound, those nearest to it come first.
        """
        rest = tuple(other for other in rule if other != test)
        near = {v: e for v, e in self.seen.items() if e and not _is_replaced(v) and accepts(rest, e)}
        order = sorted(near, key=lambda v: (abs(_level(test, near[v]) - _bound(test)), len(v)))
        inside = [variant for variant in order if near[variant].failed and test.accepts(near[variant])]
        return inside, [variant for variant in order if not near[variant].failed and not test.accepts(near[variant])]

    def _narrowing(self, rule: Rule, test: Test) -> list[Variant]:
        """Variants between the nearest failing and passing values of a bound."""
        inside, outside = self._sides(rule, test)
        is_bound = test.condition.relation in (Relation.AT_LEAST, Relation.AT_MOST)
        if not is_bound or not inside or test.condition.attribute == "output_minimum":
            return []
        failing = _bound(test)
        if not outside:
            return self._concentrated(test, inside[0], [failing + (1 if _is_upper(test) else -1)])
        passing = _level(test, self._example(outside[0]))
        low, high = sorted((failing, passing))
        whole = isinstance(test.condition.values[0], int) and test.condition.attribute != "ratio"
        if not math.isfinite(passing) or (high - low <= 1 if whole else 0 < low * _FINE >= high):
            return []
        self._attempts[test, low, high] += 1
        if self._attempts[test, low, high] > _TRIES_AT_A_GAP:
            return []
        pairs = [self._between(test, a, b, low, high) for a, b in itertools.product(inside[:40], outside[:40])]
        by_knob: dict[Knob | None, list[Variant]] = {}
        for _, knob, variants in sorted((each for each in pairs if each[2]), key=lambda each: -each[0]):
            by_knob.setdefault(knob, variants)
        # The finest knob may set the attribute over only a part of its range, so each try at a gap takes the next.
        choices = list(by_knob.values()) or [self._concentrated(test, inside[0], [low, high])]
        return choices[(self._attempts[test, low, high] - 1) % len(choices)]

    def _between(
        self, test: Test, a: Variant, b: Variant, low: float, high: float
    ) -> tuple[float, Knob | None, list[Variant]]:
        """For two variants that differ in one number: how finely it sets the attribute, its knob, and new variants."""
        knobs = {knob for knob, _ in a ^ b if knob in self._knobs and self._value(a, knob) != self._value(b, knob)}
        if len(knobs) != 1:
            return 0, None, []
        (knob,) = knobs
        x, y = self._value(a, knob), self._value(b, knob)
        at_x, at_y = _level(test, self._example(a)), _level(test, self._example(b))
        if not all(type(each) in (int, float) for each in (x, y)) or not 0 < abs(at_x - at_y) < math.inf:
            return 0, None, []
        slope = (y - x) / (at_y - at_x)
        points = [x + (target - at_x) * slope for target in _targets(low, high, 2 if self._costly else _POINTS)]
        if isinstance(x, float):
            # The attribute need not be proportional, and a pass near the bound may be too weak to count.
            points += [x + (y - x) * share for share in (0.02, 0.1, 0.33, 0.67)]
            points = points if abs(x - y) > (_FINE - 1) * min(x, y) else []
        else:
            points = list(map(round, points)) if abs(slope) * (high - low) > 1 else []  # Or one step spans the gap.
        variants = [turned(a, {knob: point}) for point in points if min(x, y) < point < max(x, y)]
        variants = [variant for variant in variants if variant not in self.seen]
        return abs(slope) + 1e-9 / abs(x - y), knob, variants

    def _concentrated(self, test: Test, start: Variant, targets: list[float]) -> list[Variant]:
        """For an attribute that is a product of sizes: one size gets it all, so that it can take any value."""
        origin, factors = _level(test, self._example(self._origin)), {}
        for variant, example in self.seen.items():
            for knob, size in variant - self._origin if example and len(variant - self._origin) == 1 else ():
                old = self._value(self._origin, knob) if _is_size(knob, size) else size
                if example and size != old and _level(test, example) * old == origin * size:
                    factors[knob] = old
        unit, ones = origin / math.prod(factors.values()), dict.fromkeys(factors, 1)
        largest = sorted(factors, key=factors.__getitem__)[-2:] if unit else []
        return [turned(start, ones | {knob: max(1, round(target / unit))}) for knob in largest for target in targets]

    def _checks(self, rule: Rule, examined: set[object]) -> Iterator[Variant]:
        """Changes everything else on both sides of each condition, in case it only stands in for another attribute."""
        for test in rule:
            key = test.node, test.condition.subject, test.condition.relation
            inside, outside = self._sides(rule, test)
            if key in examined:
                continue
            examined.add(key)
            is_number = not isinstance(test.condition.values[0], bool | str)
            if is_number:
                yield from (each for variant in inside[:1] for each in self._exchanges(variant))
            if is_number and not self._costly:
                yield from (each for variant in outside[:1] + inside[:1] for each in self._one_change(variant))
            elif is_number or not self._costly:
                # Sizes stand in for other sizes, and forms for other forms.
                yield from (
                    each for v in outside[:1] for each in self._one_change(v) if _resizes(each - v) == is_number
                )


def value_attributes(case: Case, outputs: list[Array]) -> dict[str, Value]:
    """Those of `OF_VALUES` that apply to a case with these outputs, in the order of its invocations."""
    graph, found = case.graph, dict[str, Value]()
    data = set(data_inputs(graph.nodes, graph.inputs))
    inputs = [
        _real(t, a) for each in case.invocations for t, a in zip(graph.inputs, each.inputs, strict=True) if t in data
    ]
    results = list(map(_real, itertools.cycle(graph.outputs), outputs))
    if numbers := [array for array in inputs if array.size]:
        found["input_maximum"] = max(float(array.max()) for array in numbers)
        found["input_magnitude"] = magnitude(numbers)
    if numbers := [array for array in results if array.size]:
        found["output_minimum"] = min(float(array.min()) for array in numbers)
        found["output_magnitude"] = magnitude(numbers)
    return found


def _real(tensor: Tensor, stored: Array) -> Array:
    """Empty unless the tensor holds numbers."""
    if stored.dtype.kind not in "fiu":
        return np.zeros(0)
    return np.asarray(tensor.quantization.dequantize(stored)) if tensor.quantization else stored


def _is_replaced(variant: Variant) -> bool:
    return any(knob.edit is Edit.REPLACED for knob, _ in variant)


def _is_size(knob: Knob, value: object) -> bool:
    """Of a tensor, or of one side of a window."""
    return knob.edit is Edit.SIZE or (knob.edit is Edit.OPTION and len(knob.where) == 1 and type(value) is int)


def _resizes(variant: Variant) -> bool:
    return any(knob.edit is Edit.SIZE for knob, _ in variant)


def _number(value: Value | None, default: float) -> float:
    return value if isinstance(value, int | float) else default


def _is_upper(test: Test) -> bool:
    return test.condition.relation is Relation.AT_MOST


def _bound(test: Test) -> float:
    return _number(test.condition.values[0], 0)


def _level(test: Test, example: Example) -> float:
    """The attribute as one number. Of several, the one that decides the test."""
    value = test.value(example)
    if isinstance(value, frozenset):
        return min(value) if _is_upper(test) else max(value)
    return _number(value, math.inf)


def _targets(low: float, high: float, count: int) -> list[float]:
    """Where to look in a gap. Limits are often powers of two, or round numbers."""
    spacing = np.geomspace if low > 0 and high > 4 * low else np.linspace
    points = spacing(low, high, count + 2)[1:-1].tolist()
    # The number in the gap that ends in the most zero bits.
    round_number = next((n for shift in range(40, -1, -1) if low <= (n := int(high) >> shift << shift)), low)
    return [round_number, round_number + 1, *points]
