"""A case with its bounds: what a worker hands to the process that drives the devices.

These classes have no slots, which would make them several times slower to pickle.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from harness.cases.case import Case
from harness.judge.bounds import Bounds
from harness.options import Backend, Tolerance
from harness.workers.spill import SpillStore


@dataclass(frozen=True)
class Criteria:
    """The options that decide a case's bounds."""

    tolerance: Tolerance = Tolerance.DEFAULT
    fp16: bool = False
    quantized_in_fp16: bool = False
    """Quantized nodes are computed in fp16 too. TFLite's GPU delegate does that; NNAPI does not allow it."""

    @classmethod
    def of(cls, tolerance: Tolerance, backend: Backend) -> Criteria:
        return cls(tolerance, backend.fp16, backend.fp16 and backend.delegate.traits.dequantizes)


@dataclass(frozen=True)
class Trial:
    """Something for a device to run, and for each invocation the bounds on each output."""

    case: Case
    bounds: list[list[Bounds]]

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds."""
        inputs = sum(array.nbytes for invocation in self.case.invocations for array in invocation.inputs)
        return len(self.case.flatbuffer) + inputs + sum(each.nbytes for row in self.bounds for each in row)


class Cuts(SpillStore[Trial]):
    """The parts of a model that run on their own, by number. A node's number is its index, and windows come after."""

    def __init__(self, nodes: int = 0, folded: int = 0) -> None:
        super().__init__()
        self._nodes = nodes
        self.folded = folded
        """How many nodes only unpack weights, which a cut gets as constants."""
        self.has_control_flow = False
        """A loop or a branch has no cut, so the errors of the nodes inside it are not measured."""
        self.parts: dict[int, tuple[int, ...]] = {}
        """The indices of each cut's nodes."""
        self.in_whole: dict[int, list[int]] = {}
        """For a cut that need not run if the whole shows it to be right: where its outputs are among the whole's."""

    def add(self, indices: tuple[int, ...], trial: Trial, in_whole: list[int]) -> None:
        number = indices[0] if len(indices) == 1 else self._nodes + len(self.parts)
        self.parts[number] = indices
        if in_whole:
            self.in_whole[number] = in_whole
        self.put(number, trial)

    def in_order(self) -> list[int]:
        """The numbers, with the nodes first and then longer and longer windows."""
        return sorted(self, key=lambda number: len(self.parts[number]))

    def emptied(self) -> Cuts:
        """The same parts, with none to run."""
        empty = Cuts(self._nodes, self.folded)
        empty.has_control_flow, empty.parts = self.has_control_flow, self.parts
        return empty


@dataclass(frozen=True)
class Prepared:
    """A case, with all that the host can work out before a device runs it."""

    whole: Trial
    cuts: Cuts
    """A model of one node has none."""
    graph: int
    """The index of the subgraph that is invoked."""
    ops: dict[int, list[str]]
    """The operators of that subgraph, and of those that it calls."""
    dtype: str
    weak: bool
    """Whether its checks are weak even on a device whose errors are small."""
    outline: bytes
    """The model as the analyzer needs it: a line for the run's outlines."""
    criteria: Criteria = Criteria()
    cuts_on_demand: bool = False
    """Run the cuts only where the outcome of the whole depends on them."""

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
        return replace(self, cuts=self.cuts.emptied())
