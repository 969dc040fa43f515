"""Turns results into findings: each target's failures of one outcome are set against its passing cases."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from harness.analysis.causes import MinedCause, find_causes
from harness.analysis.corpus import Corpus
from harness.analysis.reading import case_outlines
from harness.analysis.results import EXAMPLES, Analysis, Finding, Unexplained
from harness.analysis.study import Baseline, tabulate
from harness.cases.case import Recipe
from harness.graph.model import Array
from harness.graph.patterns import Condition, Pattern, Relation, Value
from harness.judge.outcome import Outcome, Result, Verdict


def analyze_results(
    results: Iterable[Result],
    recipes: Callable[[], Iterable[Recipe]],
    saved: Path | None = None,
    *,
    known: bool = False,
    table_length: int | None = None,
) -> Analysis:
    """`recipes` is called only if a case is needed whose outline is not in the file `saved`."""
    analysis = Analysis()
    passing: dict[str, list[str]] = defaultdict(list)
    failing: dict[tuple[str, Outcome], list[Result]] = defaultdict(list)
    for result in results:
        if result.outcome is Outcome.PASS:
            passing[result.target].append(result.case)
        elif result.outcome.faulty and (known or result.red or result.verdict is Verdict.UNEXPECTED):
            failing[result.target, result.outcome].append(result)
        elif result.outcome.faulty:
            analysis.known += 1
    analysis.failing, analysis.passing = sum(map(len, failing.values())), sum(map(len, passing.values()))
    if not failing:
        return analysis
    targets = dict.fromkeys(target for target, _ in failing)
    labels = {label for target in targets for label in passing[target]}
    labels.update(result.case for failures in failing.values() for result in failures)
    corpus = Corpus.of(case_outlines(labels, saved, recipes, analysis.notes))
    cases = {label: case for case, label in enumerate(corpus.labels)}
    analysis.notes += [
        f"{name}: no case passes, so the failures have nothing to differ from." for name in targets if not passing[name]
    ]
    builder = AnalysisBuilder(corpus, analysis, table_length)
    for (target, outcome), failures in failing.items():
        passed = corpus.marks(cases[label] for label in passing[target] if label in cases)
        # A case that fails only after another one says nothing about its own graph.
        own = {cases[result.case]: result for result in failures if result.case in cases and not result.after}
        explained = builder.explain(_suspects(corpus, own), corpus.marks(own), passed, target, outcome)
        analysis.unexplained += [
            Unexplained(case=result.case, target=target, outcome=outcome, culprit=result.culprit)
            for result in failures
            if result.case not in explained
        ]
    return builder.finish()


def _suspects(corpus: Corpus, failures: dict[int, Result]) -> Corpus:
    """Keeps of each failing case only what can be to blame: its culprit, or else what the accelerator ran."""
    suspects = np.ones_like(corpus.live)
    for case, result in failures.items():
        if culprit := corpus.numbers(case, filter(None, [result.culprit])):
            suspects[corpus.nodes_of(case)] = False
            suspects[culprit] = True
        elif result.delegated:
            suspects[corpus.numbers(case, result.cpu_nodes)] = False
    return corpus.only(suspects)


class AnalysisBuilder:
    """Adds findings to an analysis, for one set of failures at a time. A `table_length` asks for the study's tables."""

    def __init__(self, corpus: Corpus, analysis: Analysis, table_length: int | None) -> None:
        self.corpus, self.analysis, self.table_length = corpus, analysis, table_length
        self._ranked: list[tuple[float, Finding]] = []

    def explain(
        self, suspects: Corpus, failed: Array, passed: Array, target: str = "", outcome: Outcome | None = None
    ) -> set[str]:
        """`failed` and `passed` mark cases. Returns the labels of the failures that the new findings explain."""
        corpus, explained = self.corpus, set[str]()
        for cause in find_causes(suspects, failed, failed | passed):
            own = np.flatnonzero(cause.candidate.cases & failed).tolist()
            labels = tuple(label for _, label in sorted((corpus.sizes[case], corpus.labels[case]) for case in own))
            self._ranked.append((cause.log_p, _finding(cause, labels, target, outcome)))
            explained.update(labels)
        if self.table_length:
            table = tabulate(corpus, failed, passed, Baseline.PASSING, self.table_length)
            self.analysis.tables.append(msgspec.structs.replace(table, target=target, outcome=outcome))
        return explained

    def finish(self) -> Analysis:
        self.analysis.findings = [finding for _, finding in sorted(self._ranked, key=lambda entry: entry[0])]
        return self.analysis


def _finding(cause: MinedCause, labels: tuple[str, ...], target: str, outcome: Outcome | None) -> Finding:
    candidate = cause.candidate
    return Finding(
        ops=candidate.sequence.ops,
        when=_when(candidate.conditions),
        failing=cause.holding.failing,
        passing=cause.holding.passing,
        p_value=math.exp(min(cause.log_p, 0)),
        others_failing=cause.others.failing,
        others_passing=cause.others.passing,
        pattern=str(Pattern.chain(candidate.sequence.ops, candidate.conditions)),
        target=target,
        outcome=outcome,
        examples=labels[:EXAMPLES],
        cases=labels,
    )


def _when(conditions: Sequence[Condition]) -> dict[str, Value]:
    when: dict[str, Value] = {}
    for condition in conditions:
        name, test = condition.attribute, str(condition).removeprefix(condition.attribute)
        if name in when:
            when[name] = f"{when[name]},{test}"
        else:
            when[name] = condition.values[0] if condition.relation is Relation.IS else test
    return when
