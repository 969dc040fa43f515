"""From what a device returned to an outcome. These functions are pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from harness.cases.execution import Ending, Execution
from harness.judge.comparison import Deviation, find_deviation, is_weak, rounding_bias
from harness.judge.cts import cts_bounds, limits_for
from harness.judge.error_size import NO_ERRORS, UNLIMITED, UNMEASURED, ErrorSize, measure
from harness.judge.outcome import Judgement, NodeRef, Outcome, Worst, WrongPart
from harness.judge.prepared import Prepared, Trial
from harness.text import first_few

_NAMED = 8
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
    node_errors: ErrorSize = NO_ERRORS
    """What the limits on the whole model were drawn from."""
    from_cache: bool = False
    """It is the second compilation, from the compilation cache."""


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
    """The numbers of the cuts whose nodes the accelerator ran in the whole model."""
    if not prepared.cuts or execution.ending is not Ending.FINISHED:
        return []
    if prepared.cuts_on_demand and not any(_may_be_wrong(prepared, each) for each in (execution, execution.cached)):
        return []
    on_cpu = _on_cpu(prepared, cpu_nodes(prepared, execution))
    return [number for number in prepared.cuts.in_order() if on_cpu.isdisjoint(prepared.cuts.parts[number])]


def shown_right(prepared: Prepared, execution: Execution, number: int) -> Execution | None:
    """The outputs of the whole that are also those of this cut, if they meet its bounds. Then it need not run."""
    if number not in prepared.cuts.in_whole or not _is_complete(prepared.whole, execution):
        return None
    outputs = [[row[position] for position in prepared.cuts.in_whole[number]] for row in execution.outputs]
    if find_deviation(prepared.cuts[number].bounds, outputs):
        return None
    return Execution(Ending.FINISHED, execution.plans, outputs)


def _may_be_wrong(prepared: Prepared, execution: Execution | None) -> bool:
    """Whether the whole is beyond the limits for a device with the smallest errors."""
    if execution is None or not _is_complete(prepared.whole, execution):
        return False
    return find_deviation(prepared.whole.bounds, execution.outputs) is not None


def _on_cpu(prepared: Prepared, nodes: tuple[NodeRef, ...]) -> set[int]:
    return {node.index for node in nodes if node.graph == prepared.graph}


def judge(prepared: Prepared, execution: Execution, cuts: Mapping[int, Execution]) -> Attempt:
    """`cuts` holds the executions of `cuts_to_run`."""
    attempt = _judge_compilation(prepared, execution, cuts)
    if execution.cached is None or not attempt.judgement.outcome.right:
        return attempt
    cached = _judge_compilation(prepared, execution.cached, cuts)
    if not cached.judgement.outcome.faulty and cached.judgement.delegated >= attempt.judgement.delegated:
        return attempt
    cached.judgement.message = f"compiled from the cache: {cached.judgement.message}"
    return replace(cached, from_cache=True)


def _judge_compilation(prepared: Prepared, execution: Execution, cuts: Mapping[int, Execution]) -> Attempt:
    on_cpu = cpu_nodes(prepared, execution)
    nodes = prepared.nodes
    judgement = Judgement(
        outcome=Outcome.PASS,
        nodes=nodes,
        delegated=nodes - len(on_cpu),
        cpu_nodes=on_cpu,
        dynamic=execution.ending is Ending.DECLINED,
        dtype=prepared.dtype,
        weak=prepared.weak,
        seeded=prepared.whole.case.seeded,
        phase=execution.phase,
        signal=execution.signal,
        compile_ms=execution.compile_ms,
        invoke_ms=execution.invoke_ms,
    )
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
        return _compare(prepared, execution, cuts, judgement)
    return Attempt(judgement, execution, cuts)


def has_outputs(trial: Trial, execution: Execution) -> bool:
    """Whether it finished, with every output, and at least in part on the accelerator."""
    is_delegated = any(plan.partitions for plan in execution.plans.values())
    return execution.ending is Ending.FINISHED and is_delegated and _is_complete(trial, execution)


def _is_complete(trial: Trial, execution: Execution) -> bool:
    return list(map(len, execution.outputs)) == list(map(len, trial.bounds))


@dataclass(slots=True)
class _Comparison:
    """Compares the cuts of a model and then the whole, each under limits drawn from the smaller parts in it.

    device/runner/finding.c does the same in an exported module.
    """

    prepared: Prepared
    alone: dict[int, ErrorSize]
    """By a node's index: the size of its errors when it ran alone."""
    wrong: list[tuple[tuple[int, ...], Deviation]] = field(default_factory=list)
    judged: int = 0
    within_cts: bool = True
    steps_off: float = 0
    rounded_elements: int = 0
    _in_windows: dict[int, ErrorSize] = field(default_factory=dict)
    """By the index of its last node: the size of the errors in a wrong window."""

    def add_cut(self, indices: tuple[int, ...], trial: Trial, ran: Execution) -> None:
        if len(indices) == 1:
            self.judged += 1
            deviation = self.add_node(indices, trial, ran)
            self.alone[indices[0]] = _size(trial, ran, deviation)
            return
        earlier = self.errors_in(indices, with_windows=len(indices) > 2)
        if deviation := self.add_part(indices, trial, ran, earlier):
            sizes = [_size(trial, ran, deviation), self._in_windows.get(indices[-1], NO_ERRORS)]
            self._in_windows[indices[-1]] = ErrorSize.worst_of(sizes)

    def add_node(self, indices: tuple[int, ...], trial: Trial, ran: Execution) -> Deviation | None:
        # Outputs of the whole may also hold the bias of earlier nodes.
        if self.prepared.cuts.in_whole.keys().isdisjoint(indices):
            steps, elements = rounding_bias(trial.bounds, ran.outputs)
            self.steps_off += steps
            self.rounded_elements += elements
        return self.add_part(indices, trial, ran, NO_ERRORS)

    def add_part(self, indices: tuple[int, ...], trial: Trial, ran: Execution, earlier: ErrorSize) -> Deviation | None:
        """No indices stand for the whole model."""
        if deviation := find_deviation(trial.bounds, ran.outputs, earlier):
            self.wrong.append((indices, deviation))
            ops, fp16 = self.prepared.ops[self.prepared.graph], self.prepared.criteria.fp16
            limits = limits_for([ops[index] for index in indices] or ops)
            bounds = [[cts_bounds(each, limits, fp16) for each in row] for row in trial.bounds]
            self.within_cts &= not deviation.unwritten and not find_deviation(bounds, ran.outputs)
        return deviation

    def errors_in(self, indices: tuple[int, ...], with_windows: bool) -> ErrorSize:
        sizes = [self.alone[index] for index in indices]
        if with_windows:
            windows = (self._in_windows.get(index, NO_ERRORS) for index in indices)
            sizes = [ErrorSize.worst_of(pair) for pair in zip(sizes, windows, strict=True)]
        return ErrorSize.of_nodes(sizes)


def _size(trial: Trial, ran: Execution, deviation: Deviation | None) -> ErrorSize:
    return UNLIMITED if deviation and deviation.unwritten else measure(trial.bounds, ran.outputs)


def _compare(prepared: Prepared, execution: Execution, cuts: Mapping[int, Execution], judgement: Judgement) -> Attempt:
    """Completes the judgement of a model that ran, at least in part, on the accelerator."""
    on_cpu, parts = _on_cpu(prepared, judgement.cpu_nodes), prepared.cuts.parts
    nodes = tuple(number for number, indices in parts.items() if len(indices) == 1)
    comparison = _Comparison(prepared, {index: NO_ERRORS if index in on_cpu else UNMEASURED for index in nodes})
    for number in prepared.cuts.in_order():
        if (ran := cuts.get(number)) and has_outputs(trial := prepared.cuts[number], ran):
            comparison.add_cut(parts[number], trial, ran)
    earlier = NO_ERRORS
    if judgement.nodes == 1:
        comparison.add_node((), prepared.whole, execution)
    else:
        earlier = comparison.errors_in(nodes, with_windows=True)
        if prepared.cuts.has_control_flow:
            earlier = ErrorSize.worst_of([earlier, UNMEASURED])
        comparison.add_part((), prepared.whole, execution, earlier)
        judgement.unjudged = max(0, judgement.delegated - comparison.judged - prepared.cuts.folded)
        if not (judgement.weak or comparison.wrong or prepared.cuts_on_demand):
            judgement.weak = is_weak(prepared.whole.bounds, execution.outputs, earlier)
    if comparison.rounded_elements:
        judgement.bias = round(comparison.steps_off / comparison.rounded_elements, 4)
        judgement.bias_elements = comparison.rounded_elements

    if comparison.wrong:
        _record_mismatch(comparison, judgement)
        return Attempt(judgement, execution, cuts, comparison.wrong[0][1], earlier)
    if judgement.cpu_nodes:
        judgement.outcome = Outcome.PARTIAL
        named, more = ", ".join(map(str, judgement.cpu_nodes[:_NAMED])), len(judgement.cpu_nodes) - _NAMED
        judgement.message = f"on the CPU: {named}" + (f" and {more} more" if more > 0 else "")
        if left_out := prepared.whole.case.left_out:
            nodes_left_out = first_few(
                [str(NodeRef(op, index, prepared.graph)) for index, op in left_out.items()], _NAMED
            )
            judgement.message = f"left out, as TFLite has no kernel for it: {nodes_left_out}; {judgement.message}"
    return Attempt(judgement, execution, cuts, None, earlier)


def _record_mismatch(comparison: _Comparison, judgement: Judgement) -> None:
    """The message tells of the first wrong node, or else of the first wrong window, or else of the whole."""
    graph = comparison.prepared.graph
    ops = comparison.prepared.ops[graph]
    parts = [
        WrongPart(tuple(NodeRef(ops[index], index, graph) for index in indices), deviation.error)
        for indices, deviation in comparison.wrong
    ]
    first, deviation = parts[0], comparison.wrong[0][1]
    judgement.outcome, judgement.worst, judgement.within_cts = Outcome.MISMATCH, deviation.worst, comparison.within_cts
    judgement.error = max(part.error for part in parts)
    if judgement.nodes > 1:
        judgement.wrong_parts = tuple(sorted(parts, key=_place_in_model))
    if len(first.nodes) == 1:
        judgement.culprit, subject = first.nodes[0], f"{first} alone"
    else:
        subject = f"{first} together" if first.nodes else f"output {deviation.worst.output}"
    remarks = [f"{subject}: {describe(deviation.worst)}", deviation.remark]
    if comparison.judged and not judgement.culprit and not judgement.unjudged:
        remarks.append("each node is right alone")
    if len(parts) > 1:
        remarks.append(f"{len(parts)} parts are wrong in all")
    judgement.message = "; ".join(filter(None, remarks))


def _place_in_model(part: WrongPart) -> tuple[bool, list[int]]:
    return not part.nodes, [node.index for node in reversed(part.nodes)]
