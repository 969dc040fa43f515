import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.generate.labels import MAX_LENGTH, Label, parse_label
from harness.graph.model import DType

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(1 - 2**31, 2**31 - 1),
    st.floats(-1e9, 1e9),
    st.sampled_from([DType.FLOAT32, DType.INT8, DType.BOOL, "SAME", "per_channel", ""]),
)
rows = st.lists(scalars, max_size=3).map(tuple)
values = scalars | rows | st.lists(rows, max_size=3).map(tuple)
keys = st.sampled_from(["a", "shape", "input_shape_1", "input_shape_pair", "type"])


@given(st.dictionaries(keys, values, max_size=4))
def test_a_label_reads_back_as_it_was_spelled(parameters):
    text = str(Label("conv_2d", parameters))
    assert parse_label(text) == Label("conv_2d", parameters)
    assert str(parse_label(text)) == text


@given(st.text("ab=,[]()'\"-.1e tf_/*#\\\0\né", max_size=25))
def test_any_text_is_a_label_or_an_input_error(text):
    try:
        label = parse_label("a/a_b=" + text)
    except InputError as error:
        assert str(error).startswith("a/a_b=")
    else:
        assert parse_label(str(label)) == label


def test_values_have_their_python_meanings():
    label = parse_label("conv/conv_a=[1,[-2]],b='SAME',c=None,d=tf.uint8,e=1e-12,f=True")
    assert label == Label("conv", {"a": (1, (-2,)), "b": "SAME", "c": None, "d": DType.UINT8, "e": 1e-12, "f": True})


def test_a_label_that_went_through_a_shell_gets_its_one_spelling():
    assert str(parse_label(" x/x_padding=SAME, dtype=int8,n=(1, 2)\r")) == "x/x_dtype=tf.int8,n=[1,2],padding='SAME'"


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("add", "not a label"),
        ("add/mul_a=1", "not a label"),
        ("add/add_a=[1", "cannot be read"),
        ("add/add_a=1)(b=2", "a key and a value"),
        ("add/add_1", "a key and a value"),
        ("add/add_a=1,a=2", "given twice"),
        ("add/add_a=1+1", "value of 'a'"),
        ("add/add_a=1e999", "value of 'a'"),
        ("add/add_a=tf.float33", "value of 'a'"),
        ("add/add_a=[[[[[1]]]]]", "more than 4 deep"),
        ("add/add_a=" + "[" * 400 + "]" * 400, "cannot be read"),
        ("add/add_a=" + "-" * 900 + "1", "cannot be read"),
        ("add/add_a=" + "1" * MAX_LENGTH, "at most 1000 characters"),
    ],
)
def test_a_bad_label_is_refused_with_its_fault(text, fact):
    with pytest.raises(InputError, match=fact):
        parse_label(text)


def test_a_bad_label_draws_no_warning_from_python(recwarn):
    with pytest.raises(InputError, match="value of 'a'"):
        parse_label("add/add_a=1or 2")
    assert not recwarn.list
