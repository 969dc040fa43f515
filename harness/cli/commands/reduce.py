"""`nnapi-harness reduce`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from harness.cli import options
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
        float | None, Option(min=0.01, max=86400, metavar="SECONDS", help="For one candidate. Default: 30.")
    ] = None,
    tolerance: Annotated[Literal["default", "zip", "cts"] | None, Option(help="The rule for float outputs.")] = None,
    seed: options.Seed = 0,
    shape: options.Shapes = None,
    runtime: options.Runtime = None,
    json: options.Json = False,
) -> None:
    """Find the smallest model that still fails, and who is to blame. A run supplies its device and options."""
    from harness.cli.output import print_json
    from harness.delegates import Delegate
    from harness.execute.folder import INFO
    from harness.options import Backend, Tolerance
    from harness.report.bug_report import reduction_lines
    from harness.report.reductions import reduce, reduce_run
    from harness.text import printable

    given = {
        "delegate": delegate and Delegate(delegate),
        "fp16": fp16,
        "timeout": timeout,
        "delegate_libraries": options.absolute(delegate_library),
        "delegate_options": tuple(delegate_option or ()),
    }
    changes: dict[str, Any] = {name: value for name, value in given.items() if value}
    shared: dict[str, Any] = {"device": device, "out": out, "accelerators": accelerator or (), "runtime": runtime}
    if tolerance:
        shared["tolerance"] = Tolerance(tolerance)

    def announce(label: str) -> None:
        print(f"Reducing {printable(label)}", file=sys.stderr, flush=True)

    report: object
    if os.path.isfile(os.path.join(input, INFO)):  # noqa: PTH113, PTH118 (pathlib raises for a long label)
        if seed or shape:
            raise InputError(f"{input}: a run keeps its cases' inputs, so --seed and --shape do not apply. Drop them.")
        report = done = reduce_run(input, only=only or (), changes=changes, announce=announce, **shared)
        reductions = [*done.reductions, *done.skipped]
    else:
        selection = options.selection([input], seed=seed, shape=shape, only=only)
        report = reduction = reduce(selection, backend=Backend(**changes), **shared)
        reductions = [reduction]
    if json:
        print_json(report)
    else:
        print("\n\n".join("\n".join(map(printable, reduction_lines(each))) for each in reductions))
    if not reductions:
        print(f"{printable(input)}: no case that was asked for failed, so there is nothing to reduce.", file=sys.stderr)
    raise typer.Exit(0 if any(each.ops for each in reductions) else 1)
