import contextlib
import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness.errors import InputError
from harness.graph.attributes import attributes
from harness.graph.loading import parse_model
from harness.graph.matching import find_matches
from harness.graph.patterns import parse_pattern
from harness.graph.summary import summarize


def value(name, shape=None):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def packed(nodes, shape=("n", 3, 8, 8), constants=()):
    graph = helper.make_graph(nodes, "main", [value("x", shape)], [value("y")], constants)
    return helper.make_model(graph).SerializeToString()


def branch(inner):
    body = helper.make_graph([inner], "body", [], [value(inner.output[0])])
    other = helper.make_graph([helper.make_node("Neg", ["x"], ["n"])], "other", [], [value("n")])
    return helper.make_node("If", ["x"], ["y"], then_branch=body, else_branch=other)


def convolution():
    nodes = [
        helper.make_node("Relu", ["x"], ["a"]),
        helper.make_node("Conv", ["a", "w"], ["b"], strides=[2, 2], auto_pad="VALID"),
        helper.make_node("LeakyRelu", ["b"], ["y"], alpha=0.1),
    ]
    return packed(nodes, constants=[numpy_helper.from_array(np.ones((64, 3, 2, 2), np.float32), "w")])


def test_attributes_come_from_options_and_inferred_shapes():
    _, conv, leaky = parse_model(convolution(), "m").main.nodes
    wanted = {"dtype": "float32", "rank": 4, "stride": 2, "strides": (2, 2), "padding": "VALID", "constant": True}
    assert attributes(conv).items() >= wanted.items()
    assert (attributes(leaky)["alpha"], leaky.inputs[0].shape_signature) == (0.1, (-1, 64, 4, 4))


def test_what_cannot_be_inferred_is_not_made_up():
    model = parse_model(packed([helper.make_node("Odd", ["x"], ["a"]), helper.make_node("Abs", ["a"], ["y"])]), "m")
    assert not {"dtype", "rank", "size"} & attributes(model.main.nodes[1]).keys()


def test_a_tensor_that_a_subgraph_captures_is_used_by_its_owner():
    nodes = [helper.make_node("Abs", ["x"], ["a"]), helper.make_node("Exp", ["a"], ["e"])]
    model = parse_model(packed([*nodes, branch(branch(helper.make_node("Sin", ["a"], ["s"])))]), "m")
    (match,) = find_matches(parse_pattern("a:Abs > Exp"), model)
    assert match.used_outside("a")
    assert model.graphs[model.main.nodes[2].options["then_branch"]].nodes[0].op == "If"


def test_nodes_are_put_in_order_and_a_cycle_is_refused():
    late = helper.make_node("Abs", ["a"], ["y"])
    model = parse_model(packed([late, helper.make_node("Neg", ["x"], ["a"])]), "m")
    assert [node.op for node in model.nodes()] == ["Neg", "Abs"]
    with pytest.raises(InputError, match="has a cycle"):
        parse_model(packed([late, helper.make_node("Neg", ["y"], ["a"])]), "m")


def test_a_shape_with_billions_of_dimensions_is_not_inferred():
    nodes = [helper.make_node("Expand", ["x", "x"], ["a"]), helper.make_node("Abs", ["a"], ["y"])]
    graph = parse_model(packed(nodes, shape=[2**31]), "m").main
    assert graph.nodes[0].inputs == graph.inputs * 2
    assert attributes(graph.nodes[1])["dtype"] == "float32"


def test_deep_nesting_is_refused():
    model = onnx.ModelProto()
    graph = model.graph
    for _ in range(200):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
    graph.name = "innermost"
    with pytest.raises(InputError, match="nest"):
        parse_model(model.SerializeToString(), "m")


@pytest.mark.parametrize("data", [b"", b"hello\n", b"\x08\x07"])
def test_other_files_are_refused(data):
    with pytest.raises(InputError, match="not a TFLite or ONNX model"):
        parse_model(data, "m")


def test_a_corrupt_model_is_read_or_refused():
    rng, read = random.Random(0), 0
    models = [convolution(), packed([branch(helper.make_node("Sin", ["x"], ["s"]))])]
    for _ in range(1000):
        data = bytearray(rng.choice(models))
        data[rng.randrange(200) % len(data) * rng.choice([1, -1])] = rng.randrange(256)
        with contextlib.suppress(InputError):
            summarize(parse_model(bytes(data), "m"))
            read += 1
    assert 0 < read < 1000
