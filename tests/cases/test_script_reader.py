from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cases.script_reader import examples_as_script, read_script
from harness.cases.textproto import parse
from harness.errors import InputError
from harness.graph.model import DType, Quantization
from harness.graph.tflite_reader import read_tflite
from harness.graph.tflite_writer import write_tflite
from tests.cases.samples import SCRIPT, add_model, lists

HALVES = Quantization((0.5,), (1,))
EXAMPLES = "test_cases,1\ninputs,2\n" + "dtype,float32\nshape,1\nvalues,7\n" * 2 + "outputs,1\nshape,1\nvalues,14\n"


def read(script, model=None):
    message = parse(script) if isinstance(script, str) else script
    return read_script(message, read_tflite(write_tflite(model or add_model())), "s")[1]


def test_the_aosp_layout_goes_by_position():
    (invocation,) = read(SCRIPT)
    assert lists(invocation.inputs) == [[1, 2], [3, 4]]
    assert (invocation.expected[0].values.tolist(), invocation.expected[0].shape) == ([4, 6], None)


@pytest.mark.parametrize(("first", "second"), [("left", "right"), ("a:0", "b")])
def test_keys_are_signature_or_tensor_names_in_any_order(first, second):
    (invocation,) = read(f"""invoke {{
        input {{ key: "{second}" value: "3,4" }} input {{ key: "{first}" value: "1,2" }}
        output_shape {{ key: "total" value: "2" }} }}""")
    assert lists(invocation.inputs) == [[1, 2], [3, 4]]
    assert (invocation.expected[0].values, invocation.expected[0].shape) == (None, (2,))


def test_an_omitted_input_starts_at_zero_and_keeps_its_values():
    invocations = read("""
        init_state: "0,2"
        invoke { input { key: left value: 1,2 } }
        invoke { input { key: right value: 3,4 } }
        init_state: "left"
        invoke { }
        reshape { input { key: right value: "" } }
        invoke { }""")
    assert [lists(each.inputs) for each in invocations] == [
        [[1, 2], [0, 0]],
        [[1, 2], [3, 4]],
        [[0, 0], [3, 4]],
        [[0, 0], 0],
    ]


@pytest.mark.parametrize(
    ("dtype", "quantization", "text", "kind", "values"),
    [
        (DType.UINT8, HALVES, "4.000000000,6.000000000", "u", [4, 6]),
        (DType.INT8, HALVES, "4.1,6", "f", [4.1, 6]),
        (DType.INT16, HALVES, "4,6", "i", [9, 13]),
        (DType.INT8, None, "4,6", "i", [4, 6]),
        (DType.INT8, None, "4.5,600", "f", [4.5, 600]),
    ],
)
def test_expected_values_are_real_only_for_signed_quantized_outputs(dtype, quantization, text, kind, values):
    (invocation,) = read(SCRIPT.replace("4,6", text), add_model(dtype, quantization=quantization))
    assert (invocation.expected[0].values.dtype.kind, invocation.expected[0].values.tolist()) == (kind, values)
    assert lists(invocation.inputs) == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("load_model: t.bin", "s: it has no 'invoke'"),
        (SCRIPT.replace("1,2", "1,2,3"), r"s:3: input 'left': it has 3 values, but its shape \[2\] holds 2"),
        (SCRIPT.replace("4,6", "4,x"), "s:3: output 'total': 'x' is not a number"),
        (SCRIPT.replace("output", "ouput"), "s:3: invoke has no field 'ouput'"),
        (SCRIPT.replace('input: "1,2"', ""), "'input' comes 1 times, but the model has 2"),
        (SCRIPT.replace("id: a", "output: 1"), "'output' comes 2 times"),
        (SCRIPT.replace('"2"', '"100000,100000"'), "past the limit"),
        ('reshape { input: "0,9999999999,9999999999" input: "2" } invoke {}', "past the limit"),
        ("invoke {}" * 10_001, "past the limit"),
        ("invoke { input { key: c value: 1 } }", "input 'c' is not among the model's: 'left', 'right'"),
        ("invoke { input { key: a value: 1,2 } input { key: left value: 3,4 } }", "comes twice"),
        ("init_state: 99 invoke {}", "no tensor of the model"),
        ("invoke {} init_state: 2 invoke {}", "only at the start"),
        ("signature: other invoke {}", "no signature 'other'"),
        ("invoke: now", "wrong form"),
        ("invoke { output { key: total valeu: 4,6 } }", "output has no field 'valeu'"),
    ],
    ids=range(16),
)
def test_a_bad_script_is_refused(script, error):
    with pytest.raises(InputError, match=error):
        read(script)


@given(st.integers(0, len(SCRIPT)), st.integers(0, 8), st.text('{}:",-19 e', max_size=3))
def test_a_damaged_script_is_read_or_refused(start, length, text):
    with suppress(InputError):
        assert all(
            array.dtype == np.float32 for array in read(SCRIPT[:start] + text + SCRIPT[start + length :])[0].inputs
        )


def test_an_inputs_file_reads_as_a_script():
    (invocation,) = read(examples_as_script(EXAMPLES.replace("\n", "\r\n"), "e"))
    assert lists(invocation.inputs) == [[7], [7]]
    assert (invocation.expected[0].values.tolist(), invocation.expected[0].shape) == ([14], (1,))
    with pytest.raises(InputError, match="holds 1 test cases, not '2'"):
        examples_as_script(EXAMPLES.replace("test_cases,1", "test_cases,2"), "e")
