"""Small graphs for tests, written as text."""

import numpy as np

from harness.graph.matching import find_matches
from harness.graph.model import DType, Graph, Model, Node, Tensor


def wire(text, dtype=DType.FLOAT32, shape=(1, 4), **options):
    """`a=RELU(x) b,c=SPLIT(a)`. What nothing writes is an input, and what nothing reads is an output.

    `options` are by the name of a node's first output.
    """
    tensors, nodes = {}, []

    def named(names):
        return [tensors.setdefault(name, Tensor(name, dtype, shape)) for name in names.split(",") if name]

    for statement in text.split():
        outputs, call = statement.split("=")
        op, inputs = call.rstrip(")").split("(")
        name = outputs.split(",")[0]
        nodes.append(Node(op, named(inputs), named(outputs), options.get(name, {}), name))
    graph = Graph(nodes, [], [])
    written, read = graph.producers(), graph.consumers()
    graph.inputs = [tensor for tensor in tensors.values() if tensor not in written]
    graph.outputs = [tensor for tensor in tensors.values() if tensor not in read]
    return Model([graph])


def chain(*ops, **settings):
    return wire(" ".join(f"t{index + 1}={op}(t{index})" for index, op in enumerate(ops)), **settings)


def ladder(rungs):
    """Has 2 ** rungs paths."""
    return wire(" ".join(f"a{i}=MUL(t{i}) b{i}=SUB(t{i}) t{i + 1}=ADD(a{i},b{i})" for i in range(rungs)))


def random_graph(rng, ops, size):
    """Each node reads one or two of the three tensors before it."""
    reads = [",".join(f"t{rng.randint(max(0, i - 2), i)}" for _ in range(rng.randint(1, 2))) for i in range(size)]
    return wire(" ".join(f"t{i + 1}={rng.choice(ops)}({reads[i]})" for i in range(size)))


def transposes(text, shape=(2, 3, 4), **permutations):
    """As `wire`, with each named node's permutation as a constant, and with the shapes that follow."""
    model = wire(text, shape=shape)
    for node in model.nodes():
        source = node.inputs[0].shape
        axes = permutations.get(node.name, range(len(source)))
        node.outputs[0].shape = tuple(source[axis] for axis in axes)
        if node.op == "TRANSPOSE" and len(node.inputs) == 1:
            node.inputs.append(Tensor(f"{node.name}/axes", DType.INT32, (len(axes),), np.int32(axes).tobytes()))
    return model


def occurs(pattern, model):
    return any(find_matches(pattern, Model([model]) if isinstance(model, Graph) else model))
