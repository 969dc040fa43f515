"""`nnapi-harness compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from harness.cli import options
from harness.cli.output import print_json, print_lines


def command(
    old: Annotated[Path, Argument(metavar="OLD", help="A run folder.")],
    new: Annotated[Path, Argument(metavar="NEW", help="Another run folder, or the same one.")],
    old_target: Annotated[str | None, Option(metavar="NAME", help="Use only this target of OLD.")] = None,
    new_target: Annotated[str | None, Option(metavar="NAME", help="Use only this target of NEW.")] = None,
    everything: Annotated[bool, Option("--all", help="Name every case that changed.")] = False,
    check: Annotated[
        bool, Option("--check", help="Exit 1 if a result got worse or is missing. Latency does not count.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Show what changed between two runs."""
    from harness import api
    from harness.report.compare_text import comparison_lines

    comparison = api.compare(old, new, old_target=old_target, new_target=new_target)
    if json:
        print_json(comparison)
    else:
        print_lines(comparison_lines(comparison, everything=everything))
    raise Exit(int(check and comparison.regressed))
