import difflib
import json
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis import sequences, study
from harness.analysis.corpus import Corpus
from harness.analysis.findings import analyze_models
from harness.analysis.sequences import Miner
from harness.analysis.study import SharedSequence, common_blocks, merge
from harness.graph.outline import outline
from tests.graphs import chain, ladder, random_graph, wire


def brute_force(model):
    pairs, paths = model.main.edges(), [[index] for index in range(len(model.main.nodes))]
    for path in paths:
        paths += [[*path, target] for source, target in set(pairs) if source == path[-1]]
    return {tuple(model.main.nodes[index].op for index in path) for path in paths}


@pytest.mark.parametrize("seed", range(25))
def test_the_miner_and_the_tables_equal_brute_force(seed):
    rng = random.Random(seed)
    models = [random_graph(rng, "ABC", rng.randint(1, 10)) for _ in range(10)]
    held, everything = [brute_force(model) for model in models], np.ones(10, bool)
    miner = Miner(Corpus.of(("", outline(model)) for model in models), everything, 1)
    mined = {ops: n for level in miner for ops, n in zip(level.names(), level.support(everything), strict=True)}
    assert mined == Counter(ops for each in held for ops in each)
    assert miner.complete

    failing = Counter(ops for each in held[:7] for ops in each - set().union(*held[7:]))
    expected = {ops: count for ops, count in failing.items() if len(ops) >= 3 and count >= 2}
    (table,) = analyze_models(dict(enumerate(models[:7])), dict(enumerate(models[7:]))).tables
    assert {shared.ops: shared.failing for shared in table.sequences} == expected
    assert table.per_model == {index: len(held[index] & expected.keys()) for index in range(7)}


def test_the_suite_gets_a_table_of_its_own():
    failing = {"one": chain(*"ABCD"), "two": chain(*"ABCE")}
    against_passing, against_suite = analyze_models(failing, {"p": chain(*"ABCF")}, {"s": chain(*"ABG")}).tables
    assert (against_passing.sequences, against_suite.sequences) == ([], [SharedSequence(("A", "B", "C"), 2)])
    assert (against_suite.ops_only_failing, against_suite.ops_only_other) == (["C", "D", "E"], ["G"])


def test_the_studys_176_sequences_merge_to_131(data):
    printed = json.loads((data / "sequence-study/printed_sequences.json").read_text())
    assert len(merge(map(tuple, printed["torch_mismatch_minus_correct"]))) == 131


@given(st.text("ab", max_size=30), st.text("ab", max_size=30))
def test_common_blocks_are_difflibs(a, b):
    blocks = difflib.SequenceMatcher(None, a, b).get_matching_blocks()
    assert common_blocks(a, b) == [a[start : start + size] for start, _, size in blocks if size >= 4]


@pytest.mark.parametrize(("module", "limit"), [(sequences, "MAX_ENDS"), (study, "MAX_SEQUENCES")])
def test_exponentially_many_sequences_stop_at_a_stated_length(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2000)
    monkeypatch.setattr(study, "MAX_MERGE_PAIRS", 50)
    (table,) = analyze_models({"a": ladder(60), "b": ladder(60)}, {"c": chain("ADD")}).tables
    assert table.up_to == max(len(shared.ops) for shared in table.sequences) < 32
    assert table.merged_up_to < table.up_to


def test_a_corpus_is_not_cut_short_for_its_size_alone(monkeypatch):
    monkeypatch.setattr(sequences, "MAX_ENDS", 10)
    failing = dict.fromkeys(range(10), chain("A", "B"))
    passing = {index: chain("B", "A") for index in range(10)}
    assert [finding.pattern for finding in analyze_models(failing, passing).findings] == ["A > B"]


@pytest.mark.parametrize(
    "model",
    [
        wire("a=A(b) b=B(a)"),
        chain(*"AB" * 5000),
        wire(
            "a=A(x) " + " ".join(f"t{i}=B(a)" for i in range(5000)) + f" z=A({','.join(f't{i}' for i in range(5000))})"
        ),
    ],
    ids=["cycle", "deep chain", "fan-out"],
)
def test_awkward_graphs_get_an_answer(model):
    (table,) = analyze_models({"a": model, "b": model}, {"c": chain("A", "B")}).tables
    assert SharedSequence(("A", "B", "A"), 2) in table.sequences
