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
from harness.cli.help import Command

app = typer.Typer(
    help="Tests a phone's NNAPI drivers: it runs models on them, and compares the outputs with TFLite's CPU kernels.",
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
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


for _module in (devices, run, update, compare, analyze, reduce, report, lab, generate, export, inspect, simplify):
    _name, _summary = _module.__name__.rpartition(".")[2], (_module.command.__doc__ or "").partition("\n")[0]
    app.command(_name, short_help=_summary, cls=Command)(guarded(_module.command))
