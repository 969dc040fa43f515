import contextlib
import random
import struct

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as fb

from harness.errors import InputError
from harness.graph import schema
from harness.graph.isomorphism import isomorphic
from harness.graph.loading import parse_model
from harness.graph.model import DType, Model, Quantization, Signature, Tensor
from harness.graph.summary import summarize
from harness.graph.tflite_reader import read_tflite
from harness.graph.tflite_writer import write_tflite
from tests.graphs import chain, wire


@pytest.fixture(scope="module")
def public_models(data):
    return [path.read_bytes() for path in sorted(data.rglob("*")) if path.suffix in (".tflite", ".bin")]


def varied_model():
    model = wire(
        "a=CONV_2D(x,w) b=RESHAPE(a) c=Mine(b)",
        a={"stride_w": 2, "padding": "VALID", "fused_activation_function": "RELU6"},
        b={"new_shape": (2, 2)},
    )
    graph = model.main
    weights = graph.inputs.pop()
    weights.dtype, weights.data = DType.INT8, bytes([1, 2, 3, 4])
    weights.quantization = Quantization((0.5, 0.25, 1.0, 2.0), (0, 0, 0, 0), 1)
    graph.inputs[0].shape_signature = (-1, 4)
    graph.nodes[0].inputs.append(None)
    graph.nodes[1].intermediates = [Tensor("state", DType.INT16, (3,), variable=True)]
    graph.nodes[2].custom_options = b"\x01\x02"
    signature = Signature("serve", 0, {"in": graph.inputs[0]}, {"out": graph.outputs[0]})
    return Model([graph, chain("ABS").main], [signature], {"note": b"text"})


def test_what_is_written_is_read_back():
    model = read_tflite(write_tflite(varied_model()))
    convolution, reshape, custom = model.main.nodes
    data, weights, omitted = convolution.inputs
    assert convolution.options.items() >= varied_model().main.nodes[0].options.items()
    assert (data.shape_signature, omitted, weights.values.tolist()) == ((-1, 4), None, [[1, 2, 3, 4]])
    assert weights.quantization == Quantization((0.5, 0.25, 1.0, 2.0), (0, 0, 0, 0), 1)
    assert (reshape.options, reshape.intermediates[0].variable) == ({"new_shape": (2, 2)}, True)
    assert (custom.op, custom.custom_options) == ("Mine", b"\x01\x02")
    assert (model.signatures[0].inputs, model.metadata, len(model.graphs)) == ({"in": data}, {"note": b"text"}, 2)


def test_public_models_survive_a_round_trip(public_models):
    for data in public_models:
        model = read_tflite(data)
        again = read_tflite(write_tflite(model))
        assert all(isomorphic(a, b) for a, b in zip(model.graphs, again.graphs, strict=True))


def test_the_reader_agrees_with_the_generated_code(public_models):
    for data in public_models:
        theirs = fb.ModelT.InitFromPackedBuf(data, 0)
        for graph, their_graph in zip(read_tflite(data).graphs, theirs.subgraphs, strict=True):
            for tensor, their in zip(graph.order, their_graph.tensors or [], strict=True):
                assert (tensor.name, tensor.dtype) == ((their.name or b"").decode(), schema.DTYPES[their.type])
                assert tensor.shape == tuple(() if their.shape is None else their.shape)
                assert tensor.data is None or bytes(tensor.data) == bytes(np.uint8(theirs.buffers[their.buffer].data))
            for node, their in zip(graph.nodes, their_graph.operators or [], strict=True):
                assert [graph.order.index(t) if t else -1 for t in node.inputs] == list(their.inputs)
                assert node.options.get("stride_w") == getattr(their.builtinOptions, "strideW", None)
                assert node.version == theirs.operatorCodes[their.opcodeIndex].version


def test_tensors_that_share_a_buffer_still_do_when_written_again():
    model = wire("a=ADD(x,v) b=MUL(a,w)", shape=(2500,))
    _, v, w = model.main.inputs
    v.data = w.data = memoryview(bytes(10_000))
    assert len(write_tflite(read_tflite(write_tflite(model)))) < 11_000


def test_changing_one_nodes_options_leaves_its_twin_alone():
    data = write_tflite(chain("CONV_2D", t1={"stride_w": 2}))
    read_tflite(data).main.nodes[0].options["stride_w"] = 5
    assert read_tflite(data).main.nodes[0].options["stride_w"] == 2


def test_a_truncated_model_is_refused():
    data = write_tflite(varied_model())
    for size in range(len(data) - 8):
        with pytest.raises(InputError, match=r"^cut\.tflite: "):
            read_tflite(data[:size], "cut.tflite")


def test_a_corrupt_model_is_read_or_refused(public_models):
    rng, read = random.Random(0), 0
    small = [write_tflite(varied_model()), *(data for data in public_models if len(data) < 3000)]
    for _ in range(3000):
        data = bytearray(rng.choice(small))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data) - 4)
            word = struct.pack("<i", rng.choice([-1, -4, 0, 2**31 - 1, -(2**31), rng.randrange(len(data))]))
            patch = rng.choice([word, bytes([rng.randrange(256)])])
            data[at : at + len(patch)] = patch
        with contextlib.suppress(InputError):
            summarize(parse_model(bytes(data), "model.tflite"))
            read += 1
    assert 0 < read < 3000


def test_a_small_file_that_unpacks_to_gigabytes_is_refused():
    builder = flatbuffers.Builder()

    def repeated(table, count):
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    name = builder.CreateString("x" * 200_000)
    fb.TensorStart(builder)
    fb.TensorAddName(builder, name)
    tensors = repeated(fb.TensorEnd(builder), 20_000)
    fb.SubGraphStart(builder)
    fb.SubGraphAddTensors(builder, tensors)
    graphs = repeated(fb.SubGraphEnd(builder), 1)
    fb.ModelStart(builder)
    fb.ModelAddSubgraphs(builder, graphs)
    builder.Finish(fb.ModelEnd(builder), b"TFL3")
    with pytest.raises(InputError, match="more data than fits"):
        read_tflite(bytes(builder.Output()))


def test_a_cycle_is_refused():
    with pytest.raises(InputError, match="has a cycle"):
        parse_model(write_tflite(wire("a=ABS(b) b=NEG(a)")), "loop")
