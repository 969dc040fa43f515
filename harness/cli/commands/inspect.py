from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import Json
from harness.cli.output import print_json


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
    from harness.graph.elementwise import elementwise_stops
    from harness.graph.loading import load_model
    from harness.graph.matching import locate
    from harness.graph.patterns import parse_pattern
    from harness.graph.summary import check_spelling, summarize
    from harness.report.graphs import elementwise_lines, match_lines, summary_lines
    from harness.text import printable

    pattern = None if match is None else parse_pattern(match, "--match")
    loaded = load_model(model)
    found: dict[str, object] = {}
    sections = []
    if nodes or not (pattern or elementwise):
        summary = summarize(loaded)
        found |= {field: getattr(summary, field) for field in summary.__struct_fields__}
        sections.append(summary_lines(summary, nodes))
    if pattern:
        check_spelling(pattern, loaded, "--match")
        found["matches"] = matches = locate(pattern, loaded)
        sections.append(match_lines(matches))
    if elementwise:
        found["elementwise"] = stops = elementwise_stops(loaded, model)
        sections.append(elementwise_lines(stops))
    if json:
        print_json(found)
    else:
        print("\n".join(printable(line) for section in sections for line in section))
