"""What came back from a device for one case, before anyone has judged it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from harness.graph.model import Array


class Ending(StrEnum):
    """How a case's run on the device ended."""

    FINISHED = "finished"
    DECLINED = "declined"
    """The delegate refused the model as a whole, without claiming a node."""
    UNLOADABLE = "unloadable"
    """The device's TFLite cannot run the model even without a delegate: a custom operator, a newer version."""
    FAILED = "failed"
    """NNAPI or the delegate reported an error."""
    CRASHED = "crashed"
    """The runner or the driver's service died."""
    TIMED_OUT = "timed out"


@dataclass(frozen=True, slots=True)
class Plan:
    """One subgraph's execution plan after delegation."""

    partitions: int
    cpu_nodes: tuple[int, ...]
    """Indices among the subgraph's nodes."""


@dataclass(slots=True)
class Execution:
    """What a device returned for one case: how it ended, what was delegated, and the outputs."""

    ending: Ending
    plans: dict[int, Plan] = field(default_factory=dict)
    """By subgraph index. A subgraph that is absent gave no evidence of delegation."""
    outputs: list[list[Array]] = field(default_factory=list)
    """For each invocation that finished, the graph's outputs in order."""
    phase: str = ""
    """Where it stopped, unless it finished: load, compile or invoke."""
    message: str = ""
    """One line that says why it stopped."""
    signal: str = ""
    log: str = ""
    """All that the runtime and the driver printed, and the crash log."""
    compile_ms: float | None = None
    invoke_ms: float | None = None
    """The quickest invocation."""
    invocations_ms: list[float] = field(default_factory=list)
    cached: Execution | None = None
    """The second compilation, when the compilation cache is on."""

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds."""
        return sum(array.nbytes for row in self.outputs for array in row) + (self.cached.size if self.cached else 0)
