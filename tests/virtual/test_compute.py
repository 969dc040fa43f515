"""The quicker ways for large tensors give the results of the plain way."""

import numpy as np
import pytest

from harness.virtual import compute
from harness.virtual.kernels import linear, windows
from harness.virtual.model import Status
from tests.virtual.client import Client, given, result, scalar
from tests.virtual.test_defects import status_of


def drawn(shape, dtype):
    values = np.random.default_rng(len(shape)).integers(-128, 128, shape)
    return given(values / 32) if dtype == "float32" else given(values, dtype, 1 / 32, 3)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("name", "shapes", "scalars"),
    [("HARD_SWISH", [(3, 50)], []), ("SUB", [(3, 1, 7), (11, 1)], [1]), ("PRELU", [(3, 5, 7), (7,)], [])],
)
def test_elementwise_operations_are_the_same_in_blocks(monkeypatch, name, shapes, scalars, dtype):
    inputs = [*(drawn(shape, dtype) for shape in shapes), *map(scalar, scalars)]
    output = result() if dtype == "float32" else result(dtype, 1 / 16, -5)
    whole = Client().apply(name, inputs, output)
    monkeypatch.setattr(compute, "BLOCK_ELEMENTS", 16)
    np.testing.assert_array_equal(Client().apply(name, inputs, output), whole, strict=True)


def test_a_large_output_of_the_wrong_shape_is_refused():
    operands = [given(np.ones(40000))], result(shape=(39999,))
    assert status_of(lambda: Client().apply("ABS", *operands)) is Status.OP_FAILED


@pytest.mark.parametrize(
    ("name", "shapes", "scalars", "setting"),
    [
        ("FULLY_CONNECTED", [(2, 5), (7, 5), (7,)], [0], (linear, "_MAX_BAND_WEIGHTS", 10)),
        ("CONV_2D", [(2, 7, 6, 2), (3, 3, 2, 2), (3,)], [1, 2, 1, 0], (windows, "_MAX_PATCH_ELEMENTS", 1)),
        ("DEPTHWISE_CONV_2D", [(2, 7, 6, 2), (1, 3, 2, 4), (4,)], [1, 2, 1, 2, 0], (windows, "_FEW_CHANNELS", 1)),
    ],
)
def test_layers_are_the_same_in_bands_or_by_channel(monkeypatch, name, shapes, scalars, setting):
    inputs = [*(drawn(shape, "float32") for shape in shapes), *map(scalar, scalars)]
    first = Client().apply(name, inputs, result())
    monkeypatch.setattr(*setting)
    np.testing.assert_array_equal(Client().apply(name, inputs, result()), first, strict=True)
