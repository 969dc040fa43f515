"""From what a device returned to an outcome. These functions are pure."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from harness.cases.execution import Ending, Execution
from harness.judge.bounds import Deviation, find_deviation
from harness.judge.outcome import Judgement, NodeRef, Outcome, Worst
from harness.judge.prepared import Prepared, Trial

_OUTCOMES = {
    Ending.DECLINED: Outcome.UNSUPPORTED,
    Ending.UNLOADABLE: Outcome.INVALID,
    Ending.FAILED: Outcome.ERROR,
    Ending.CRASHED: Outcome.CRASH,
    Ending.TIMED_OUT: Outcome.TIMEOUT,
}


@dataclass(frozen=True, slots=True)
class Attempt:
    """A judgement, and what it rests on."""

    judgement: Judgement
    execution: Execution
    cuts: Mapping[int, Execution]
    deviation: Deviation | None = None


def describe(worst: Worst, expected: str = "expected", actual: str = "got") -> str:
    place = f"at {list(worst.index)} " if worst.index else ""
    allowed = f" ± {worst.allowed:.2g}" if worst.allowed else ""
    return (
        f"{place}{expected} {worst.expected}{allowed}, {actual} {worst.actual} ({worst.wrong} of {worst.total} wrong)"
    )


def cpu_nodes(prepared: Prepared, execution: Execution) -> tuple[NodeRef, ...]:
    """Every node that no plan shows inside a partition."""
    nodes: list[NodeRef] = []
    for graph, ops in prepared.ops.items():
        plan = execution.plans.get(graph)
        delegated = plan and plan.partitions and all(0 <= index < len(ops) for index in plan.cpu_nodes)
        indices = sorted(set(plan.cpu_nodes)) if plan and delegated else range(len(ops))
        nodes += (NodeRef(ops[index], index, graph) for index in indices)
    return tuple(nodes)


def cuts_to_run(prepared: Prepared, execution: Execution) -> list[int]:
    """The nodes to run alone: those that the accelerator ran in the whole model."""
    if not prepared.cuts or execution.ending is not Ending.FINISHED:
        return []
    on_cpu = {node.index for node in cpu_nodes(prepared, execution) if node.graph == prepared.graph}
    return [index for index in prepared.cuts if index not in on_cpu]


def judge(prepared: Prepared, execution: Execution, cuts: Mapping[int, Execution]) -> Attempt:
    """`cuts` holds the executions of `cuts_to_run`, in that order."""
    attempt = _judge_compilation(prepared, execution, cuts)
    if execution.cached is None or attempt.judgement.outcome not in (Outcome.PASS, Outcome.PARTIAL):
        return attempt
    cached = _judge_compilation(prepared, execution.cached, cuts)
    if not cached.judgement.outcome.faulty and cached.judgement.delegated >= attempt.judgement.delegated:
        return attempt
    judgement = replace(cached.judgement, message=f"compiled from the cache: {cached.judgement.message}")
    return Attempt(judgement, execution.cached, cuts, cached.deviation)


def _judge_compilation(prepared: Prepared, execution: Execution, cuts: Mapping[int, Execution]) -> Attempt:
    on_cpu = cpu_nodes(prepared, execution)
    nodes = prepared.nodes
    judgement = Judgement(
        outcome=Outcome.PASS,
        nodes=nodes,
        delegated=nodes - len(on_cpu),
        cpu_nodes=on_cpu,
        dtype=prepared.dtype,
        weak=prepared.weak,
        seeded=prepared.whole.case.seeded,
        phase=execution.phase,
        signal=execution.signal,
        compile_ms=execution.compile_ms,
        invoke_ms=execution.invoke_ms,
    )
    deviation = None
    if execution.ending is not Ending.FINISHED:
        judgement.outcome, judgement.message = _OUTCOMES[execution.ending], execution.message
        if not execution.plans and judgement.outcome is not Outcome.UNSUPPORTED:
            judgement.cpu_nodes = ()  # It stopped before there was a plan, so no node is known to be on the CPU.
    elif not judgement.delegated:
        judgement.outcome = Outcome.UNSUPPORTED
        judgement.message = "nothing was delegated" if nodes else "the model has no operations"
    elif not _is_complete(prepared.whole, execution):
        judgement.outcome, judgement.message = Outcome.ERROR, "the device did not return every output"
    else:
        deviation = _compare(prepared, execution, cuts, judgement)
    return Attempt(judgement, execution, cuts, deviation)


def _is_complete(trial: Trial, execution: Execution) -> bool:
    return list(map(len, execution.outputs)) == list(map(len, trial.bounds))


def _compare(
    prepared: Prepared, execution: Execution, cuts: Mapping[int, Execution], judgement: Judgement
) -> Deviation | None:
    """Completes the judgement of a model that ran, at least in part, on the accelerator."""
    whole = find_deviation(prepared.whole.bounds, execution.outputs)
    alone, judged = None, 0
    for index, ran in cuts.items():
        trial, plan = prepared.cuts.get(index), ran.plans.get(0)
        if trial and ran.ending is Ending.FINISHED and plan and plan.partitions and _is_complete(trial, ran):
            judged += 1
            if alone is None and (alone := find_deviation(trial.bounds, ran.outputs)):
                judgement.culprit = NodeRef(prepared.ops[prepared.graph][index], index, prepared.graph)
    if judgement.nodes > 1:
        judgement.unjudged = max(0, judgement.delegated - judged - prepared.folded)
        judgement.weak |= prepared.by_node_only and judgement.unjudged > 0

    deviation = alone or whole
    if deviation:
        judgement.outcome, judgement.error, judgement.worst = Outcome.MISMATCH, deviation.error, deviation.worst
        subject = f"{judgement.culprit} alone" if alone else f"output {deviation.worst.output}"
        judgement.message = f"{subject}: {describe(deviation.worst)}"
        if judged and not alone and not judgement.unjudged:
            judgement.message += "; each node is right alone"
    elif judgement.cpu_nodes:
        judgement.outcome = Outcome.PARTIAL
        named, more = ", ".join(map(str, judgement.cpu_nodes[:8])), len(judgement.cpu_nodes) - 8
        judgement.message = f"on the CPU: {named}" + (f" and {more} more" if more > 0 else "")
    return deviation
