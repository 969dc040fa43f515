"""`nnapi-harness lab`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli import options
from harness.cli.output import print_json, print_note


def command(
    config: Annotated[Path, Argument(metavar="CONFIG", help="The lab's TOML file.")],
    resume: Annotated[bool, Option("--resume", help="Finish the newest night, however old it is.")] = False,
    new: Annotated[bool, Option("--new", help="Start a new night, even if the newest was interrupted.")] = False,
    worker: Annotated[
        str | None, Option(metavar="NAME", help="Let another host's lab use this host's devices, until stopped.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Test many devices at once, as a nightly job."""
    from harness import api
    from harness.report.progress_bar import ProgressBar

    with ProgressBar() as progress:
        words = ["nnapi-harness", *sys.argv[1:]]
        result = api.lab(
            config, resume=resume, new=new, worker=worker, progress=progress, notify=print_note, command=words
        )
    from harness.lab.summary import print_night, summarize_night

    summary = summarize_night(result)
    (print_json if json else print_night)(summary)
    raise typer.Exit(summary.exit_code)
