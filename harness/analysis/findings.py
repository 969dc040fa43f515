"""What the failures of a run, or a folder of failing models, have in common."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from harness.analysis.causes import Cause, find_causes
from harness.analysis.corpus import Corpus
from harness.analysis.reading import case_outlines, gather, model_files, read_outlines
from harness.analysis.results import EXAMPLES, Analysis, Finding, Unexplained
from harness.analysis.study import DEFAULT_MAX_LENGTH, Against, tabulate
from harness.analysis.tally import Tally, TargetTally
from harness.cases.case import Recipe
from harness.errors import InputError
from harness.execute.folder import Run
from harness.execute.selection import run_recipes
from harness.graph.model import Array, Model
from harness.graph.outline import OUTLINES, outline
from harness.graph.patterns import Condition, Pattern, Relation, Value
from harness.judge.outcome import Outcome, Result
from harness.scratch import ScratchList

_FAILING, _PASSING, _SUITE = range(3)
_ABSENT = -1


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
    tally = Tally(results, known)
    if not (wanted := tally.wanted()).any():
        return Analysis(passing=sum(len(target.passing) for target in tally.targets.values()), known=tally.listed)
    notes: list[str] = []
    corpus, numbers = gather(case_outlines(tally.numbers, wanted, saved, recipes, notes))
    cases = np.full(len(wanted), _ABSENT, np.int32)
    cases[numbers] = np.arange(corpus.cases)
    job = _Job(corpus, Analysis(known=tally.listed, notes=notes), max_length if tables else None)
    for name, target in tally.targets.items():
        if target.failing:
            job.add_target(name, target, cases)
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
    paths, sides = _list_models(folders)
    notes: list[str] = []
    corpus, read = gather(read_outlines(paths, notes))
    side = sides[read]
    for index, folder in enumerate(folders):
        if index not in side:
            first = str(paths[int(np.argmax(sides == index))])
            raise InputError(f"{folder}: none of its models can be read. {next(n for n in notes if first in n)}")
    labels = {case: str(paths[int(read[case])]) for case in np.flatnonzero(side == _FAILING).tolist()}
    return _analyze_sets(corpus, labels, side, Analysis(notes=notes), max_length)


def _list_models(folders: Sequence[Path]) -> tuple[Sequence[Path], Array]:
    """The models, and for each the index of its folder."""
    paths: ScratchList[Path] = ScratchList()
    ends, is_onnx = [0], set()
    for folder in folders:
        for path in model_files(folder):
            paths.append(path)
            is_onnx.add(path.suffix.lower() == ".onnx")
        if len(paths) == ends[-1]:
            raise InputError(f"{folder}: holds no .tflite or .onnx file. Give a folder of models.")
        ends.append(len(paths))
    if len(is_onnx) > 1:
        raise InputError("The folders mix TFLite and ONNX models, whose operators differ. Analyze each format apart.")
    return paths, np.repeat(np.arange(len(folders)), np.diff(ends))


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
    return _analyze_sets(corpus, dict(enumerate(failing)), side, Analysis(), max_length)


def _analyze_sets(
    corpus: Corpus, failing: Mapping[int, str], side: Array, start: Analysis, max_length: int
) -> Analysis:
    passed, in_suite = side == _PASSING, side == _SUITE
    job = _Job(corpus, start, max_length)
    job.analysis.failing, job.analysis.passing = len(failing), int(passed.sum())
    explained = job.explain(corpus, failing, passed)
    job.analysis.unexplained = [Unexplained(case=label) for case, label in failing.items() if not explained[case]]
    if in_suite.any():
        job.analysis.tables.append(tabulate(corpus, failing, in_suite, Against.SUITE, max_length))
    return job.finish()


def _clear_innocent(corpus: Corpus, case: int, result: Result, suspects: Array) -> None:
    """Keeps of a failing case only what can be to blame: its culprit, or else what the accelerator ran."""
    if culprit := corpus.numbers(case, filter(None, [result.culprit])):
        suspects[corpus.nodes_of(case)] = False
        suspects[culprit] = True
    elif result.delegated:
        suspects[corpus.numbers(case, result.cpu_nodes)] = False


class _Job:
    def __init__(self, corpus: Corpus, analysis: Analysis, table_length: int | None) -> None:
        self.corpus, self.analysis, self.table_length = corpus, analysis, table_length
        self._ranked: list[tuple[float, Finding]] = []

    def add_target(self, name: str, target: TargetTally, cases: Array) -> None:
        """`cases` gives the corpus's case for each number in the tally."""
        passing = cases[np.asarray(target.passing)]
        passed = self.corpus.marks(passing[passing != _ABSENT])
        self.analysis.passing += int(passed.sum())
        if not passed.any():
            self.analysis.notes.append(f"{name}: no case passes, so the failures have nothing to differ from.")
        for outcome, failures in target.failing.items():
            self.analysis.failing += len(failures)
            failing, suspects = {}, np.ones_like(self.corpus.live)
            for number, result in failures:
                # A case that fails only after another one says nothing about its own graph.
                if (case := int(cases[number])) != _ABSENT and not result.after:
                    failing[case] = result.case
                    _clear_innocent(self.corpus, case, result, suspects)
            explained = self.explain(self.corpus.only(suspects), failing, passed, name, outcome)
            self.analysis.unexplained += [
                Unexplained(case=result.case, target=name, outcome=outcome, culprit=result.culprit)
                for number, result in failures
                if cases[number] == _ABSENT or not explained[cases[number]]
            ]

    def explain(
        self,
        suspects: Corpus,
        failing: Mapping[int, str],
        passed: Array,
        target: str = "",
        outcome: Outcome | None = None,
    ) -> Array:
        """Adds the findings for one set of failures, which are labels by case. Marks those that hold one."""
        failed, explained = self.corpus.marks(failing), np.zeros_like(passed)
        for cause in find_causes(suspects, failed, failed | passed):
            own = cause.candidate.cases & failed
            smallest_first = sorted((self.corpus.sizes[case], failing[case]) for case in np.flatnonzero(own).tolist())
            labels = tuple(label for _, label in smallest_first)
            self._ranked.append((cause.log_p, _finding(cause, labels, target, outcome)))
            explained |= own
        if self.table_length:
            table = tabulate(self.corpus, failing, passed, Against.PASSING, self.table_length)
            self.analysis.tables.append(msgspec.structs.replace(table, target=target, outcome=outcome))
        return explained

    def finish(self) -> Analysis:
        self.analysis.findings = [finding for _, finding in sorted(self._ranked, key=lambda entry: entry[0])]
        return self.analysis


def _finding(cause: Cause, labels: tuple[str, ...], target: str, outcome: Outcome | None) -> Finding:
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
