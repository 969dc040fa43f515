"""Stores the distinct descriptions of a corpus's nodes (operator and attributes) as rows of small numbers."""

from __future__ import annotations

import itertools
import operator
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.graph.model import Array
from harness.graph.outline import Description
from harness.graph.patterns import PatternNode, Value

_REMEMBERED = 4096
"""How many recent descriptions `add` recognizes. An older one gets a second row, which `finish` removes."""


class AttributeTable(NamedTuple):
    """The descriptions that share one operator and one set of attribute names."""

    op: str
    names: tuple[str, ...]
    values: list[list[Value]]
    """For each attribute, the values that occur."""
    codes: Array
    """A row for each description, and in it each attribute's index among its `values`."""


class Descriptions:
    """Every distinct description in a corpus, numbered table by table."""

    def __init__(self, tables: list[AttributeTable]) -> None:
        self.tables = tables
        self.sizes = np.array([len(table.codes) for table in tables], np.int64)
        self._ends = np.cumsum(self.sizes)

    def __len__(self) -> int:
        return int(self.sizes.sum())

    def __getitem__(self, number: int) -> tuple[str, dict[str, Value]]:
        """An operator and its attributes."""
        index = int(np.searchsorted(self._ends, number, "right"))
        table = self.tables[index]
        codes = table.codes[number - self._ends[index]].tolist()
        return table.op, dict(zip(table.names, map(operator.getitem, table.values, codes), strict=True))

    def accepted_by(self, wanted: PatternNode) -> Array:
        """Marks the descriptions that fit one node of a pattern."""
        marks = np.zeros(len(self), bool)
        for table, own in zip(self.tables, np.split(marks, self._ends), strict=False):
            if wanted.accepts_op(table.op) and all(each.attribute in table.names for each in wanted.conditions):
                own[:] = True
                for condition in wanted.conditions:
                    column = table.names.index(condition.attribute)
                    own &= np.array(list(map(condition.accepts, table.values[column])))[table.codes[:, column]]
        return marks

    def select(self, marks: Array) -> Descriptions:
        return Descriptions(list(self._marked(marks)))

    def _marked(self, marks: Array) -> Iterator[AttributeTable]:
        for table, own in zip(self.tables, np.split(marks, self._ends), strict=False):
            if own.any():
                yield table._replace(codes=table.codes[own])


class DescriptionsBuilder:
    """Collects descriptions one at a time. In random graphs almost every node has its own."""

    def __init__(self) -> None:
        self._tables: defaultdict[tuple[str, tuple[str, ...]], _TableBuilder] = defaultdict(_TableBuilder)
        self._recent: dict[Description, int] = {}
        self._count = 0

    def add(self, description: Description) -> int:
        """Returns a provisional number for the description."""
        if (number := self._recent.get(description)) is None:
            if len(self._recent) >= _REMEMBERED:
                self._recent.clear()
            op, names, values = description
            number = self._recent[description] = self._count
            self._tables[op, names].add(number, values)
            self._count += 1
        return number

    def finish(self) -> tuple[Descriptions, Array]:
        """The descriptions, and the final number for each provisional one."""
        tables, final, count = [], np.zeros(self._count, np.int32), 0
        while self._tables:
            (op, names), table = self._tables.popitem()
            codes, rows = table.distinct()
            final[np.asarray(table.numbers)] = count + rows
            tables.append(AttributeTable(op, names, list(map(list, table.columns)), codes))
            count += len(codes)
        return Descriptions(tables), final


class _TableBuilder:
    def __init__(self) -> None:
        self.numbers = array("i")
        self.columns: list[dict[Value, int]] = []
        self._codes = array("H")

    def add(self, number: int, values: tuple[Value, ...]) -> None:
        self.columns = self.columns or [defaultdict(itertools.count().__next__) for _ in values]
        row = list(map(operator.getitem, self.columns, values))
        try:
            self._codes.fromlist(row)
        except OverflowError:
            self._codes = array("I", itertools.chain(self._codes, row))
        self.numbers.append(number)

    def distinct(self) -> tuple[Array, Array]:
        """The distinct rows, and the index among them of each that was added."""
        codes = np.asarray(self._codes).reshape(len(self.numbers), len(self.columns))
        # Rows sort several times faster as bytes than by `axis=0`.
        keys = codes.view(f"V{codes[0].nbytes}").ravel() if self.columns else np.zeros(len(codes))
        _, first, rows = np.unique(keys, return_index=True, return_inverse=True)
        return codes[first], rows
