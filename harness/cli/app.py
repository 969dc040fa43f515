"""The commands, under one name."""

from typing import Annotated

import typer

from harness.cli.commands import (
    analyze,
    compare,
    devices,
    export,
    generate,
    inspect,
    lab,
    reduce,
    report,
    run,
    simplify,
    update,
)
from harness.cli.exits import guarded

app = typer.Typer(
    help="Tests whether a phone's NNAPI drivers compute what TFLite's CPU computes.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"nnapi-harness {version('nnapi-harness')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the release.")] = False,
) -> None:
    pass


for _module in (devices, run, update, compare, analyze, reduce, report, lab, generate, export, inspect, simplify):
    _name, _summary = _module.__name__.rpartition(".")[2], (_module.command.__doc__ or "").partition("\n")[0]
    app.command(_name, short_help=_summary)(guarded(_module.command))
