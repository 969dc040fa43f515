"""Opens a device and reduces one selected case, or the failures of a run."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.analysis.stored import stored_findings
from harness.arguments import checked
from harness.devices.device import Device, open_device
from harness.errors import InputError
from harness.execute.folder import Run
from harness.execute.preparing import preparing_workers
from harness.execute.selection import select
from harness.execute.targets import choose_targets
from harness.graph.attributes import attributes
from harness.judge.outcome import Result
from harness.judge.record import Target
from harness.lists.expectations import Expectations
from harness.options import Backend, Policy, Selection, Tolerance
from harness.reduce.failures import Alike, distinct_failures, stored_recipe
from harness.reduce.reducer import ReducedCase, Reducer, Reduction

MAX_REDUCTIONS = 50

Write = Callable[[ReducedCase, int], None]
"""Writes the report for a reduced case, given its number, and sets its `folder`."""


class Reductions(msgspec.Struct):
    """The reductions of a run's failures, as `reduce RUN --json` prints them."""

    reductions: list[Reduction] = []
    skipped: list[Reduction] = []
    """Each `message` says why."""


def reduce_selection(
    selection: Selection,
    device: str | None,
    accelerators: Sequence[str],
    backend: Backend,
    tolerance: Tolerance,
    runtime: Path | None,
) -> ReducedCase:
    """Reduces the one selected case on the first accelerator on which it fails."""
    with preparing_workers(backend) as workers:
        recipes = select(selection)
        if len(recipes) > 1:
            raise InputError(
                f"{' '.join(selection.inputs)}: it gives {len(recipes)} cases, such as {recipes[0].label}. "
                "Pick one with --only, or run them all and reduce the run's folder."
            )
        with open_device(device, runtime) as opened:
            reducer, passes = Reducer(opened, workers, Policy(tolerance=tolerance), runtime=runtime), []
            for target in choose_targets(opened, backend, accelerators):
                reduced = reducer.reduce(recipes[0], target.backend)
                if reduced.failure:
                    return reduced
                passes.append(reduced)
    return passes[0]


def reduce_failures(
    run: Run,
    write: Write,
    *,
    device: str | Device | None,
    only: Sequence[str],
    targets: Sequence[str],
    new_only: bool,
    deadline: float,
    accelerators: Sequence[str],
    changes: Mapping[str, Any],
    tolerance: Tolerance,
    runtime: Path | None,
    announce: Callable[[str], None],
) -> Reductions:
    """Reduces one failure for each cause. `report.reductions.reduce_run` describes the options."""
    info, groups = run.info, distinct_failures(run, stored_findings(run), only, new_only)
    groups = [group for group in groups if not targets or group.examples[0].target in targets]
    if not groups:
        return Reductions()
    policy = replace(info.policy, tolerance=tolerance)
    runtime = runtime or (Path(info.runtime) if info.runtime else None)
    with preparing_workers(info.targets[0].backend) as workers, ExitStack() as stack:
        if not isinstance(device, Device):
            device = stack.enter_context(
                open_device(device or _spec_from_here(run, groups[0].examples[0].target), runtime)
            )
        chosen = [target for target in info.targets if not targets or target.name in targets]
        backends = _backends(chosen, device, accelerators, changes)
        reducer = _RunReducer(write, Reducer(device, workers, policy, deadline, runtime), run, announce)
        for group in groups:
            if backend := backends.get(group.examples[0].target):
                reducer.add(group, backend)
            else:
                reducer.skip(group.examples[0], "that is another target. Name it with --device and --accelerator")
    return reducer.done


def _spec_from_here(run: Run, target: str) -> str:
    """A profile or a root was named from the run's working directory."""
    spec = next(each.device.spec for each in run.info.targets if each.name == target)
    kind, _, path = spec.partition(":")
    there = Path(run.info.directory, path)
    moved = kind in ("virtual", "qemu") and path and Path(run.info.directory) != Path.cwd() and there.exists()
    return f"{kind}:{there}" if moved else spec


def _is_on(target: Target, device: Device) -> bool:
    """A lab adds a suffix to tell devices of one name apart."""
    return target.device.name.partition("+")[0] == device.info.name


def _backends(
    targets: Sequence[Target], device: Device, accelerators: Sequence[str], changes: Mapping[str, Any]
) -> dict[str, Backend]:
    """By the run's target: its own device's if it has any, narrowed to `accelerators` or else moved to the first."""
    targets = [target for target in targets if _is_on(target, device)] or targets
    named = [target for target in targets if target.backend.accelerator in accelerators]
    backends = {}
    for target in named or targets:
        backend = checked(replace(target.backend, **changes), Backend, "changes")
        backends[target.name] = choose_targets(device, backend, () if named else accelerators)[0].backend
    return backends


class _RunReducer:
    """Reduces a run's failures, one group of alike ones at a time, and writes each cause once."""

    def __init__(self, write: Write, reducer: Reducer, run: Run, announce: Callable[[str], None]) -> None:
        self._write_report, self._reducer, self._run, self._announce = write, reducer, run, announce
        self._written: dict[object, str] = {}
        self.done = Reductions()

    def add(self, group: Alike, backend: Backend) -> None:
        first = group.examples[0]
        if self._out_of_time:
            self.skip(first, "time ran out")
        elif len(self._written) >= MAX_REDUCTIONS:
            self.skip(first, f"the limit is {MAX_REDUCTIONS} reductions. Pick it with --only")
        elif first.after:
            self.skip(first, f"it fails only after {first.after}, so no model shows it alone")
        elif reduced := self._reduce_any(group, backend):
            self._write(reduced, first)

    @property
    def _out_of_time(self) -> bool:
        return time.monotonic() >= self._reducer.deadline

    def _reduce_any(self, group: Alike, backend: Backend) -> ReducedCase | None:
        """The first example that fails again."""
        info = self._run.info
        target = next(target for target in info.targets if target.name == group.examples[0].target)
        causes = Expectations.load(Path(info.directory, info.policy.lists), target).causes
        for result in group.examples:
            self._announce(result.case)
            try:
                recipe = stored_recipe(self._run, result)
            except InputError as error:
                skipped = _skipped(result, f"its evidence cannot be read: {error}")
                continue
            reduced = self._reducer.reduce(recipe, backend, result.outcome, causes if result.red else (), group.pattern)
            if _is_on(target, self._reducer.device):
                reduced.reduction.target = Target(target.device, backend).name
            if reduced.failure:
                return reduced
            skipped = reduced.reduction
            if self._out_of_time:
                break
        self.done.skipped.append(skipped)
        return None

    def _write(self, reduced: ReducedCase, result: Result) -> None:
        reduction, cause = reduced.reduction, _cause(reduced)
        if cause in self._written:
            self.skip(result, f"it reduces to the same as {self._written[cause]}")
            return
        self._write_report(reduced, len(self._written) + 1)
        self._written[cause] = reduction.folder
        self.done.reductions.append(reduction)

    def skip(self, result: Result, why: str) -> None:
        self.done.skipped.append(_skipped(result, why))


def _skipped(result: Result, why: str) -> Reduction:
    return Reduction(case=result.case, target=result.target, outcome=result.outcome, message=why)


def _cause(reduced: ReducedCase) -> object:
    """Equal for two reductions that would tell a vendor the same."""
    assert reduced.failure
    described = map(attributes, reduced.failure.case.graph.nodes)
    traits = tuple(tuple(map(each.get, ("dtype", "stride", "broadcast", "hybrid"))) for each in described)
    return reduced.target.name, reduced.failure.symptom, reduced.reduction.blame, reduced.reduction.ops, traits
