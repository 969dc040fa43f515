"""From what the user asked for to the cases of a run."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from harness.cases import sources
from harness.cases.case import Case, Recipe
from harness.cases.kind import CaseKind, as_label
from harness.cases.models import ModelFiles
from harness.cases.wildcard import matches
from harness.errors import InputError
from harness.execute.folder import Run
from harness.generate import suite
from harness.graph.model import DType
from harness.options import Selection
from harness.workers.pool import Failure, Workers, deferred

SMOKE_CASES = 3
"""For each family."""

_FILE_ENDINGS = (".tflite", ".bin", ".txt", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".keras", ".onnx", "/")
_TYPES = (*(dtype.value for dtype in DType if not dtype.numpy.hasobject), "string", "hybrid")


def select(selection: Selection, directory: Path = Path()) -> list[Recipe]:
    """Each label once, in the order given. Paths are relative to `directory`."""
    selection = Selection.of([selection])
    return shard_of(select_all_shards(selection, directory), selection.shard)


def select_all_shards(selection: Selection, directory: Path) -> list[Recipe]:
    models = ModelFiles(selection.seed, selection.shapes)
    recipes = _select(selection, directory, models, None)
    models.check_shapes_were_used()
    return recipes


def shard_of(recipes: list[Recipe], shard: tuple[int, int] | None) -> list[Recipe]:
    if not shard:
        return recipes
    number, count = shard
    if not 1 <= number <= count:
        raise InputError(f"--shard {number}/{count}: there is no such shard. They count from 1/{max(count, 1)}.")
    return _some(recipes[number - 1 :: count], f"--shard {number}/{count}")


def select_again(run: Run, directory: Path | None = None, selection: Selection | None = None) -> list[Recipe]:
    """What a run's selection gives now, on all shards. Cases from files need the files to be where they were."""
    selection = selection or run.info.selection
    directory = directory or Path(os.path.relpath(run.info.directory or "."))
    # Unlike `select`, this allows shapes that no model uses: a stored run may hold some.
    return _select(selection, directory, ModelFiles(selection.seed, selection.shapes), run.info.random_version)


def run_recipes(run: Run) -> list[Recipe]:
    """A run's cases again. One whose files have changed since raises InputError when it is loaded."""
    recipes, digests = select_again(run), run.case_digests()
    if digests is None:
        return shard_of(recipes, run.info.selection.shard)
    return [
        replace(recipe, load=partial(_load_unchanged, recipe, digests[recipe.label]))
        for recipe in recipes
        if recipe.label in digests
    ]


def _load_unchanged(recipe: Recipe, digest: str) -> Case:
    if recipe.digest() != digest:
        raise InputError(f"{recipe.label}: its files have changed since the run. Restore them, or run it again.")
    return recipe.load()


def _select(selection: Selection, directory: Path, models: ModelFiles, random_version: int | None) -> list[Recipe]:
    earlier = Run.open(directory / selection.failed_from) if selection.failed_from else None
    if earlier and not selection.inputs and not selection.random:
        recipes = _failed_in(earlier)
    else:
        if earlier:
            random_version = earlier.info.random_version
        recipes = list(_distinct(_each_input(selection, directory, models, random_version)))
        if earlier:
            failed = _failed_labels(earlier)
            recipes = _some((recipe for recipe in recipes if recipe.label in failed), f"--failed-from {earlier.path}")
    if selection.only:
        recipes = _only(recipes, selection.only)
    if selection.dtypes:
        recipes = _of_types(recipes, selection.dtypes)
    if selection.smoke:
        recipes = list(_sample(recipes))
    return recipes


def _failed_labels(run: Run) -> set[str]:
    return {result.case for result in run.results() if result.red}


def _failed_in(run: Run) -> list[Recipe]:
    """The very cases that failed a run. If one were left out or replaced, a pass would look like its fix."""
    option, failed, digests = f"--failed-from {run.path}", _failed_labels(run), run.case_digests() or {}
    unsampled = msgspec.structs.replace(run.info.selection, smoke=False)
    recipes = [recipe for recipe in select_again(run, selection=unsampled) if recipe.label in failed]
    remedy = "Restore it, or also give the INPUTs to run them as they are now."
    if gone := failed - {recipe.label for recipe in recipes}:
        raise InputError(f"{option}: its inputs no longer give {min(gone)}. {remedy}")
    for recipe in recipes:
        if recipe.label in digests and recipe.digest() != digests[recipe.label]:
            raise InputError(f"{option}: {recipe.label} has changed since that run. {remedy}")
    return _some(recipes, option)


def _each_input(
    selection: Selection, directory: Path, models: ModelFiles, random_version: int | None
) -> Iterator[Iterable[Recipe]]:
    if not selection.inputs and not selection.random:
        yield map(suite.recipe, suite.builtin_labels())
    for text in selection.inputs:
        # A label can be longer than a file name may be, which pathlib's exists() raises for.
        if text and os.path.exists(directory / text):  # noqa: PTH110
            yield sources.recipes(
                directory / text,
                include_disabled=selection.include_disabled,
                models=models,
                generate=suite.recipes,
                convert=_convert,
            )
        elif text.endswith(_FILE_ENDINGS) or text.startswith((".", "/")):
            raise InputError(f"{directory / text}: no such file or folder. Check the path.")
        else:
            yield suite.recipes(text)
    if selection.random:
        from harness.generate.random_graphs import VERSION, random_labels

        yield map(suite.recipe, random_labels(selection.random, selection.seed, random_version or VERSION))


def _convert(path: Path) -> Path:
    from harness.generate.tensorflow_models import convert

    return convert(path)


def _distinct(inputs: Iterable[Iterable[Recipe]]) -> Iterator[Recipe]:
    """A generated case may come twice, and so may a file, from two INPUTs. Other namesakes would hide each other."""
    firsts: dict[str, tuple[int, str]] = {}
    for number, recipes in enumerate(inputs):
        for recipe in recipes:
            if recipe.label not in firsts:
                firsts[recipe.label] = number, recipe.origin
                yield recipe
                continue
            first_number, first_origin = firsts[recipe.label]
            if first_origin != recipe.origin:
                raise InputError(
                    f"{recipe.label}: both {first_origin} and {recipe.origin} give a case of this name. "
                    "Run them separately. If they are models, you can also give a folder that holds both."
                )
            if first_number == number and recipe.origin != recipe.label:
                raise InputError(f"{recipe.origin}: two cases have the label {recipe.label}. Rename one.")


def _some(recipes: Iterable[Recipe], option: str) -> list[Recipe]:
    if kept := list(recipes):
        return kept
    raise InputError(f"{option}: it leaves no case to run. Widen the selection.")


def _only(recipes: Iterable[Recipe], patterns: tuple[str, ...]) -> list[Recipe]:
    # A model's label is its path, percent-encoded. A pattern may give either.
    encoded = ("*".join(map(as_label, pattern.split("*"))) for pattern in patterns)
    exact = {*patterns, *encoded}
    wild = [pattern for pattern in exact if "*" in pattern]
    kept = (r for r in recipes if r.label in exact or any(matches(pattern, r.label) for pattern in wild))
    return _some(kept, f"--only {patterns[0]}")


def _of_types(recipes: Sequence[Recipe], dtypes: tuple[str, ...]) -> list[Recipe]:
    if unknown := [dtype for dtype in dtypes if dtype not in _TYPES]:
        raise InputError(f"--dtype {unknown[0]}: not a type. Use one such as float32, uint8, int8, int32 or hybrid.")
    with Workers() as workers:
        types = workers.map(deferred("harness.judge.prepare", "recipe_type"), recipes)
        # A case that cannot be loaded stays, so that the run reports it.
        kept = (r for r, dtype in zip(recipes, types, strict=True) if dtype in dtypes or isinstance(dtype, Failure))
        return _some(kept, f"--dtype {dtypes[0]}")


def _sample(recipes: Sequence[Recipe]) -> Iterator[Recipe]:
    """A few of each family, spread evenly over it."""
    families: dict[str, list[Recipe]] = {}
    for recipe in recipes:
        # Each model is a family of its own here: a folder of models is not one test with many parameters.
        family = recipe.label if recipe.kind is CaseKind.MODEL else recipe.family
        families.setdefault(family, []).append(recipe)
    for members in families.values():
        first, step = len(members) // (2 * SMOKE_CASES), max(1, len(members) // SMOKE_CASES)
        yield from members[first::step][:SMOKE_CASES]
