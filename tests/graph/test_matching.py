import itertools
import random

import pytest

from harness.errors import InputError
from harness.graph import matching
from harness.graph.attributes import attributes
from harness.graph.isomorphism import isomorphic
from harness.graph.loading import load_model
from harness.graph.matching import apply, find_matches
from harness.graph.model import DType, Model
from harness.graph.patterns import parse_pattern
from tests.graphs import chain, ladder, occurs, random_graph, wire


def found(text, model):
    return ["".join(node.name for node in match.nodes.values()) for match in find_matches(parse_pattern(text), model)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SPLIT > *", ["ac", "ad", "ae"]),
        ("SPLIT >(1,*) *", ["ad", "ae"]),
        ("SPLIT >(*,0) *", ["ac", "ae"]),
        ("s:SPLIT > RELU > j:ADD; s > j", ["acd"]),
        ("RELU|ADD > MUL", ["de"]),
        ("*[activation=relu6]", ["d"]),
        ("*[activation!=NONE]", ["d"]),
        ("*[size>=4,operands<=1]", ["a", "c"]),
        ("ADD[missing!=1]", []),
    ],
)
def test_patterns_select_nodes(text, expected):
    model = wire("a,b=SPLIT(x) c=RELU(a) d=ADD(c,b) e=MUL(b,d)", d={"fused_activation_function": "RELU6"})
    assert sorted(found(text, model)) == expected


@pytest.mark.parametrize("text", ["A > B > A", "a:A > B; a > *", "A > c:*; B > c", "a:* > * > c:*; a > c"])
def test_matches_equal_brute_force(text):
    pattern, rng = parse_pattern(text), random.Random(text)
    for _ in range(20):
        model = random_graph(rng, "AB", 7)
        nodes, pairs = model.main.nodes, set(model.main.edges())
        expected = [
            "".join(nodes[index].name for index in chosen)
            for chosen in itertools.permutations(range(7), 3)
            if (at := dict(zip((node.name for node in pattern.nodes), chosen, strict=True)))
            and all(wanted.accepts_op(nodes[at[wanted.name]].op) for wanted in pattern.nodes)
            and all((at[edge.source], at[edge.target]) in pairs for edge in pattern.edges)
        ]
        assert sorted(found(text, model)) == sorted(expected)


def test_subgraphs_are_searched():
    model = Model([chain("WHILE").main, chain("ADD", "MUL").main])
    assert [match.graph for match in find_matches(parse_pattern("ADD > MUL"), model)] == [1]


def test_a_node_is_used_outside_by_another_reader_or_as_an_output():
    pattern = parse_pattern("a:A > b:B")
    (private,) = find_matches(pattern, wire("a=A(x) b=B(a)"))
    (shared,) = find_matches(pattern, wire("a=A(x) b=B(a) c=C(a)"))
    assert (private.used_outside("a"), shared.used_outside("a"), private.used_outside("b")) == (False, True, True)


def test_an_action_is_not_applied_to_a_match_that_an_earlier_one_destroyed():
    def drop_second(match):
        match.editor.remove(match["b"])
        match.editor.redirect(match["b"].outputs[0], match["a"].outputs[0])
        return True

    model = chain("A", "A", "A", "A", "B")
    assert apply(parse_pattern("a:A > b:A"), model, drop_second) == 2
    assert [node.name for node in model.nodes()] == ["t1", "t3", "t5"]


def test_a_long_chain_that_is_absent_is_ruled_out_without_trying_each_path():
    assert not occurs(parse_pattern(" > ".join(["*"] * 60 + ["ADD", "ADD"])), ladder(100))


def test_exponentially_many_matches_are_refused(monkeypatch):
    monkeypatch.setattr(matching, "MAX_STEPS", 10_000)
    with pytest.raises(InputError, match="Add conditions"):
        found(" > ".join(["*"] * 60), ladder(100))


def test_a_cyclic_graph_is_matched():
    assert found("a:A > B > a", wire("a=A(b) b=B(a)")) == ["ab"]


def test_attributes_describe_a_real_layer(data):
    convolution = load_model(data / "models/mlperf-tiny/pretrainedResnet_quant.tflite").main.nodes[4]
    wanted = {"dtype": "int8", "rank": 4, "stride": 2, "kernel": 3, "activation": "RELU", "padding": "SAME"}
    wanted |= {"per_channel": True, "hybrid": False, "constant": True, "size": 32 * 32 * 16, "dilation": 1}
    assert attributes(convolution).items() >= wanted.items()


def test_broadcast_means_that_the_operands_differ_in_shape():
    model = wire("a=ADD(x,y) b=ADD(x,z) c=CONCATENATION(x,z)")
    model.main.inputs[2].shape = (4,)
    assert [attributes(node).get("broadcast") for node in model.nodes()] == [False, True, False]


def test_a_stride_is_that_of_either_axis():
    model = chain("CONV_2D", t1={"stride_w": 2, "stride_h": 3})
    tests = ("=1", "=2", "=3", "!=2", "!=1", ">=3", "<=2", ">=4")
    assert [test for test in tests if found(f"*[stride{test}]", model)] == ["=2", "=3", "!=1", ">=3", "<=2"]


def test_the_type_is_that_of_the_data_where_an_axis_comes_first():
    model = wire("a=SPLIT(axis,x)")
    model.main.inputs[0].dtype = DType.INT32
    assert attributes(model.main.nodes[0])["dtype"] == "float32"


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (wire("q=B(i) p=A(i) r=SUB(p,q)"), True),
        (wire("a=A(x) b=B(x) c=SUB(b,a)"), False),
        (wire("a=A(x) b=B(a) c=SUB(a,b)"), False),
        (wire("a=A(x) b=B(x) c=SUB(a,b)", a={"axis": 1}), False),
        (wire("a=A(x) b=B(x) c=SUB(a,b)", shape=(2,)), False),
    ],
)
def test_isomorphism_ignores_only_names_and_order(other, expected):
    assert isomorphic(wire("a=A(x) b=B(x) c=SUB(a,b)").main, other.main) is expected


def test_a_deep_graph_is_isomorphic_to_its_copy():
    assert isomorphic(ladder(700).main, ladder(700).main)
