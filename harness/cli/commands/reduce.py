"""`nnapi-harness reduce`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from harness.cli import options
from harness.cli.output import print_json, print_note
from harness.errors import InputError


def command(
    input: Annotated[str, Argument(metavar="INPUT", help="A model, a label, a zip test or a run folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder for the zip test and the report.")],
    device: options.DeviceSpec = None,
    only: options.Only = None,
    accelerator: options.Accelerators = None,
    delegate: options.DelegateName = None,
    delegate_library: options.DelegateLibraries = None,
    delegate_option: options.DelegateOptions = None,
    fp16: options.Fp16 = False,
    timeout: Annotated[
        float | None, Option(min=0.01, max=86400, metavar="SECONDS", help="How long one model may take. Default: 30.")
    ] = None,
    tolerance: Annotated[Literal["default", "zip", "cts"] | None, Option(help=options.TOLERANCE_HELP)] = None,
    seed: options.Seed = 0,
    shape: options.Shapes = None,
    runtime: options.Runtime = None,
    json: options.Json = False,
) -> None:
    """Find the smallest model that still fails, and whose fault it is.

    Given a run folder, it uses that run's device and options.
    """
    from harness import api
    from harness.report.bug_report import reduction_lines
    from harness.text import printable

    given = {
        "delegate": delegate,
        "fp16": fp16,
        "timeout": timeout,
        "delegate_libraries": options.absolute(delegate_library),
        "delegate_options": tuple(delegate_option or ()),
    }
    is_run = api.is_run(input)
    if is_run and (seed or shape):
        raise InputError(f"{input}: a run keeps its cases' inputs, so --seed and --shape do not apply. Drop them.")
    done = api.reduce(
        input if is_run else options.selection([input], seed=seed, shape=shape),
        out=out,
        device=device,
        only=only or (),
        accelerators=accelerator or (),
        backend={name: value for name, value in given.items() if value},
        tolerance=api.Tolerance(tolerance) if tolerance else None,
        runtime=runtime,
        announce=lambda label: print_note(f"Reducing {label}"),
    )
    reductions = [*done.reductions, *done.skipped]
    if json:
        print_json(done if is_run else reductions[0])
    else:
        print("\n\n".join("\n".join(map(printable, reduction_lines(each))) for each in reductions))
    if not reductions:
        print_note(f"{input}: none of the selected cases failed, so there is nothing to reduce.")
    raise typer.Exit(0 if any(each.ops for each in reductions) else 1)
