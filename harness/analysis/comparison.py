"""One target's failures of one outcome beside its passing cases, and the findings that explain them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from harness.analysis.causes import find_causes
from harness.analysis.corpus import Corpus
from harness.analysis.results import EXAMPLES, Finding, Flake
from harness.analysis.statistics import Counts, ExactTest
from harness.graph.model import Array
from harness.graph.patterns import Condition, Pattern, Relation, parse_pattern
from harness.judge.outcome import Judgement, NodeRef, Outcome, Result
from harness.lists.verdict import is_flake

_TRUE_OF_A_CUT = [Condition(name, Relation.IS, (True,)) for name in ("model_input", "model_output")]
"""A part of a model that runs alone has inputs and outputs of its own."""


def wrong_parts(result: Judgement) -> list[tuple[NodeRef, ...]]:
    """The nodes and windows of a model that were wrong alone. A run of release 0.2.0 has only the first."""
    parts = [part.nodes for part in result.wrong_parts if part.nodes]
    return parts or ([(result.culprit,)] if result.culprit else [])


@dataclass
class Comparison:
    """Failing and passing cases of a corpus. Folders of models have no target, no outcome and no results."""

    corpus: Corpus
    failed: Array
    passed: Array
    target: str = ""
    outcome: Outcome | None = None
    results: dict[int, Result] = field(default_factory=dict)
    """For each failing case."""

    def __post_init__(self) -> None:
        self.probed: list[tuple[Finding, set[int], set[int]]] = []
        """Each cause that probing found, with its failing and its passing cases."""
        self.open_parts = {case: self._parts(case) for case in np.flatnonzero(self.failed).tolist()}
        """For each failure that those leave unexplained, the sets of nodes that can be to blame."""

    def _parts(self, case: int) -> list[set[int]]:
        """Its wrong parts, or else all that the accelerator ran."""
        nodes, result = self.corpus.nodes_of(case), self.results.get(case)
        everything = set(range(nodes.start, nodes.stop))
        if not result:
            return [everything]
        parts = [set(numbers) for part in wrong_parts(result) if (numbers := self.corpus.numbers(case, part))]
        return parts or [everything.difference(self.corpus.numbers(case, result.cpu_nodes if result.delegated else ()))]

    def occurrences(
        self, pattern: Pattern
    ) -> tuple[dict[int, list[tuple[int, ...]]], dict[int, list[tuple[int, ...]]]]:
        """By case: those that can be to blame in a failing case, and those in a passing case."""
        failing, passing = defaultdict(list), defaultdict(list)
        for case, nodes in self._by_case(pattern, self.passed):
            passing[case].append(nodes)
        was_cut = self.corpus.marks(case for case, result in self.results.items() if wrong_parts(result))
        loose = [
            replace(n, conditions=tuple(c for c in n.conditions if c not in _TRUE_OF_A_CUT)) for n in pattern.nodes
        ]
        for each, cases in ((pattern, self.failed & ~was_cut), (replace(pattern, nodes=tuple(loose)), was_cut)):
            for case, nodes in self._by_case(each, cases):
                if any(part.issuperset(nodes) for part in self._parts(case)):
                    failing[case].append(nodes)
        return failing, passing

    def _by_case(self, pattern: Pattern, cases: Array) -> list[tuple[int, tuple[int, ...]]]:
        corpus = self.corpus
        found = corpus.only(cases[corpus.node_case]).occurrences(pattern) if cases.any() else []
        return [(int(corpus.node_case[nodes[0]]), nodes) for nodes in found]

    def with_probed(self, findings: Iterable[Finding]) -> Comparison:
        """A copy whose probed causes are those among the findings. Several shards may have found the same one."""
        distinct: dict[str, Finding] = {}
        for finding in (finding for finding in findings if finding.probes):
            first = distinct.get(finding.pattern, finding)
            distinct[finding.pattern] = msgspec.structs.replace(first, cases=first.cases + finding.cases)
        copy = replace(self)
        for finding in distinct.values():
            copy.add_probed(finding)
        return copy

    def add_probed(self, finding: Finding) -> None:
        """Takes the failures that this cause explains out of mining."""
        failing, passing = self.occurrences(parse_pattern(finding.pattern))
        if finding.values:
            # Only the cases that probing looked at are known to have such values.
            labels = set(finding.cases)
            failing, passing = {c: each for c, each in failing.items() if self.corpus.labels[c] in labels}, {}
        for case in failing.keys() & self.open_parts.keys():
            left = [part for part in self.open_parts.pop(case) if not any(map(part.issuperset, failing[case]))]
            if left:
                self.open_parts[case] = left
        if failing:
            self.probed.append((finding, set(failing), set(passing)))

    def findings(self) -> list[Finding]:
        """The probed causes, and what mining finds in the other failures."""
        corpus, failed = self.corpus, self.corpus.marks(self.open_parts)
        suspects = ~failed[corpus.node_case]
        suspects[[node for parts in self.open_parts.values() for part in parts for node in part]] = True
        mined = find_causes(corpus.only(suspects), failed, failed | self.passed) if failed.any() else []
        holders = []
        for cause in mined:
            pattern, cases = (
                Pattern.chain(cause.candidate.sequence.ops, cause.candidate.conditions),
                cause.candidate.cases,
            )
            own, passing = (set(np.flatnonzero(cases & marks).tolist()) for marks in (failed, self.passed))
            holders.append((Finding.of(pattern, target=self.target, outcome=self.outcome), own, passing))
        holders += self.probed
        explained = corpus.marks(case for _, own, passing in holders for case in own | passing)
        others = Counts.of(self.failed[(self.failed | self.passed) & ~explained])
        log_ps, test = [cause.log_p for cause in mined], ExactTest(corpus.cases)
        for _, own, passing in self.probed:
            among = Counts(len(own) + others.failing, len(passing) + others.passing)
            log_ps.append(test.log_p(Counts(len(own), len(passing)), among))
        return [
            self._with_evidence(finding, own, len(passing), others, log_p)
            for log_p, (finding, own, passing) in zip(log_ps, holders, strict=True)
        ]

    def best_first(self, cases: Iterable[int]) -> list[int]:
        """Failing cases as examples: those beyond CTS's limits first, then those of the fewest nodes."""

        def rank(case: int) -> tuple[bool, int, str]:
            mild = case in self.results and bool(self.results[case].within_cts)
            return mild, self.corpus.sizes[case], self.corpus.labels[case]

        return sorted(cases, key=rank)

    def _with_evidence(self, finding: Finding, own: set[int], passing: int, others: Counts, log_p: float) -> Finding:
        labels = tuple(self.corpus.labels[case] for case in self.best_first(own))
        results = [self.results[case] for case in own if case in self.results]
        grades = {result.within_cts for result in results}
        return msgspec.structs.replace(
            finding,
            failing=len(own),
            passing=passing,
            p_value=math.exp(min(log_p, 0)),
            others_failing=others.failing,
            others_passing=others.passing,
            lead=finding.lead if finding.probes else passing > len(own),
            flake=finding.flake if finding.probes else _flake(results, passing),
            within_cts=False if False in grades else (grades == {True} or None),
            examples=labels[:EXAMPLES],
            cases=labels,
        )


def _flake(failures: Sequence[Result], passing: int) -> Flake | None:
    """The rate over all attempts, if many of the failures went away on another."""
    if 4 * sum(is_flake(result.attempts) for result in failures) <= len(failures):
        return None
    attempts = [outcome for result in failures for outcome in result.attempts]
    return Flake(sum(outcome.faulty for outcome in attempts), len(attempts) + passing)
