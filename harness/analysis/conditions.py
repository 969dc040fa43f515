"""The conditions that a finding may put on an operator, and what each costs in the correction for their number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harness.analysis.descriptions import AttributeTable, Descriptions
from harness.analysis.groups import Groups
from harness.graph.attributes import DERIVED, OF_SUPPORT
from harness.graph.model import Array
from harness.graph.patterns import Condition, Relation, Value

MAX_ATTRIBUTES = 64
MAX_VALUES = 16
"""An attribute is tested for equality with this many of its commonest values."""
MAX_BOUNDS = 64
OF_ANY_OPERATOR = (
    *("dtype", "rank", "stride", "broadcast", "activation", "per_channel", "hybrid", "quantized"),
    *("output_channels", "output_size"),
)
_OF_THE_WIRING = ("model_input", "repeated", "model_output", "readers")
"""These would stand in for the operators around a node, so only probing tests them."""
_NOT_PLAIN = 0.25
"""The share of an inequality, where an equality has 1."""
_CASES_AT_ONCE = 2048
"""Each takes a byte for every condition."""
_PLACES = {name: place for place, name in enumerate(DERIVED)}


@dataclass(frozen=True)
class ConditionTable:
    """The conditions that mining may put on one operator. No two of them accept the same nodes."""

    conditions: list[Condition]
    costs: Array
    """Minus the log of each one's share. The shares sum to 1, and plain conditions get the most."""
    bits: Array
    """A row for each description and a bit for each condition."""

    @classmethod
    def of(cls, descriptions: Descriptions, only: tuple[str, ...] | None = None) -> ConditionTable:
        conditions, shares = [], []
        columns = {np.packbits(np.ones(len(descriptions), bool)).tobytes(): None}
        for name, values, codes in _attributes(descriptions, only):
            tests = list(_tests(values, codes))
            # A description without the attribute has the code -1, which picks the padding.
            accepted = np.zeros((len(tests), len(values) + 1), bool)
            accepted[:, :-1] = [test[-1] for test in tests]
            for (relation, value, share, _), row in zip(tests, accepted, strict=True):
                if (column := np.packbits(row[codes]).tobytes()) not in columns:
                    columns[column] = None
                    conditions.append(Condition(name, relation, (value,)))
                    shares.append(share / (_place(name)[0] + 3))
        return cls(conditions, -np.log(np.array(shares) / sum(shares)), _by_row(list(columns)[1:], len(descriptions)))

    def holds(self, rows: Array, condition: int) -> Array:
        return (self.bits[rows, condition >> 3] & (128 >> (condition & 7))) != 0

    def support(self, cases: Groups, failed: Array) -> tuple[Array, Array]:
        """For each condition, how many failing and how many passing cases hold it. `cases` has each one's rows."""
        failing, passing = np.zeros((2, len(self.conditions)), np.int32)
        for span, part in cases.parts(_CASES_AT_ONCE):
            merged = np.bitwise_or.reduceat(self.bits[part.items], part.starts[:-1])
            for total, marked in ((failing, failed[span]), (passing, ~failed[span])):
                total += np.unpackbits(merged[marked], axis=1, count=len(total)).sum(axis=0, dtype=np.int32)
        return failing, passing


def _by_row(columns: list[bytes], rows: int) -> Array:
    """Transposes packed bits."""
    bits = np.zeros((rows, -(-len(columns) // 8)), np.uint8)
    for index in range(bits.shape[1]):
        eight = np.frombuffer(b"".join(columns[8 * index : 8 * index + 8]), np.uint8).reshape(-1, -(-rows // 8))
        bits[:, index] = np.packbits(np.unpackbits(eight, axis=1, count=rows), axis=0)[0]
    return bits


def _place(name: str) -> tuple[int, str]:
    return _PLACES.get(name, len(DERIVED)), name


def _attributes(descriptions: Descriptions, only: tuple[str, ...] | None) -> Iterator[tuple[str, list[Value], Array]]:
    """Each attribute that varies, its distinct values, and each description's index among them, or -1."""
    names = {name for table in descriptions.tables for name in table.names}
    names = names.intersection(only) if only else names.difference(_OF_THE_WIRING, OF_SUPPORT)
    for name in sorted(names, key=_place)[:MAX_ATTRIBUTES]:
        numbers: dict[Value, int] = {}
        codes = np.concatenate([_codes(table, name, numbers) for table in descriptions.tables])
        if len(numbers) > 1 or codes.min() < 0:
            yield name, list(numbers), codes


def _codes(table: AttributeTable, name: str, numbers: dict[Value, int]) -> Array:
    """Each description's value as its index in `numbers`, which gains the new ones."""
    if name not in table.names:
        return np.full(len(table.codes), -1)
    column = table.names.index(name)
    codes, values = table.codes[:, column], table.values[column]
    renumbered = np.zeros(len(values), np.intp)
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        renumbered[code] = numbers.setdefault(values[code], len(numbers))
    return renumbered[codes]


def _tests(values: list[Value], codes: Array) -> Iterator[tuple[Relation, Value, float, Array]]:
    """Each condition on one attribute, its part of that attribute's share, and which of the values it accepts."""
    members = [value if isinstance(value, frozenset) else (value,) for value in values]
    descriptions: Counter[Value] = Counter()
    for each, count in zip(members, np.bincount(codes[codes >= 0]).tolist(), strict=True):
        descriptions.update(dict.fromkeys(each, count))
    commonest = sorted(descriptions, key=lambda value: (-descriptions[value], str(value)))[:MAX_VALUES]
    equal = {value: np.array([value in each for each in members]) for value in commonest}
    for value, accepted in equal.items():
        yield Relation.IS, value, 1 / len(descriptions), accepted
    numbers = sorted(value for value in descriptions if isinstance(value, int | float) and not isinstance(value, bool))
    if len(numbers) < len(descriptions):
        for value, accepted in equal.items():
            yield Relation.IS_NOT, value, _NOT_PLAIN / len(descriptions), ~accepted
        return
    least, most = (np.array(list(map(extreme, members))) for extreme in (min, max))
    cuts = range(1, len(numbers), -(-len(numbers) // MAX_BOUNDS))
    for cut in cuts:
        yield Relation.AT_LEAST, numbers[cut], _NOT_PLAIN / len(cuts), most >= numbers[cut]
        yield Relation.AT_MOST, numbers[cut - 1], _NOT_PLAIN / len(cuts), least < numbers[cut]
