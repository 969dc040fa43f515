import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis import descriptions
from harness.analysis.corpus import Corpus
from harness.analysis.groups import Groups
from harness.graph.outline import Outline, outline
from tests.graphs import random_graph


def descriptions_of_nodes(corpus):
    rows = [
        (table.op, table.names, tuple(values[code] for values, code in zip(table.values, row, strict=True)))
        for table in corpus.descriptions.tables
        for row in table.codes.tolist()
    ]
    return [rows[description] for description in corpus.node_description]


def test_each_description_is_kept_once_though_it_was_forgotten_between(monkeypatch):
    monkeypatch.setattr(descriptions, "_REMEMBERED", 2)
    outlines = [outline(random_graph(random.Random(seed), "ABC", 5)) for seed in range(20)]
    outlines.append(Outline([("D", (), ())], [0], [], [0, 1]))
    corpus = Corpus.of(("", each) for each in outlines)
    expected = [each.descriptions[description] for each in outlines for description in each.node_descriptions]
    assert descriptions_of_nodes(corpus) == expected
    assert len(corpus.descriptions) == len(set(expected))


def test_an_attribute_may_have_more_values_than_16_bits_hold():
    many = [("A", ("size",), (size,)) for size in range(66_000)]
    assert descriptions_of_nodes(Corpus.of([("", Outline(many, [0, 65_999], [], [0, 2]))])) == [many[0], many[-1]]


@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=9), max_size=9), st.integers(1, 12))
def test_parts_hold_every_group_whole_and_in_order(lists, size):
    groups = Groups.of(np.array([item for each in lists for item in each]), np.array(list(map(len, lists)), int))
    parts = [(span, [part[index].tolist() for index in range(len(part))]) for span, part in groups.parts(size)]
    assert all(lists[span] == held for span, held in parts)
    assert [each for _, held in parts for each in held] == lists
