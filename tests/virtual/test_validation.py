import numpy as np
import pytest

from harness.virtual.model import Lifetime, NnapiError, Status
from tests.virtual.client import Client, given, result, scalar

TEMPORARY = result(lifetime=Lifetime.TEMPORARY)
BYTES = given([1], "uint8", 0.5)


@pytest.mark.parametrize(
    ("name", "inputs", "output", "reason"),
    [
        ("ADD", [given([1]), given([1])], result(), "does not take"),
        ("ADD", [given([1]), given([1], "int32"), scalar(0)], result(), "does not take"),
        ("ADD", [given([1]), given(np.ones((1,) * 5)), scalar(0)], result(), "rank 5"),
        ("DIV", [BYTES, BYTES, scalar(0)], result("uint8", 1.0), "does not take"),
        ("MUL", [BYTES, BYTES, scalar(0)], result("uint8", 0.25), "output scale"),
        ("CAST", [given([1])], result("int8", 1.0), "does not take"),
        ("PACK", [scalar(0), BYTES], result("uint8", 1.0), "share a scale"),
        ("FULLY_CONNECTED", [given([[1, 2, 3]]), given([[1, 2]]), given([1]), scalar(0)], result(), "divide"),
    ],
)
def test_an_invalid_operation_is_bad_data_when_it_is_added(name, inputs, output, reason):
    with pytest.raises(NnapiError, match=f"{name}: .*{reason}") as caught:
        Client().build([*inputs, output], [(name, range(len(inputs)), [len(inputs)])])
    assert caught.value.status is Status.BAD_DATA


@pytest.mark.parametrize(
    ("name", "inputs", "output", "reason"),
    [
        ("ADD", [given([1, 2]), given([1, 2, 3]), scalar(0)], result(), "broadcast"),
        ("ABS", [given([1, 2])], result(shape=(3,)), "declares"),
        ("LOGISTIC", [BYTES], result("uint8", 0.5), "needs scale"),
        ("GATHER", [given([1]), scalar(0), given([1], "int32")], result(), "out of bounds"),
        ("MAX_POOL_2D", [given([[[[1]]]]), *map(scalar, (1, 1, 1, 9000, 9000, 0))], result(), "padding is too large"),
        ("MAX_POOL_2D", [given([[[[1]]]]), *map(scalar, (-1, 1, 0, 0, 1, 1, 1, 1, 0))], result(), "negative"),
        ("REVERSE", [given([1]), given([-1], "int32")], result(), "counted from 0"),
    ],
)
def test_a_kernel_that_cannot_go_on_fails_the_execution_with_its_reason(name, inputs, output, reason):
    client = Client()
    client.build([*inputs, output], [(name, range(len(inputs)), [len(inputs)])])
    client.compile()
    with pytest.raises(NnapiError, match=f"{name}: .*{reason}") as caught:
        client.execute()
    assert caught.value.status is Status.OP_FAILED


@pytest.mark.parametrize(
    ("operands", "operations", "reason"),
    [
        ([given([1])], [], "no operations"),
        ([given([1]), result(), TEMPORARY], [("ABS", [0], [1])], "exactly once"),
        ([given([1]), result()], [("ABS", [0], [1]), ("NEG", [0], [1])], "exactly once"),
        ([TEMPORARY, result()], [("ABS", [0], [1]), ("NEG", [1], [0])], "cycle"),
    ],
)
def test_an_invalid_graph_is_bad_data_when_it_is_finished(operands, operations, reason):
    with pytest.raises(NnapiError, match=reason) as caught:
        Client().build(operands, operations)
    assert caught.value.status is Status.BAD_DATA


def test_operations_may_be_added_in_any_order():
    assert Client().run([given([-4]), TEMPORARY, result()], [("SQRT", [1], [2]), ("ABS", [0], [1])])[0] == 2
