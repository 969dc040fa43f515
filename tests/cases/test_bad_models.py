import os

import pytest

from harness.cases.case import Case
from harness.errors import InputError
from harness.execute.selection import select
from harness.graph.model import DType, Graph, Model, Node, Tensor
from harness.graph.tflite_writer import write_tflite
from harness.options import Selection

A, B, C = (Tensor(name, DType.FLOAT32, (2,)) for name in "abc")
SOUND = write_tflite(Model([Graph([Node("ABS", [A], [B])], [A], [B])]))


def cases_of(path):
    return select(Selection(inputs=(str(path),)))


@pytest.mark.parametrize("given", ["m.tflite", "m_tests.txt"])
@pytest.mark.parametrize(
    ("nodes", "outputs", "words"),
    [
        ([Node("ADD", [A, C], [B]), Node("TANH", [B], [C])], [C], "reads 'c' before it is written"),
        ([Node("TANH", [B], [C]), Node("ABS", [A], [B])], [C], "reads 'b' before it is written"),
        ([Node("ABS", [A], [B]), Node("TANH", [A], [B])], [B], "writes 'b' a second time"),
        ([Node("ABS", [A], [B])], [], "no outputs"),
    ],
)
def test_a_miswired_model_can_neither_pass_nor_blame_the_driver(tmp_path, given, nodes, outputs, words):
    (tmp_path / "m.tflite").write_bytes(write_tflite(Model([Graph(nodes, [A], outputs)])))
    (tmp_path / "m_tests.txt").write_text('load_model: "m.tflite" invoke { input: "1,2" }')
    (recipe,) = cases_of(tmp_path / given)
    with pytest.raises(InputError, match=words):
        recipe.load()


def test_state_may_be_read_before_it_is_written():
    state = Tensor("state", DType.FLOAT32, (2,), variable=True)
    graph = Graph([Node("ADD", [A, state], [B]), Node("ABS", [B], [state])], [A], [B])
    assert Case.of("m", Model([graph]), []).check() is None


def test_a_pipe_in_a_folder_is_not_waited_for(tmp_path):
    (tmp_path / "m.tflite").write_bytes(SOUND)
    for name in ("a.tflite", "b.zip"):
        os.mkfifo(tmp_path / name)
    assert [recipe.label for recipe in cases_of(tmp_path)] == ["m.tflite"]


def test_a_path_that_is_not_utf8_is_refused_before_the_run(tmp_path):
    (tmp_path / "caf\udce9.tflite").write_bytes(SOUND)
    with pytest.raises(InputError, match=r"caf\\udce9.tflite: the name is not UTF-8"):
        cases_of(tmp_path)
