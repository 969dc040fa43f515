"""Reduces a case or a run's failures into a folder of bug reports."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness.arguments import checked
from harness.devices.device import Device
from harness.errors import InputError
from harness.execute.folder import Run
from harness.files import safe_name
from harness.options import Backend, Selection, Tolerance
from harness.reduce.reducer import ReducedCase, Reduction
from harness.reduce.runs import Reductions, reduce_failures, reduce_selection
from harness.report.bug_report import write_report


def _check_empty(out: Path) -> None:
    try:
        taken = out.exists() and any(not entry.name.startswith(".") for entry in out.iterdir())
        blocked = not next(folder for folder in out.absolute().parents if folder.exists()).is_dir()
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}. Give --out a new or empty folder.") from None
    if taken or blocked:
        raise InputError(f"{out}: {'it holds files' if taken else 'not a folder'}. Give --out a new or empty folder.")


def reduce(
    source: str | Path | Selection,
    *,
    out: str | Path,
    device: str | None = None,
    accelerators: Sequence[str] = (),
    backend: Backend = Backend(),
    tolerance: Tolerance = Tolerance.DEFAULT,
    runtime: Path | None = None,
) -> Reduction:
    """Reduces the one case that an INPUT or a Selection gives, on the first accelerator on which it fails."""
    out, selection = Path(out), Selection.of([source])
    backend, tolerance = checked(backend, Backend, "backend"), checked(tolerance, Tolerance, "tolerance")
    accelerators = checked(accelerators, tuple[str, ...], "accelerators")
    _check_empty(out)
    reduced = reduce_selection(selection, device, accelerators, backend, tolerance, runtime)
    if reduced.failure:
        _check_empty(out)
        write_report(reduced, out)
    return reduced.reduction


def reduce_run(
    run: Run | str | Path,
    *,
    out: str | Path,
    device: str | Device | None = None,
    only: Sequence[str] = (),
    targets: Sequence[str] = (),
    new_only: bool = False,
    seconds: float = math.inf,
    accelerators: Sequence[str] = (),
    changes: Mapping[str, Any] | None = None,
    tolerance: Tolerance | None = None,
    runtime: Path | None = None,
    announce: Callable[[str], None] = lambda label: None,
) -> Reductions:
    """Writes a folder in `out` for each cause of a run's failures. The device and options default to the run's own.

    `device` may be open already. `targets` picks by name, and `new_only` leaves out failures that the lists expect.
    After `seconds` no candidate is tried, and what is under way is reported as it stands. `changes` go into Backend.
    """
    run, out = Run.of(run), Path(out)
    _check_empty(out)
    return reduce_failures(
        run,
        partial(_write_numbered, out),
        device=device,
        only=checked(only, tuple[str, ...], "only"),
        targets=checked(targets, tuple[str, ...], "targets"),
        new_only=new_only,
        deadline=time.monotonic() + seconds,
        accelerators=checked(accelerators, tuple[str, ...], "accelerators"),
        changes=changes or {},
        tolerance=checked(tolerance or run.info.policy.tolerance, Tolerance, "tolerance"),
        runtime=runtime,
        announce=announce,
    )


def _write_numbered(out: Path, reduced: ReducedCase, number: int) -> None:
    reduction = reduced.reduction
    folder = out / safe_name(f"{number}-{'-'.join(reduction.ops[-3:]).lower()}-{reduction.outcome}")
    _check_empty(folder)
    write_report(reduced, folder)
