"""Picks rows from a grid of parameters so that every two values meet, without taking the whole product."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, combinations_with_replacement, pairwise


def cover_pairs(counts: Sequence[int], turn: int = 0) -> Iterator[list[int]]:
    """Rows of one index for each parameter, where parameter i has counts[i] values. `turn` varies the choice."""
    if sum(count > 1 for count in counts) < 2:
        yield from ([min(index, count - 1) for count in counts] for index in range(max(counts, default=1)))
        return
    # Every value of every parameter is one bit, and unmet[value] holds the values that it has still to meet.
    columns = [range(start, end) for start, end in pairwise(accumulate(counts, initial=0))]
    column_of = [column for column in columns for _ in column]
    everything = (1 << len(column_of)) - 1
    unmet = [everything ^ ((1 << column.stop) - (1 << column.start)) for column in column_of]
    widest_first = sorted(columns, key=len, reverse=True)
    while any(unmet):
        turn += 1
        first = max(range(len(unmet)), key=[mask.bit_count() for mask in unmet].__getitem__)
        row, mask = {column_of[first]: first}, 1 << first
        for column in widest_first:
            if column not in row:
                start = turn % len(column)
                values = (*column[start:], *column[:start])
                gains = [(unmet[value] & mask).bit_count() + (unmet[value] >> first & 1) * 99 for value in values]
                row[column] = values[gains.index(max(gains))]
                mask |= 1 << row[column]
        for value in row.values():
            unmet[value] &= ~mask
        yield [row[column] - column.start for column in columns]


def with_new_pairs(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """Leaves out each row whose values have all met in earlier rows."""
    met: set[tuple[str, str]] = set()
    for row in rows:
        if new := set(combinations_with_replacement(row, 2)) - met:
            met |= new
            yield row
