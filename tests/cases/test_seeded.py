import numpy as np
import pytest

from harness.cases.case import Case
from harness.cases.seeded import seeded_invocations
from harness.graph.model import Graph, Model, Node, Quantization
from harness.judge import reference
from tests.cases.samples import add_model, constant, lists, tensor


def ints(shape, name="ints"):
    return tensor(name, shape, "int32")


def seeded(model, seed=0):
    invocations = seeded_invocations(model, model.main, [each.shape for each in model.main.inputs], seed)
    return Case.of("case", model, invocations)


def chain(*nodes, others=()):
    made = {each for node in nodes for each in node.outputs}
    inputs = [each for node in nodes for each in node.operands if each.data is None and each not in made]
    return Model([Graph(list(nodes), list(dict.fromkeys(inputs)), nodes[-1].outputs), *others])


def drawn(model, position=0):
    return np.concatenate([each.inputs[position].ravel() for each in seeded(model).invocations])


def test_a_seed_always_gives_the_same_values():
    first, second = seeded(add_model("int32")).invocations
    assert lists(first.inputs) + lists(second.inputs) == [[28, -46], [78, 11], [-92, -97], [60, 92]]
    assert lists(seeded(add_model("int32"), 1).invocations[0].inputs) != lists(first.inputs)


def test_even_one_boolean_differs_between_invocations():
    for seed in range(10):
        first, second = seeded(add_model("bool", ()), seed).invocations
        assert first.inputs[0] != second.inputs[0]


def test_values_fill_their_range():
    quantized = drawn(add_model("int8", (2000,), quantization=Quantization((0.1,), (3,))))
    assert (quantized.min(), quantized.max()) == (-128, 127)
    floats = drawn(add_model(shape=(2000,)))
    assert -1 <= floats.min() < -0.99 < 0.99 < floats.max() <= 1
    pixels = tensor("q", (2000,), "uint8", quantization=Quantization((1.0,), (0,)))
    floats = drawn(chain(Node("QUANTIZE", [tensor("x", (2000,))], [pixels])))
    assert 0 <= floats.min() < 1 < 254 < floats.max() <= 255
    assert all(word.isalpha() for word in drawn(add_model("string")))


def test_indices_cover_their_table_through_reshapes_and_casts():
    flat, cast = tensor("flat", (200,)), ints((200,))
    model = chain(
        Node("RESHAPE", [tensor("x", (2, 100)), constant([200])], [flat]),
        Node("CAST", [flat], [cast]),
        Node("GATHER", [constant(np.ones((2, 7)), "float32"), cast], [tensor("y", (2, 200))], {"axis": 1}),
    )
    assert set(drawn(model).astype(int)) >= set(range(6))
    assert len(reference.outputs(seeded(model))) == 2


@pytest.mark.parametrize(("op", "dtype"), [("DIV", "float32"), ("DIV", "int32"), ("FLOOR_MOD", "int32")])
def test_nothing_is_divided_by_zero(op, dtype):
    x, y, z = (tensor(name, (500,), dtype) for name in "xyz")
    model = chain(Node(op, [x, y], [z]))
    assert drawn(model, 0).min() < 0 < drawn(model, 1).min()


def test_a_loop_gets_small_positive_bounds():
    counter, bound, more = ints(()), ints(()), tensor("more", (), "bool")
    condition = Graph([Node("LESS", [counter, bound], [more])], [counter, bound], [more])
    old, kept, new = ints(()), ints(()), ints(())
    body = Graph([Node("MUL", [old, constant(2)], [new])], [old, kept], [new, kept])
    options = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    model = chain(Node("WHILE", [ints(()), ints(())], [ints(()), ints(())], options), others=[condition, body])
    for seed in range(10):
        assert all(1 <= value <= 4 for each in seeded(model, seed).invocations for value in each.inputs)


X, IMAGE = (2, 3, 4), (1, 4, 6, 2)


@pytest.mark.parametrize(
    ("op", "inputs", "output", "options"),
    [
        ("RESHAPE", [tensor("x", X), ints((2,))], (6, 4), {}),
        ("MEAN", [tensor("x", X), ints((2,))], (3,), {}),
        ("SUM", [tensor("x", X), ints(())], (2, 1, 4), {"keep_dims": True}),
        ("EXPAND_DIMS", [tensor("x", X), ints((1,))], (2, 3, 1, 4), {}),
        ("TRANSPOSE", [tensor("x", X), ints((3,))], (3, 4, 2), {}),
        ("PAD", [tensor("x", X), ints((3, 2))], (2, 6, 5), {}),
        ("TILE", [tensor("x", X), ints((3,))], (4, 3, 12), {}),
        ("SLICE", [tensor("x", X), ints((3,)), ints((3,))], (1, 2, 3), {}),
        ("STRIDED_SLICE", [tensor("x", X), ints((3,)), ints((3,)), ints((3,))], (1, 2, 3), {"begin_mask": 0}),
        ("SPLIT", [ints(()), tensor("x", X)], X, {"num_splits": 1}),
        ("REVERSE_V2", [tensor("x", X), ints((1,))], X, {}),
        ("BROADCAST_TO", [tensor("x", (4,)), ints((3,))], X, {}),
        ("FILL", [ints((3,)), tensor("x", ())], X, {}),
        ("GATHER_ND", [tensor("x", X), ints((9, 2))], (9, 4), {}),
        ("SEGMENT_SUM", [tensor("x", (5, 2)), ints((5,))], (3, 2), {}),
        ("SCATTER_ND", [ints((2, 1)), tensor("x", (2,)), ints((1,))], (6,), {}),
        ("ONE_HOT", [ints((3,)), ints(()), tensor("on", ()), tensor("off", ())], (3, 5), {"axis": -1}),
        ("RESIZE_BILINEAR", [tensor("x", IMAGE), ints((2,))], (1, 7, 5, 2), {"align_corners": False}),
        ("SPACE_TO_BATCH_ND", [tensor("x", IMAGE), ints((2,)), ints((2, 2))], (4, 2, 3, 2), {}),
        ("BATCH_TO_SPACE_ND", [tensor("x", (2, 1, 1, 1)), ints((2,)), ints((2, 2))], (1, 1, 2, 1), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_structural_inputs_give_the_declared_shape_or_at_least_run(op, inputs, output, options):
    declared = chain(Node(op, inputs, [tensor("y", output)], options))
    assert [outputs[0].shape for outputs in reference.outputs(seeded(declared))] == [output] * 2
    unknown = tensor("y", (1,) * len(output), shape_signature=(-1,) * len(output))
    assert all(outputs[0].size for outputs in reference.outputs(seeded(chain(Node(op, inputs, [unknown], options)))))
