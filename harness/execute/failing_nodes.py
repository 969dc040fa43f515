"""Finds the nodes at which a user's model ends in an error, a crash or a timeout, or is too new to load."""

from __future__ import annotations

import bisect
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from harness.cases.case import Case
from harness.cases.execution import Ending, Execution
from harness.execute.experiments import Experiments
from harness.execute.oracle import without_names
from harness.explain.faults import Advice, Fault, knowledge
from harness.explain.rules import broken_rules, float16_weights
from harness.explain.runtime import too_new, unloadable
from harness.graph.cuts import called_graphs
from harness.graph.model import Node
from harness.judge.outcome import NodeRef

MAX_WINDOW = 8
"""A larger part that fails only as a whole has no node to blame."""
_MAX_DEPTH = 4
_MAX_MISSES = 3
"""After so many nodes that fit a known fault but do not fail, the others are left to the search."""
_FAILURES = (Ending.FAILED, Ending.CRASHED, Ending.TIMED_OUT, Ending.UNLOADABLE)


@dataclass(frozen=True, slots=True)
class FailingPart:
    """One node, or several that fail only together, in the order of the graph."""

    nodes: tuple[NodeRef, ...]
    advice: Advice
    symptom: Hashable


def failing_parts(experiments: Experiments, case: Case, graph: int, execution: Execution) -> list[FailingPart]:
    """Those that fail as the whole model did come first."""
    if found := _float16_over_the_limit(experiments, case, graph, execution):
        return found
    parts = list(_Search(experiments, case, graph, execution).parts())
    return sorted(parts, key=lambda part: part.symptom != _symptom(execution))


def _float16_over_the_limit(experiments: Experiments, case: Case, graph: int, failure: Execution) -> list[FailingPart]:
    """No part alone shows this fault. With plain weights the model compiles, and shows which nodes the limit hits."""
    nodes, weights = case.graph.nodes, set(float16_weights(case.graph))
    fault = knowledge(experiments.backend.delegate).named("float16 over the limit")
    if not (fault and weights and experiments.backend.max_partitions):
        return []
    unlimited = experiments.run(case, max_partitions=0)
    if _symptom(unlimited) == _symptom(failure) or graph not in unlimited.plans:
        return []
    plain = [index for index, node in enumerate(nodes) if node not in weights]
    part = experiments.part(case, plain)
    limited = experiments.plan(part).plans.get(0) if part else None
    unpacked = {tensor for node in weights for tensor in node.outputs}
    return [
        FailingPart((NodeRef(nodes[index].op, index, graph),), fault.advice, _symptom(failure))
        for place, index in enumerate(plain)
        if limited and place in limited.cpu_nodes and index not in unlimited.plans[graph].cpu_nodes
        if not unpacked.isdisjoint(nodes[index].operands)
    ]


def _symptom(execution: Execution | None) -> Hashable:
    """None if it did not fail."""
    if execution is None or execution.ending not in _FAILURES:
        return None
    has_text = execution.ending in (Ending.FAILED, Ending.UNLOADABLE)
    return execution.ending, execution.signal, without_names(execution.message) if has_text else ""


def _fits(fault: Fault, is_crash: bool, execution: Execution) -> bool:
    """A node that matches a known fault may fail in another way, through a fault of the driver."""
    if fault.message:
        return fault.message in execution.message
    return execution.ending is (Ending.CRASHED if is_crash else Ending.FAILED)


class _Search:
    """Searches one graph. It takes out each part that it finds, and goes on for as long as the rest fails."""

    def __init__(self, experiments: Experiments, case: Case, number: int, whole: Execution, depth: int = 0) -> None:
        self._experiments, self._case, self._number, self._depth = experiments, case, number, depth
        self._nodes = case.graph.nodes
        self._left = [index for index in range(len(self._nodes)) if index not in case.left_out]
        self._seen: dict[tuple[int, ...], Execution | None] = {tuple(self._left): whole}
        self._whole, self._symptom_of_whole = whole, _symptom(whole)
        self._tried_known = False

    def parts(self) -> Iterator[FailingPart]:
        failure = self._whole
        while True:
            before = len(self._left)
            yield from self._parts_for(failure)
            rest = self._run(self._left) if len(self._left) < before else None
            if rest is None or not _symptom(rest):
                return
            failure = rest

    def _parts_for(self, failure: Execution) -> Iterator[FailingPart]:
        if failure.ending is Ending.UNLOADABLE:
            if found := list(self._too_new(failure)):
                yield from found
                return
        elif not self._tried_known:
            self._tried_known = True
            if found := list(self._known()):
                yield from found
                return
        window = self._smallest(_symptom(failure))
        yield from self._found(window, self._run(window) or failure)
        if len(window) == 1:
            yield from self._others_like(window[0])

    def _run(self, indices: Sequence[int]) -> Execution | None:
        """None if the host cannot make this part, or if the experiments are used up."""
        key = tuple(indices)
        if key and key not in self._seen and not self._experiments.used_up:
            part = self._experiments.part(self._case, key)
            self._seen[key] = self._experiments.run(part) if part else None
        return self._seen.get(key)

    def _take_out(self, indices: Sequence[int]) -> tuple[NodeRef, ...]:
        self._left = [index for index in self._left if index not in indices]
        return tuple(NodeRef(self._nodes[index].op, index, self._number) for index in indices)

    def _too_new(self, failure: Execution) -> Iterator[FailingPart]:
        """TFLite's message names the operator, so this needs no experiment."""
        model, runtime = self._case.model, self._experiments.device.runtime
        for number, graph in enumerate(model.graphs):
            for index, node in enumerate(graph.nodes):
                if advice := too_new(node, failure.message, runtime):
                    if graph is not self._case.graph:
                        yield FailingPart((NodeRef(node.op, index, number),), advice, _symptom(failure))
                    elif index in self._left:
                        yield FailingPart(self._take_out([index]), advice, _symptom(failure))

    def _known(self) -> Iterator[FailingPart]:
        """The nodes that fit a known fault, and do fail. One that fails to compile stands for all of its operator."""
        graph, delegate, level = self._case.graph, self._experiments.backend.delegate, self._experiments.level
        indices = {node: index for index, node in enumerate(self._nodes)}
        unmapped = broken_rules(graph, delegate, level)
        errors, crashes = (knowledge(delegate).faults(outcome, level=level) for outcome in ("error", "crash"))
        for fault in (*errors, *crashes):
            uncompilable: dict[tuple[str, ...], Execution] = {}
            misses = 0
            for nodes in fault.matches(graph):
                window, ops = sorted(indices[node] for node in nodes), tuple(node.op for node in nodes)
                if misses == _MAX_MISSES or any(index in unmapped or index not in self._left for index in window):
                    continue
                answer = uncompilable.get(ops) or self._run(window)
                if not (answer and _fits(fault, fault in crashes, answer) and self._is_real(window, answer)):
                    misses += 1
                    continue
                if answer.phase == "compile":
                    uncompilable[ops] = answer
                yield FailingPart(self._take_out(window), fault.advice, _symptom(answer))

    def _is_real(self, window: Sequence[int], execution: Execution | None) -> bool:
        """Whether it failed, and not merely because cutting it out made a scalar an input of the model."""
        if not (symptom := _symptom(execution)):
            return False
        scalars = {t for index in window for t in self._nodes[index].operands if not t.shape and t.data is None}
        return symptom == self._symptom_of_whole or not scalars.difference(self._case.graph.inputs)

    def _smallest(self, symptom: Hashable) -> list[int]:
        """Halves from the end and then from the start, and drops single nodes from what remains."""

        def fails(indices: Sequence[int]) -> bool:
            return _symptom(self._run(indices)) == symptom

        left = self._left
        end = bisect.bisect_left(range(len(left) - 1), True, key=lambda last: fails(left[: last + 1]))
        if fails([left[end]]):
            return [left[end]]
        window = left[: end + 1]
        for near in (self._feeding(window, 1), self._feeding(window, 2)):
            if len(near) < len(window) and fails(near):
                window = near
                break
        else:
            start = bisect.bisect_left(range(1, end + 1), True, key=lambda first: not fails(left[first : end + 1]))
            window = window[start:]
        for index in window[:-1] if len(window) <= 2 * MAX_WINDOW else ():
            if fails(fewer := [other for other in window if other != index]):
                window = fewer
        return window

    def _feeding(self, window: list[int], steps: int) -> list[int]:
        """The last node, and those of the others that feed it within so many steps."""
        near = {window[-1]}
        for _ in range(steps):
            read = {tensor for index in near for tensor in self._nodes[index].operands}
            near.update(index for index in window if not read.isdisjoint(self._nodes[index].outputs))
        return sorted(near)

    def _found(self, window: list[int], failure: Execution) -> Iterator[FailingPart]:
        is_real, nodes = self._is_real(window, failure), self._take_out(window)
        if len(window) == 1 and (inside := list(self._inside(self._nodes[window[0]]))):
            yield from inside
        elif failure.ending is Ending.UNLOADABLE:
            yield FailingPart(nodes, unloadable(failure.message, self._experiments.device.runtime), _symptom(failure))
        elif is_real:
            is_same = _symptom(failure) == self._symptom_of_whole
            yield FailingPart(nodes, Advice(_observed(nodes, "" if is_same else failure.message)), _symptom(failure))

    def _others_like(self, found: int) -> Iterator[FailingPart]:
        """A fault often hits every node of an operator. They run together first, which mostly settles it."""
        alike = [index for index in self._left if self._nodes[index].op == self._nodes[found].op]
        if _symptom(self._run(alike)):
            for index in alike:
                if (alone := self._run([index])) and _symptom(alone):
                    yield from self._found([index], alone)

    def _inside(self, node: Node) -> Iterator[FailingPart]:
        for number in called_graphs(node) if self._depth < _MAX_DEPTH else ():
            case = None if self._experiments.used_up else self._experiments.subgraph(self._case, number)
            if case and _symptom(ran := self._experiments.run(case)) and ran.ending is not Ending.UNLOADABLE:
                yield from _Search(self._experiments, case, number, ran, self._depth + 1).parts()


def _observed(nodes: Sequence[NodeRef], other_message: str) -> str:
    """`other_message` is empty if the part fails as the whole model does."""
    how = f": {other_message.rstrip('.')}" if other_message else " in the same way"
    if len(nodes) == 1:
        return f"Run alone, it fails{how}."
    if len(nodes) > MAX_WINDOW:
        return f"The smallest failing part that was found has {len(nodes):,} nodes, from {nodes[0]} to {nodes[-1]}."
    return f"Run without the rest, {' > '.join(map(str, nodes))} fail together{how}."
