"""The commands, under one name."""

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


for _module in (devices, run, update, compare, analyze, reduce, report, lab, generate, export, inspect, simplify):
    _name, _summary = _module.__name__.rpartition(".")[2], (_module.command.__doc__ or "").partition("\n")[0]
    app.command(_name, short_help=_summary)(guarded(_module.command))
