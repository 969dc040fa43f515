"""After a run, with its device still open: confirms the causes of its failures, and finds whose fault each is."""

from __future__ import annotations

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from harness.analysis.comparison import Comparison, wrong_parts
from harness.analysis.mining import Mining
from harness.analysis.results import Finding
from harness.analysis.stored import stored_analysis, update_analysis
from harness.cases.case import Case, Recipe
from harness.errors import InputError
from harness.execute.candidates import Source, subgraph
from harness.execute.executor import Executor
from harness.execute.folder import Run
from harness.execute.oracle import Observation, Oracle, Symptom
from harness.graph.patterns import Relation, Value, parse_pattern
from harness.judge import reference
from harness.judge.outcome import Outcome, Result
from harness.judge.prepared import Criteria
from harness.lists.verdict import is_flake
from harness.reduce.blame import blame_findings
from harness.reduce.failures import stored_recipe, wrong_part
from harness.reduce.generalizing import is_connected, known_examples, merged, pattern_of, widened
from harness.reduce.isolation import isolate
from harness.reduce.probing import Probe, value_attributes
from harness.reduce.rules import OF_VALUES, Example, Rule, Test, accepts
from harness.workers.pool import Failure, Workers

T = TypeVar("T")

_TRIES = 2
"""A lead is left as it is after this many of its cases gave no cause."""
_TINY = 4
"""A fault may not show in fewer elements than this."""
_AMPLE = 1000
"""A pass in this many elements counts, however few were wrong in the failure."""


def confirm_causes(
    run: Run, executor: Executor, workers: Workers, targets: Sequence[str], deadline: float = math.inf
) -> None:
    """Updates the run's stored analysis for these targets. `deadline` is by `time.monotonic`.

    What was found is stored also when the device is lost. Threads may call this for different targets.
    """
    analysis = stored_analysis(run)
    findings = [finding for finding in analysis.findings if finding.target in targets]
    end = min(deadline, time.monotonic() + run.info.policy.probe_seconds)
    if time.monotonic() < end:
        mining = Mining.of(run)
        try:
            _probe_targets(
                run, executor, workers, [c for c in mining.comparisons if c.target in targets], findings, end
            )
        finally:
            analysis = mining.analysis(findings)
            update_analysis(run, analysis, targets)
    try:
        blame_findings(run, executor, workers, [each for each in analysis.findings if each.target in targets], deadline)
    finally:
        update_analysis(run, analysis, targets)


def _probe_targets(
    run: Run, executor: Executor, workers: Workers, comparisons: list[Comparison], findings: list[Finding], end: float
) -> None:
    """Each comparison gets an equal share of the time that is left. A hang would cost a timeout for each variant."""
    backends = {target.name: target.backend for target in run.info.targets}
    comparisons = [each for each in comparisons if each.outcome is not Outcome.TIMEOUT]
    for index, comparison in enumerate(comparisons):
        now, backend = time.monotonic(), backends[comparison.target]
        share = now + (end - now) / (len(comparisons) - index)
        oracle = Oracle(executor, backend, Criteria.of(run.info.policy.tolerance, backend), workers, share)
        own = [each for each in findings if (each.target, each.outcome) == (comparison.target, comparison.outcome)]
        _probe_failures(run, oracle, comparison.with_probed(own), own, findings)


def _probe_failures(
    run: Run, oracle: Oracle, comparison: Comparison, leads: Sequence[Finding], found: list[Finding]
) -> None:
    """Probes one unexplained failure after another, and keeps each cause in `found` as soon as it has it."""
    misses: Counter[object] = Counter()
    near_causes: dict[int, Finding] = {}
    for group, case in _in_turn(comparison, leads):
        # A model may have several faults.
        while case in comparison.open_parts and misses[group] < _TRIES and not oracle.out_of_time:
            parts = len(comparison.open_parts[case])
            cause = _find_cause(run, oracle, comparison, case)
            if cause and cause.lead:
                near_causes[case] = cause
            elif cause:
                found[:] = merged(comparison, found, cause)
                comparison.add_probed(cause)
            if len(comparison.open_parts.get(case, ())) == parts:
                misses[group] += 1
                break
    mined = {label for lead in leads for label in lead.cases}
    for case, lead in near_causes.items():
        if case in comparison.open_parts and comparison.corpus.labels[case] not in mined:
            found.append(lead)
            comparison.add_probed(lead)


def _in_turn(comparison: Comparison, leads: Sequence[Finding]) -> Iterator[tuple[object, int]]:
    """The best case of each lead, then the second best, and so on. Unexplained cases go by their operators."""
    corpus, groups = comparison.corpus, dict[tuple[int, frozenset[int]], list[int]]()
    numbers = {label: number for number, lead in enumerate(leads) for label in lead.cases}
    for case in sorted(comparison.open_parts, key=partial(_cost, comparison)):
        ops = frozenset(int(corpus.node_op[node]) for node in _smallest_part(comparison, case))
        groups.setdefault((numbers.get(corpus.labels[case], len(leads)), ops), []).append(case)
    ordered = sorted(groups.items(), key=lambda item: item[0][0])
    rounds = itertools.zip_longest(*([(group, case) for case in cases] for group, cases in ordered))
    return (entry for entries in rounds for entry in entries if entry)


def _smallest_part(comparison: Comparison, case: int) -> set[int]:
    return min(comparison.open_parts[case], key=len)


def _cost(comparison: Comparison, case: int) -> tuple[bool, int, float]:
    """The best case to start from is beyond CTS's limits and has few nodes. It is small, but not tiny."""
    corpus, part = comparison.corpus, _smallest_part(comparison, case)
    described = [corpus.descriptions[corpus.node_description[node]][1] for node in part]
    sizes = [each.get(name, 1) for each in described for name in ("size", "output_size", "weights_size")]
    size = max([1, *(each for each in sizes if isinstance(each, int))])
    return bool(comparison.results[case].within_cts), len(part), abs(math.log(size / 300))


def _find_cause(run: Run, oracle: Oracle, comparison: Comparison, number: int) -> Finding | None:
    """If no pattern fits the variants exactly, it is a lead with the conditions that all failing variants meet."""
    result = comparison.results[number]
    case = _in_worker(run, oracle, result, _load)
    # A crash that has no phase took the device down, which is not to be repeated many times.
    if not case or (result.outcome is Outcome.CRASH and not result.phase):
        return None
    nodes = frozenset(range(len(case.graph.nodes)))
    if wrong_parts(result):
        first = int(comparison.corpus.graph_starts[number][case.model.graphs.index(case.graph)])
        nodes = frozenset(node - first for node in _smallest_part(comparison, number))
    predicate = partial(_fails_like, result)
    isolated = isolate(
        oracle,
        case,
        nodes,
        predicate,
        maybe_rare=result.attempts.count(result.outcome) < 2 or is_flake(result.attempts),
    )
    if not isolated or not is_connected(isolated.case.graph):
        return None
    graph = isolated.case.graph
    probe = Probe(oracle, isolated.case, predicate, isolated.origin, isolated.flake)
    known = known_examples(comparison, pattern_of(graph, ()), with_passing=not isolated.flake)
    rule = probe.find_rule(known)
    if rule is None:
        return None
    if not probe.is_exact(rule):
        needed = pattern_of(graph, probe.needed(rule))
        return Finding.of(needed, target=result.target, outcome=result.outcome, lead=True, probes=len(probe.examples))
    of_values = tuple(test for test in rule if test.condition.attribute in OF_VALUES)
    pattern = widened(comparison, probe, graph, rule, not isolated.flake and not of_values, _elements_to_show(result))
    if not pattern:
        return None
    cause = Finding.of(pattern, target=result.target, outcome=result.outcome, flake=isolated.flake)
    cause.probes, cause.confirmed = len(probe.examples), not of_values
    if of_values:
        cause.values = " and ".join(map(_values_text, of_values))
        cause.cases = (result.case, *_with_such_values(run, oracle, comparison, cause, of_values))
    return cause


def _fails_like(result: Result, seen: Observation) -> bool | None:
    """A pass counts only if the fault could have shown, and a failure only if no more stayed on the CPU."""
    judgement = seen.attempt.judgement
    if seen.symptom == Symptom.of(result):
        return len(judgement.cpu_nodes) <= len(result.cpu_nodes) or None
    too_small = min(tensor.size for tensor in seen.case.graph.outputs) < _elements_to_show(result)
    blind = result.outcome is Outcome.MISMATCH and (judgement.weak or too_small)
    return False if judgement.outcome is Outcome.PASS and not blind else None


def _elements_to_show(result: Result) -> float:
    """How many elements an output needs for this fault to show. A small error in a few of them comes by chance."""
    if not result.worst or result.worst.total < _TINY:
        return 0 if result.worst else _TINY
    return min(_TINY * result.worst.total / max(result.worst.wrong, 1), _AMPLE) if result.within_cts else _TINY


def _values_text(test: Test) -> str:
    name, bound = test.condition.attribute, test.condition.values[0]
    if name == "own_values":
        return "only some input values"
    if name == "input_maximum":
        return "no input above zero"
    if name == "output_minimum":
        return "results below zero"
    side = "more" if test.condition.relation is Relation.AT_LEAST else "less"
    rounded = float(f"{bound:.3g}")
    return f"{name.removesuffix('_magnitude')}s of magnitude {rounded:g} or {side}"


def _with_such_values(run: Run, oracle: Oracle, comparison: Comparison, cause: Finding, rule: Rule) -> Iterator[str]:
    """The unexplained failures that hold the cause's pattern and meet its conditions on values."""
    failing, _ = comparison.occurrences(parse_pattern(cause.pattern))
    for case in failing.keys() & comparison.open_parts.keys():
        result = comparison.results[case]
        values = (
            None if oracle.out_of_time else _in_worker(run, oracle, result, partial(_values_of, result, cause.pattern))
        )
        if values and accepts(rule, Example([values] * (rule[0].node + 1), True)):
            yield result.case


def _in_worker(run: Run, oracle: Oracle, result: Result, function: Callable[[Recipe], T]) -> T | None:
    """None if the case's evidence is gone or cannot be read."""
    with suppress(InputError):
        answer = oracle.workers.call(function, stored_recipe(run, result))
        return None if isinstance(answer, Failure) else answer
    return None


def _load(recipe: Recipe) -> Case:
    return recipe.load()


def _values_of(result: Result, pattern: str, recipe: Recipe) -> dict[str, Value]:
    """Those of the case's wrong part, if it has one."""
    case = recipe.load()
    if part := wrong_part(result, case, pattern):
        case = subgraph(part, Source(case))
    return value_attributes(case, [array for row in reference.outputs(case) for array in row]) | {"own_values": True}
