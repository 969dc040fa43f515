"""Explains the result of a user's model: which nodes are at fault, and why others stayed on the CPU."""

from dataclasses import dataclass, field

from harness.cases.execution import Ending, Execution
from harness.execute.cpu_reasons import cpu_reasons
from harness.execute.experiments import Experiments, took_device_down
from harness.execute.failing_nodes import MAX_WINDOW, FailingPart, failing_parts
from harness.execute.oracle import Oracle
from harness.explain.faults import Advice, knowledge
from harness.judge.judgement import Attempt
from harness.judge.outcome import NodeRef, Outcome, Result
from harness.judge.prepared import Prepared


@dataclass(slots=True)
class Explanation:
    """What the experiments on one model showed."""

    on_cpu: dict[NodeRef, Advice]
    """The main reason comes first."""
    failing: list[FailingPart] = field(default_factory=list)
    wrong: dict[NodeRef, Advice] = field(default_factory=dict)
    """The nodes of the failing parts, or those with wrong values, whose reason is empty unless the fault is known."""

    def add_to(self, result: Result) -> None:
        """The result's message keeps its text, and gains a few sentences."""
        if self.failing:
            (first, *others), added = self.failing, []
            if len(first.nodes) <= MAX_WINDOW:
                result.culprit = first.nodes[-1]
                added.append(f"It fails at {result.culprit}.")
            added += first.advice
            if others:
                added.append(f"{len(self.failing)} parts fail in all.")
        elif result.outcome.declined and self.on_cpu:
            node, advice = next(iter(self.on_cpu.items()))
            added = [*([] if len(set(self.on_cpu.values())) == 1 else [f"{node}:"]), *advice]
        else:
            return
        result.device_message = result.message
        stop = "" if result.message.endswith((".", "?")) else "."
        result.message = " ".join(filter(None, [result.message + stop, *added]))


def explain(oracle: Oracle, prepared: Prepared, attempt: Attempt, result: Result) -> Explanation:
    """It uses the device, but not for a model that passed."""
    experiments, execution = Experiments(oracle), attempt.execution
    found = Explanation(cpu_reasons(experiments, prepared, execution))
    if result.outcome is Outcome.MISMATCH:
        found.wrong = _wrong_values(experiments, prepared, result)
    elif _can_be_searched(execution, result):
        found.failing = failing_parts(experiments, prepared.whole.case, prepared.graph, execution)
        found.wrong = {n: part.advice for part in found.failing if len(part.nodes) <= MAX_WINDOW for n in part.nodes}
    return found


def _can_be_searched(execution: Execution, result: Result) -> bool:
    """The search needs a failure that comes every time, and that is about the model and not about the runtime."""
    if execution.ending is Ending.UNLOADABLE:
        return execution.phase != "compile"
    is_steady = all(outcome.faulty for outcome in result.attempts)
    return is_steady and execution.ending is not Ending.FINISHED and not took_device_down(execution)


def _wrong_values(experiments: Experiments, prepared: Prepared, result: Result) -> dict[NodeRef, Advice]:
    graph = prepared.whole.case.graph
    places = [part.nodes[0] for part in result.wrong_parts if len(part.nodes) == 1]
    if prepared.nodes == 1:
        places = [NodeRef(graph.nodes[0].op, 0, prepared.graph)]
    known = {
        nodes[-1]: fault.advice._replace(reason=f"It may be a known fault. {fault.advice.reason}")
        for fault in knowledge(experiments.backend.delegate).faults("mismatch", level=experiments.level)
        for nodes in fault.matches(graph)
    }
    return {place: known.get(graph.nodes[place.index], Advice("")) for place in places}
