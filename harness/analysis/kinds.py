"""The kinds of node in a corpus, as rows of small numbers. In random graphs almost every node is a kind of its own."""

from __future__ import annotations

import itertools
import operator
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.graph.model import Array
from harness.graph.outline import Kind
from harness.graph.patterns import Value

_REMEMBERED = 4096
"""Kinds that are known again at once. Others get a second row, until `finish`."""


class Sheet(NamedTuple):
    """The kinds of one operator that have the same attributes."""

    op: str
    names: tuple[str, ...]
    values: list[list[Value]]
    """For each attribute, the values that occur."""
    codes: Array
    """A row for each kind, and in it each attribute's index among its `values`."""


class Kinds:
    """They are numbered sheet by sheet."""

    def __init__(self, sheets: list[Sheet]) -> None:
        self.sheets = sheets
        self.sizes = np.array([len(sheet.codes) for sheet in sheets], np.int64)

    def __len__(self) -> int:
        return int(self.sizes.sum())

    def select(self, marks: Array) -> Kinds:
        return Kinds(list(self._marked(marks)))

    def _marked(self, marks: Array) -> Iterator[Sheet]:
        for sheet, own in zip(self.sheets, np.split(marks, np.cumsum(self.sizes)), strict=False):
            if own.any():
                yield sheet._replace(codes=sheet.codes[own])


class KindsBuilder:
    def __init__(self) -> None:
        self._sheets: defaultdict[tuple[str, tuple[str, ...]], _SheetBuilder] = defaultdict(_SheetBuilder)
        self._recent: dict[Kind, int] = {}
        self._count = 0

    def add(self, kind: Kind) -> int:
        """A provisional number."""
        if (number := self._recent.get(kind)) is None:
            if len(self._recent) >= _REMEMBERED:
                self._recent.clear()
            op, names, values = kind
            number = self._recent[kind] = self._count
            self._sheets[op, names].add(number, values)
            self._count += 1
        return number

    def finish(self) -> tuple[Kinds, Array]:
        """The kinds, and the final number for each provisional one."""
        sheets, final, count = [], np.zeros(self._count, np.int32), 0
        while self._sheets:
            (op, names), sheet = self._sheets.popitem()
            codes, rows = sheet.distinct()
            final[np.asarray(sheet.numbers)] = count + rows
            sheets.append(Sheet(op, names, list(map(list, sheet.columns)), codes))
            count += len(codes)
        return Kinds(sheets), final


class _SheetBuilder:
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
