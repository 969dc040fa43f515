import json

import pytest

from harness.errors import InputError
from harness.graph import elementwise
from harness.graph.elementwise import Stop, elementwise_stops
from tests.graphs import ladder, wire
from tests.support import cli


def test_bert_gives_the_published_lists_in_the_published_format(data):
    expected = ["Multiple output stops: 72", "Details of Multiple Output Stops:"]
    for stop in json.loads((data / "bert/elementwise_runs.json").read_text()):
        expected += [f"Node: {stop['node']}", f"Output: {stop['output']}, Continuous Elementwise Ops: {stop['runs']}"]
    assert cli("inspect", data / "bert/bert_base_topology.onnx", "--elementwise").stdout.splitlines() == expected


def test_tflite_operators_count_too():
    model = wire("p=FULLY_CONNECTED(x) s=ADD(p) a=RELU(s) b=MUL(s) c=DIV(b) q=BATCH_MATMUL(x) r=TANH(q)")
    assert elementwise_stops(model) == [Stop("s", "s", [0, 2])]


def test_a_deep_run_does_not_overflow_the_stack():
    model = wire("t0=MatMul(x) r=Relu(t0) " + " ".join(f"t{i + 1}=Add(t{i})" for i in range(5000)))
    assert elementwise_stops(model)[0].runs == [0, 5000]


def test_exponentially_many_paths_are_refused(monkeypatch):
    monkeypatch.setattr(elementwise, "MAX_STEPS", 10_000)
    model = ladder(80)
    model.main.nodes[2].op = "BATCH_MATMUL"
    with pytest.raises(InputError, match="takes more than"):
        elementwise_stops(model)
