"""What the failures of a run, or a folder of failing models, have in common."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from harness.analysis.comparison import Comparison
from harness.analysis.corpus import Corpus
from harness.analysis.mining import Mining
from harness.analysis.reading import model_files, read_outlines
from harness.analysis.results import Analysis, Finding, Unexplained
from harness.analysis.stored import stored_findings
from harness.analysis.study import DEFAULT_MAX_LENGTH, Baseline, tabulate
from harness.analysis.support import declines_of
from harness.errors import InputError
from harness.execute.folder import Run
from harness.graph.model import Model
from harness.graph.outline import outline

_FAILING, _PASSING, _SUITE = range(3)


def analyze_run(
    run: Run | Path | str,
    *,
    known: bool = False,
    tables: bool = False,
    max_length: int = DEFAULT_MAX_LENGTH,
    earlier: Sequence[Finding] | None = None,
    declines: bool = True,
) -> Analysis:
    """Finds the causes of a run's failures. Each target and each outcome is analyzed apart.

    `known` also takes the failures that the lists expected. `tables` adds the study's tables. Blame and confirmed
    causes come from the run's stored findings, or from `earlier`. `declines` adds the causes of declines.
    """
    run = Run.of(run)
    earlier = stored_findings(run) if earlier is None else earlier
    analysis = Mining.of(run, known).analysis(earlier, max_length if tables else None)
    analysis.declines = declines_of(run, known) if declines else []
    return analysis


def analyze_folders(
    failing: Path | str,
    passing: Path | str,
    suite: Path | str | None = None,
    *,
    max_length: int = DEFAULT_MAX_LENGTH,
) -> Analysis:
    """Finds what sets failing models apart. Reads the TFLite or ONNX models in and below each folder."""
    folders = [Path(folder) for folder in (failing, passing, suite) if folder is not None]
    if any(a.resolve().is_relative_to(b.resolve()) for a, b in (folders[:2], folders[1::-1])):
        raise InputError(f"{failing} and {passing}: one folder holds the other. Use two separate folders.")
    paths = list(map(model_files, folders))
    if len({path.suffix.lower() == ".onnx" for path in itertools.chain(*paths)}) > 1:
        raise InputError("The folders mix TFLite and ONNX models, whose operators differ. Analyze one at a time.")
    analysis = Analysis()
    corpus = Corpus.of(read_outlines(list(itertools.chain(*paths)), analysis.notes))
    readable = set(corpus.labels)
    counts = [sum(str(path) in readable for path in own) for own in paths]
    for folder, own, count in zip(folders, paths, counts, strict=True):
        if not count:
            why = next(note for note in analysis.notes if str(own[0]) in note)
            raise InputError(f"{folder}: none of its models can be read. {why}")
    return _analyze_sets(corpus, counts, analysis, max_length)


def analyze_models(
    failing: Mapping[str, Model],
    passing: Mapping[str, Model],
    suite: Mapping[str, Model] | None = None,
    *,
    max_length: int = DEFAULT_MAX_LENGTH,
) -> Analysis:
    """As `analyze_folders`, for models by name."""
    sets = [failing, passing, suite or {}]
    corpus = Corpus.of((name, outline(model)) for models in sets for name, model in models.items())
    return _analyze_sets(corpus, list(map(len, sets)), Analysis(), max_length)


def _analyze_sets(corpus: Corpus, counts: list[int], analysis: Analysis, max_length: int) -> Analysis:
    """The corpus holds the failing models, then the passing ones, then the suite's. `counts` says how many of each."""
    side = np.repeat(np.arange(len(counts)), counts)
    failed, passed, in_suite = side == _FAILING, side == _PASSING, side == _SUITE
    analysis.failing, analysis.passing = counts[:2]
    analysis.findings = sorted(Comparison(corpus, failed, passed).findings(), key=lambda finding: finding.rank)
    explained = {name for finding in analysis.findings for name in finding.cases}
    analysis.unexplained = [Unexplained(case=name) for name in corpus.labels[: counts[0]] if name not in explained]
    analysis.tables = [tabulate(corpus, failed, passed, Baseline.PASSING, max_length)]
    if in_suite.any():
        analysis.tables.append(tabulate(corpus, failed, in_suite, Baseline.SUITE, max_length))
    return analysis
