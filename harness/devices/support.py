"""Asks an accelerator which kinds of numbers it takes."""

import statistics
from dataclasses import dataclass

from msgspec.structs import replace

from harness.cases.execution import Ending, Execution
from harness.devices.device import Device
from harness.devices.probes import OPERATORS, probe, ran_delegated, stored_values
from harness.graph.model import DType
from harness.judge.record import DeviceKind
from harness.options import Backend

SLOW_MS = 50.0
_PHONE_CORES = 8


@dataclass(frozen=True, slots=True)
class Answer:
    """The first probe of a type that an accelerator did not decline."""

    op: str
    dtype: DType
    execution: Execution
    relaxed: bool = False
    """It was taken only once fp16 was allowed."""

    @property
    def fault(self) -> str:
        """What went wrong, if anything did."""
        execution, right = self.execution, stored_values(self.op, self.dtype)
        if execution.ending is not Ending.FINISHED:
            return f"{self.op} of {self.dtype}: {execution.ending} in {execution.phase}: {execution.message}"
        values = [value for output in execution.outputs[0] for value in output.ravel().tolist()]
        return "" if values == right else f"{self.op} of {self.dtype}: gave {values[:8]} in place of {right}"


def ask(device: Device, backend: Backend, dtype: DType) -> Answer | None:
    """None if it declines every probe of that type. A declined probe is not compiled, so at most two are."""
    if (answer := _first_taken(device, backend, dtype)) or not dtype.is_float or backend.fp16:
        return answer
    if not (answer := _first_taken(device, replace(backend, fp16=True), dtype)):
        return None
    # A driver that was restarting declined the first probes for that reason alone.
    return _first_taken(device, backend, dtype) or Answer(answer.op, dtype, answer.execution, relaxed=True)


def default_jobs(device: Device, backend: Backend) -> int:
    """Three for every four cores. A driver that compiles quickly gains nothing from jobs."""
    return max(1, _cores(device, backend) * 3 // 4) if _compiles_slowly(device, backend) else 1


def default_total(device: Device, backend: Backend) -> int:
    """The most cases in flight on all accelerators together. Part of each one's time is spent off the CPU."""
    return 2 * _cores(device, backend)


def _cores(device: Device, backend: Backend) -> int:
    """The virtual NNAPI driver stands for a phone's, and its delays use none of the host's cores."""
    is_simulated = device.info.kind is DeviceKind.VIRTUAL and backend.delegate.traits.has_accelerators
    return _PHONE_CORES if is_simulated else min(device.capacity.cores, _PHONE_CORES)


def _compiles_slowly(device: Device, backend: Backend) -> bool:
    """Whether a compilation takes much longer than starting a process. It runs a probe if it cannot tell yet."""
    times = device.compile_times(backend)
    # The first compilation may be slow only because it is the first.
    while not times or (len(times) == 1 and times[0] >= SLOW_MS):
        answer = ask(device, backend, DType.FLOAT32) or ask(device, backend, DType.UINT8)
        if not answer or not ran_delegated(answer.execution):
            times.append(0.0)
    return statistics.median_low(times) >= SLOW_MS


def _first_taken(device: Device, backend: Backend, dtype: DType) -> Answer | None:
    for op in OPERATORS:
        (execution,) = device.execute([probe(op, dtype)], replace(backend, compilation_cache=False))
        if ran_delegated(execution) or execution.ending not in (Ending.FINISHED, Ending.DECLINED):
            return Answer(op, dtype, execution)
    return None
