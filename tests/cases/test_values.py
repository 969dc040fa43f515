from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from harness.cases.values import format_values, parse_shape, parse_values
from harness.graph.buffers import dtype_of
from harness.graph.model import DType

NUMERIC = [dtype for dtype in DType if not dtype.numpy.hasobject]


def read_back(array):
    return parse_values(format_values(array).decode(), dtype_of(array))


def bits(array):
    """With each NaN reduced to its sign."""
    if array.dtype.kind == "c":
        array = array.view(array.real.dtype)
    return (
        np.where(np.isnan(array), np.copysign(np.nan, array), array) if array.dtype.kind == "f" else array
    ).tobytes()


@given(st.sampled_from(NUMERIC).flatmap(lambda dtype: arrays(dtype.numpy, st.integers(0, 6))))
def test_numbers_read_back_bit_for_bit(array):
    assert bits(read_back(array)) == bits(array)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64", "uint64"])
def test_random_bit_patterns_read_back(dtype):
    array = np.random.PCG64(0).random_raw(50_000).view(dtype)
    assert bits(read_back(array)) == bits(array)


@given(st.lists(st.binary(max_size=5), max_size=4))
def test_strings_read_back(strings):
    assert read_back(np.array(strings, object)).tolist() == strings


@pytest.mark.parametrize(
    ("text", "dtype", "values"),
    [
        ("9007199254740993.000000000,-2.000000000", DType.INT64, [9007199254740993, -2]),
        ("1.000000000,0.000000000", DType.BOOL, [True, False]),
        ("True, false", DType.BOOL, [True, False]),
        (" 1e2, 3.0,\n+4,", DType.INT8, [100, 3, 4]),
        (".5,-inf,1e99", DType.FLOAT32, [0.5, -np.inf, np.inf]),
        ("1.500000000-2.000000000j", DType.COMPLEX64, [1.5 - 2j]),
        ("", DType.FLOAT32, []),
    ],
)
def test_other_spellings(text, dtype, values):
    assert parse_values(text, dtype).tolist() == values


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("1,,2", DType.FLOAT32),
        ("1;2", DType.FLOAT32),
        ("[1]", DType.FLOAT32),
        ("1.5", DType.INT32),
        ("nan", DType.INT32),
        ("1e999999999", DType.INT64),
        ("256", DType.UINT8),
        ("-1", DType.UINT64),
        ("ffffffff", DType.STRING),
        ("1", DType.RESOURCE),
    ],
)
def test_what_a_type_cannot_hold_is_refused(text, dtype):
    with pytest.raises(ValueError):
        parse_values(text, dtype)


@given(st.text("0189.,-+ejnaif[] ", max_size=16), st.sampled_from(DType))
def test_any_text_is_read_or_refused(text, dtype):
    with suppress(ValueError):
        assert parse_values(text, dtype).dtype == dtype.numpy


def test_shapes():
    assert (parse_shape(""), parse_shape("1, 0,3")) == ((), (1, 0, 3))
    for text in ("-1", "1.5", "1," * 17, "9" * 5000, ","):
        with pytest.raises(ValueError, match="not a shape"):
            parse_shape(text)
