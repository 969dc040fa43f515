"""After the tests: what the new failures have in common, whose fault they are, and their smallest models."""

import shutil
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from harness.analysis.findings import analyze_run
from harness.analysis.results import Finding
from harness.analysis.stored import store_analysis
from harness.execute.executor import Executor
from harness.execute.folder import Run
from harness.files import safe_name
from harness.judge.record import DeviceState
from harness.lab.crew import Crew
from harness.lab.ledger import Notify
from harness.lab.roster import Member, Team, describe
from harness.reduce.blame import blame_findings
from harness.reduce.reducer import Reduction
from harness.report.reductions import reduce_run
from harness.workers.pool import Workers

REDUCED = "reduced"
_OVERTIME_SECONDS = 60.0
"""For the reductions that are under way at the deadline to write what they have."""


def diagnose(run: Run, teams: Sequence[Team], deadline: float, notify: Notify) -> list[Reduction]:
    """The analysis needs no device and is always made. The rest ends at the deadline, by `time.monotonic`."""
    failures = Counter(result.device for result in run.results() if result.red and result.outcome.faulty)
    if not failures:
        return []
    analysis = analyze_run(run)
    store_analysis(run, analysis)
    if time.monotonic() >= deadline:
        return []
    found: dict[Team, list[Reduction]] = {}

    def examine(team: Team) -> None:
        fit = [member for member in team.members if member.record.state is DeviceState.PRESENT]
        # The device with the most failures also shows those that its twins did not confirm.
        if member := max(fit, key=lambda member: failures[member.record.id], default=None):
            try:
                found[team] = _examine(run, team, member, analysis.findings, workers, deadline)
            except Exception as error:
                notify(f"{member.record.id}: its failures were not all reduced: {describe(error)}")

    with Workers(1) as workers:
        failing = [team for team in teams if any(failures[member.record.id] for member in team.members)]
        Crew(partial(examine, team) for team in failing).wait(deadline - time.monotonic() + _OVERTIME_SECONDS)
    store_analysis(run, analysis)
    return [reduction for team in teams for reduction in found.get(team, ())]


def _examine(
    run: Run, team: Team, member: Member, findings: Sequence[Finding], workers: Workers, deadline: float
) -> list[Reduction]:
    targets, out = [target.name for target in team.targets], run.path / REDUCED / safe_name(member.record.name)
    shutil.rmtree(out, ignore_errors=True)  # What an interrupted night left.
    with member.in_use:
        own = [finding for finding in findings if finding.target in targets]
        blame_findings(run, Executor(member.device, run.info.policy.reconnect), workers, own, deadline)
        seconds = deadline - time.monotonic()
        done = reduce_run(run, out=out, device=member.device, targets=targets, new_only=True, seconds=seconds)
    return done.reductions
