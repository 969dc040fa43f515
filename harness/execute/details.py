"""Works out the details of a user's model: each node's error, the accuracy of its outputs, and its speed."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from harness.cases.case import Case
from harness.cases.execution import Ending, Execution
from harness.delegates import Delegate
from harness.execute.explanation import Explanation
from harness.execute.oracle import Oracle
from harness.execute.samples import Scan, new_accuracy
from harness.explain.faults import Advice
from harness.judge.comparison import largest_error
from harness.judge.details import Latency, ModelDetails, NodeDetails, OutputDetails
from harness.judge.error_size import pairs
from harness.judge.judgement import Attempt, cpu_nodes, has_outputs
from harness.judge.outcome import NodeRef
from harness.judge.prepared import Prepared
from harness.judge.record import DeviceKind
from harness.options import Backend

_MAX_NAME = 300
_TIMED_MS = 500
"""About how long the timed invocations take together."""
_MOST_TIMED = 25
_LEAST_TIMED_ON_A_PHONE = 5
_MOST_TIMED_BYTES = 32 << 20


def model_details(
    oracle: Oracle, prepared: Prepared, attempt: Attempt, scan: Scan | None, explanation: Explanation
) -> ModelDetails:
    """`scan` is for a model with many samples. It uses the device."""
    case, execution = prepared.whole.case, attempt.execution
    plan = execution.plans.get(prepared.graph)
    details = ModelDetails(
        samples=scan.samples if scan else len(case.invocations),
        partitions=plan.partitions if plan else 0,
        nodes=list(_nodes(prepared, attempt, explanation)),
        checked_samples=scan.numbers if scan else (),
    )
    if has_outputs(prepared.whole, execution):
        details.outputs = scan.outputs if scan else _outputs(prepared, execution)
        details.latency_ms = _latency(oracle, case, execution)
    return details


def _nodes(prepared: Prepared, attempt: Attempt, explanation: Explanation) -> Iterator[NodeDetails]:
    case = prepared.whole.case
    on_cpu = {(node.graph, node.index) for node in cpu_nodes(prepared, attempt.execution)}
    for number in prepared.ops:
        graph, is_invoked = case.model.graphs[number], number == prepared.graph
        writers = {tensor: index for index, node in enumerate(graph.nodes) for tensor in node.outputs}
        for index, node in enumerate(graph.nodes):
            output, delegated = next(iter(node.outputs), None), (number, index) not in on_cpu
            is_left_out = is_invoked and index in case.left_out
            place = NodeRef(node.op, index, number)
            reason, remedy = explanation.wrong.get(place) or explanation.on_cpu.get(place) or Advice("")
            yield NodeDetails(
                index=index,
                graph=number,
                op=node.op,
                name=output.name[:_MAX_NAME] if output else "",
                delegated=delegated,
                reason=reason,
                remedy=remedy,
                wrong=place in explanation.wrong,
                error=_error_alone(prepared, attempt, index) if is_invoked and delegated else None,
                inputs=tuple(dict.fromkeys(writers[tensor] for tensor in node.operands if tensor in writers)),
                output=f"{output.dtype} {list(output.shape)}" if output and not is_left_out else "",
            )


def _error_alone(prepared: Prepared, attempt: Attempt, index: int) -> float | None:
    trial, ran = prepared.whole, attempt.execution
    if prepared.nodes > 1:
        if index not in attempt.cuts:
            return None
        trial, ran = prepared.cuts[index], attempt.cuts[index]
    if not has_outputs(trial, ran):
        return None
    return max(
        (largest_error(bounds.expected, actual) for bounds, actual in pairs(trial.bounds, ran.outputs)), default=0
    )


def _outputs(prepared: Prepared, execution: Execution) -> list[OutputDetails]:
    accuracy = new_accuracy(prepared.whole.case)
    for bounds, actual in zip(prepared.whole.bounds, execution.outputs, strict=True):
        accuracy.add([each.expected for each in bounds], actual)
    return accuracy.outputs()


def _latency(oracle: Oracle, case: Case, execution: Execution) -> Latency:
    size = sum(array.nbytes for array in (*case.invocations[0].inputs, *execution.outputs[0]))
    least = _LEAST_TIMED_ON_A_PHONE if oracle.executor.device.info.kind is DeviceKind.PHONE else 1
    count = min(int(_TIMED_MS / max(execution.invoke_ms or 0, 1)), _MOST_TIMED, _MOST_TIMED_BYTES // max(size, 1))
    repeated = replace(case, invocations=case.invocations[:1] * (1 + max(count, least)))
    timeout = oracle.backend.timeout * len(repeated.invocations)
    accelerator = msgspec.structs.replace(oracle.backend, timeout=timeout, compilation_cache=False)
    timed, on_cpu = (
        next(iter(list(oracle.executor.execute([repeated], backend))))
        for backend in (accelerator, Backend(delegate=Delegate.XNNPACK, timeout=timeout))
    )
    return Latency(accelerator=_median(timed), cpu=_median(on_cpu), compile=timed.compile_ms)


def _median(execution: Execution) -> float | None:
    """The first invocation is the warm-up."""
    times = execution.invocations_ms[1:]
    return round(statistics.median(times), 4) if times and execution.ending is Ending.FINISHED else None
