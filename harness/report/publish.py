"""Writes everything in a run folder that is derived from its results."""

from collections.abc import Callable

from harness.analysis.stored import store_analysis
from harness.analysis.support import may_need_rules, store_support
from harness.errors import LabError
from harness.execute.folder import Run
from harness.report.junit import write_junit
from harness.report.pages import write_pages


def publish(run: Run, experiments: Callable[[], None] | None = None) -> None:
    """Ends a run or a night: writes junit.xml, the analysis of its new failures, and the pages.

    A caller whose devices are still open passes `experiments`. It is called after the analysis, if there are new
    failures or declines, so that the pages show what it finds.
    """
    try:
        write_junit(run)
        if run.info.finished or experiments:
            has_failures = write_analysis(run)
            if experiments and (has_failures or may_need_rules(run)):
                experiments()
        store_support(run)
        write_pages(run)
    except OSError as error:
        raise LabError(
            f"{run.path}: cannot write the reports ({error.strerror}). Fix that, then use --resume: no result is lost."
        ) from None


def write_analysis(run: Run) -> bool:
    """Returns whether there were new failures to analyze."""
    if not any(result.outcome.faulty and result.red for result in run.results()):
        return False
    from harness.analysis.findings import analyze_run  # It is slow to import, and a run that passes does not need it.

    store_analysis(run, analyze_run(run, declines=False))
    return True
