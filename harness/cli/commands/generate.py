"""`nnapi-harness generate`."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from harness.cli import options
from harness.cli.output import print_json, print_note

_SHOWN = 10


def command(
    out: Annotated[Path, Option(metavar="PATH", help="A folder, or a file that ends in .zip or .tar.")],
    inputs: options.Inputs = None,
    layout: Annotated[
        Literal["aosp", "current"], Option("--format", help="The layout of the files: Android's of 2019, or LiteRT's.")
    ] = "aosp",
    random: options.Random = 0,
    seed: options.Seed = 0,
    include_disabled: options.IncludeDisabled = False,
    via: Annotated[
        Literal["direct", "tensorflow"],
        Option(help="How to build the models. tensorflow uses TensorFlow's converter, for AOSP's labels only."),
    ] = "direct",
    json: options.Json = False,
) -> None:
    """Write zip tests and their manifest."""
    from harness import api
    from harness.report.progress_bar import ProgressBar

    selection = options.selection(inputs, random, seed, include_disabled)
    with ProgressBar() as progress:
        written = api.generate(selection, out=out, format=layout, via=via, advance=progress.advance, notify=print_note)
    total = written.cases + len(written.left_out)
    if json:
        print_json(written)
    else:
        _print_left_out(written.left_out)
        print(f"Wrote {written.cases:,} of {total:,} cases to {out}." if written.cases else "Wrote nothing.")
    raise Exit(1 if written.left_out or not written.cases else 0)


def _print_left_out(reasons: Mapping[str, str]) -> None:
    for label, reason in islice(reasons.items(), _SHOWN):
        print_note(f"Left out {label}: {reason}")
    if len(reasons) > _SHOWN:
        print_note(f"Left out {len(reasons) - _SHOWN:,} more. --json lists them all.")
