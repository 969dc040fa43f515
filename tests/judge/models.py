"""Small models for the judge's tests, with fixed random weights."""

import numpy as np

from harness.cases.case import Case, Invocation
from harness.graph.model import DType, Graph, Model, Node, Quantization, Tensor
from harness.judge import reference

CONVOLUTION = {"stride_w": 1, "stride_h": 1, "padding": "SAME", "dilation_w_factor": 1, "dilation_h_factor": 1}


class Net:
    """Builds a float model node by node, with the shapes that the reference gives."""

    def __init__(self, *shape, seed=0):
        self.random = np.random.default_rng(seed)
        self.input = Tensor("x", DType.FLOAT32, shape)
        self.invocations = [Invocation([self.random.uniform(-1, 1, shape).astype(np.float32)]) for _ in range(2)]
        self.nodes = []

    def constant(self, values, dtype=np.float32):
        values = np.asarray(values, dtype)
        return Tensor(f"c{id(values)}", DType(values.dtype.name), values.shape, values.tobytes())

    def op(self, name, *inputs, dtype=DType.FLOAT32, **options):
        operands = [each if isinstance(each, Tensor) else self.constant(each) for each in inputs]
        output = Tensor(f"t{len(self.nodes)}", dtype, ())
        self.nodes.append(Node(name, operands, [output], options))
        output.shape = reference.outputs(self.case(output))[0][0].shape
        return output

    def weights(self, *shape):
        return self.random.normal(0, 1.5 / np.sqrt(np.prod(shape[1:])), shape)

    def dense(self, x, units):
        bias = self.random.normal(0, 0.1, units)
        return self.op("FULLY_CONNECTED", x, self.weights(units, x.shape[-1]), bias)

    def conv(self, x, channels):
        bias = self.random.normal(0, 0.1, channels)
        return self.op("CONV_2D", x, self.weights(channels, 3, 3, x.shape[-1]), bias, **CONVOLUTION)

    def reshape(self, x, *shape):
        return self.op("RESHAPE", x, self.constant(shape, np.int32))

    def case(self, *outputs):
        return Case.of("net", Model([Graph(list(self.nodes), [self.input], list(outputs))]), self.invocations)


def causal_mask(size, huge=-1e9):
    return np.triu(np.full((size, size), huge), 1)


def masked(*then, huge=-1e9):
    net = Net(8, 8)
    x = net.op("ADD", net.input, causal_mask(8, huge))
    for name in then:
        x = net.op(name, x, **({"beta": 1.0} if name == "SOFTMAX" else {}))
    return net.case(x)


def classifier():
    net = Net(1, 6, 6, 3)
    features = net.op("TANH", net.conv(net.input, 8))
    return net.case(net.op("ARG_MAX", features, net.constant(3, np.int32), dtype=DType.INT32, output_type=2))


def convolutions(depth, then=("RELU",)):
    net = Net(1, 12, 12, 8)
    x = net.input
    for _ in range(depth):
        x = net.conv(x, 8)
        for name in then:
            x = net.op(name, x, *([net.random.normal(0, 0.3, 8)] if name == "ADD" else []))
    return net.case(net.conv(x, 4))


def transformer(blocks=2, tokens=16, width=32):
    """Causal attention, a feed-forward layer and layer normalization, in the operators that the converter writes."""
    net = Net(tokens, width)

    def normalized(x):
        last = net.constant([1], np.int32)
        centred = net.op("SUB", x, net.op("MEAN", x, last, keep_dims=True))
        variance = net.op("MEAN", net.op("MUL", centred, centred), last, keep_dims=True)
        return net.op("MUL", centred, net.op("RSQRT", net.op("ADD", variance, [1e-3])))

    x = net.input
    for _ in range(blocks):
        query, key, value = (net.dense(x, width) for _ in range(3))
        scores = net.op("MUL", net.op("BATCH_MATMUL", query, key, adj_y=True), [width**-0.5])
        attention = net.op("SOFTMAX", net.op("ADD", scores, causal_mask(tokens)), beta=1.0)
        x = normalized(net.op("ADD", x, net.dense(net.op("BATCH_MATMUL", attention, value), width)))
        x = normalized(net.op("ADD", x, net.dense(net.op("RELU", net.dense(x, 2 * width)), width)))
    return net.case(net.op("TANH", net.reshape(x, 1, -1)))


def loop():
    """Three times `x = tanh(x)`. As in a Keras LSTM, nothing reads most of the loop's outputs."""

    def state():
        return [Tensor("i", DType.INT32, (1,)), Tensor("x", DType.FLOAT32, (4,)), Tensor("kept", DType.FLOAT32, (4,))]

    net = Net(4)
    (i, x, kept), (after, changed, _), asked, ended = state(), state(), state(), state()
    one, three, go_on = net.constant([1], np.int32), net.constant([3], np.int32), Tensor("go", DType.BOOL, (1,))
    condition = Graph([Node("LESS", [asked[0], three], [go_on])], asked, [go_on])
    body = Graph([Node("ADD", [i, one], [after]), Node("TANH", [x], [changed])], [i, x, kept], [after, changed, kept])
    first, last = Tensor("first", DType.FLOAT32, (4,)), Tensor("last", DType.FLOAT32, (4,))
    options = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    nodes = [
        Node("NEG", [net.input], [first]),
        Node("WHILE", [net.constant([0], np.int32), first, first], ended, options),
        Node("NEG", [ended[1]], [last]),
    ]
    return Case.of("loop", Model([Graph(nodes, [net.input], [last]), condition, body]), net.invocations)


def quantized(name, scale=1.0):
    """One uint8 node that reads every value, from a tensor of scale 1."""
    x, y = (Tensor("t", DType.UINT8, (1, 256), quantization=Quantization((s,), (0,))) for s in (1.0, scale))
    operands = {"RESHAPE": [x, Tensor("shape", DType.INT32, (2,), np.int32([1, 256]).tobytes())], "MAXIMUM": [x, x]}
    values = np.arange(256, dtype=np.uint8)[None]
    graph = Graph([Node(name, operands.get(name, [x]), [y])], [x], [y])
    return Case.of(name, Model([graph]), [Invocation([values]), Invocation([values[:, ::-1].copy()])])
