"""Many short lists of numbers in two arrays."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness.graph.model import Array

PART_SIZE = 1 << 15
"""Items that are worked on at once. Temporary arrays take many times the bytes of those that are kept."""


def starts_of_runs(values: Array) -> Array:
    """The position of each value that differs from the one before."""
    marks = np.ones(len(values), bool)
    marks[1:] = values[1:] != values[:-1]
    return np.flatnonzero(marks)


@dataclass(frozen=True)
class Groups:
    """A list of lists of numbers, stored flat so that NumPy can work on all of them at once."""

    items: Array
    starts: Array
    """Where each group begins in `items`, and then where the last one ends."""

    @classmethod
    def of(cls, items: Array, sizes: Array) -> Groups:
        starts = np.zeros(len(sizes) + 1, np.int32)
        np.cumsum(sizes, out=starts[1:])
        return cls(items, starts)

    @classmethod
    def by(cls, keys: Array, items: Array) -> Groups:
        """A group for each run of equal keys."""
        return cls(items, np.append(starts_of_runs(keys), len(keys)))

    @classmethod
    def joined(cls, parts: Sequence[Groups]) -> Groups:
        return cls.of(np.concatenate([part.items for part in parts]), np.concatenate([part.sizes for part in parts]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, group: int) -> Array:
        return self.items[self.starts[group] : self.starts[group + 1]]

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def select(self, marks: Array) -> Groups:
        sizes = self.sizes
        return Groups.of(self.items[np.repeat(marks, sizes)], sizes[marks])

    def take(self, groups: Array) -> Groups:
        """A group may be asked for many times."""
        first = self.starts[groups]
        sizes = self.starts[groups + 1] - first
        places = np.repeat(first - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return Groups.of(self.items[places], sizes)

    def sums(self, weights: Array, dtype: type) -> Array:
        """Of each group, the sum of its items' weights. No group may be empty."""
        sums: Array = np.zeros(len(self), dtype)
        for span, part in self.parts():
            np.add.reduceat(weights[part.items], part.starts[:-1], out=sums[span])
        return sums

    def parts(self, size: int = PART_SIZE) -> Iterator[tuple[slice, Groups]]:
        """Whole groups, about `size` items at a time, and which groups they are."""
        cuts = np.searchsorted(self.starts, np.arange(0, len(self.items), size, dtype=self.starts.dtype))
        for first, end in itertools.pairwise(dict.fromkeys([*cuts.tolist(), len(self)])):
            starts = self.starts[first : end + 1]
            yield slice(first, end), Groups(self.items[starts[0] : starts[-1]], starts - starts[0])
