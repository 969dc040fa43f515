"""The `nnapi-harness` command."""

import importlib
import io
import pkgutil
import signal
import sys

import typer

from harness.cli import commands
from harness.errors import HarnessError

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
    app.command(_module.name)(importlib.import_module(f"{commands.__name__}.{_module.name}").command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A CI job that is cancelled ends as with Ctrl-C.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except HarnessError as error:
        print(f"nnapi-harness: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
