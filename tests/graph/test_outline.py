import zlib

import msgspec

from harness.graph.model import Model
from harness.graph.outline import outline, outline_line, saved_outlines
from tests.graphs import chain

MODEL = Model([chain("CONV_2D", "ADD", t1={"stride_w": 2, "stride_h": 3, "a": (1, 2)}).main, chain("A", "A").main])


def test_nodes_are_numbered_through_the_subgraphs():
    assert outline(MODEL)[1:] == ([0, 1, 2, 3], [(0, 1), (2, 3)], [0, 2, 4])


def test_saved_outlines_are_read_back_but_for_damaged_lines(tmp_path):
    path, (a, b, c, d) = tmp_path / "outlines", (outline_line(label, MODEL) for label in "abcd")
    assert list(saved_outlines(path)) == []
    path.write_bytes(a + b[:50] + b"AAAA" + b[54:] + c + b"\xff\n" + d[:40])
    assert list(saved_outlines(path)) == [("a", outline(MODEL)), ("c", outline(MODEL))]


def test_a_line_of_format_1_is_still_read(tmp_path):
    packed = zlib.compress(b'[[["CONV_2D",["stride","dtype"],[{"2":null,"3":null},"int8"]]],[0],[],[0,1]]')
    (tmp_path / "outlines").write_bytes(msgspec.json.encode({"case": "old", "format": 1, "packed": packed}))
    ((label, read),) = saved_outlines(tmp_path / "outlines")
    assert (label, read.descriptions) == ("old", [("CONV_2D", ("stride", "dtype"), (frozenset({2, 3}), "int8"))])
