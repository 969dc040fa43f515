"""What the failures of a run, or a folder of failing models, have in common."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from harness.analysis.causes import Cause, find_causes
from harness.analysis.corpus import Corpus
from harness.analysis.reading import case_outlines, gather, model_files, read_outlines
from harness.analysis.results import Analysis, Finding, Unexplained
from harness.analysis.study import DEFAULT_MAX_LENGTH, Against, tabulate
from harness.cases.case import Recipe
from harness.errors import InputError
from harness.execute.folder import Run
from harness.execute.selection import run_recipes
from harness.graph.model import Array, Model
from harness.graph.outline import OUTLINES, outline
from harness.graph.patterns import Condition, Pattern, Relation, Value
from harness.judge.outcome import Outcome, Result, Verdict

__all__ = ["Analysis", "Finding", "analyze_folders", "analyze_models", "analyze_results", "analyze_run"]

EXAMPLES = 3


def analyze_run(
    run: Run | Path | str, *, known: bool = False, tables: bool = False, max_length: int = DEFAULT_MAX_LENGTH
) -> Analysis:
    """Each target and each outcome is analyzed apart.

    `known` also takes the failures that the lists expected. `tables` adds the study's tables.
    """
    run = Run.of(run)
    return analyze_results(
        run.results(), lambda: run_recipes(run), run.path / OUTLINES, known=known, tables=tables, max_length=max_length
    )


def analyze_results(
    results: Iterable[Result],
    recipes: Callable[[], Iterable[Recipe]],
    saved: Path | None = None,
    *,
    known: bool = False,
    tables: bool = False,
    max_length: int = DEFAULT_MAX_LENGTH,
) -> Analysis:
    """`recipes` is called only if a case is needed whose outline is not in the file `saved`."""
    everywhere = _by_target(results, known)
    listed, targets = sum(target.listed for target in everywhere), [target for target in everywhere if target.failing]
    if not targets:
        return Analysis(passing=sum(len(target.passing) for target in everywhere), known=listed)
    wanted = {label for target in targets for label in (*target.passing, *(r.case for r in target.failing))}
    notes: list[str] = []
    corpus, labels = gather(case_outlines(wanted, saved, recipes, notes))
    cases = {label: case for case, label in enumerate(labels)}
    job = _Job(corpus, labels, max_length if tables else None)
    job.analysis.known, job.analysis.notes = listed, notes
    for target in targets:
        job.add_target(target, cases)
    return job.finish()


def analyze_folders(
    failing: Path | str,
    passing: Path | str,
    suite: Path | str | None = None,
    *,
    max_length: int = DEFAULT_MAX_LENGTH,
) -> Analysis:
    """Reads the TFLite or ONNX models in and below each folder."""
    folders = [Path(folder) for folder in (failing, passing, suite) if folder is not None]
    if any(a.resolve().is_relative_to(b.resolve()) for a, b in (folders[:2], folders[1::-1])):
        raise InputError(f"{failing} and {passing}: one folder holds the other. Keep the two sets of models apart.")
    sets = [model_files(folder) for folder in folders]
    paths = [path for files in sets for path in files]
    if len({path.suffix.lower() == ".onnx" for path in paths}) > 1:
        raise InputError("The folders mix TFLite and ONNX models, whose operators differ. Analyze each format apart.")
    notes: list[str] = []
    corpus, read = gather(read_outlines(paths, notes))
    side = np.repeat(np.arange(len(sets)), [len(files) for files in sets])[read]
    for index, folder in enumerate(folders):
        if index not in side:
            first = next(note for note in notes if str(sets[index][0]) in note)
            raise InputError(f"{folder}: none of its models can be read. {first}")
    analysis = _analyze_sets(corpus, [str(paths[index]) for index in read], side, max_length)
    analysis.notes = notes
    return analysis


def analyze_models(
    failing: Mapping[str, Model],
    passing: Mapping[str, Model],
    suite: Mapping[str, Model] | None = None,
    *,
    max_length: int = DEFAULT_MAX_LENGTH,
) -> Analysis:
    """Takes models by name."""
    sets = [failing, passing, suite or {}]
    corpus = Corpus.of(outline(model) for models in sets for model in models.values())
    side = np.repeat(np.arange(len(sets)), [len(models) for models in sets])
    return _analyze_sets(corpus, [label for models in sets for label in models], side, max_length)


def _analyze_sets(corpus: Corpus, labels: list[str], side: Array, max_length: int) -> Analysis:
    failed, passed, in_suite = (side == index for index in range(3))
    job = _Job(corpus, labels, max_length)
    job.analysis.failing, job.analysis.passing = int(failed.sum()), int(passed.sum())
    job.analysis.unexplained = [Unexplained(case=labels[case]) for case in job.explain(corpus, failed, passed)]
    if in_suite.any():
        job.analysis.tables.append(tabulate(corpus, labels, failed, in_suite, Against.SUITE, max_length))
    return job.finish()


@dataclass
class _Target:
    name: str
    failing: list[Result] = field(default_factory=list)
    passing: list[str] = field(default_factory=list)
    listed: int = 0


def _by_target(results: Iterable[Result], known: bool) -> list[_Target]:
    """A case that was declined or is invalid says nothing either way."""
    targets: dict[str, _Target] = {}
    for result in results:
        target = targets.get(result.target) or targets.setdefault(result.target, _Target(result.target))
        if result.outcome.faulty and not (known or result.red or result.verdict is Verdict.UNEXPECTED):
            target.listed += 1
        elif result.outcome.faulty:
            target.failing.append(result)
        elif result.outcome is Outcome.PASS:
            target.passing.append(result.case)
    return list(targets.values())


def _suspects(corpus: Corpus, failures: Mapping[int, Result]) -> Corpus:
    """Keeps of each failing case only what can be to blame: its culprit, or else what the accelerator ran."""
    kept = np.ones_like(corpus.live)
    for case, result in failures.items():
        if culprit := corpus.numbers(case, filter(None, [result.culprit])):
            kept[corpus.nodes_of(case)] = False
            kept[culprit] = True
        elif result.delegated:
            kept[corpus.numbers(case, result.cpu_nodes)] = False
    return corpus.only(kept)


class _Job:
    def __init__(self, corpus: Corpus, labels: list[str], table_length: int | None) -> None:
        self.corpus, self.labels, self.table_length = corpus, labels, table_length
        self.analysis = Analysis()
        self._ranked: list[tuple[float, Finding]] = []

    def _marks(self, cases: Iterable[int]) -> Array:
        marks = np.zeros(self.corpus.cases, bool)
        marks[list(cases)] = True
        return marks

    def add_target(self, target: _Target, cases: Mapping[str, int]) -> None:
        passed = self._marks(cases[label] for label in target.passing if label in cases)
        self.analysis.passing += int(passed.sum())
        self.analysis.failing += len(target.failing)
        if not passed.any():
            self.analysis.notes.append(f"{target.name}: no case passes, so the failures have nothing to differ from.")
        for outcome in dict.fromkeys(result.outcome for result in target.failing):
            results = [result for result in target.failing if result.outcome is outcome]
            # A case that fails only after another one says nothing about its own graph.
            failures = {cases[r.case]: r for r in results if r.case in cases and not r.after}
            left = self.explain(_suspects(self.corpus, failures), self._marks(failures), passed, target.name, outcome)
            explained = {failures[case].case for case in failures.keys() - set(left)}
            self.analysis.unexplained += [
                Unexplained(case=result.case, target=target.name, outcome=outcome, culprit=result.culprit)
                for result in results
                if result.case not in explained
            ]

    def explain(
        self, suspects: Corpus, failed: Array, passed: Array, target: str = "", outcome: Outcome | None = None
    ) -> list[int]:
        """Adds the findings for one set of failures. Returns the failing cases that hold none."""
        left = failed.copy()
        for cause in find_causes(suspects, failed, failed | passed):
            self._ranked.append((cause.log_p, self._finding(cause, failed, target, outcome)))
            left &= ~cause.candidate.cases
        if self.table_length:
            table = tabulate(self.corpus, self.labels, failed, passed, Against.PASSING, self.table_length)
            self.analysis.tables.append(msgspec.structs.replace(table, target=target, outcome=outcome))
        return np.flatnonzero(left).tolist()

    def _finding(self, cause: Cause, failed: Array, target: str, outcome: Outcome | None) -> Finding:
        candidate = cause.candidate
        cases = np.flatnonzero(candidate.cases & failed)
        labels = tuple(label for _, label in sorted((self.corpus.sizes[case], self.labels[case]) for case in cases))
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

    def finish(self) -> Analysis:
        self.analysis.findings = [finding for _, finding in sorted(self._ranked, key=lambda entry: entry[0])]
        return self.analysis


def _when(conditions: Sequence[Condition]) -> dict[str, Value]:
    when: dict[str, Value] = {}
    for condition in conditions:
        name, test = condition.attribute, str(condition).removeprefix(condition.attribute)
        if name in when:
            when[name] = f"{when[name]},{test}"
        else:
            when[name] = condition.values[0] if condition.relation is Relation.IS else test
    return when
