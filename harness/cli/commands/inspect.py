"""`nnapi-harness inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import Json
from harness.cli.output import print_json, print_lines


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A TFLite or ONNX model.")],
    match: Annotated[
        str | None, Option(metavar="PATTERN", help="List where a pattern occurs, such as 'CONV_2D[stride=2] > ADD'.")
    ] = None,
    elementwise: Annotated[
        bool, Option("--elementwise", help="List the elementwise runs that cannot be fused into a matrix product.")
    ] = False,
    nodes: Annotated[bool, Option("--nodes", help="List every node with its types, shapes and attributes.")] = False,
    json: Json = False,
) -> None:
    """Show what a TFLite or ONNX graph holds."""
    from msgspec.structs import asdict

    from harness import api
    from harness.report.graphs import elementwise_lines, match_lines, summary_lines

    found = api.inspect(model, match=match, elementwise=elementwise, nodes=nodes)
    if json:
        fields = {name: value for name, value in asdict(found).items() if value is not None}
        summary = asdict(fields.pop("summary")) if found.summary else {}
        print_json(summary | fields)
        return
    if found.summary:
        print_lines(summary_lines(found.summary, nodes))
    if found.matches is not None:
        print_lines(match_lines(found.matches))
    if found.elementwise is not None:
        print_lines(elementwise_lines(found.elementwise))
