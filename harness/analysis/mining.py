"""Turns results into an analysis: each target's failures of one outcome are set against its passing cases."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness.analysis.comparison import Comparison
from harness.analysis.corpus import Corpus
from harness.analysis.reading import case_outlines
from harness.analysis.results import Analysis, Blame, Finding, Unexplained
from harness.analysis.study import Baseline, tabulate
from harness.cases.case import Recipe
from harness.execute.folder import Run
from harness.graph.outline import OUTLINES
from harness.judge.outcome import Outcome, Result, Verdict


class Mining:
    """A run's results, read once and sorted into one comparison for each target and outcome."""

    def __init__(
        self,
        results: Iterable[Result],
        recipes: Callable[[], Iterable[Recipe]],
        saved: Path | None = None,
        known: bool = False,
    ) -> None:
        """`recipes` is called only for a case whose outline is not in the file `saved`."""
        self.comparisons: list[Comparison] = []
        self._failures: dict[tuple[str, Outcome], list[Result]] = defaultdict(list)
        self._totals = totals = Analysis()
        passing: dict[str, list[str]] = defaultdict(list)
        for result in results:
            if result.outcome is Outcome.PASS:
                passing[result.target].append(result.case)
            elif result.outcome.faulty and (known or result.red or result.verdict is Verdict.UNEXPECTED):
                self._failures[result.target, result.outcome].append(result)
            elif result.outcome.faulty:
                totals.known += 1
        totals.failing = sum(map(len, self._failures.values()))
        totals.passing = sum(map(len, passing.values()))
        if not self._failures:
            return
        targets = dict.fromkeys(target for target, _ in self._failures)
        labels = {label for target in targets for label in passing[target]}
        labels.update(result.case for failures in self._failures.values() for result in failures)
        corpus = Corpus.of(case_outlines(labels, saved, recipes, totals.notes))
        cases = {label: case for case, label in enumerate(corpus.labels)}
        for target in targets:
            if not passing[target]:
                totals.notes.append(f"{target}: no case passes, so there is nothing to compare the failures with.")
        for (target, outcome), failures in self._failures.items():
            passed = corpus.marks(cases[label] for label in passing[target] if label in cases)
            # A case that fails only after another one says nothing about its own graph.
            own = {cases[result.case]: result for result in failures if result.case in cases and not result.after}
            self.comparisons.append(Comparison(corpus, corpus.marks(own), passed, target, outcome, own))

    @classmethod
    def of(cls, run: Run, known: bool = False) -> Mining:
        return cls(run.results(), partial(_recipes, run), run.path / OUTLINES, known)

    def analysis(self, earlier: Sequence[Finding] = (), table_length: int | None = None) -> Analysis:
        """Probing and blame need the device, so they come from `earlier` findings. `table_length` adds the tables."""
        findings, unexplained, tables = [], [], []
        for comparison, ((target, outcome), failures) in zip(self.comparisons, self._failures.items(), strict=True):
            before = [finding for finding in earlier if (finding.target, finding.outcome) == (target, outcome)]
            found = comparison.with_probed(before).findings()
            findings += [replace(finding, blame=_earlier_blame(finding, before)) for finding in found]
            explained = {label for finding in found for label in finding.cases}
            unexplained += [
                Unexplained(case=result.case, target=target, outcome=outcome, culprit=result.culprit)
                for result in failures
                if result.case not in explained
            ]
            if table_length:
                table = tabulate(
                    comparison.corpus, comparison.failed, comparison.passed, Baseline.PASSING, table_length
                )
                tables.append(replace(table, target=target, outcome=outcome))
        findings.sort(key=lambda finding: finding.rank)
        return replace(self._totals, findings=findings, unexplained=unexplained, tables=tables)


def _recipes(run: Run) -> Iterable[Recipe]:
    from harness.execute.selection import run_recipes  # It loads every family, and most runs have saved all outlines.

    return run_recipes(run)


def _earlier_blame(finding: Finding, earlier: Sequence[Finding]) -> Blame | None:
    """That of the same pattern, or of the findings whose examples this one explains, if they agree."""
    cases = set(finding.cases)
    same = [each for each in earlier if each.pattern == finding.pattern]
    blames = {each.blame for each in same or earlier if each.blame and (same or cases.issuperset(each.examples))}
    proven = blames - {Blame.UNKNOWN} or blames
    return proven.pop() if len(proven) == 1 else None
