"""Runs a user's model or its parts again, only to see how they end and what is delegated. Nothing is judged."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from harness.cases.case import Case
from harness.cases.execution import Ending, Execution
from harness.devices.support import ask
from harness.execute.oracle import Oracle
from harness.graph.model import DType
from harness.workers.pool import Failure, deferred

MAX_RUNS = 60
"""For one model on one target. Each is at most one compilation."""
MAX_TIMEOUTS = 8

_part = deferred("harness.execute.model_parts", "part")
_as_model = deferred("harness.execute.model_parts", "as_model")


def took_device_down(execution: Execution) -> bool:
    """Such a crash has no phase, since the runner's report was lost with the device. It is too costly to repeat."""
    return execution.ending is Ending.CRASHED and not execution.phase


class Experiments:
    """Runs the experiments on one model, each in a process of its own, and limits their number."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self.backend, self.device = oracle.backend, oracle.executor.device.info
        self._runs = self._timeouts = 0

    @property
    def level(self) -> int:
        """The feature level by which the NNAPI delegate decides what to map."""
        levels = {accelerator.name: accelerator.feature_level for accelerator in self.device.accelerators}
        return levels.get(self.backend.accelerator) or max(levels.values(), default=0) or self.device.api

    @property
    def used_up(self) -> bool:
        return self._runs >= MAX_RUNS or self._timeouts >= MAX_TIMEOUTS

    def run(self, case: Case, **options: Any) -> Execution:
        """`options` are fields of `Backend` to change."""
        (execution,) = self._oracle.executor.execute([case], msgspec.structs.replace(self.backend, **options))
        execution = execution.cached if execution.cached and execution.ending is Ending.FINISHED else execution
        self._runs += 1
        self._timeouts += MAX_TIMEOUTS if took_device_down(execution) else execution.ending is Ending.TIMED_OUT
        return execution

    def plan(self, case: Case, **options: Any) -> Execution:
        """For when only the delegation matters: it compiles once and invokes once."""
        return self.run(replace(case, invocations=case.invocations[:1]), compilation_cache=False, **options)

    def takes_only_8_bits(self) -> bool:
        """By the small probes with which a run begins."""
        device = self._oracle.executor.device
        return not ask(device, self.backend, DType.FLOAT32) and ask(device, self.backend, DType.INT8) is not None

    def part(self, case: Case, indices: Collection[int]) -> Case | None:
        """These nodes as a model of their own, on the reference's tensors. None if the host cannot make it."""
        return _made(self._oracle.workers.call(partial(_part, sorted(indices)), case))

    def subgraph(self, case: Case, number: int) -> Case | None:
        """The body or condition of a loop or branch as a model of its own, on inputs of zero."""
        return _made(self._oracle.workers.call(partial(_as_model, number), case))


def _made(case: Case | Failure) -> Case | None:
    return None if isinstance(case, Failure) else case
