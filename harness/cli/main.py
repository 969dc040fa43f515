"""The `nnapi-harness` command."""

import importlib
import pkgutil
import signal
import sys

import typer

from harness.cli import commands
from harness.cli.exits import guarded
from harness.cli.output import sturdy

app = typer.Typer(
    help="Tests whether a phone's NNAPI drivers compute what TFLite's CPU computes.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _root() -> None:
    pass


for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name)(guarded(importlib.import_module(f"{commands.__name__}.{_module.name}").command))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A CI job that is cancelled ends as with Ctrl-C.
    sys.stdout, sys.stderr = sturdy(sys.stdout), sturdy(sys.stderr)
    app()
