"""`nnapi-harness report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from harness.cli import options
from harness.cli.output import print_json, print_lines


def command(
    runs: Annotated[
        list[Path], Argument(metavar="RUN", help="A run folder, its shards, several runs, or a lab's folder.")
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write. Default: the run folder, or ./report for several.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Exit 1 if the newest run failed, and 3 if it is unfinished.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Write a run's reports again, merge shards, or show a trend over runs."""
    from harness import api

    written = api.report(*runs, out=out)
    if json:
        print_json(written)
    else:
        lines = [f"{written.status.upper()}: {written.headline}", *written.notices, f"Wrote {', '.join(written.files)}"]
        print_lines(lines)
    raise Exit(written.status.exit_code if check or written.missing_shards else 0)
