"""`nnapi-harness simplify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import Json
from harness.cli.output import print_json


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A TFLite model.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the simplified model.")],
    check: Annotated[bool, Option(help="Write it only if TFLite's CPU gives the same outputs for both.")] = True,
    json: Json = False,
) -> None:
    """Merge chains of TRANSPOSE nodes in a model."""
    from harness import api

    result = api.simplify(model, out, check=check)
    if json:
        print_json(result)
    elif result.rewrites:
        checked = "the outputs are identical on TFLite's CPU" if result.checked else "not checked"
        print(f"{out}: {result.nodes_before} nodes became {result.nodes_after}; {checked}.")
    else:
        print(f"{out}: an unchanged copy, as there are no transposes to fuse.")
