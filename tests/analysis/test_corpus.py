import random
import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis import kinds
from harness.analysis.corpus import Corpus
from harness.analysis.findings import analyze_results
from harness.analysis.groups import Groups
from harness.graph.outline import Outline, outline, outline_line
from tests.graphs import chain, random_graph
from tests.lists.runs import result


def kinds_of_nodes(corpus):
    rows = [
        (sheet.op, sheet.names, tuple(values[code] for values, code in zip(sheet.values, row, strict=True)))
        for sheet in corpus.kinds.sheets
        for row in sheet.codes.tolist()
    ]
    return [rows[kind] for kind in corpus.node_kind]


def test_each_kind_is_kept_once_though_it_was_forgotten_between(monkeypatch):
    monkeypatch.setattr(kinds, "_REMEMBERED", 2)
    outlines = [outline(random_graph(random.Random(seed), "ABC", 5)) for seed in range(20)]
    outlines.append(Outline([("D", (), ())], [0], [], [0, 1]))
    corpus, expected = Corpus.of(outlines), [each.kinds[kind] for each in outlines for kind in each.node_kinds]
    assert kinds_of_nodes(corpus) == expected
    assert len(corpus.kinds) == len(set(expected))


def test_an_attribute_may_have_more_values_than_16_bits_hold():
    many = [("A", ("size",), (size,)) for size in range(66_000)]
    assert kinds_of_nodes(Corpus.of([Outline(many, [0, 65_999], [], [0, 2])])) == [many[0], many[-1]]


@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=9), max_size=9), st.integers(1, 12))
def test_parts_hold_every_group_whole_and_in_order(lists, size):
    groups = Groups.of(np.array([item for each in lists for item in each]), np.array(list(map(len, lists)), int))
    parts = [(span, [part[index].tolist() for index in range(len(part))]) for span, part in groups.parts(size)]
    assert all(lists[span] == held for span, held in parts)
    assert [each for _, held in parts for each in held] == lists


def test_the_analyzer_holds_neither_a_label_nor_a_kind_for_each_passing_case(tmp_path, monkeypatch):
    monkeypatch.setattr(kinds, "_REMEMBERED", 16)

    def peak(count):
        labels = [f"{'long' * 100}{number}" for number in range(count)]
        models = (chain("ABS" if n >= 9 else "EXP", shape=(n % 40 + 1, n // 40 + 1)) for n in range(count))
        lines = map(outline_line, labels, models)
        (tmp_path / "outlines").write_bytes(b"".join(lines))
        results = (result(label, "pass" if n >= 9 else "mismatch") for n, label in enumerate(labels))
        tracemalloc.start()
        try:
            assert [each.pattern for each in analyze_results(results, list, tmp_path / "outlines").findings] == ["EXP"]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)
    assert peak(1600) - peak(400) < 1200 * 250
