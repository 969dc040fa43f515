"""What a run or a lab's night will test, decided before any device is opened."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.cases.case import Recipe
from harness.errors import InputError
from harness.execute.folder import Run
from harness.execute.recorder import now, versions
from harness.execute.selection import select_again, select_all_shards, shard_of
from harness.judge.record import RunInfo
from harness.options import Policy, Selection


@dataclass(frozen=True, slots=True)
class RunPlan:
    """A run's description and its cases. A new run's has no targets until the devices are open."""

    info: RunInfo
    recipes: list[Recipe]
    digests: dict[str, str]
    """Of each case's files, by its label. A generated case has "", since its label says all."""


def new_plan(
    selection: Selection, policy: Policy, directory: Path, runtime: Path | None, command: Sequence[str]
) -> RunPlan:
    """The selection's paths are relative to `directory`."""
    all_shards = select_all_shards(selection, directory)
    recipes, digests = shard_of(all_shards, selection.shard), _digests(all_shards)
    info = RunInfo(
        command=tuple(command),
        directory=str(directory.absolute()),
        started=now(),
        versions=versions(),
        runtime=str(runtime) if runtime else None,
        selection=selection,
        policy=policy,
        cases=len(recipes),
        selection_digest=hashlib.sha256(msgspec.json.encode(digests)).hexdigest(),
        random_version=_random_version(selection, directory),
    )
    return RunPlan(info, recipes, {recipe.label: digests[recipe.label] for recipe in recipes})


def resumed_plan(run: Run, directory: Path | None = None) -> RunPlan:
    """Raises InputError unless the inputs still give the cases that the run began with."""
    info, before = run.info, run.case_digests()
    recipes = shard_of(select_again(run, directory), info.selection.shard)
    digests = _digests(recipes)
    if before is None:
        if not info.selection.shard and not _reads_files(info):
            info.cases = max(info.cases, len(recipes))  # The suite has grown since the release that began this run.
        is_same = len(recipes) == info.cases and all(result.case in digests for result in run.results())
        change = "" if is_same else "one was added or removed"
    else:
        change = _first_change(before, digests)
    if change:
        raise InputError(
            f"{run.path}: its inputs no longer give the same cases ({change}). Restore them, or start a new run."
        )
    return RunPlan(info, recipes, digests)


def check_finished_inputs(run: Run) -> None:
    """Raises InputError if a complete run's files are there but have changed, so that its results are out of date."""
    if _reads_files(run.info) and run.case_digests() is not None:
        resumed_plan(run)


def _reads_files(info: RunInfo) -> bool:
    names = filter(None, (*info.selection.inputs, info.selection.failed_from))
    return any(os.path.exists(Path(info.directory, name)) for name in names)  # noqa: PTH110 (a label may be too long)


def _digests(recipes: Sequence[Recipe]) -> dict[str, str]:
    return {recipe.label: recipe.digest() for recipe in recipes}


def _first_change(before: dict[str, str], after: dict[str, str]) -> str:
    for label, digest in before.items():
        if label not in after:
            return f"{label} is gone"
        if after[label] != digest:
            return f"{label} has changed"
    return next((f"{label} is new" for label in after if label not in before), "")


def _random_version(selection: Selection, directory: Path) -> int:
    if not selection.random:
        return 1
    if selection.failed_from:
        return Run.open(directory / selection.failed_from).info.random_version
    from harness.generate.random_graphs import VERSION  # Only a run with random graphs pays for this import.

    return VERSION
