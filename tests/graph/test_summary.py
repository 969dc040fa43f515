import pytest

from harness.errors import InputError
from harness.graph.loading import load_model
from harness.graph.matching import locate
from harness.graph.patterns import parse_pattern
from harness.graph.summary import check_spelling, summarize
from harness.report.graphs import match_lines, summary_lines
from tests.graphs import chain, wire


def test_a_summary_lists_operators_types_shapes_and_subgraphs(data):
    summary = summarize(load_model(data / "models/litert/multi_subgraphs_while.bin"))
    assert summary.operators["WHILE"] == 1
    assert sum(line.startswith("Subgraph") for line in summary_lines(summary)) == 3
    lines = list(summary_lines(summarize(load_model(data / "bert/bert_base_topology.onnx"))))
    assert "  input  embeddings: float32[?,?,768]" in lines


def test_matches_are_listed_by_position():
    found = locate(parse_pattern("first:ADD > MUL"), wire("a=ADD(x) b=ABS(a) c=MUL(a)"))
    assert list(match_lines(found)) == ["Matches: 1", "  first:ADD #0 (a, used outside), MUL #2 (c)"]


@pytest.mark.parametrize(("text", "meant"), [("conv2d", "CONV_2D"), ("CONV_2D[strde=2]", "stride")])
def test_a_misspelt_name_is_refused(text, meant):
    with pytest.raises(InputError, match=rf"Did you mean {meant}\?"):
        check_spelling(parse_pattern(text), chain("ADD"), "--match")


@pytest.mark.parametrize("text", ["CONV_2D[stride_w=2]", "Conv[group=2]", "Mine[dtype=int8]"])
def test_a_real_name_that_matches_nothing_is_no_error(text):
    check_spelling(parse_pattern(text), chain("Mine"), "--match")
    assert locate(parse_pattern(text), chain("Mine")) == []
