"""After a run, with its device still open: confirms the causes of its failures, and finds whose fault each is."""

import math
import threading
from collections.abc import Sequence

from harness.analysis.findings import analyze_run
from harness.analysis.stored import store_analysis, stored_findings
from harness.execute.executor import Executor
from harness.execute.folder import Run
from harness.reduce.blame import blame_findings
from harness.workers.pool import Workers

_STORING = threading.Lock()


def confirm_causes(
    run: Run, executor: Executor, workers: Workers, targets: Sequence[str], deadline: float = math.inf
) -> None:
    """Updates the run's stored analysis for these targets. `deadline` is by `time.monotonic`."""
    own = [finding for finding in stored_findings(run) if finding.target in targets]
    try:
        blame_findings(run, executor, workers, own, deadline)
    finally:
        with _STORING:
            others = [finding for finding in stored_findings(run) if finding.target not in targets]
            store_analysis(run, analyze_run(run, earlier=[*others, *own]))
