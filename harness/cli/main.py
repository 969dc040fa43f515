"""The `nnapi-harness` command."""

import signal
import sys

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
from harness.cli.output import sturdy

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


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A CI job that is cancelled ends as with Ctrl-C.
    sys.stdout, sys.stderr = sturdy(sys.stdout), sturdy(sys.stderr)
    app()
