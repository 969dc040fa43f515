"""What a run or a lab's night will test, decided before any device is opened."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.cases.case import Recipe
from harness.errors import InputError
from harness.execute.folder import Run
from harness.execute.recorder import now, versions
from harness.execute.selection import run_recipes, select
from harness.judge.record import RunInfo
from harness.options import Policy, Selection


@dataclass(frozen=True, slots=True)
class Plan:
    """A run's description and its cases. A new run's has no targets until the devices are open."""

    info: RunInfo
    recipes: list[Recipe]


def new_plan(
    selection: Selection, policy: Policy, directory: Path, runtime: Path | None, command: Sequence[str]
) -> Plan:
    """The selection's paths are relative to `directory`."""
    recipes = select(selection, directory)
    info = RunInfo(
        command=tuple(command),
        directory=str(directory.absolute()),
        started=now(),
        versions=versions(),
        runtime=str(runtime) if runtime else None,
        selection=selection,
        policy=policy,
        cases=len(recipes),
    )
    return Plan(info, recipes)


def resumed_plan(run: Run, directory: Path | None = None) -> Plan:
    """Raises InputError unless the inputs still give the cases that the run began with."""
    recipes = run_recipes(run, directory)
    if not run.began_with(recipe.label for recipe in recipes):
        raise InputError(f"{run.path}: its inputs no longer give the same cases. Restore them, or start a new run.")
    return Plan(run.info, recipes)
