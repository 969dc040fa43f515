"""Writes everything in a run folder that is derived from its results."""

from contextlib import suppress

from harness.analysis.stored import restore_blame, store_analysis
from harness.errors import HarnessError, LabError
from harness.execute.executor import Executor
from harness.execute.folder import Run
from harness.report.junit import write_junit
from harness.report.pages import write_pages
from harness.workers.pool import Workers


def publish(run: Run, executor: Executor | None = None, workers: Workers | None = None) -> None:
    """With the device still on the bench, each finding also gets its blame."""
    try:
        write_junit(run)
        write_analysis(run, executor, workers)
        write_pages(run)
    except OSError as error:
        raise LabError(
            f"{run.path}: cannot write the reports ({error.strerror}). Mend that, then use --resume: no result is lost."
        ) from None


def write_analysis(run: Run, executor: Executor | None = None, workers: Workers | None = None) -> None:
    if run.info.finished and any(result.outcome.faulty and result.red for result in run.results()):
        from harness.analysis.findings import analyze_run

        analysis = analyze_run(run)
        restore_blame(run, analysis.findings)
        store_analysis(run, analysis)
        if executor and workers and analysis.findings:
            # The run is over. A lost device or Ctrl-C costs only the blame that is still to come.
            with suppress(HarnessError, KeyboardInterrupt):
                from harness.reduce.blame import blame_findings

                blame_findings(run, executor, workers, analysis.findings)
            store_analysis(run, analysis)
