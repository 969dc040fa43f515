"""Asks an accelerator which kinds of numbers it takes."""

from dataclasses import dataclass

from msgspec.structs import replace

from harness.cases.execution import Ending, Execution
from harness.devices.device import Device
from harness.devices.probes import OPERATORS, probe, ran_delegated, stored_values
from harness.graph.model import DType
from harness.options import Backend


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


def _first_taken(device: Device, backend: Backend, dtype: DType) -> Answer | None:
    for op in OPERATORS:
        (execution,) = device.execute([probe(op, dtype)], replace(backend, compilation_cache=False))
        if ran_delegated(execution) or execution.ending not in (Ending.FINISHED, Ending.DECLINED):
            return Answer(op, dtype, execution)
    return None
