import numpy as np

from harness.graph.cuts import Cutter
from harness.graph.model import DType, Graph, Model, Node, Tensor


def tensor(name, **fields):
    return Tensor(name, DType.FLOAT32, (2,), **fields)


def test_a_tensor_that_is_also_read_outside_becomes_an_output():
    x, a, b, c, y = map(tensor, "xabcy")
    nodes = [Node("ABS", [x], [a]), Node("NEG", [a], [b]), Node("EXP", [b], [c]), Node("ADD", [a, c], [y])]
    model = Model([Graph(nodes, [x], [y])])
    cut = Cutter(model, model.main, {}).cut(nodes[:3])
    assert (cut.inputs, cut.outputs) == ([x], [a, c])


def test_unpacked_weights_become_constants_and_state_stays_variable():
    packed = Tensor("packed", DType.FLOAT16, (2,), np.float16([1, 2]).tobytes())
    weights, state, x, y = tensor("weights"), tensor("state", variable=True), tensor("x"), tensor("y")
    nodes = [Node("DEQUANTIZE", [packed], [weights]), Node("ADD_N", [x, weights, state], [y], version=9)]
    model = Model([Graph(nodes, [x], [y])])
    cutter = Cutter(model, model.main, {weights: np.float32([1, 2])})
    assert cutter.nodes == nodes[1:]
    cut = cutter.cut(cutter.nodes)
    (node,) = cut.model.main.nodes
    assert cut.inputs == [x]
    assert (node.inputs[1].values.tolist(), node.inputs[2].variable, node.version) == ([1, 2], True, 1)
