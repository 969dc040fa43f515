from itertools import combinations, product

from hypothesis import given
from hypothesis import strategies as st

from harness.generate.pairs import cover_pairs


@given(st.lists(st.integers(1, 6), min_size=1, max_size=7), st.integers(0, 5))
def test_every_value_is_used_and_every_two_values_meet(counts, turn):
    rows = list(cover_pairs(counts, turn))
    for size in (1, 2):
        for columns in combinations(range(len(counts)), size):
            met = {tuple(row[column] for column in columns) for row in rows}
            assert met == set(product(*(range(counts[column]) for column in columns)))


def test_rows_are_far_fewer_than_the_product():
    assert len(list(cover_pairs([4] * 8))) < 50
