"""Reads the outlines of many models, on several cores where that pays."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from harness.cases.case import Recipe
from harness.errors import InputError
from harness.graph.loading import load_model
from harness.graph.outline import Outline, outline, saved_outlines
from harness.graph.tflite_reader import is_tflite
from harness.workers.pool import EVERY_CORE, Failure, Workers

_MODELS_PER_WORKER = 200


def model_files(folder: Path) -> list[Path]:
    """The TFLite and ONNX models in a folder and below it."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give a folder of TFLite or ONNX models.")
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders.sort()
        paths = (Path(parent, name) for name in sorted(names))
        found += (path for path in paths if path.is_file() and _is_model(path))
    if not found:
        raise InputError(f"{folder}: holds no .tflite or .onnx file. Give a folder of models.")
    return found


def _is_model(path: Path) -> bool:
    if path.suffix.lower() in (".tflite", ".onnx"):
        return not path.name.startswith("._")  # macOS leaves one of these beside each file that it archives.
    try:
        with path.open("rb") as file:
            return is_tflite(file.read(8))
    except OSError:
        return False


def read_outlines(sources: Sequence[Path | Recipe], notes: list[str]) -> Iterator[tuple[str, Outline]]:
    """Each model that can be read, with its label or path. `notes` gets a line for each that cannot."""
    for source, read in zip(sources, _read_all(sources), strict=True):
        name = source.label if isinstance(source, Recipe) else str(source)
        if isinstance(read, Failure):
            notes.append("Left out " + (read.message if read.message.startswith(name) else f"{name}: {read.message}"))
        else:
            yield name, read


def case_outlines(
    labels: Iterable[str], saved: Path | None, recipes: Callable[[], Iterable[Recipe]], notes: list[str]
) -> Iterator[tuple[str, Outline]]:
    """The outlines of these cases. Only those that are not in the file `saved` are built again."""
    missing = set(labels)
    for label, read in saved_outlines(saved) if saved else ():
        if label in missing:
            missing.remove(label)
            yield label, read
    if missing:
        found = [recipe for recipe in recipes() if recipe.label in missing]
        if len(found) < len(missing):
            notes.append(f"Left out {len(missing) - len(found)} cases that the run's inputs no longer hold.")
        yield from read_outlines(found, notes)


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
