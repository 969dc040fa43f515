from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import Json
from harness.cli.output import print_json
from harness.errors import InputError


def command(
    run: Annotated[Path | None, Argument(metavar="[RUN]", help="A run folder.", show_default=False)] = None,
    failing: Annotated[Path | None, Option(metavar="DIR", help="TFLite or ONNX models that fail.")] = None,
    passing: Annotated[Path | None, Option(metavar="DIR", help="Models that pass.")] = None,
    suite: Annotated[Path | None, Option(metavar="DIR", help="A test suite's models: list what it lacks.")] = None,
    known: Annotated[bool, Option("--known", help="Also take the failures that the lists expected.")] = False,
    model: Annotated[Path | None, Option(metavar="FILE", help="Show where each finding occurs in this model.")] = None,
    max_length: Annotated[int, Option(min=3, max=256, metavar="N", help="The longest sequence in the tables.")] = 32,
    json: Json = False,
) -> None:
    """Find what the failures have in common."""
    from harness.analysis.findings import analyze_folders, analyze_run
    from harness.analysis.stored import restore_blame
    from harness.execute.folder import Run
    from harness.graph.loading import load_model
    from harness.report.findings import analysis_lines
    from harness.text import printable

    users_model = load_model(model) if model else None
    if run and not (failing or passing or suite):
        opened = Run.open(run)
        analysis = analyze_run(opened, known=known, tables=True, max_length=max_length)
        restore_blame(opened, analysis.findings)
    elif failing and passing and not run:
        analysis = analyze_folders(failing, passing, suite, max_length=max_length)
    else:
        raise InputError(
            "analyze: give either a run folder, or --failing DIR and --passing DIR (and maybe --suite DIR)."
        )
    if users_model:
        analysis.locate(users_model)
    if json:
        print_json(analysis)
    else:
        print("\n".join(map(printable, analysis_lines(analysis))))
