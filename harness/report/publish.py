"""Writes everything in a run folder that is derived from its results."""

import msgspec

from harness.analysis.results import Analysis, Finding
from harness.errors import InputError, LabError
from harness.execute.folder import Run
from harness.files import write_atomically
from harness.report.junit import write_junit

ANALYSIS = "analysis.json"


def publish(run: Run) -> None:
    try:
        write_junit(run)
        _write_analysis(run)
    except OSError as error:
        raise LabError(
            f"{run.path}: cannot write the reports ({error.strerror}). Mend that, then use --resume: no result is lost."
        ) from None


def stored_findings(run: Run) -> list[Finding]:
    path = run.path / ANALYSIS
    try:
        return msgspec.json.decode(path.read_bytes(), type=Analysis).findings if path.exists() else []
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}. Delete it: it is derived from the results.") from None


def _write_analysis(run: Run) -> None:
    if run.info.finished and any(result.outcome.faulty and result.red for result in run.results()):
        from harness.analysis.findings import analyze_run

        write_atomically(run.path / ANALYSIS, msgspec.json.encode(analyze_run(run)))
