"""Finds why each node of a user's model stayed on the CPU: from the delegate's rules, then by asking the device."""

import re
from collections import Counter
from collections.abc import Collection

from harness.cases.execution import Ending, Execution
from harness.delegates import Delegate
from harness.execute.experiments import Experiments
from harness.explain.dynamic import dynamic_tensor
from harness.explain.faults import Advice
from harness.explain.reasons import FOLLOWERS, LEFT_OUT, NEVER_PLACED, UNPACKS_WEIGHTS, WITH_THE_REST
from harness.explain.rules import broken_rules, float16_weights, needs_named_driver
from harness.judge.details import APP_PARTITIONS
from harness.judge.judgement import cpu_nodes
from harness.judge.outcome import NodeRef
from harness.judge.prepared import Prepared
from harness.options import REFERENCE_ACCELERATOR

_NO_FLOAT16 = "Convert without float16 quantization, and allow fp16 at run time if you want it."
_QUANTIZE = "Quantize the model fully to int8, with a representative dataset."
_MAX_QUOTED = 200
_KNOWN_FROM_LEVEL = 29
"""Below this feature level the delegate has a few rules that no pattern can state."""


def cpu_reasons(experiments: Experiments, prepared: Prepared, execution: Execution) -> dict[NodeRef, Advice]:
    """A reason for every node that is not delegated. The first is the one that matters most."""
    search = _Search(experiments, prepared, execution)
    search.run()
    return search.by_weight()


class _Search:
    """Each step gives a reason to some of the nodes that have none yet. A step with none left asks nothing."""

    def __init__(self, experiments: Experiments, prepared: Prepared, execution: Execution) -> None:
        self._experiments, self._prepared, self._execution = experiments, prepared, execution
        self._case, self._backend = prepared.whole.case, experiments.backend
        self._open = dict.fromkeys(cpu_nodes(prepared, execution))
        self._found: dict[NodeRef, Advice] = {}
        self._ruled_out: set[NodeRef] = set()
        self._took_nothing = not any(plan.partitions for plan in execution.plans.values())

    def run(self) -> None:
        execution, graph = self._execution, self._prepared.graph
        self._give([NodeRef(op, index, graph) for index, op in self._case.left_out.items()], Advice(LEFT_OUT))
        if execution.ending is Ending.DECLINED and self._open:
            self._by_dynamic_tensor()
        elif not execution.plans:
            self._give(self._open, Advice(NEVER_PLACED))
        else:
            self._by_rules()
            self._by_dynamic_subgraph()
            self._by_float16_weights()
            self._by_partitions()
            if self._backend.delegate is Delegate.NNAPI:
                self._by_driver()
            else:
                self._by_other_delegate()

    def by_weight(self) -> dict[NodeRef, Advice]:
        """The reason of the most nodes comes first. A rule about some nodes does not say why none was delegated."""
        counts = Counter(self._found.values())

        def weight(item: tuple[NodeRef, Advice]) -> tuple[bool, bool, int]:
            node, advice = item
            return advice.reason in FOLLOWERS, self._took_nothing and node in self._ruled_out, -counts[advice]

        return dict(sorted(self._found.items(), key=weight))

    def _give(self, nodes: Collection[NodeRef], advice: Advice) -> None:
        for node in [node for node in nodes if node in self._open]:
            self._found[node] = advice
            del self._open[node]

    def _taken(self, **options: object) -> list[NodeRef]:
        """Those without a reason that are delegated when these options change."""
        if not self._open:
            return []
        on_cpu = set(cpu_nodes(self._prepared, self._experiments.plan(self._case, **options)))
        return [node for node in self._open if node not in on_cpu]

    def _by_rules(self) -> None:
        for number, ops in self._prepared.ops.items():
            broken = broken_rules(self._case.model.graphs[number], self._backend.delegate, self._experiments.level)
            for index, advice in broken.items():
                self._ruled_out.add(node := NodeRef(ops[index], index, number))
                self._give([node], advice)

    def _by_dynamic_tensor(self) -> None:
        log = self._experiments.plan(self._case).log
        unnamed = Advice("The model has a dynamic tensor, which TFLite did not name.")
        self._give(self._open, dynamic_tensor(self._case.model, self._prepared.ops, log) or unnamed)

    def _by_dynamic_subgraph(self) -> None:
        """A dynamic tensor in a subgraph stops the delegate there. The subgraphs before it stay delegated."""
        last = max((number for number, plan in self._execution.plans.items() if plan.partitions), default=None)
        later = [node for node in self._open if last is not None and node.graph > last]
        if later:
            numbers, log = {node.graph for node in later}, self._experiments.plan(self._case).log
            if advice := dynamic_tensor(self._case.model, sorted(numbers), log):
                self._give(later, advice)

    def _by_float16_weights(self) -> None:
        """The NNAPI delegate takes such a model only if the driver takes every node that it maps."""
        if self._backend.delegate is not Delegate.NNAPI:
            return
        for number in self._prepared.ops:
            graph = self._case.model.graphs[number]
            weights = set(float16_weights(graph))
            places = [NodeRef(node.op, index, number) for index, node in enumerate(graph.nodes)]
            self._give([p for p in places if graph.nodes[p.index] in weights], Advice(UNPACKS_WEIGHTS))
            plan = self._execution.plans.get(number)
            if weights and plan and not plan.partitions and any(place in self._open for place in places):
                plain = [place for place in places if graph.nodes[place.index] not in weights]
                self._give(self._taken_with_plain_weights(plain), Advice(WITH_THE_REST, _NO_FLOAT16))

    def _taken_with_plain_weights(self, nodes: list[NodeRef]) -> list[NodeRef]:
        experiments, number = self._experiments, nodes[0].graph
        case = self._case if number == self._prepared.graph else experiments.subgraph(self._case, number)
        part = case and experiments.part(case, [node.index for node in nodes])
        plan = part and experiments.plan(part, max_partitions=0).plans.get(0)
        if not plan:
            return nodes
        return [node for place, node in enumerate(nodes) if plan.partitions and place not in plan.cpu_nodes]

    def _by_partitions(self) -> None:
        if limit := self._backend.max_partitions:
            reason = f"Its partition is not among the largest, and --max-partitions keeps only {limit}."
            remedy = f"Raise --max-partitions, or drop it. An app must raise its own limit, which is {APP_PARTITIONS}."
            self._give(self._taken(max_partitions=0), Advice(reason, remedy))

    def _by_driver(self) -> None:
        graphs, names = self._case.model.graphs, [each.name for each in self._experiments.device.accelerators]
        floats = [n for n in self._open if any(t.dtype.is_float for t in graphs[n.graph].nodes[n.index].operands)]
        if floats and not self._backend.fp16:
            reason = "The driver declined it in float32. It takes it when fp16 is allowed."
            remedy = "Add --fp16. In an app, allow fp16 in the delegate's options."
            self._give(self._taken(fp16=True, max_partitions=0), Advice(reason, remedy))
        if self._took_nothing:
            if any(node in self._open for node in floats) and self._experiments.takes_only_8_bits():
                self._give(floats, Advice("The driver declined it: it takes 8-bit numbers and no floats.", _QUANTIZE))
            for name in (name for name in names if name not in (self._backend.accelerator, REFERENCE_ACCELERATOR)):
                remedy = f"Use --accelerator {name}, which takes it."
                self._give(self._taken(accelerator=name, max_partitions=0), Advice("The driver declined it.", remedy))
        if (level := self._experiments.level) < _KNOWN_FROM_LEVEL:
            self._give(self._open, Advice(f"The driver declined it, or the delegate does not map it at level {level}."))
        if REFERENCE_ACCELERATOR in names and self._open:
            self._by_reference()
        self._give(self._open, Advice("The driver declined it: no known rule of the delegate excludes it."))

    def _by_reference(self) -> None:
        """The delegate asks no driver about nnapi-reference, so what stays on the CPU there is not mapped."""
        execution = self._execution
        if self._backend.accelerator != REFERENCE_ACCELERATOR:
            execution = self._experiments.plan(self._case, accelerator=REFERENCE_ACCELERATOR, max_partitions=0)
        if not execution.plans:
            return
        on_cpu, graphs = set(cpu_nodes(self._prepared, execution)), self._case.model.graphs
        is_reference = execution is self._execution
        unmapped = [
            node
            for node in self._open
            if node in on_cpu and (is_reference or not needs_named_driver(graphs[node.graph].nodes[node.index]))
        ]
        self._give(unmapped, Advice(f"The delegate does not map it, not even for {REFERENCE_ACCELERATOR}."))
        self._give(self._open, Advice("The driver declined it, though the delegate maps it."))

    def _by_other_delegate(self) -> None:
        """The GPU delegate logs a line for each operator that it declines. The others say nothing."""
        for op in dict.fromkeys(node.op for node in self._open):
            if said := re.search(rf"^{re.escape(op)}: (.+)", self._execution.log, re.MULTILINE):
                reason = f"The delegate declined it. Of {op} it says: {said[1][:_MAX_QUOTED].strip().rstrip('.')}."
                self._give([node for node in self._open if node.op == op], Advice(reason))
        self._give(self._open, Advice("The delegate did not take it, and does not say why."))
