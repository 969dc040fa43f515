"""`nnapi-harness export`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from harness.cli import options
from harness.cli.output import print_json, print_note

_SHOWN = 10


def command(
    out: Annotated[Path, Option(metavar="DIR", help="The module's folder. Other files in it are kept.")],
    inputs: options.Inputs = None,
    module_name: Annotated[str, Option(metavar="NAME", help="The module's name in AOSP.")] = "TfliteGeneratedNnapiTest",
    accelerator: options.Accelerators = None,
    lists: options.Lists = Path("manifests"),
    device_name: Annotated[
        str, Option(metavar="NAME", help="Also include the lists of this ro.product.device.", show_default=False)
    ] = "",
    fp16: options.Fp16 = False,
    tolerance: options.ToleranceName = "default",
    timeout: options.Timeout = 30.0,
    random: options.Random = 0,
    seed: options.Seed = 0,
    shape: options.Shapes = None,
    include_disabled: options.IncludeDisabled = False,
    only: options.Only = None,
    runtime: options.Runtime = None,
    json: options.Json = False,
) -> None:
    """Write an AOSP test module, which runs under Tradefed with no host."""
    from harness import api
    from harness.report.progress_bar import ProgressBar
    from harness.text import counted, printable

    selection = options.selection(inputs, random, seed, include_disabled, shape, only)
    with ProgressBar() as progress:
        exported = api.export(
            selection,
            out=out,
            module_name=module_name,
            accelerators=accelerator or (),
            device_name=device_name,
            backend=api.Backend(fp16=fp16, timeout=timeout),
            policy=api.Policy(lists=str(lists), tolerance=api.Tolerance(tolerance)),
            runtime=runtime,
            advance=progress.advance,
        )
    if json:
        print_json(exported)
        raise Exit(1 if exported.invalid else 0)
    notes = [f"{label} is invalid, so its test fails: {why}" for label, why in islice(exported.invalid.items(), _SHOWN)]
    if len(exported.invalid) > _SHOWN:
        notes.append(f"{len(exported.invalid) - _SHOWN:,} more cases are invalid. --json lists them all.")
    if exported.lists_left_out:
        notes.append(f"The lists of {', '.join(exported.lists_left_out)} are left out. --device-name includes them.")
    for note in notes:
        print_note(note)
    print(
        f"Wrote {module_name} to {printable(out)}: {counted(len(exported.tests), 'test')}, with "
        f"{counted(exported.skipped, 'known failure')} to skip, and {exported.data_bytes / 1e6:.1f} MB of cases."
    )
    raise Exit(1 if exported.invalid else 0)
