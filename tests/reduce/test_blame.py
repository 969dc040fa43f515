import numpy as np
import pytest

from harness import api
from harness.analysis.results import Blame
from harness.analysis.stored import stored_findings
from harness.delegates import Delegate
from harness.errors import DeviceLost
from harness.graph.model import DType, Tensor
from harness.judge.outcome import Judgement, NodeRef, Outcome
from harness.reduce import blame
from harness.reduce.blame import decide
from harness.report.reductions import reduce
from tests.graphs import wire
from tests.reduce.planted import device_spec, save


@pytest.mark.parametrize(
    ("cpu", "reference", "expected"),
    [
        ("pass", "pass", "driver"),
        ("invalid", "pass", "driver"),
        ("pass", "mismatch", "nnapi"),
        ("mismatch", "mismatch", "tflite"),
        ("mismatch", None, "tflite"),
        ("pass", None, "unknown"),
        ("pass", "unsupported", "unknown"),
        ("pass", "error", "unknown"),
        ("invalid", "mismatch", "unknown"),
        ("crash", "mismatch", "unknown"),
    ],
)
def test_only_a_check_that_ran_proves_anything(cpu, reference, expected):
    failure, cpu, reference = (name and Judgement(outcome=Outcome(name)) for name in ("mismatch", cpu, reference))
    assert decide(Delegate.NNAPI, failure, cpu, reference) is Blame(expected)


def test_a_partial_pass_clears_nnapi_only_if_it_ran_the_same_nodes():
    on_cpu, cpu = (NodeRef("EXP", 1),), Judgement(outcome=Outcome.PASS)
    reference = Judgement(outcome=Outcome.PARTIAL, cpu_nodes=on_cpu)
    assert decide(Delegate.NNAPI, Judgement(outcome=Outcome.MISMATCH, cpu_nodes=on_cpu), cpu, reference) is Blame.DRIVER
    assert decide(Delegate.NNAPI, Judgement(outcome=Outcome.MISMATCH), cpu, reference) is Blame.UNKNOWN


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("NN API returned error ANEURALNETWORKS_BAD_DATA at line 1918 while adding operand for tensor 'x'.", "nnapi"),
        ("NN API returned error ANEURALNETWORKS_BAD_DATA at line 1 while adding operand for tensor 'burst'.", "nnapi"),
        ("NN API returned error ANEURALNETWORKS_BAD_DATA at line 1188 while adding operation.", "nnapi"),
        ("NN API returned error ANEURALNETWORKS_BAD_DATA at line 6000 while finalizing the model.", "nnapi"),
        ("Failed to add NN API tensor: type INT64 is not supported.", "nnapi"),
        ("NN API returned error ANEURALNETWORKS_OP_FAILED at line 4 while completing NNAPI compilation.", "driver"),
        ("NN API returned error ANEURALNETWORKS_OP_FAILED at line 4 while Checking supported operations.", "driver"),
    ],
)
def test_an_error_while_the_model_is_built_is_never_the_drivers(message, expected):
    failure, right = Judgement(outcome=Outcome.ERROR, phase="compile", message=message), Judgement(outcome=Outcome.PASS)
    assert decide(Delegate.NNAPI, failure, right, right) == expected


@pytest.mark.parametrize(("cpu", "expected"), [("pass", "delegate"), ("crash", "tflite"), ("invalid", "unknown")])
def test_another_delegate_is_blamed_when_the_cpu_is_right(cpu, expected):
    assert decide(Delegate.GPU, Judgement(outcome=Outcome.CRASH), Judgement(outcome=Outcome(cpu)), None) == expected


def test_a_failure_that_the_devices_cpu_shares_is_tflites(tmp_path):
    """The CTS rule has little room for the order of a sum, and only the host's reference adds from left to right."""
    model = wire("y=FULLY_CONNECTED(x,w)", shape=(1, 32768), y={"keep_num_dims": False})
    graph = model.main
    graph.inputs.pop().data, graph.outputs[0].shape = np.ones(32768, np.float32).tobytes(), (1, 1)
    graph.nodes[0].inputs.append(Tensor("bias", DType.FLOAT32, (1,), bytes(4)))
    np.savez(tmp_path / "sum.npz", x=np.float32([[2**24, *[1] * 32767]]))
    found = reduce(save(tmp_path / "sum.tflite", model), device="virtual", tolerance="cts", out=tmp_path / "out")
    assert (found.outcome, found.blame, found.checks["cpu"]) == ("mismatch", "tflite", "mismatch")
    assert "the device's CPU fails too" in (tmp_path / "out" / "report.md").read_text()


def run_two_causes(home):
    for number in range(36):
        text = "a=EXP(x)" if number < 6 else "a=MUL(x,y)" if number < 12 else "a=NEG(x)"
        save(home / "models" / f"{number}.tflite", text)
    return api.run(home / "models", device=device_spec(home), out=home / "run", policy=api.Policy(probe_seconds=0))


def test_a_run_stores_each_findings_blame_and_keeps_it_when_published_again(tmp_path):
    run = run_two_causes(tmp_path)
    api.resume(run.path)
    assert {finding.ops: finding.blame for finding in stored_findings(run)} == {("EXP",): "driver", ("MUL",): "nnapi"}


@pytest.mark.parametrize("stop", [DeviceLost("gone"), KeyboardInterrupt()])
def test_a_stop_while_blaming_loses_only_the_blame_still_to_come(tmp_path, monkeypatch, stop):
    answers = [(Blame.DRIVER, {})] * 3

    def assign_blame(*_):
        if not answers:
            raise stop
        return answers.pop()

    monkeypatch.setattr(blame, "assign_blame", assign_blame)
    run = run_two_causes(tmp_path)
    assert [finding.blame for finding in stored_findings(run)] == ["driver", None]
    assert run.exit_code == 1 and (run.path / "junit.xml").exists()
