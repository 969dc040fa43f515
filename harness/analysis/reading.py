"""Reads many models into a corpus, on several cores where that pays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from harness.analysis.corpus import Corpus
from harness.cases.case import Recipe
from harness.errors import InputError
from harness.graph.loading import load_model
from harness.graph.outline import Outline, outline, saved_outlines
from harness.graph.tflite_reader import is_tflite
from harness.judge.workers import EVERY_CORE, Failure, Workers

Key = TypeVar("Key")

_MODELS_PER_WORKER = 200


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


def read_outlines(sources: Sequence[Path | Recipe], notes: list[str]) -> Iterator[tuple[int, Outline]]:
    """Each model that can be read, with its position. `notes` gets a line for each that cannot."""
    for index, (source, read) in enumerate(zip(sources, _read_all(sources), strict=True)):
        if isinstance(read, Failure):
            name = source.label if isinstance(source, Recipe) else str(source)
            notes.append("Left out " + (read.message if read.message.startswith(name) else f"{name}: {read.message}"))
        else:
            yield index, read


def case_outlines(
    labels: Iterable[str], saved: Path | None, recipes: Callable[[], Iterable[Recipe]], notes: list[str]
) -> Iterator[tuple[str, Outline]]:
    """Builds again only the cases whose outlines were not saved."""
    missing = set(labels)
    for label, read in saved_outlines(saved, missing) if saved else ():
        missing.remove(label)
        yield label, read
    found = list({recipe.label: recipe for recipe in recipes() if recipe.label in missing}.values()) if missing else []
    if len(found) < len(missing):
        notes.append(f"Left out {len(missing) - len(found)} cases that the run's inputs no longer hold.")
    for index, read in read_outlines(found, notes):
        yield found[index].label, read


def gather(outlines: Iterable[tuple[Key, Outline]]) -> tuple[Corpus, list[Key]]:
    """The corpus, and each case's key. No outline is kept."""
    keys: list[Key] = []

    def each() -> Iterator[Outline]:
        for key, read in outlines:
            keys.append(key)
            yield read

    return Corpus.of(each()), keys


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
