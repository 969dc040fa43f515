"""After a run, with its device still open: asks about more nodes, where the cases leave a rule in doubt.

A node that is declined costs no compilation, and only the placement is read, so nothing has to be judged.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.analysis.support import open_nodes
from harness.cases.case import Case, Recipe
from harness.cases.execution import Ending
from harness.execute.executor import Executor
from harness.execute.folder import Run
from harness.execute.selection import run_recipes
from harness.graph.outline import Description, outline, outline_line
from harness.graph.patterns import ANY_OP
from harness.grouping import grouped
from harness.judge.record import Target
from harness.lists.case_graph import DYNAMIC, CaseGraph, accepts
from harness.lists.learning import MAIN_TYPES, Placements, by_operator, learn_rules, value_of
from harness.lists.placements import PROBES, placed, placements_of, probe_label, saved_graphs, saved_probes
from harness.workers.pool import Failure, Workers, deferred

MAX_COMPILATIONS = 300
"""For each target."""
_ENOUGH = 12
"""So many different declined nodes leave no doubt."""
_ROUNDS = 3
_BATCH = 64
_KEPT_BYTES = 1 << 18
AROUND, ALONE = "around", "alone"

_build_probes = deferred("harness.reduce.decline_probes", "build_probes")
_Request = tuple[Description, str]
"""A node of a case, and what to try: `ALONE`, `AROUND`, or the name of a type."""


def probe_declines(
    run: Run, executor: Executor, workers: Workers, targets: Sequence[str], deadline: float = math.inf
) -> None:
    """Appends to the run's probes. It takes at most half of `probe_seconds`. Threads may call it for other targets."""
    results = [result for result in run.results() if result.target in targets]
    if not run.info.policy.probe_seconds or run.info.format == 1 or not any(each.cpu_nodes for each in results):
        return
    end = min(deadline, time.monotonic() + run.info.policy.probe_seconds / 2)
    graphs, builder = saved_graphs(run.path), _Builder(run, workers)
    chosen = [target for target in run.info.targets if target.name in targets]
    for index, target in enumerate(chosen):
        own = placed((result for result in results if result.target == target.name), graphs)
        places = {
            described: (result.case, node)
            for result, nodes in sorted(open_nodes(run, target, own, foldable=True), key=lambda each: -each[0].nodes)
            for node, described in nodes.items()
            if DYNAMIC not in described[1]
        }
        if places:
            seen = placements_of(own, target.backend.max_partitions)
            seen.update(saved_probes(run.path)[target.name])
            share = time.monotonic() + (end - time.monotonic()) / (len(chosen) - index)
            _Prober(run.path / PROBES, executor, target, seen, places, partial(builder.build, graphs), share).probe()


class _Builder:
    """Builds probes in a worker, once for all the targets."""

    def __init__(self, run: Run, workers: Workers) -> None:
        self._run, self._workers = run, workers
        self._recipes: dict[str, Recipe] = {}
        self._built: dict[tuple[str, int, str], list[Case]] = {}

    def build(self, graphs: Mapping[str, CaseGraph], label: str, node: int, how: str) -> list[Case]:
        self._recipes = self._recipes or {recipe.label: recipe for recipe in run_recipes(self._run)}
        if (label, node, how) in self._built or label not in self._recipes:
            return self._built.get((label, node, how), [])
        built = self._workers.call(partial(_build_probes, graphs[label].ref(node), how), self._recipes[label])
        cases: list[Case] = [] if isinstance(built, Failure) else built
        if sum(map(_bytes, cases)) < _KEPT_BYTES:
            self._built[label, node, how] = cases
        return cases


@dataclass
class _Prober:
    """The experiments for one target."""

    path: Path
    executor: Executor
    target: Target
    seen: Placements
    places: Mapping[Description, tuple[str, int]]
    """The nodes that need a rule, each with a case that holds it and its number there."""
    build: Callable[[str, int, str], list[Case]]
    deadline: float
    compilations: int = 0
    asked: set[_Request] = field(default_factory=set)

    def probe(self) -> None:
        nodes = by_operator(sorted(self.places, key=_size))
        self._ask(self._of_types(nodes))
        for _ in range(_ROUNDS):
            if not self._ask(self._of_conditions(nodes)):
                break

    def _of_types(self, nodes: Mapping[str, list[Description]]) -> Iterator[list[_Request]]:
        """For each operator: its plainest form, in each type in which none was taken and few were declined."""
        taken, declined = by_operator(self.seen.taken), by_operator(self.seen.declined)
        for op, own in nodes.items():
            smallest = {str(value_of(node, "dtype")): node for node in reversed(own)}
            usual = next((smallest[each] for each in MAIN_TYPES if each in smallest), own[0])
            requests = [
                (smallest.get(dtype, usual), dtype)
                for dtype in dict.fromkeys([*smallest, *MAIN_TYPES])
                if not _count(taken[op], dtype) and _count(declined[op], dtype) < _ENOUGH
            ]
            # With --max-partitions a node may have been on the CPU only because of others.
            yield requests + [(node, ALONE) for node in own if node not in self.seen.declined][:_ENOUGH]

    def _of_conditions(self, nodes: Mapping[str, list[Description]]) -> Iterator[list[_Request]]:
        """Where an operator is taken at times: changes to a node that no rule covers, or only one with little proof."""
        wanted = {node for op in nodes for node in nodes[op] if node in self.seen.declined}
        rules = grouped(learn_rules(self.seen, wanted), lambda rule: rule.ops[0])
        taken, declined = by_operator(self.seen.taken), by_operator(self.seen.declined)
        for op, own in nodes.items():
            doubtful = {}
            for node in own:
                rule = next((rule for rule in (*rules[ANY_OP], *rules[op]) if accepts(rule, node)), None)
                if rule not in doubtful and _count(taken[op], str(value_of(node, "dtype"))):
                    is_proven = rule and (ANY_OP in rule.ops or sum(accepts(rule, n) for n in declined[op]) >= _ENOUGH)
                    if is_proven or (node, AROUND) not in self.asked:
                        doubtful[rule] = None if is_proven else node
            yield [(node, AROUND) for node in doubtful.values() if node]

    def _ask(self, by_op: Iterator[list[_Request]]) -> bool:
        """An operator's probes share a batch, so that none is left half probed. Returns whether any ran."""
        batch: list[Case] = []
        before = len(self.asked)
        for requests in by_op:
            if time.monotonic() >= self.deadline or self.compilations >= MAX_COMPILATIONS:
                break
            self.asked.update(requests)
            batch += (case for node, how in requests for case in self.build(*self.places[node], how))
            if len(batch) >= _BATCH:
                self._run(batch)
                batch = []
        self._run(batch)
        return len(self.asked) > before

    def _run(self, cases: list[Case]) -> None:
        lines = []
        with closing(self.executor.execute(cases, self.target.backend)) as executions:
            for case, execution in zip(cases, executions, strict=True):
                if execution.ending in (Ending.TIMED_OUT, Ending.CRASHED) and execution.phase != "invoke":
                    self.compilations += MAX_COMPILATIONS // 10
                if execution.ending is Ending.TIMED_OUT:
                    self.compilations = MAX_COMPILATIONS
                    return
                is_taken = any(plan.partitions for plan in execution.plans.values())
                self.compilations += is_taken or execution.ending is Ending.FAILED
                if is_taken or execution.ending is Ending.FINISHED:
                    (node,) = outline(case.model).descriptions
                    (self.seen.taken if is_taken else self.seen.declined).add(node)
                    self.seen.probed.add(node[0])
                    lines.append(outline_line(probe_label(self.target.name, is_taken), case.model))
        if lines:
            with suppress(OSError), self.path.open("ab", buffering=0) as file:
                file.write(b"".join(lines))


def _bytes(case: Case) -> int:
    return len(case.flatbuffer) + sum(array.nbytes for array in case.invocations[0].inputs)


def _count(nodes: list[Description], dtype: str) -> int:
    return sum(str(value_of(node, "dtype")) == dtype for node in nodes)


def _size(node: Description) -> tuple[float, str]:
    """Sorts small nodes first, but not tiny ones, of which few variants can be made."""
    sizes = [value_of(node, name) for name in ("size", "output_size", "weights_size")]
    return abs(math.log(max([1, *(size for size in sizes if isinstance(size, int))]) / 200)), str(node)
