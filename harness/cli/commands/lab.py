"""`nnapi-harness lab`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli import options
from harness.errors import InputError


def command(
    config: Annotated[Path, Argument(metavar="CONFIG", help="The lab's TOML file.")],
    resume: Annotated[bool, Option("--resume", help="Finish the newest night, however old it is.")] = False,
    new: Annotated[bool, Option("--new", help="Start a new night, even if the newest was interrupted.")] = False,
    worker: Annotated[
        str | None, Option(metavar="NAME", help="Lend this host's devices to a coordinator, until stopped.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Test a rack of devices, as a nightly job."""
    from harness.lab.config import Config
    from harness.report.progress_bar import ProgressBar
    from harness.text import printable

    def notify(line: str) -> None:
        print(printable(line), file=sys.stderr, flush=True)

    if resume + new + (worker is not None) > 1:
        raise InputError("--resume, --new and --worker: each rules out the others. Give one.")
    loaded = Config.load(config)
    if worker is not None:
        from harness.lab.cluster.worker import serve

        return serve(loaded, worker, notify)

    from harness.cli.output import print_json
    from harness.lab.night import Start, run_lab
    from harness.lab.summary import print_night, summarize_night

    start = Start.RESUME if resume else Start.NEW if new else Start.AUTO
    with ProgressBar() as progress:
        words = ["nnapi-harness", *sys.argv[1:]]
        result = run_lab(loaded, start=start, progress=progress, notify=notify, command=words)
    summary = summarize_night(result)
    (print_json if json else print_night)(summary)
    raise typer.Exit(summary.exit_code)
