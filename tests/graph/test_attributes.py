import numpy as np
import pytest

from harness.graph.attributes import attributes
from harness.graph.model import DType, Node, Tensor
from tests.graphs import occurs, wire


def with_operand(op, shape, numbers, output=None):
    model = wire(f"y={op}(x)", shape=shape)
    values = np.int32(numbers)
    model.main.nodes[0].inputs.append(Tensor("setting", DType.INT32, values.shape, values.tobytes()))
    model.main.outputs[0].shape = output or shape
    return model


def with_shapes(text, *shapes):
    model = wire(text)
    for tensor, shape in zip(model.main.tensors(), shapes, strict=True):
        tensor.shape = shape
    return model


READ_AGAIN = wire("a=ADD(x,x) b=NEG(a) c=ABS(a)")
READ_AGAIN.main.outputs.append(READ_AGAIN.main.nodes[0].outputs[0])
CONVOLUTION = with_shapes("y=CONV_2D(x,w)", (1, 5, 6, 3), (8, 1, 2, 3), (1, 5, 5, 8))


@pytest.mark.parametrize(
    ("model", "true", "false"),
    [
        (CONVOLUTION, "height=5,width=6,output_channels=8,weights_size=48,filter_width=2", "square_kernel=true"),
        (CONVOLUTION, "dilation=1,activation=NONE,square=true,channels%2=1", "output_channels%4!=0"),
        (READ_AGAIN, "repeated=true,model_input=true,model_output=true,readers=2", "model_input=false,readers>=1"),
        (wire("a=NEG(x) b=ABS(a)"), "model_input=false,readers=0", "model_output=true,readers=1"),
        (with_shapes("y=ADD(a,b)", (3,), (2, 1, 3), (2, 1, 3)), "ranks=(1,3),rank_difference=-2", "repeated=true"),
        (wire("y=CONCATENATION(a,b)", y={"axis": 1}), "axis=1,axis=-1,axis_size=4", "axis!=-1"),
        (with_operand("MEAN", (2, 3, 4), [0, -2]), "axis=0,axis=1,axis!=-1,axis_size=6", "axis=2"),
        (with_operand("PAD", (2, 3), [[0, 0], [0, 1]]), "axis=-1", "axis=0"),
        (with_operand("RESIZE_BILINEAR", (1, 2, 2, 1), [4, 6], (1, 4, 6, 1)), "whole_ratio=true,ratio=3", "ratio=1"),
        (with_operand("RESIZE_BILINEAR", (1, 2, 2, 1), [3, 4], (1, 3, 4, 1)), "ratio=1.5", "whole_ratio=true"),
    ],
)
def test_a_pattern_tests_sizes_axes_and_wiring(model, true, false):
    assert occurs(f"*[{true}]", model) and not occurs(f"*[{false}]", model)


def test_an_attribute_of_several_values_is_absent_where_it_has_none():
    assert "broadcast_axis" not in attributes(wire("y=ADD(a,b)").main.nodes[0])
    assert occurs("ADD[broadcast_axis=0,broadcast_axis!=-1]", with_shapes("y=ADD(a,b)", (3,), (2, 3), (2, 3)))


@pytest.mark.parametrize(
    ("computed", "constant", "expected"),
    [((2, 3, 4, 5), (5,), (0, False, None)), ((5,), (2, 3, 4, 5), (3, True, 2)), ((4, 1, 6), (5, 1), (0, True, None))],
)
def test_broadcasting_is_described_for_the_operand_that_is_computed(computed, constant, expected):
    operands = [Tensor("x", DType.FLOAT32, computed), Tensor("c", DType.FLOAT32, constant, b"")]
    found = attributes(Node("ADD", operands, [Tensor("y", DType.FLOAT32, ())]))
    assert (found["added_axes"], found["grows"], found.get("constant_batch")) == expected
