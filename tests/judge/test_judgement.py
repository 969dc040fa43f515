import io
from dataclasses import replace

import numpy as np
import pytest

from harness.cases.case import Case, Expected, Invocation
from harness.cases.execution import Ending, Execution, Plan
from harness.errors import InputError
from harness.graph.model import DType, Graph, Model, Node, Tensor
from harness.judge.judgement import cuts_to_run, judge
from harness.judge.outcome import NodeRef, Outcome
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria
from harness.workers import ipc, spill

DELEGATED = Plan(1, ())
INPUTS = ([0.5, 1.25, 2.0, 3.5], [4.0, 0.75, 1.5, 2.25])


def chain(*ops, inputs=INPUTS):
    tensors = [Tensor(f"t{i}", DType.FLOAT32, (len(inputs[0]),)) for i in range(len(ops) + 1)]
    nodes = [Node(op, [tensors[i]], [tensors[i + 1]]) for i, op in enumerate(ops)]
    invocations = [Invocation([np.array(values, np.float32)]) for values in inputs]
    return Case.of("chain", Model([Graph(nodes, tensors[:1], tensors[-1:])]), invocations)


def ran(trial, plan=DELEGATED, scale=1):
    outputs = [[bounds.expected * np.float32(scale) for bounds in row] for row in trial.bounds]
    return Execution(Ending.FINISHED, {0: plan} if plan else {}, outputs)


def judged(prepared, whole, **wrong_cuts):
    cuts = {
        index: wrong_cuts.get(f"node{index}") or ran(prepared.cuts[index]) for index in cuts_to_run(prepared, whole)
    }
    return judge(prepared, whole, cuts).judgement


@pytest.fixture(scope="module")
def model():
    return prepare(Criteria(), chain("EXP", "SQRT", "NEG"))


@pytest.mark.parametrize("plan", [None, Plan(0, (0, 1, 2)), Plan(0, ()), Plan(1, (7,)), Plan(1, (0, 1, 2))])
def test_right_outputs_are_no_pass_without_a_plan_that_shows_delegation(model, plan):
    assert judged(model, ran(model.whole, plan)).outcome is Outcome.UNSUPPORTED


def test_nodes_left_on_the_cpu_are_named_and_not_run_alone(model):
    whole = ran(model.whole, Plan(2, (1,)))
    judgement = judged(model, whole)
    assert (judgement.outcome, judgement.delegated) == (Outcome.PARTIAL, 2)
    assert judgement.cpu_nodes == (NodeRef("SQRT", 1),)
    assert list(cuts_to_run(model, whole)) == [0, 2]


def test_a_missing_invocation_is_an_error(model):
    whole = ran(model.whole)
    whole.outputs.pop()
    assert judged(model, whole).outcome is Outcome.ERROR


def test_the_first_node_that_is_wrong_alone_is_named(model):
    wrong = {f"node{index}": ran(model.cuts[index], scale=1.001) for index in (1, 2)}
    judgement = judged(model, ran(model.whole), **wrong)
    assert (judgement.outcome, judgement.culprit) == (Outcome.MISMATCH, NodeRef("SQRT", 1))


def test_a_fault_that_needs_the_whole_model_is_a_mismatch(model):
    judgement = judged(model, ran(model.whole, scale=1.001))
    assert (judgement.outcome, judgement.culprit) == (Outcome.MISMATCH, None)


def test_a_cut_that_does_not_run_is_only_counted(model):
    judgement = judged(model, ran(model.whole), node0=Execution(Ending.FAILED))
    assert (judgement.outcome, judgement.unjudged) == (Outcome.PASS, 1)


def test_a_wrong_second_compilation_fails_the_case(model):
    whole = ran(model.whole)
    whole.cached = ran(model.whole, scale=2)
    assert judged(model, whole).message.startswith("compiled from the cache")


def test_an_output_behind_a_step_function_may_step_but_not_be_nan():
    prepared = prepare(Criteria(), chain("SQRT", "FLOOR"))
    stepped = ran(prepared.whole)
    stepped.outputs[1][0][0] -= 1  # sqrt(4), one ulp low
    assert judged(prepared, stepped).outcome is Outcome.PASS
    assert judged(prepared, ran(prepared.whole, scale=np.nan)).outcome is Outcome.MISMATCH


def test_an_output_that_comes_after_a_step_function_makes_the_case_weak():
    for ops, weak in ((("SQRT", "FLOOR"), False), (("SQRT", "FLOOR", "NEG"), True)):
        prepared = prepare(Criteria(), chain(*ops))
        assert judged(prepared, ran(prepared.whole)).weak is weak


def test_a_step_function_of_an_exact_input_is_judged_whole():
    prepared = prepare(Criteria(), chain("FLOOR", "NEG"))
    assert judged(prepared, ran(prepared.whole, scale=2)).outcome is Outcome.MISMATCH


@pytest.mark.parametrize(
    ("op", "inputs", "weak"),
    [("RELU", INPUTS, False), ("RELU", ([-1], [-2]), True), ("SQRT", ([-1], [-2]), True), ("ABS", ([1], [-1]), True)],
)
def test_a_case_is_weak_where_an_unwritten_output_would_look_right(op, inputs, weak):
    assert prepare(Criteria(), chain(op, inputs=inputs)).weak is weak


def test_a_long_dot_product_may_be_summed_in_any_order():
    random = np.random.default_rng(1)
    x, weights = random.uniform(-1, 1, (2, 1024)).astype(np.float32)
    x[-1] -= (x.astype(float) @ weights) / weights[
        -1
    ]  # The terms now cancel, so the result says nothing of their size.
    data, out = Tensor("x", DType.FLOAT32, (1, 1024)), Tensor("y", DType.FLOAT32, (1, 1))
    node = Node("FULLY_CONNECTED", [data, Tensor("w", DType.FLOAT32, (1, 1024), weights.tobytes()), None], [out])
    case = Case.of("dot", Model([Graph([node], [data], [out])]), [Invocation([x[None]])])
    ((bounds,),) = prepare(Criteria(), case).whole.bounds
    for _ in range(200):
        assert not bounds.wrong(np.cumsum(random.permutation(x * weights))[-1].reshape(1, 1)).any()
    assert bounds.wrong(bounds.expected + np.float32(0.01)).all()


@pytest.mark.parametrize(
    "claim",
    [Expected(np.float32([-1.05])), Expected(np.float32([np.nan])), Expected(np.float32([-1, -1])), Expected(None, ())],
)
def test_a_zip_test_that_contradicts_the_cpu_cannot_be_judged(claim):
    case = chain("NEG", inputs=([1],))
    prepare(
        Criteria(),
        replace(case, invocations=[replace(case.invocations[0], expected={0: Expected(np.float32([-1.005]))})]),
    )
    with pytest.raises(InputError, match="contradicts"):
        prepare(Criteria(), replace(case, invocations=[replace(case.invocations[0], expected={0: claim})]))


def test_cuts_that_lie_on_disk_come_whole_from_a_worker(monkeypatch):
    monkeypatch.setattr(spill, "MAX_HELD_BYTES", 0)
    sent = prepare(Criteria(), chain("EXP", "SQRT", "NEG"))
    ipc.send(pipe := io.BytesIO(), ipc.pack(sent))
    received = ipc.receive(io.BytesIO(pipe.getvalue())).value
    assert received.cuts.parts == sent.cuts.parts != {}
    assert judged(received, ran(sent.whole)).unjudged == 0
