"""`lab CONFIG`: one night, from the config to the pages."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness.errors import InputError
from harness.execute.folder import Run
from harness.execute.plan import RunPlan, new_plan, resumed_plan
from harness.execute.preparing import preparing_workers
from harness.execute.progress import Progress
from harness.execute.recorder import Recorder
from harness.execute.session import conclude
from harness.judge.record import DeviceState, Night
from harness.lab import nights
from harness.lab.candidates import DeviceCandidate, local_candidates
from harness.lab.config import Config
from harness.lab.diagnosis import diagnose
from harness.lab.inventory import DeviceGroup, expected_devices, form_groups, latest_names, opened
from harness.lab.lists import inherited_problems, load_expectations
from harness.lab.nights import night_of
from harness.lab.result_writer import Notify
from harness.lab.scheduler import INTERRUPTED, Scheduler
from harness.options import AUTO
from harness.reduce.reducer import Reduction
from harness.report.pages import write_trend
from harness.report.publish import publish

RESUME_WITHIN = timedelta(hours=12)
_MAY_CHANGE = {"reconnect": 0, "probe_seconds": 0, "jobs": None}
"""The options that a resumed night takes from its config, since they change no verdict."""


class Start(Enum):
    """Whether `lab` starts a new night or resumes the newest."""

    AUTO = "auto"
    """Goes on with the newest night if it was interrupted, lately and under the same config."""
    RESUME = "resume"
    NEW = "new"


@dataclass(slots=True)
class NightResult:
    """What `lab` returns: the night's run, and what was done after its tests."""

    run: Run
    resumed: bool
    reductions: list[Reduction] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    """The nights that retention removed."""


def run_lab(
    config: Config | Path | str,
    *,
    start: Start = Start.AUTO,
    progress: Progress | None = None,
    notify: Notify = lambda line: None,
    command: Sequence[str] = (),
) -> NightResult:
    """Bad input raises a HarnessError before a night is written. After that, see the run's `exit_code`."""
    config = config if isinstance(config, Config) else Config.load(config)
    settings, out = config.settings, config.out
    deadline = time.monotonic() + 60 * (settings.budget_minutes or math.inf)
    with nights.holding(out), preparing_workers(config.backend) as workers:
        earlier = nights.own_nights(out, config.path.name)
        resumed = _night_to_resume(config, earlier, start, notify)
        plan = resumed or _new_night(config, command)
        info, night = plan.info, plan.info.night
        assert night
        with _candidates(config, notify) as candidates, opened(candidates, config) as members:
            night.devices = expected_devices(candidates, earlier, earlier[-1] if resumed else None)
            groups = form_groups(members, latest_names(night.devices, earlier), info.targets)
            present = [target for group in groups for target in group.targets]
            info.targets = tuple(dict.fromkeys((*info.targets, *present)))
            info.finished, info.stopped, night.ended = None, (), False
            lists = {target.name: load_expectations(Path(info.policy.lists), target) for target in info.targets}
            with Recorder(out / night.name, None if resumed else info, lab=True) as recorder:
                recorder.begin(info, plan.digests)
                scheduler = Scheduler(config, recorder, progress or Progress(), notify)
                halted = scheduler.work(groups, plan.recipes, lists, workers, deadline)
                _conclude(recorder, config, halted)
                result = NightResult(recorder.run, resumed is not None)
                night.ended = halted != INTERRUPTED
                deadline = min(deadline, time.monotonic() + 60 * settings.reduce_minutes)
                publish(recorder.run, partial(_diagnose, result, groups, deadline, notify) if night.ended else None)
                recorder.save()
        if night.ended and settings.keep_nights:
            result.deleted = _retain(config, settings.keep_nights, result.run, notify)
        write_trend(out)
    return result


def _night_to_resume(config: Config, earlier: list[Run], start: Start, notify: Notify) -> RunPlan | None:
    newest = earlier[-1] if earlier else None
    if start is Start.RESUME:
        if not newest or (newest.complete and night_of(newest).ended):
            fact = f"the newest night, {newest.path.name}, is complete" if newest else "it holds no night yet"
            raise InputError(f"{config.out}: {fact}. Leave out --resume, which finishes only the newest.")
        return _resumed(config, newest)
    if start is Start.AUTO and newest and _was_interrupted_lately(newest):
        try:
            plan = _resumed(config, newest)
            notify(f"Resuming {newest.path}.")
            return plan
        except InputError as error:
            notify(f"Not resuming {error}")
    return None


def _new_night(config: Config, command: Sequence[str]) -> RunPlan:
    name = nights.next_name(config.out)
    plan = new_plan(config.selection(nights.nightly_seed(name)), config.policy, config.folder, config.runtime, command)
    plan.info.night = Night(name=name, config=config.path.name)
    return plan


def _was_interrupted_lately(run: Run) -> bool:
    return not night_of(run).ended and datetime.now(UTC) - datetime.fromisoformat(run.info.started) < RESUME_WITHIN


def _resumed(config: Config, run: Run) -> RunPlan:
    info = run.info
    same = (
        info.selection == config.selection(info.selection.seed)
        and replace(info.policy, **_MAY_CHANGE) == replace(config.policy, **_MAY_CHANGE)
        and all(replace(target.requested, accelerator=AUTO) == config.backend for target in info.targets)
        and info.runtime == (str(config.runtime) if config.runtime else None)
    )
    if not same:
        raise InputError(f"{run.path}: it began with other inputs or options. Only a new night can use these.")
    plan = resumed_plan(run, config.folder)
    info.policy = config.policy
    return plan


@contextmanager
def _candidates(config: Config, notify: Notify) -> Iterator[list[DeviceCandidate]]:
    if config.settings.cluster is None:
        yield local_candidates(config)
        return
    from harness.lab.cluster.coordinator import remote_candidates

    with remote_candidates(config, notify) as remote:
        yield local_candidates(config) + remote


def _conclude(recorder: Recorder, config: Config, halted: str) -> None:
    info, devices = recorder.run.info, night_of(recorder.run).devices
    done = recorder.run.counts()
    reasons = [halted] if halted else []
    for target in info.targets:
        if left := info.cases - done[target.name]:
            lost = [d for d in devices if d.name == target.device.name and d.state is DeviceState.SET_ASIDE]
            why = "".join(f" {device.id} was set aside: {device.reason}" for device in lost)
            reasons.append(f"{target.name}: {left:,} of {info.cases:,} cases were not run.{why}")
    missing = [f"{device.id} is missing: {device.reason}" for device in devices if device.state is DeviceState.MISSING]
    tested = {target.backend.accelerator for target in info.targets}
    absent = [
        f"{name}: `accelerators` names it, but no device offers it. Correct the name, or find out why."
        for name in config.settings.accelerators
        if tested and name not in tested
    ]
    problems = [*inherited_problems(Path(info.policy.lists), info.targets), *absent]
    conclude(recorder, reasons, missing=missing, problems=problems)


def _diagnose(result: NightResult, groups: Sequence[DeviceGroup], deadline: float, notify: Notify) -> None:
    """A night that is interrupted here has all its results, and resumes with the reductions."""
    try:
        result.reductions = diagnose(result.run, groups, deadline, notify)
    except KeyboardInterrupt:
        night_of(result.run).ended = False


def _retain(config: Config, keep: int, current: Run, notify: Notify) -> list[str]:
    deleted = []
    for run in nights.expired(nights.own_nights(config.out, config.path.name), keep, current):
        try:
            nights.delete(run)
            deleted.append(run.path.name)
        except OSError as error:
            notify(f"{run.path}: cannot delete this old night ({error.strerror}).")
    return deleted
