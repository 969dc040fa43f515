"""The Python API: a function for each command, and the types that they take and return.

Each function imports what it needs when it is called, so that this module is quick to import.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.arguments import checked
from harness.delegates import Delegate
from harness.errors import HarnessError, InputError, LabError
from harness.execute.folder import INFO, Run
from harness.execute.progress import Progress
from harness.judge.outcome import Outcome, Result, Verdict
from harness.options import Backend, Policy, Preference, Selection, Tolerance

if TYPE_CHECKING:
    from harness.analysis.results import Analysis
    from harness.analysis.simplify import Simplified
    from harness.cases.case import Recipe
    from harness.devices.survey import Status
    from harness.export.module import Exported
    from harness.generate.write import Written
    from harness.inspection import Inspection
    from harness.lab.night import NightResult
    from harness.lists.update import Update
    from harness.reduce.runs import Reductions
    from harness.report.compare import Comparison
    from harness.report.pages import Report

__all__ = [
    "Backend",
    "Delegate",
    "HarnessError",
    "InputError",
    "LabError",
    "Outcome",
    "Policy",
    "Preference",
    "Progress",
    "Result",
    "Run",
    "Selection",
    "Tolerance",
    "Verdict",
    "analyze",
    "compare",
    "devices",
    "export",
    "generate",
    "inspect",
    "lab",
    "reduce",
    "report",
    "resume",
    "run",
    "select",
    "simplify",
    "update",
]

_RESULT_TYPES = {
    "Analysis": "analysis.results",
    "Comparison": "report.compare",
    "Exported": "export.module",
    "Inspection": "inspection",
    "NightResult": "lab.night",
    "Recipe": "cases.case",
    "Reduction": "reduce.reducer",
    "Reductions": "reduce.runs",
    "Report": "report.pages",
    "Simplified": "analysis.simplify",
    "Status": "devices.survey",
    "Update": "lists.update",
    "Written": "generate.write",
}


def __getattr__(name: str) -> Any:
    """Imports a result's type when it is first asked for."""
    if name not in _RESULT_TYPES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"harness.{_RESULT_TYPES[name]}"), name)


def devices(device: str | None = None, *, check: bool = False, runtime: str | Path | None = None) -> list[Status]:
    """Describes one device, or all that are attached. `check` also finds what each accelerator takes."""
    from harness.devices.survey import survey

    return survey(device, check=check, runtime=_optional_path(runtime))


def select(selection: Selection, directory: Path = Path()) -> list[Recipe]:
    """The cases that a selection gives, not yet built. Its paths are relative to `directory`."""
    from harness.execute.selection import select

    return select(selection, directory)


def generate(
    *inputs: str | Path | Selection,
    out: str | Path,
    format: str = "aosp",
    via: str = "direct",
    advance: Callable[[int], object] = lambda total: None,
    notify: Callable[[str], None] = lambda line: None,
) -> Written:
    """Writes zip tests and their manifest. `advance` is called for each case, with the number of them all."""
    from harness.generate.write import for_tensorflow, write_tests

    selected = select(Selection.of(inputs))
    recipes = for_tensorflow(selected) if via == "tensorflow" else selected
    if len(recipes) < len(selected):
        notify(f"TensorFlow builds only AOSP's labels: {len(recipes):,} of these {len(selected):,}.")
    return write_tests(recipes, out, format, via, lambda: advance(len(recipes)))


def run(
    *inputs: str | Path | Selection,
    device: str | None = None,
    out: str | Path | None = None,
    accelerators: Sequence[str] = (),
    backend: Backend = Backend(),
    policy: Policy = Policy(),
    runtime: str | Path | None = None,
    progress: Progress | None = None,
    command: Sequence[str] = (),
) -> Run:
    """Runs INPUTs, or one Selection, and writes the run folder: `out`, or a new one under ./runs.

    Bad input, or a device that cannot be used, raises a HarnessError before anything is written. Once the run has
    started it is returned however it ends: see its `exit_code`.
    """
    from harness.execute.preparing import preparing_workers

    backend = checked(backend, Backend, "backend")
    with preparing_workers(backend) as workers:
        from harness.single_device import start_run

        return start_run(
            Selection.of(inputs),
            workers,
            device=device,
            out=_optional_path(out),
            accelerators=checked(accelerators, tuple[str, ...], "accelerators"),
            backend=backend,
            policy=checked(policy, Policy, "policy"),
            runtime=_optional_path(runtime),
            progress=_checked_progress(progress),
            command=command,
        )


def resume(
    folder: str | Path, *, device: str | None = None, jobs: int | None = None, progress: Progress | None = None
) -> Run:
    """Runs the cases that have no result yet, with the run's own options.

    `device` is for one whose address changed, and `jobs` replaces the run's own.
    """
    from harness.single_device import resume_run

    return resume_run(
        Path(folder), device, checked(Policy(jobs=jobs), Policy, "jobs").jobs, _checked_progress(progress)
    )


def update(
    *runs: Run | str | Path, lists: str | Path = "manifests", shared: bool = False, dry_run: bool = False
) -> Update:
    """Changes the lists so that they expect what the runs found. With `dry_run` nothing is written."""
    from harness.generate.suite import builtin_labels
    from harness.lists.update import plan_update

    if not runs:
        raise InputError("update: no run was given. Give the folder that `run --out` wrote.")
    planned = plan_update([Run.of(each) for each in runs], lists, shared=shared, suite=builtin_labels())
    if planned.changes and not dry_run:
        planned.apply()
    return planned


def compare(
    old: Run | str | Path, new: Run | str | Path, *, old_target: str | None = None, new_target: str | None = None
) -> Comparison:
    """Finds what changed between two runs."""
    from harness.report.compare import compare

    return compare(old, new, old_target=old_target, new_target=new_target)


def analyze(
    run: Run | str | Path | None = None,
    *,
    failing: str | Path | None = None,
    passing: str | Path | None = None,
    suite: str | Path | None = None,
    known: bool = False,
    model: str | Path | None = None,
    max_length: int = 32,
) -> Analysis:
    """Finds what the failures of a run, or the models in the folder `failing`, have in common."""
    from harness.analysis.findings import analyze_folders, analyze_run
    from harness.graph.loading import load_model

    users_model = load_model(Path(model)) if model else None
    if run and not (failing or passing or suite):
        analysis = analyze_run(run, known=known, tables=True, max_length=max_length)
    elif failing and passing and not run:
        analysis = analyze_folders(failing, passing, suite, max_length=max_length)
    else:
        raise InputError(
            "analyze: give either a run folder, or --failing DIR and --passing DIR (and maybe --suite DIR)."
        )
    if users_model:
        analysis.locate(users_model)
    return analysis


def reduce(
    source: Run | Selection | str | Path,
    *,
    out: str | Path,
    device: str | None = None,
    only: Sequence[str] = (),
    accelerators: Sequence[str] = (),
    backend: Backend | Mapping[str, Any] | None = None,
    tolerance: Tolerance | None = None,
    runtime: str | Path | None = None,
    announce: Callable[[str], None] = lambda label: None,
) -> Reductions:
    """Finds the smallest failing model for one case, or for each cause of a run's failures.

    A run supplies its device and options. `backend` is a Backend, or a dict of the fields to change in it.
    """
    from msgspec.structs import asdict, replace

    from harness.reduce.runs import Reductions
    from harness.report import reductions

    changes = asdict(backend) if isinstance(backend, Backend) else dict(backend or {})
    shared: dict[str, Any] = {"out": out, "device": device, "accelerators": accelerators}
    shared["runtime"] = _optional_path(runtime)
    if tolerance:
        shared["tolerance"] = tolerance
    if not isinstance(source, Selection) and (isinstance(source, Run) or is_run(source)):
        if changes.get("accelerator") == Backend().accelerator:
            del changes["accelerator"]  # Each failure stays on its own accelerator.
        run = Run.of(source)
        done = reductions.reduce_run(run, only=only, changes=changes, announce=announce, **shared)
        if Path(out).resolve().is_relative_to(run.path.resolve()):
            from harness.report.pages import refresh_pages

            refresh_pages(run)  # Its page links to the bug reports.
        return done
    selection = Selection.of([source])
    if only:
        selection = replace(selection, only=checked(only, tuple[str, ...], "only"))
    return Reductions([reductions.reduce(selection, backend=checked(changes, Backend, "backend"), **shared)])


def is_run(source: str | Path) -> bool:
    """Whether an INPUT is a run folder."""
    return os.path.isfile(os.path.join(source, INFO))  # noqa: PTH113, PTH118 (pathlib raises for a long label)


def inspect(
    model: str | Path, *, match: str | None = None, elementwise: bool = False, nodes: bool = False
) -> Inspection:
    """Describes a TFLite or ONNX model. With `match` or `elementwise`, the summary comes only if `nodes` is set."""
    from harness.inspection import inspect_model

    return inspect_model(Path(model), match, elementwise, nodes)


def simplify(model: str | Path, out: str | Path, *, check: bool = True) -> Simplified:
    """Fuses chains of transposes. With `check`, it writes `out` only if TFLite's CPU gives the same outputs."""
    from harness.analysis.simplify import simplify

    return simplify(model, out, check=check)


def report(*runs: Run | str | Path, out: str | Path | None = None) -> Report:
    """Writes a run's reports again, merges shards, or writes a trend over several runs."""
    from harness.report.rewrite import report

    return report(*(each.path if isinstance(each, Run) else each for each in runs), out=out)


def export(*inputs: str | Path | Selection, out: str | Path, **options: Any) -> Exported:
    """Writes an AOSP test module.

    The options are `module_name`, `accelerators`, `device_name`, `backend`, `policy`, `runtime` and `advance`.
    """
    from harness.export.module import export

    return export(*inputs, out=out, **options)


def lab(
    config: str | Path,
    *,
    resume: bool = False,
    new: bool = False,
    worker: str | None = None,
    progress: Progress | None = None,
    notify: Callable[[str], None] = lambda line: None,
    command: Sequence[str] = (),
) -> NightResult:
    """Runs one night on a lab's devices. With `worker` it lends this host's devices instead, and never returns."""
    from harness.lab.config import Config

    if [resume, new, worker is not None].count(True) > 1:
        raise InputError("--resume, --new and --worker: these cannot be combined. Give one.")
    loaded = Config.load(config)
    if worker is not None:
        from harness.lab.cluster.worker import serve

        serve(loaded, worker, notify)
    from harness.lab.night import Start, run_lab

    start = Start.AUTO
    if resume or new:
        start = Start.RESUME if resume else Start.NEW
    return run_lab(loaded, start=start, progress=_checked_progress(progress), notify=notify, command=command)


def _optional_path(path: str | Path | None) -> Path | None:
    return Path(path) if path else None


def _checked_progress(progress: object) -> Progress:
    if not isinstance(progress, Progress | None):
        raise InputError(f"progress: a {type(progress).__name__} is not a Progress. docs/python.md says what it takes.")
    return progress or Progress()
