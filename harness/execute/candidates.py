"""Makes candidates out of a case. This runs the host's reference, so it belongs in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from harness.cases.case import Case, Invocation
from harness.errors import InputError
from harness.graph.cuts import Cutter, unpacking_nodes
from harness.graph.model import Model
from harness.graph.rewrites import fuse_transposes
from harness.judge.error_propagation import Values
from harness.judge.model_bounds import cutter_for, trace
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria, Prepared

LABEL = "reduced"


class Source:
    """A case, and the reference's tensors to feed its cuts with."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._unpacking = set(unpacking_nodes(case.graph))

    @cached_property
    def _values(self) -> Values:
        return trace(self.case)

    @cached_property
    def _cutter(self) -> Cutter:
        return cutter_for(self.case, self._values)

    def cut(self, positions: Iterable[int]) -> Case:
        """Packed weights become plain constants, unless the node that unpacks them is asked for."""
        nodes = [self.case.graph.nodes[position] for position in sorted(positions)]
        cutter, values = self._cutter, self._values
        if unfolded := {tensor for node in self._unpacking.intersection(nodes) for tensor in node.outputs}:
            cutter = cutter_for(self.case, {t: arrays for t, arrays in values.items() if t not in unfolded})
        cut = cutter.cut(nodes)
        if not all(tensor in values for tensor in cut.inputs):
            raise InputError("the subgraph reads a tensor that cannot be fed")
        invocations = [Invocation([values[t][i] for t in cut.inputs]) for i in range(len(self.case.invocations))]
        return Case.of(LABEL, cut.model, invocations)

    def copy(self) -> Case:
        """Every node, with no signature or metadata, in a model of its own that the caller may change."""
        whole = self.cut(range(len(self.case.graph.nodes)))
        return Case(LABEL, whole.flatbuffer, whole.invocations)


Maker = Callable[[Source], Case]
"""It is pickled. It raises where there is no such candidate."""


def subgraph(positions: frozenset[int], source: Source) -> Case:
    return source.case if len(positions) == len(source.case.graph.nodes) else source.cut(positions)


def subgraph_without_outputs(positions: frozenset[int], hidden: frozenset[int], source: Source) -> Case:
    """As `subgraph`, but the result of a `hidden` node is no output if one of the nodes reads it."""
    if hidden.isdisjoint(positions):
        return subgraph(positions, source)
    case = source.cut(positions)
    graph, read = case.graph, case.graph.consumers()
    nodes = (node for position, node in zip(sorted(positions), graph.nodes, strict=True) if position in hidden)
    dropped = {tensor for node in nodes for tensor in node.outputs if tensor in read}
    graph.outputs = [tensor for tensor in graph.outputs if tensor not in dropped]
    return rewritten(case.model, case.invocations)


def with_fused_transposes(source: Source) -> Case:
    case = source.copy()
    fuse_transposes(case.model)
    if len(case.graph.nodes) == len(source.case.graph.nodes):
        raise InputError("there is nothing to fuse")
    return rewritten(case.model, case.invocations)


def rewritten(model: Model, invocations: list[Invocation]) -> Case:
    model.main.order = []
    return Case.of(LABEL, model, invocations)


def prepare_some(criteria: Criteria, case: Case, room: int, makers: Sequence[Maker]) -> list[Prepared | None]:
    """The first candidates, until they fill `room` bytes. None is one that the host cannot make or judge."""
    source = Source(case)
    made: list[Prepared | None] = []
    for maker in makers:
        try:
            # A candidate is judged as a whole: its nodes alone are other candidates.
            prepared = prepare(criteria, maker(source), as_whole=True)
        except InputError:
            made.append(None)
            continue
        made.append(prepared)
        if (room := room - prepared.size) <= 0:
            break
    return made
