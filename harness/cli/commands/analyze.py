"""`nnapi-harness analyze`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import Json
from harness.cli.output import print_json, print_lines


def command(
    run: Annotated[Path | None, Argument(metavar="RUN", help="A run folder.", show_default=False)] = None,
    failing: Annotated[Path | None, Option(metavar="DIR", help="A folder of TFLite or ONNX models that fail.")] = None,
    passing: Annotated[Path | None, Option(metavar="DIR", help="A folder of models that pass.")] = None,
    suite: Annotated[
        Path | None, Option(metavar="DIR", help="A test suite's models: show what it does not test.")
    ] = None,
    known: Annotated[bool, Option("--known", help="Also analyze the failures that the lists expect.")] = False,
    model: Annotated[Path | None, Option(metavar="FILE", help="Show where each finding occurs in this model.")] = None,
    max_length: Annotated[
        int, Option(min=3, max=256, metavar="N", help="The longest operator sequence to look for.")
    ] = 32,
    json: Json = False,
) -> None:
    """Find what the failures have in common."""
    from harness import api
    from harness.report.findings import analysis_lines

    analysis = api.analyze(
        run, failing=failing, passing=passing, suite=suite, known=known, model=model, max_length=max_length
    )
    if json:
        print_json(analysis)
    else:
        print_lines(analysis_lines(analysis))
