import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.graph.patterns import Condition, Edge, Pattern, Relation, parse_pattern


def test_a_chain_has_conditions_and_edges():
    pattern = parse_pattern("CONV_2D[stride_w=2] > ADD")
    assert [node.ops for node in pattern.nodes] == [("CONV_2D",), ("ADD",)]
    assert pattern.nodes[0].conditions == (Condition("stride_w", Relation.IS, (2,)),)
    assert pattern.edges == (Edge("0", "1"),)


def test_spaces_and_line_ends_do_not_matter():
    assert parse_pattern(" a : ADD [ size >= 4 , rank = 2 ]\t>MUL\r\n") == parse_pattern("a:ADD[size>=4,rank=2]>MUL")


@pytest.mark.parametrize(
    "text",
    [
        "*[dtype=int8|uint8,broadcast=true,alpha=0.1,activation!=NONE,size<=64,channels%4!=0]",
        "a:SPLIT >(1,*) b:ADD|SUB; a > MUL >(*,1) b",
        '"my op"[perm=(0,2,1),mode="a b",axes=()]',
    ],
)
def test_a_pattern_prints_as_it_was_written(text):
    assert str(parse_pattern(text)) == text


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("", "expected an operator at the end"),
        ("ADD >", "expected an operator"),
        ("ADD MUL", "expected '>' or ';' at 'MUL'"),
        ("ADD[rank]", "expected =, !="),
        ("ADD[size%0=1]", "expected a whole number above 0"),
        ("ADD[rank=2", "expected ',' or ']'"),
        ("ADD[size>=big]", "expected a number"),
        ("a:ADD > a:MUL", "two nodes are named 'a'"),
        ("ADD; MUL", "share no node"),
        (">".join(["ADD"] * 65), "more than 64 nodes"),
        ("A" * 5000, "longer than"),
    ],
)
def test_a_bad_pattern_is_explained(text, fact):
    with pytest.raises(InputError, match=r"^list:3: ") as error:
        parse_pattern(text, "list:3")
    assert fact in str(error.value)


VALUES = st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text() | st.tuples(st.integers(), st.integers())


@given(st.lists(st.text(), min_size=1, max_size=3), VALUES)
def test_any_chain_is_read_back(ops, value):
    pattern = Pattern.chain(ops, [Condition("option", Relation.IS, (value,))])
    assert parse_pattern(str(pattern)) == pattern


@given(st.lists(st.sampled_from([*'>;:[]=,|()*"\\ 1.-', "ADD", "a", ">=", "e9", "é"]), max_size=12).map("".join))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InputError):
        pattern = parse_pattern(text)
        assert parse_pattern(str(pattern)) == pattern
