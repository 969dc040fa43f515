from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.reduction import haystack
from harness.analysis.results import Blame
from harness.devices.device import open_device
from harness.execute.candidates import Source, subgraph
from harness.execute.executor import Executor
from harness.execute.oracle import Oracle
from harness.execute.selection import select
from harness.judge.outcome import Outcome
from harness.judge.prepared import Criteria
from harness.options import Backend, Selection
from harness.reduce.privacy import Private, remaining, replacements
from harness.reduce.reducer import Reducer
from harness.workers.pool import Workers, deferred
from tests.graphs import transposes
from tests.reduce.planted import device_spec, save

NPU = Backend(accelerator="virtual-npu")


@pytest.fixture(scope="module")
def reducer(tmp_path_factory):
    with Workers(1) as workers, open_device(device_spec(tmp_path_factory.mktemp("device"))) as device:
        yield Reducer(device, workers)


def recipe(path):
    return select(Selection.of([path]))[0]


@pytest.fixture
def reduce(reducer, tmp_path):
    return lambda model, backend=NPU: reducer.reduce(recipe(save(tmp_path / "m.tflite", model)), backend)


@pytest.fixture
def executions(reducer, monkeypatch):
    """For each batch that the device is sent, what it gave."""
    batches, execute = [], reducer.device.execute

    def spy(cases, backend):
        batches.append(given := [])
        for execution in execute(cases, backend):
            given.append(execution)
            yield execution

    monkeypatch.setattr(reducer.device, "execute", spy)
    return batches


def test_one_node_of_600_is_found_in_three_round_trips(reduce, executions):
    found = reduce(haystack(600, 411, ["EXP"])).reduction
    assert (found.ops, found.nodes, found.outcome, found.blame) == (("EXP",), (411,), Outcome.MISMATCH, Blame.DRIVER)
    assert found.round_trips <= 3
    assert found.total_round_trips == len(executions)


def test_a_chain_of_four_among_branches_is_found_in_six_round_trips(reduce):
    found = reduce(haystack(200, 77, ["ABS", "SQRT", "NEG", "LOGISTIC"], reach=20)).reduction
    assert found.nodes == (77, 78, 79, 80)
    assert found.round_trips <= 6


def test_the_result_fails_in_the_same_way_and_not_in_another(reduce):
    found = reduce("a=EXP(x) b=SIN(a) c=FLOOR(b) d=NEG(c)").reduction
    assert (found.ops, found.outcome) == (("SIN", "FLOOR"), Outcome.CRASH)


def test_a_hang_is_not_paid_for_at_each_occurrence(reduce, executions):
    text = " ".join(f"t{i + 1}=RELU_N1_TO_1(t{i})" for i in range(30))
    found = reduce(text, Backend(accelerator="virtual-npu", timeout=0.5)).reduction
    assert (found.ops, found.outcome) == (("RELU_N1_TO_1",), Outcome.TIMEOUT)
    assert sum(each.ending == "timed out" for batch in executions for each in batch) <= 6


def test_a_flake_is_reduced_as_far_as_a_steady_failure(reduce):
    found = reduce("a=SIN(x) b=NEG(a) c=RELU(b) d=HARD_SWISH(c) e=NEG(d) f=SIN(e)").reduction
    assert (found.nodes, found.blame) == ((2, 3), Blame.DRIVER)


def test_a_fault_that_the_reference_accelerator_shares_is_nnapis(reduce):
    assert reduce("a=SIN(x) b=MUL(a,x)").reduction.blame is Blame.NNAPI


def test_a_case_that_passes_is_not_reduced(reduce):
    reduced = reduce("a=SIN(x) b=NEG(a)")
    assert (reduced.failure, reduced.reduction.ops) == (None, ())
    assert "does not fail in 20 attempts" in reduced.reduction.message


def test_out_of_time_the_best_so_far_is_marked_incomplete(reducer, tmp_path):
    model = recipe(save(tmp_path / "m.tflite", "a=NEG(x) b=ELU(a)"))
    found = replace(reducer, deadline=0).reduce(model, NPU).reduction
    assert (found.ops, found.complete, found.private) == (("NEG", "ELU"), False, (Private.INPUTS, Private.NAMES))


@pytest.mark.parametrize(("first", "left"), [("NEG", 1), ("TANH", 2)])
def test_transposes_are_fused_only_if_the_failure_survives(reduce, first, left):
    model = transposes(f"a={first}(x) b=TRANSPOSE(a) c=TRANSPOSE(b) d=RELU(c)", b=(1, 2, 0), c=(1, 2, 0))
    assert reduce(model).reduction.ops == (first, *["TRANSPOSE"] * left, "RELU")


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("coral/mobilenet_v1_0.25_128_quant.tflite", ("DEPTHWISE_CONV_2D",)),
        ("mlperf-tiny/pretrainedResnet_quant.tflite", ("CONV_2D", "ADD", "AVERAGE_POOL_2D")),
    ],
)
def test_a_real_model_shrinks_and_keeps_nothing_of_its_owners(reducer, data, name, ops):
    original = recipe(data / "models" / name)
    reduced = reducer.reduce(original, NPU)
    case = reduced.failure.case
    assert (reduced.reduction.ops, reduced.reduction.private) == (ops, ())
    assert max(tensor.size for tensor in case.graph.tensors()) <= 64
    assert not any(t.name.encode() in case.flatbuffer for t in original.load().graph.tensors() if len(t.name) > 4)


def test_replacing_data_leaves_no_weight_input_or_name(tmp_path):
    case = recipe(save(tmp_path / "m.tflite", haystack(6, 2, ["NEG"]))).load()
    (parts, make), *_ = replacements(set(Private))
    replaced = make(Source(case))
    assert remaining(case, set()) == tuple(Private) and remaining(replaced, parts) == ()
    assert b"secret" not in replaced.flatbuffer
    assert not any(bytes(t.data)[:4] in replaced.flatbuffer for t in case.graph.tensors() if t.data)
    assert not np.isin(replaced.invocations[0].inputs[0], case.invocations[0].inputs[0]).any()


@pytest.mark.parametrize("name", ["real-faults/densify_f2_is_output.tflite", "models/litert/multi_subgraphs_while.bin"])
def test_weights_that_cannot_be_replaced_are_owned_up_to(data, name):
    assert remaining(recipe(data / name).load(), set(Private)) == (Private.WEIGHTS,)


def test_a_candidate_that_kills_the_worker_costs_only_itself(reducer, tmp_path):
    case = recipe(save(tmp_path / "m.tflite", "a=SIN(x) b=NEG(a)")).load()
    oracle = Oracle(Executor(reducer.device, 1), NPU, Criteria(), reducer.workers)
    makers = [deferred("sys", "exit"), partial(subgraph, frozenset([1]))]
    assert [(position, seen.symptom.outcome) for position, seen in oracle.observe(case, makers)] == [(1, Outcome.PASS)]


def test_a_step_that_changes_the_blame_is_undone(reduce, monkeypatch):
    def assign_blame(executor, backend, prepared, failure, copies):
        return Blame.DRIVER if prepared.whole.case.graph.inputs[0].size == 16 else Blame.NNAPI, {}

    monkeypatch.setattr("harness.reduce.reducer.assign_blame", assign_blame)
    reduced = reduce("a=SIN(x) b=EXP(a)")
    assert (reduced.reduction.blame, reduced.reduction.private) == (Blame.DRIVER, ())
    assert reduced.failure.case.graph.inputs[0].shape == (2, 8)


def test_a_cut_keeps_an_older_version_that_the_delegate_takes():
    tile = select(Selection(inputs=("tile/*dtype=tf.int8*",)))[0].load()
    assert Source(tile).copy().graph.nodes[0].version == tile.graph.nodes[0].version


def test_a_cut_keeps_state_that_the_caller_feeds():
    rnn = select(Selection(inputs=("unidirectional_sequence_rnn/*state='input'*",)))[0].load()
    assert [t.variable for t in Source(rnn).copy().graph.inputs].count(True) == 1
