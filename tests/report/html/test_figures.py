import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from harness.judge.outcome import NodeRef
from harness.report.html import details
from harness.report.html.graph import draw
from harness.report.html.tensors import contrast
from harness.report.overview import build_overview
from tests.graphs import chain
from tests.lists.runs import result, save_run


def test_one_wrong_element_in_a_million_shows():
    expected = np.zeros((1, 100, 100, 100), np.uint8)
    expected[0, 51, 7, 33] = 200
    found = contrast(expected, np.zeros_like(expected))
    assert (found.maps[2].high, found.largest) == ("200", [("[0, 51, 7, 33]", "200", "0", "200")])


def test_nan_is_the_largest_error_unless_it_was_expected():
    found = contrast(np.array([np.nan, 1, 2, np.inf]), np.array([np.nan, np.nan, 3, np.inf]))
    assert [row[0] for row in found.largest] == ["[1]", "[2]"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float64", "bool", "int64", "complex64"])
@settings(max_examples=25)
@given(shape=array_shapes(min_dims=0, max_side=4), data=st.data())
def test_any_two_tensors_of_one_shape_can_be_drawn(dtype, shape, data):
    assert len(contrast(data.draw(arrays(dtype, shape)), data.draw(arrays(dtype, shape))).maps) == 3


@pytest.mark.parametrize(
    ("expected", "actual", "notes"),
    [
        ([1, 2], [np.nan, np.nan], ["", "all NaN", "all unbounded"]),
        ([1, 2], [1, np.inf], ["", "", "0, or not finite"]),
        ([5, 5], [5, np.nan], ["all 5", "5, or not finite", "0, or not finite"]),
        ([1, 2], [1, 3], ["", "", ""]),
    ],
)
def test_a_map_with_no_range_has_words_in_place_of_a_scale(expected, actual, notes):
    assert [each.note for each in contrast(np.array(expected, float), np.array(actual, float)).maps] == notes


def test_strings_and_different_shapes_have_no_heat_map():
    assert contrast(np.array([b"a"]), np.array([b"b"])) is None
    assert contrast(np.zeros(2), np.zeros(3)) is None


def test_a_large_graph_is_drawn_whole():
    failure = result("m", "mismatch", culprit=NodeRef("RELU", 300), cpu_nodes=(NodeRef("RELU", 301),))
    drawing = draw(chain(*["RELU"] * 500), failure)
    assert (len(drawing.nodes), drawing.arcs.count("M")) == (500, 499)
    assert [node.index for node in drawing.nodes if drawing.mark(node) == "culprit"] == [300]
    assert [node.index for node in drawing.nodes if not node.delegated] == [301]


def test_a_neighbour_is_marked_wrong_only_if_no_node_of_its_window_is_wrong_alone():
    drawing = draw(chain(*["ADD"] * 6), result("m", "mismatch wrong=0+1:9;1:9;3+4:2"))
    assert [node.index for node in drawing.nodes if node.wrong] == [1, 3, 4]


def test_without_a_culprit_the_nodes_that_fit_the_cause_are_marked():
    assert draw(chain("TANH", "RELU", "TANH", "ABS"), result("m", "error"), "RELU > TANH").suspects == {1, 2}


def test_a_large_family_does_not_crowd_out_a_small_one(tmp_path, monkeypatch):
    monkeypatch.setattr(details, "MAX_DETAILS", 4)
    results = [*(result(f"add/{n}", "crash") for n in range(20)), result("mul/a", "crash")]
    chosen = details.collect_details(build_overview(save_run(tmp_path, results)))
    assert sorted(chosen) == [0, 1, 2, 20]


def test_evidence_that_is_damaged_gone_or_too_large_is_left_out_with_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr(details, "MAX_TENSOR_BYTES", 1_000)
    (tmp_path / "a").mkdir()
    (tmp_path / "a/case.zip").write_text("not a zip")
    (tmp_path / "a/log.txt").write_text("x" * 9_000 + "end")
    np.savez(tmp_path / "a/outputs.npz", expected=np.zeros(1_000), actual=np.ones(1_000))
    run = save_run(tmp_path, [result(name, "mismatch", evidence=name) for name in "ab"])
    damaged, gone = details.collect_details(build_overview(run)).values()
    assert damaged.log.endswith("end")
    for note, words in zip(damaged.left_out, ("5,003 bytes", "too large", "cannot be read"), strict=True):
        assert words in note
    assert "no longer" in gone.left_out[0]
