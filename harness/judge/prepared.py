"""A case with its bounds: what a worker hands to the process that drives the devices."""

from __future__ import annotations

from dataclasses import dataclass, replace

from harness.cases.case import Case
from harness.judge.bounds import Bounds
from harness.options import Tolerance
from harness.workers.spill import SpillStore


@dataclass(frozen=True, slots=True)
class Criteria:
    """Which bounds to prepare."""

    tolerance: Tolerance = Tolerance.DEFAULT
    fp16: bool = False


@dataclass(frozen=True, slots=True)
class Trial:
    """Something for a device to run, and for each invocation the bounds on each output."""

    case: Case
    bounds: list[list[Bounds]]

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds."""
        inputs = sum(array.nbytes for invocation in self.case.invocations for array in invocation.inputs)
        return len(self.case.flatbuffer) + inputs + sum(3 * each.expected.nbytes for row in self.bounds for each in row)


@dataclass(frozen=True, slots=True)
class Prepared:
    whole: Trial
    cuts: SpillStore[Trial]
    """Each node alone, where the host can run it so. A model of one node has none."""
    graph: int
    """The index of the subgraph that is invoked."""
    ops: dict[int, list[str]]
    """The operators of that subgraph, and of those that it calls."""
    dtype: str
    weak: bool
    outline: bytes
    """The model as the analyzer needs it: a line for the run's outlines."""
    by_node_only: bool = False
    """Some output is behind a step function, so only the cuts say whether it is right."""
    folded: int = 0
    """How many nodes only unpack weights, which a cut gets as constants."""

    @property
    def label(self) -> str:
        return self.whole.case.label

    @property
    def nodes(self) -> int:
        return sum(map(len, self.ops.values()))

    @property
    def size(self) -> int:
        return self.whole.size + self.cuts.size

    def without_cuts(self) -> Prepared:
        return replace(self, cuts=SpillStore())
