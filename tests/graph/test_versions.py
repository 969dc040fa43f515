import pytest

from harness.graph.model import DType, Node, Quantization, Tensor
from harness.graph.tflite_reader import read_tflite
from harness.graph.versions import _RULES, lowest_version


def tensor(dtype="float32", shape=(1, 2, 2, 4), scales=()):
    return Tensor("t", DType(dtype), shape, quantization=Quantization(scales, (0,) * len(scales)) if scales else None)


FLOAT, INT8, UINT8, INT32 = tensor(), tensor("int8", scales=(0.5,)), tensor("uint8", scales=(0.5,)), tensor("int32")
PER_CHANNEL = tensor("int8", scales=(0.5, 0.25))


@pytest.mark.parametrize(
    ("op", "inputs", "options", "version"),
    [
        ("ADD", [FLOAT, FLOAT], {}, 1),
        ("ADD", [INT8, INT8], {}, 2),
        ("ADD", [tensor("int64")] * 2, {}, 4),
        ("MUL", [INT8, tensor("int8", scales=(2.0,))], {}, 3),
        ("SUB", [tensor(shape=(1,) * 5), FLOAT], {}, 3),
        ("RELU", [UINT8], {}, 2),
        ("RELU6", [UINT8], {}, 1),
        ("CONV_2D", [UINT8, UINT8, INT32], {"dilation_w_factor": 2}, 1),
        ("CONV_2D", [INT8, PER_CHANNEL, INT32], {}, 3),
        ("CONV_2D", [FLOAT, INT8, FLOAT], {}, 2),
        ("CONV_2D", [FLOAT, PER_CHANNEL, FLOAT], {}, 5),
        ("CONV_2D", [FLOAT, tensor(shape=(2, 1, 1, 2)), FLOAT], {}, 6),
        ("DEPTHWISE_CONV_2D", [FLOAT] * 3, {"dilation_h_factor": 2}, 2),
        ("FULLY_CONNECTED", [FLOAT, FLOAT, None], {}, 1),
        ("FULLY_CONNECTED", [FLOAT, FLOAT], {}, 6),
        ("FULLY_CONNECTED", [INT8, PER_CHANNEL, INT32], {}, 4),
        ("FULLY_CONNECTED", [FLOAT, INT8, FLOAT], {"asymmetric_quantize_inputs": True}, 9),
        ("FULLY_CONNECTED", [FLOAT] * 3, {"keep_num_dims": True}, 5),
        ("TRANSPOSE_CONV", [INT32, FLOAT, FLOAT], {"fused_activation_function": "NONE"}, 1),
        ("TRANSPOSE_CONV", [INT32, FLOAT, FLOAT, FLOAT], {}, 3),
        ("SPLIT", [INT32, FLOAT], {}, 1),
        ("LSTM", [UINT8] * 5, {"kernel_type": "BASIC"}, 2),
        ("BROADCAST_TO", [FLOAT, INT32], {}, 2),
        ("MyCustomOp", [INT8], {}, 1),
    ],
)
def test_the_version_follows_from_types_shapes_and_options(op, inputs, options, version):
    assert lowest_version(Node(op, inputs, [inputs[0]], options)) == version


@pytest.mark.parametrize("inputs", [[], [None, None, None]])
def test_a_node_that_lacks_its_operands_still_gets_a_version(inputs):
    assert {lowest_version(Node(op, inputs, [])) for op in _RULES} <= {1, 2, 3}


def test_versions_are_those_that_the_converter_wrote_into_public_models(data):
    paths = sorted((data / "models" / "mlperf-tiny").rglob("*.tflite"))
    nodes = [node for path in paths for node in read_tflite(path.read_bytes(), str(path)).nodes()]
    assert len(nodes) > 50
    assert [(node.op, lowest_version(node)) for node in nodes] == [(node.op, node.version) for node in nodes]
