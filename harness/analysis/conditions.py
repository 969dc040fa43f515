"""The conditions that a finding may put on an operator, and what each costs in the correction for their number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harness.graph.attributes import DERIVED
from harness.graph.model import Array
from harness.graph.outline import Kind
from harness.graph.patterns import Condition, Relation, Value

MAX_ATTRIBUTES = 64
MAX_VALUES = 16
"""An attribute is tested for equality with this many of its commonest values."""
MAX_BOUNDS = 64
OF_ANY_OPERATOR = ("dtype", "rank", "stride", "broadcast", "activation", "per_channel", "hybrid", "quantized")
_NOT_PLAIN = 0.25
"""The share of an inequality, where an equality has 1."""
_PLACES = {name: place for place, name in enumerate(DERIVED)}


@dataclass(frozen=True)
class Conditions:
    """Those that tell one operator's kinds of node apart, no two of them in the same way."""

    conditions: list[Condition]
    costs: Array
    """Minus the log of each one's share. The shares sum to 1, and plain conditions get the most."""
    bits: Array
    """A row for each kind and a bit for each condition."""

    @classmethod
    def of(cls, kinds: list[Kind], only: tuple[str, ...] | None = None) -> Conditions:
        conditions, shares, columns, seen = [], [], [], {np.packbits(np.ones(len(kinds), bool)).tobytes()}
        for name, (values, codes) in sorted(_columns(kinds, only).items(), key=lambda item: _place(item[0])):
            tests = list(_tests(values, codes))
            holds = np.array([test[-1] for test in tests])[:, codes] & (codes >= 0)
            for (relation, value, share, _), column, key in zip(tests, holds, np.packbits(holds, axis=1), strict=True):
                if key.tobytes() not in seen:
                    seen.add(key.tobytes())
                    conditions.append(Condition(name, relation, (value,)))
                    shares.append(share / (_place(name)[0] + 3))
                    columns.append(column)
        bits = np.packbits(np.array(columns, bool).reshape(len(columns), len(kinds)).T, axis=1)
        return cls(conditions, -np.log(np.array(shares) / sum(shares)), np.ascontiguousarray(bits))

    def holds(self, rows: Array, condition: int) -> Array:
        return (self.bits[rows, condition >> 3] & (128 >> (condition & 7))) != 0

    def by_group(self, rows: Array, starts: Array) -> Array:
        """For each run of `rows`, which conditions hold of at least one."""
        merged = np.bitwise_or.reduceat(self.bits[rows], starts)
        return np.unpackbits(merged, axis=1, count=len(self.conditions))


def _place(name: str) -> tuple[int, str]:
    return _PLACES.get(name, len(DERIVED)), name


def _columns(kinds: list[Kind], only: tuple[str, ...] | None) -> dict[str, tuple[list[Value], Array]]:
    """For each attribute that varies, its distinct values and each kind's index among them: -1 where it has none."""
    alike: dict[tuple[str, ...], list[int]] = {}
    for row, (_, names, _) in enumerate(kinds):
        alike.setdefault(names, []).append(row)
    wanted = set(only or sorted({name for names in alike for name in names}, key=_place)[:MAX_ATTRIBUTES])
    numbers: dict[str, dict[Value, int]] = {}
    codes: dict[str, Array] = {}
    for names, rows in alike.items():
        index = np.array(rows)
        for name, values in zip(names, zip(*(kinds[row][2] for row in rows), strict=True), strict=True):
            if name in wanted:
                if name not in codes:
                    numbers[name], codes[name] = {}, np.full(len(kinds), -1, np.int32)
                known = numbers[name]
                for value in dict.fromkeys(values):
                    known.setdefault(value, len(known))
                codes[name][index] = np.fromiter(map(known.__getitem__, values), np.int32)
    return {
        name: (list(numbers[name]), column)
        for name, column in codes.items()
        if len(numbers[name]) > 1 or column.min() < 0
    }


def _tests(values: list[Value], codes: Array) -> Iterator[tuple[Relation, Value, float, Array]]:
    """Each condition on one attribute, its part of that attribute's share, and which of the values it accepts."""
    members = [value if isinstance(value, frozenset) else (value,) for value in values]
    kinds: Counter[Value] = Counter()
    for each, count in zip(members, np.bincount(codes[codes >= 0]).tolist(), strict=True):
        kinds.update(dict.fromkeys(each, count))
    commonest = sorted(kinds, key=lambda value: (-kinds[value], str(value)))[:MAX_VALUES]
    equal = {value: np.array([value in each for each in members]) for value in commonest}
    for value, accepted in equal.items():
        yield Relation.IS, value, 1 / len(kinds), accepted
    numbers = sorted(value for value in kinds if isinstance(value, int | float) and not isinstance(value, bool))
    if len(numbers) < len(kinds):
        for value, accepted in equal.items():
            yield Relation.IS_NOT, value, _NOT_PLAIN / len(kinds), ~accepted
        return
    least, most = (np.array(list(map(extreme, members)), object) for extreme in (min, max))
    cuts = range(1, len(numbers), -(-len(numbers) // MAX_BOUNDS))
    for cut in cuts:
        yield Relation.AT_LEAST, numbers[cut], _NOT_PLAIN / len(cuts), most >= numbers[cut]
        yield Relation.AT_MOST, numbers[cut - 1], _NOT_PLAIN / len(cuts), least < numbers[cut]
