"""After the tests: what the new failures have in common, whose fault they are, and their smallest models."""

import shutil
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from harness.execute.executor import Executor
from harness.execute.folder import Run
from harness.files import safe_name
from harness.judge.record import DeviceState
from harness.lab.inventory import DeviceGroup, OpenDevice, describe
from harness.lab.result_writer import Notify
from harness.lab.threads import ThreadGroup
from harness.reduce.confirm import confirm_causes
from harness.reduce.declines import probe_declines
from harness.reduce.reducer import Reduction
from harness.report.reductions import reduce_run
from harness.workers.pool import Workers

REDUCED = "reduced"
_OVERTIME_SECONDS = 60.0
"""For the reductions that are under way at the deadline to write what they have."""


def diagnose(run: Run, groups: Sequence[DeviceGroup], deadline: float, notify: Notify) -> list[Reduction]:
    """Confirms the causes and reduces the failures, on one device of each group. `deadline` is by `time.monotonic`."""
    if time.monotonic() >= deadline:
        return []
    failures = Counter(result.device for result in run.results() if result.red and result.outcome.faulty)
    found: dict[DeviceGroup, list[Reduction]] = {}

    def examine(group: DeviceGroup) -> None:
        fit = [member for member in group.members if member.record.state is DeviceState.PRESENT]
        # The device with the most failures also shows those that the others did not confirm.
        if member := max(fit, key=lambda member: failures[member.record.id], default=None):
            try:
                found[group] = _examine(run, group, member, workers, deadline)
            except Exception as error:
                notify(f"{member.record.id}: its failures were not all reduced: {describe(error)}")

    with Workers(1) as workers:
        ThreadGroup(partial(examine, group) for group in groups).wait(deadline - time.monotonic() + _OVERTIME_SECONDS)
    return [reduction for group in groups for reduction in found.get(group, ())]


def _examine(run: Run, group: DeviceGroup, member: OpenDevice, workers: Workers, deadline: float) -> list[Reduction]:
    targets, out = [target.name for target in group.targets], run.path / REDUCED / safe_name(member.record.name)
    shutil.rmtree(out, ignore_errors=True)  # What an interrupted night left.
    with member.in_use:
        policy, is_unsafe = run.info.policy, any(result.only_in_company for result in run.results())
        executor = Executor(member.device, policy.reconnect, 1 if is_unsafe else policy.jobs)
        probe_declines(run, executor, workers, targets, deadline)
        if not any(result.red and result.outcome.faulty and result.target in targets for result in run.results()):
            return []
        confirm_causes(run, executor, workers, targets=targets, deadline=deadline)
        seconds = deadline - time.monotonic()
        done = reduce_run(run, out=out, device=member.device, targets=targets, new_only=True, seconds=seconds)
    return done.reductions
