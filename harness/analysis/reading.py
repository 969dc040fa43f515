"""Reads many models into a corpus, on several cores where that pays."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.analysis.corpus import Corpus, Outline, outline
from harness.cases.case import Recipe
from harness.errors import InputError
from harness.graph.loading import load_model
from harness.graph.tflite_reader import is_tflite
from harness.judge.workers import Failure, Workers

_MODELS_PER_WORKER = 200
_MAX_WORKERS = 8


def model_files(folder: Path) -> list[Path]:
    """The TFLite and ONNX models in a folder and below it."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give a folder of TFLite or ONNX models.")
    files = sorted(path for path in folder.rglob("*") if path.is_file() and _is_model(path))
    if not files:
        raise InputError(f"{folder}: holds no .tflite or .onnx file. Give a folder of models.")
    return files


def _is_model(path: Path) -> bool:
    if path.suffix.lower() in (".tflite", ".onnx"):
        return not path.name.startswith("._")  # macOS leaves one of these beside each file that it archives.
    try:
        with path.open("rb") as file:
            return is_tflite(file.read(8))
    except OSError:
        return False


def read_corpus(sources: Sequence[Path | Recipe]) -> tuple[Corpus, dict[int, str]]:
    """A model that cannot be read becomes a case without nodes. Also returns why, by case."""
    problems: dict[int, str] = {}

    def outlines() -> Iterator[Outline]:
        for case, read in enumerate(_read_all(sources)):
            if isinstance(read, Failure):
                source = sources[case]
                name = source.label if isinstance(source, Recipe) else str(source)
                problems[case] = read.message if name in read.message else f"{name}: {read.message}"
                read = Outline([], [], [], [0])
            yield read

    return Corpus.of(outlines()), problems


def _read_all(sources: Sequence[Path | Recipe]) -> Iterator[Outline | Failure]:
    count = min(os.cpu_count() or 1, len(sources) // _MODELS_PER_WORKER, _MAX_WORKERS)
    if count <= 1:
        yield from map(_read, sources)
    else:
        with Workers(count) as workers:
            yield from workers.map(_read, sources)


def _read(source: Path | Recipe) -> Outline | Failure:
    try:
        return outline(source.load().model if isinstance(source, Recipe) else load_model(source))
    except InputError as error:
        return Failure(str(error))
