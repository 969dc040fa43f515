"""Writes everything in a run folder that is derived from its results."""

from contextlib import suppress

import msgspec

from harness.analysis.results import Analysis, Finding
from harness.errors import HarnessError, InputError, LabError
from harness.execute.bench import Bench
from harness.execute.folder import Run
from harness.files import write_atomically
from harness.judge.workers import Workers
from harness.report.junit import write_junit

ANALYSIS = "analysis.json"


def publish(run: Run, bench: Bench | None = None, workers: Workers | None = None) -> None:
    """With the device still on the bench, each finding also gets its blame."""
    from harness.report.pages import write_pages  # It reads the findings through this module.

    try:
        write_junit(run)
        _write_analysis(run, bench, workers)
        write_pages(run)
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


def restore_blame(run: Run, findings: list[Finding]) -> None:
    """Blame needs the device, so a later analysis takes it from the stored one."""
    stored = {(each.target, each.outcome, each.pattern): each.blame for each in stored_findings(run)}
    for finding in findings:
        finding.blame = stored.get((finding.target, finding.outcome, finding.pattern))


def store_blame(run: Run, findings: list[Finding]) -> None:
    """`findings` are all of `stored_findings`, with their blame filled in."""
    analysis = msgspec.json.decode((run.path / ANALYSIS).read_bytes(), type=Analysis)
    analysis.findings = findings
    write_atomically(run.path / ANALYSIS, msgspec.json.encode(analysis))


def _write_analysis(run: Run, bench: Bench | None, workers: Workers | None) -> None:
    if run.info.finished and any(result.outcome.faulty and result.red for result in run.results()):
        from harness.analysis.findings import analyze_run

        analysis = analyze_run(run)
        with suppress(InputError):
            restore_blame(run, analysis.findings)
        write_atomically(run.path / ANALYSIS, msgspec.json.encode(analysis))
        if bench and workers and analysis.findings:
            # The run is over. A lost device or Ctrl-C costs only the blame that is still to come.
            with suppress(HarnessError, KeyboardInterrupt):
                from harness.analysis.blame import blame_findings

                blame_findings(run, bench, workers, analysis.findings)
            write_atomically(run.path / ANALYSIS, msgspec.json.encode(analysis))
