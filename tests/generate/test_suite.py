import pickle
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import InputError
from harness.generate import coverage, suite
from harness.generate.labels import Label, parse_label
from harness.graph.model import DType
from tests.generate import pins

CHECKOUT = Path(__file__).parents[2]
TANH = "tanh/tanh_dtype=tf.float32,shape="


def run_on_litert(case):
    """Each output, with the invocation as its first axis."""
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=case.flatbuffer, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    results = []
    for invocation in case.invocations:
        for details, values in zip(interpreter.get_input_details(), invocation.inputs, strict=True):
            interpreter.set_tensor(details["index"], values)
        interpreter.invoke()
        results.append([interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()])
    outputs = [np.stack(column) for column in zip(*results, strict=True)]
    assert [each.shape[1:] for each in outputs] == [tensor.shape for tensor in case.graph.outputs], case.label
    return outputs


@pytest.fixture(scope="module")
def cases():
    """A sample. Building and running every case takes as long as a run of the suite."""
    return [suite.build(label) for label in suite.builtin_labels()[::11]]


def test_built_in_cases_run_and_give_two_different_outputs_within_fp16s_range(cases):
    for case in cases:
        for output in run_on_litert(case):
            assert (output[0] != output[1]).any(), case.label
            assert output.dtype.kind != "f" or "past_fp16" in case.label or 1e-3 < np.abs(output).max() <= 6e4, (
                case.label
            )


def test_every_label_in_aosps_lists_builds_and_runs(data):
    lines = [line for path in (data / "aosp-2019").glob("*.txt") for line in path.read_text().split()]
    assert len(lines) == 2105 + 536
    for label in (line.removeprefix("DISABLED_") for line in lines):
        case = suite.build(label)
        assert case.label == label
        assert suite.is_aosp(label)
        (output,) = run_on_litert(case)
        # A negative base to a fractional power is NaN whatever the input.
        hopeless = not output.size or ("alpha=-3" in label and "bias=-0.1" in label and "beta=2" not in label)
        assert hopeless or (np.isfinite(output).all() and (output[0] != output[1]).any()), label


def test_built_in_labels_are_distinct_and_in_their_one_spelling(cases):
    labels = suite.builtin_labels()
    assert len(set(labels)) == len(labels) <= 10_000
    assert [case.label for case in cases] == labels[::11]


def test_the_suite_has_all_94_operators_that_the_delegate_accepts():
    assert len(coverage.operator_kinds()) == 94


def test_the_manifest_and_the_coverage_page_are_current():
    advice = "Run python -m harness.generate.coverage."
    assert (CHECKOUT / "manifests" / "test_manifest.txt").read_text().split() == suite.builtin_labels(), advice
    assert (CHECKOUT / "docs" / "coverage.md").read_text().splitlines() == coverage.page().splitlines(), advice


def test_labels_mean_what_they_have_always_meant():
    assert [label for label, pinned in pins.read_pins().items() if pins.digest(label) != pinned] == []


def test_every_variety_of_label_is_pinned():
    assert pins.unpinned() == [], "Run python -m tests.generate.pins."


def test_a_quantized_activation_clamps_before_the_type_saturates():
    for recipe in suite.recipes("conv_2d/*activation='RELU6'*dtype=tf.uint8*"):
        (output,) = run_on_litert(recipe.load())
        assert 0 < output.min() < output.max() < 255, recipe.label


def test_shuffling_moves_the_inputs_from_the_first_indices():
    graphs = [recipe.load().graph for recipe in suite.recipes("conv_2d/*shuffled=True*")]
    assert sum(graph.tensors()[0] is not graph.inputs[0] for graph in graphs) > len(graphs) / 2


def test_a_name_a_pattern_and_a_label_select_cases():
    assert [r.label for r in suite.recipes("tanh")] == [x for x in suite.builtin_labels() if x.startswith("tanh/")]
    assert [r.label for r in suite.recipes("tan*float32*[3,17]")] == [TANH + "[3,17]"]
    (recipe,) = suite.recipes("tanh/tanh_shape=[11,2],dtype=float32")
    assert pickle.loads(pickle.dumps(recipe)).load().label == recipe.label == TANH + "[11,2]"


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("sofmax", "Did you mean softmax"),
        ("CONV_2D", "Did you mean conv_2d"),
        ("sofmax/*", "Did you mean softmax"),
        ("tanh/*int64*", "no label of the suite matches.*Labels look like tanh/"),
        ("tanh/tanh_dtype=tf.float32", "lacks 'shape'. A whole label is tanh/"),
        (TANH + "[2],size=1", "unknown key 'size'"),
        (TANH + "2", r"shape=2 does not fit.*such as \[7\]"),
        ("tanh/tanh_dtype=tf.string,shape=[2]", "no such type.*tf.float32, tf.uint8, tf.int8"),
        (TANH + "[-1]", "is no shape"),
        (TANH + "[99999,99999]", "limit of"),
        ("pow/pow_constant='neither',dtype=tf.float32,shapes=[[2],[3]]", "do not broadcast"),
        ("concat/concat_axis=0,base_shape=[1],num_tensors=99999,type=tf.int32", "limit of 1000 tensors"),
    ],
)
def test_what_selects_nothing_is_refused_with_advice(text, fact):
    with pytest.raises(InputError, match=fact):
        suite.recipes(text)[0].load()


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    2**30,
    0.5,
    "SAME",
    "hybrid",
    DType.INT8,
    DType.BOOL,
    (),
    (0,),
    (2, 3),
    (3, 1, 2, 1),
]


@settings(max_examples=500)
@given(st.sampled_from(list(pins.read_pins())), st.integers(0, 20), st.sampled_from(ODD_VALUES))
def test_a_label_with_one_odd_value_builds_or_is_an_input_error(text, position, value):
    label = parse_label(text)
    key = list(label.parameters)[position % len(label.parameters)]
    odd = str(Label(label.family, {**label.parameters, key: value}))
    try:
        assert suite.build(odd).label == odd
    except InputError as error:
        assert str(error).startswith(odd)
