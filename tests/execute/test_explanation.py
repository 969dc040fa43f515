"""Why a node of a user's model is on the CPU, and at which node the model fails."""

import os

import numpy as np
import pytest
from msgspec.structs import asdict

from harness import api
from harness.cases.case import Case, Invocation
from harness.devices.device import open_device
from harness.execute.executor import Executor
from harness.execute.experiments import Experiments
from harness.execute.followup import FollowUps
from harness.execute.oracle import Symptom
from harness.graph.model import DType, Graph, Model, Node, Quantization, Tensor
from harness.judge.details import Latency
from harness.judge.outcome import Judgement, Result
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria
from harness.judge.record import Target
from harness.options import Backend
from harness.report.model_text import model_lines
from harness.workers.pool import Workers
from tests.judge.models import Net, loop
from tests.support import profile


@pytest.fixture(scope="module")
def workers():
    with Workers(1) as pool:
        yield pool


@pytest.fixture
def explained(tmp_path, monkeypatch, workers):
    """Runs a model. It gives the result and the nodes, and counts the further runs in `explained.runs`."""
    run_one = Experiments.run

    def counted(*arguments, **options):
        check.runs += 1
        return run_one(*arguments, **options)

    def check(case, *defects, device="", settings="", **options):
        if settings:
            (tmp_path / "settings.toml").write_text(settings)
            device = f"virtual:{tmp_path}/settings.toml"
        check.runs, backend = 0, Backend(**{"accelerator": "virtual-npu", **options})
        criteria = Criteria(fp16=backend.fp16)
        prepared = prepare(criteria, Case(case.label, case.flatbuffer, case.invocations))
        with open_device(device or profile(tmp_path, *defects)) as opened:
            executor = Executor(opened, reconnect=0)
            attempt = executor.attempt(prepared, backend)
            fields = {"case": "m", "target": "t", "verdict": "unexpected", "attempts": (attempt.judgement.outcome,)}
            result = Result(**asdict(attempt.judgement), **fields)
            details = FollowUps(executor, backend, criteria, workers).details(prepared, attempt, result)
        assert all(node.reason for node in details.nodes if not node.delegated)
        check.text = "\n".join(model_lines(result, details, Target(opened.info, backend)))
        return result, details.nodes

    monkeypatch.setattr(Experiments, "run", counted)
    monkeypatch.setattr("harness.execute.details._latency", lambda *_: Latency())
    return check


def chain(*ops):
    net = Net(1, 8)
    x = net.input
    for op in ops:
        x = net.op(op, x)
    return net.case(x)


def taking(*ops, arithmetic="full"):
    """A profile with one accelerator, which takes only these operations."""
    return f"[[accelerator]]\nname = 'virtual-npu'\narithmetic = '{arithmetic}'\nsupports = [{{ ops = {list(ops)} }}]"


def wrong(nodes):
    return [(node.graph, node.index) for node in nodes if node.wrong]


def test_a_passing_model_costs_no_further_run(explained):
    result, nodes = explained(chain("TANH", "NEG"))
    assert (result.message, [node.reason for node in nodes], explained.runs) == ("", ["", ""], 0)


def test_a_rule_of_the_delegate_is_named_without_asking_the_device(explained):
    result, nodes = explained(chain("TANH", "CEIL", "GELU"))
    assert nodes[1].reason == "The delegate does not map the operator CEIL."
    assert "no GELU" in nodes[2].reason and "sigmoid" in nodes[2].remedy
    assert result.message.startswith(result.device_message) and "operator CEIL" in result.message
    assert explained.runs == 0


def test_a_low_feature_level_is_named(explained):
    _, nodes = explained(chain("TANH", "ELU"), settings="feature_level = 29")
    assert "feature level, 29. It needs 30" in nodes[1].reason


def test_the_driver_is_told_from_the_delegate(explained):
    _, nodes = explained(chain("TANH", "NEG", "CEIL"), settings=taking("TANH"))
    assert [node.reason.partition(".")[0] for node in nodes] == [
        "",
        "The driver declined it, though the delegate maps it",
        "The delegate does not map the operator CEIL",
    ]
    assert explained.runs == 2


def test_a_device_with_no_reference_accelerator_has_reasons_too(explained):
    if not (android_root := os.environ.get("NNAPI_HARNESS_ANDROID_ROOT")):
        pytest.skip("NNAPI_HARNESS_ANDROID_ROOT is not set")
    _, nodes = explained(chain("TANH", "CEIL"), device=f"qemu:{android_root}", accelerator="nnapi-sample_sl")
    assert "operator CEIL" in nodes[1].reason


def test_the_limit_on_partitions_is_named_and_lifting_it_helps(explained):
    case = chain("TANH", "NEG", "CEIL", "TANH")
    _, nodes = explained(case, max_partitions=1)
    assert "--max-partitions keeps only 1" in nodes[3].reason and "CEIL" in nodes[2].reason
    assert explained(case)[1][3].delegated


def test_more_partitions_than_an_app_gets_are_pointed_out(explained):
    explained(chain(*["NEG", "CEIL"] * 4))
    assert "in 4 partitions" in explained.text and "An app gets at most 3" in explained.text


def test_an_accelerator_that_takes_nothing_points_to_one_that_does(explained):
    _, nodes = explained(chain("TANH", "NEG"), device="virtual:mixed", accelerator="virtual-hta")
    assert {node.remedy for node in nodes} == {"Use --accelerator virtual-gpu, which takes it."}


def test_an_accelerator_without_floats_is_the_main_reason_and_asks_for_quantization(explained):
    result, nodes = explained(chain("CEIL", "CEIL", "TANH"), device="virtual:mixed", accelerator="virtual-dsp")
    assert "int8" in nodes[2].remedy and "TANH #2: The driver declined it: it takes 8-bit" in result.message


def test_a_node_that_is_taken_only_in_fp16_says_so(explained):
    settings = taking("SIN", arithmetic="relaxed")
    _, nodes = explained(chain("SIN", "SIN"), settings=settings)
    assert all("--fp16" in node.remedy for node in nodes)
    assert explained(chain("SIN", "SIN"), settings=settings, fp16=True)[0].outcome == "pass"


def with_float16_weights():
    net = Net(1, 8)
    bias = net.op("DEQUANTIZE", net.constant(np.arange(8) / 8, np.float16))
    return net.case(net.op("NEG", net.op("TANH", net.op("ADD", net.input, bias))))


def test_the_one_node_that_keeps_a_float16_model_on_the_cpu_is_named(explained):
    result, nodes = explained(with_float16_weights(), settings=taking("ADD", "TANH", "CAST", "DEQUANTIZE"))
    assert result.outcome == "unsupported" and "NEG #3: The driver declined it" in result.message
    assert "unpacks" in nodes[0].reason and all("takes nothing" in node.reason for node in nodes[1:3])


def test_float16_weights_in_a_partition_over_the_limit_are_named(explained):
    net = Net(1, 8)
    bias = net.op("DEQUANTIZE", net.constant(np.arange(8) / 8, np.float16))
    case = net.case(net.op("ADD", net.op("CEIL", net.op("NEG", net.op("TANH", net.input))), bias))
    result, nodes = explained(case, max_partitions=1)
    assert (result.outcome, str(result.culprit)) == ("error", "ADD #4") and "Raise the limit" in nodes[4].remedy
    assert explained(case)[0].outcome == "partial"


def with_free_batch():
    """As Keras writes a reshape: the new shape is made from the input's first size."""
    net = Net(1, 8)
    net.input.shape_signature = (-1, 8)
    shape = net.op("SHAPE", net.op("TANH", net.input), dtype=DType.INT32, out_type=2)
    ends = (net.constant([number], np.int32) for number in (0, 1, 1))
    batch = net.op("STRIDED_SLICE", shape, *ends, dtype=DType.INT32, shrink_axis_mask=1)
    sizes = net.op("PACK", batch, *(net.constant(n, np.int32) for n in (2, 4)), dtype=DType.INT32, values_count=3)
    return net.case(net.op("NEG", net.op("RESHAPE", net.input, sizes)))


def test_a_free_batch_names_the_dynamic_tensor_and_the_cure(explained):
    result, _ = explained(with_free_batch())
    assert result.outcome == "unsupported" and explained.runs == 1
    assert all(text in result.message for text in ("'t4', which RESHAPE #4 writes", "batch dimension", "batch_size=1"))
    assert "On the CPU: all 6 nodes" in explained.text


def test_nodes_in_a_loop_have_reasons(explained):
    _, nodes = explained(loop(), settings=taking("NEG", "ADD", "LESS"))
    reasons = {node.op: node.reason for node in nodes}
    assert "loop" in reasons["WHILE"] and "driver declined" in reasons["TANH"]


def test_another_delegate_is_not_explained_by_the_rules_of_nnapi(explained):
    _, nodes = explained(chain("NEG", "CEIL", "SIN"), delegate=api.Delegate.XNNPACK)
    assert nodes[1].delegated and nodes[2].reason == "The delegate did not take it, and does not say why."


def per_channel_dense_layers(count):
    def data(name):
        return Tensor(name, DType.INT8, (1, 2), quantization=Quantization((0.1,), (0,)))

    weights = Tensor("w", DType.INT8, (2, 2), bytes([9, 1, 2, 8]), Quantization((0.1, 0.05), (0, 0)))
    bias = Tensor("b", DType.INT32, (2,), bytes(8), Quantization((0.01, 0.005), (0, 0)))
    tensors = [data(f"t{number}") for number in range(count + 2)]
    nodes = [Node("RELU", [tensors[0]], [tensors[1]])]
    nodes += [Node("FULLY_CONNECTED", [tensors[i], weights, bias], [tensors[i + 1]]) for i in range(1, count + 1)]
    return Case.of("m", Model([Graph(nodes, tensors[:1], tensors[-1:])]), [Invocation([np.int8([[1, 2]])])])


def test_a_known_fault_names_all_its_nodes_and_the_remedy_in_two_runs(explained):
    result, nodes = explained(per_channel_dense_layers(3))
    assert (result.outcome, str(result.culprit), explained.runs) == ("error", "FULLY_CONNECTED #1", 2)
    assert wrong(nodes) == [(0, 1), (0, 2), (0, 3)] and "disable_per_channel" in nodes[2].remedy
    assert "BAD_DATA" in result.device_message and "It fails at FULLY_CONNECTED #1." in result.message
    plain = Judgement(outcome=result.outcome, phase=result.phase, message=result.device_message)
    assert Symptom.of(result) == Symptom.of(plain)


def last_step(begin):
    net = Net(3, 4)
    ends = (net.constant(each, np.int32) for each in ([begin, 0], [begin + 1, 4], [1, 1]))
    return net.case(net.op("STRIDED_SLICE", net.op("TANH", net.input), *ends, shrink_axis_mask=1))


def test_the_last_step_of_a_keras_lstm_is_a_known_fault_and_a_positive_index_cures_it(explained):
    result, nodes = explained(last_step(-1))
    assert str(result.culprit) == "STRIDED_SLICE #1" and "positive index" in nodes[1].remedy
    assert explained(last_step(2))[0].outcome == "pass"


def test_a_drivers_fault_is_not_taken_for_a_known_one(explained):
    _, nodes = explained(last_step(-2), {"ops": ["STRIDED_SLICE"], "effect": "crash"})
    assert wrong(nodes) == [(0, 1)] and nodes[1].reason.startswith("Run alone, it fails") and not nodes[1].remedy


def test_a_crash_is_found_by_halving(explained):
    result, nodes = explained(chain(*["NEG", "TANH"] * 5, "ABS", *["NEG"] * 5), {"ops": ["ABS"], "effect": "crash"})
    assert (result.outcome, str(result.culprit), wrong(nodes)) == ("crash", "ABS #10", [(0, 10)])
    assert explained.runs <= 7


def test_every_kind_of_failure_is_found(explained):
    defects = {"ops": ["ABS"], "effect": "compile_error"}, {"ops": ["SIN"], "effect": "crash"}
    result, nodes = explained(chain("SIN", "ABS", "NEG", "ABS"), *defects)
    assert (result.outcome, str(result.culprit), wrong(nodes)) == ("error", "ABS #1", [(0, 0), (0, 1), (0, 3)])


def test_nodes_that_fail_only_together_are_a_window(explained):
    case = chain("TANH", "NEG", "TANH", "ABS", "TANH", "NEG")
    result, nodes = explained(case, {"ops": ["TANH", "ABS"], "effect": "compile_error"})
    assert wrong(nodes) == [(0, 2), (0, 3)] and "TANH #2 > ABS #3 fail together" in result.message


def test_a_hang_names_its_node(explained):
    result, _ = explained(chain("NEG", "ABS"), {"ops": ["ABS"], "effect": "hang"}, timeout=0.5)
    assert (result.outcome, str(result.culprit)) == ("timeout", "ABS #1")


def test_a_failing_node_inside_a_loop_is_found(explained):
    result, _ = explained(loop(), {"ops": ["TANH"], "effect": "compile_error"})
    assert str(result.culprit) == "TANH #1 of subgraph 2"


def test_a_model_that_is_too_new_names_the_node_and_the_option(explained):
    net = Net(1, 8)
    weights = Tensor("w", DType.INT8, (2, 8), bytes(range(16)), Quantization((0.1, 0.05), (0, 0)))
    result, _ = explained(net.case(net.op("FULLY_CONNECTED", net.op("TANH", net.input), weights, [0, 0])))
    assert (result.outcome, str(result.culprit)) == ("invalid", "FULLY_CONNECTED #1")
    assert "version 12 of FULLY_CONNECTED" in result.message and "--runtime" in result.message


def test_an_operator_that_the_runtime_lacks_is_found_too(explained):
    net = Net(1, 8)
    whole = net.op("CAST", net.input, dtype=DType.INT32)
    case = net.case(net.op("STABLEHLO_SHIFT_LEFT", whole, net.constant(np.ones((1, 8)), np.int32), dtype=DType.INT32))
    result, nodes = explained(case)
    assert str(result.culprit) == "STABLEHLO_SHIFT_LEFT #1" and "--runtime" in nodes[1].remedy


def test_a_run_stores_the_node_and_still_fails(tmp_path):
    (tmp_path / "m.tflite").write_bytes(per_channel_dense_layers(1).flatbuffer)
    policy = api.Policy(lists=str(tmp_path), probe_seconds=0)
    run = api.run(tmp_path / "m.tflite", device="virtual", out=tmp_path / "run", policy=policy)
    (result,) = run.results()
    assert result.red and str(result.culprit) == "FULLY_CONNECTED #1" and wrong(run.details(result).nodes) == [(0, 1)]
