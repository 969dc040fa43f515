"""Reads many models into a corpus, on several cores where that pays."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from harness.analysis.corpus import Corpus
from harness.cases.case import Recipe
from harness.errors import InputError
from harness.graph.loading import load_model
from harness.graph.model import Array
from harness.graph.outline import Outline, outline, saved_outlines
from harness.graph.tflite_reader import is_tflite
from harness.scratch import ScratchList
from harness.workers.pool import EVERY_CORE, Failure, Workers

T = TypeVar("T")

_MODELS_PER_WORKER = 200


def model_files(folder: Path) -> Iterator[Path]:
    """The TFLite and ONNX models in a folder and below it."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give a folder of TFLite or ONNX models.")
    for parent, folders, names in os.walk(folder):
        folders.sort()
        paths = (Path(parent, name) for name in sorted(names))
        yield from (path for path in paths if path.is_file() and _is_model(path))


def _is_model(path: Path) -> bool:
    if path.suffix.lower() in (".tflite", ".onnx"):
        return not path.name.startswith("._")  # macOS leaves one of these beside each file that it archives.
    try:
        with path.open("rb") as file:
            return is_tflite(file.read(8))
    except OSError:
        return False


def read_outlines(sources: Sequence[Path | Recipe], notes: list[str]) -> Iterator[tuple[int, Outline]]:
    """Each model that can be read, with its position. `notes` gets a line for each that cannot."""
    for index, (source, read) in enumerate(zip(sources, _read_all(sources), strict=True)):
        if isinstance(read, Failure):
            name = source.label if isinstance(source, Recipe) else str(source)
            notes.append("Left out " + (read.message if read.message.startswith(name) else f"{name}: {read.message}"))
        else:
            yield index, read


def case_outlines(
    numbers: Mapping[str, int],
    wanted: Array,
    saved: Path | None,
    recipes: Callable[[], Iterable[Recipe]],
    notes: list[str],
) -> Iterator[tuple[int, Outline]]:
    """Of each case whose number `wanted` marks. Only those whose outlines were not saved are built again."""
    missing = wanted.copy()

    def take_missing(labelled: Iterable[tuple[str, T]]) -> Iterator[tuple[int, T]]:
        for label, item in labelled:
            if (number := numbers.get(label)) is not None and missing[number]:
                missing[number] = False
                yield number, item

    yield from take_missing(saved_outlines(saved) if saved else ())
    if missing.any():
        found = ScratchList(recipe for _, recipe in take_missing((recipe.label, recipe) for recipe in recipes()))
        if missing.any():
            notes.append(f"Left out {missing.sum()} cases that the run's inputs no longer hold.")
        for index, read in read_outlines(found, notes):
            yield numbers[found[index].label], read


def gather(outlines: Iterable[tuple[int, Outline]]) -> tuple[Corpus, Array]:
    """The corpus, and the number that came with each of its cases. No outline is kept."""
    numbers = array("i")

    def each() -> Iterator[Outline]:
        for number, read in outlines:
            numbers.append(number)
            yield read

    return Corpus.of(each()), np.asarray(numbers)


def _read_all(sources: Sequence[Path | Recipe]) -> Iterator[Outline | Failure]:
    count = min(EVERY_CORE, len(sources) // _MODELS_PER_WORKER)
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
