"""The cuts by which device/runner/causes.c tells whether a model fails for known causes, and for no other.

`run` makes the rest of a model once it has seen which occurrences fail. A module needs it beforehand, for each set of
occurrences that may fail. Where the device shows another set, the model is not excused.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, combinations

from harness.execute.candidates import prepare_some, subgraph
from harness.execute.cause_pieces import Rest, clears_region, is_explained, is_new_failure, occurrences, rest_of
from harness.graph.connectivity import Nodes, by_size
from harness.judge.outcome import Outcome
from harness.judge.prepared import Criteria, Prepared, Trial
from harness.lists.entry import Entry
from harness.workers.pool import Failure, Workers

MAX_INDEPENDENT = 4
"""Up to this many occurrences may fail in any combination. More are taken to fail cause by cause, or all together."""
MAX_CUT_BYTES = 128 << 20
"""For one model, beyond its nodes alone."""


@dataclass(frozen=True, slots=True)
class Excuse:
    """How a model may be excused on one accelerator."""

    occurrences: Mapping[Nodes, Sequence[Entry]] = field(default_factory=dict)
    rests: Mapping[frozenset[Nodes], Rest] = field(default_factory=dict)
    """By the occurrences that fail."""

    def cuts(self) -> Iterator[Nodes]:
        return chain(self.occurrences, *(rest.pieces for rest in self.rests.values()))


def plan_excuses(
    prepared: Prepared | None, causes: Sequence[Sequence[Entry]], criteria: Criteria, workers: Workers
) -> tuple[list[Excuse], dict[Nodes, Trial]]:
    """An excuse for each list of causes, and the cuts that they need beyond `prepared.cuts`."""
    if not (prepared and any(causes)):
        return [Excuse()] * len(causes), {}
    excuses = [_ideal_excuse(prepared, each) for each in causes]
    wanted = dict.fromkeys(nodes for excuse in excuses for nodes in excuse.cuts())
    present = set(own_cuts(prepared))
    new = [nodes for nodes in wanted if nodes not in present]
    if not new:
        return excuses, {}
    make = partial(prepare_some, criteria, prepared.whole.case, MAX_CUT_BYTES)
    made = workers.call(make, [partial(subgraph, nodes) for nodes in new])
    tried = {} if isinstance(made, Failure) else dict(zip(new, made, strict=False))
    cuts = {nodes: cut.whole for nodes, cut in tried.items() if cut}
    untried, unrunnable = set(new) - tried.keys(), tried.keys() - cuts.keys()
    return [_without(excuse, untried, unrunnable) for excuse in excuses], cuts


def own_cuts(prepared: Prepared) -> list[Nodes]:
    """The nodes of each cut that the model has in any case, in the module's order."""
    return [frozenset(prepared.cuts.parts[number]) for number in prepared.cuts.in_order()]


def is_harmless(cut: Outcome, model: Outcome, is_region: bool, is_window: bool) -> bool:
    """Whether a model with one outcome is still excused when a cut of its rest has the other."""
    if is_window and model is not Outcome.MISMATCH:
        return True
    return not is_new_failure(cut, model is Outcome.MISMATCH) and (clears_region(cut) or not is_region)


def _ideal_excuse(prepared: Prepared, causes: Sequence[Entry]) -> Excuse:
    case = prepared.whole.case
    found = occurrences(causes, case)
    rests, own = {}, own_cuts(prepared)
    for failing in _failing_sets(found):
        rest = rest_of(case, sorted(failing, key=sorted), [cause for nodes in failing for cause in found[nodes]])
        if rest is None:
            continue
        # A run knows from the model's own result which windows are wrong. A module runs them again.
        windows = frozenset(n for n in own if len(n) > 1 and not is_explained(n, failing))
        rests[failing] = Rest(by_size({*rest.pieces, *windows}), rest.regions, windows.difference(rest.pieces))
    return Excuse(found, rests)


def _failing_sets(found: Mapping[Nodes, Sequence[Entry]]) -> Iterator[frozenset[Nodes]]:
    """The largest first, as the last may find no room."""
    by_cause: dict[str, list[Nodes]] = {}
    for nodes, causes in found.items():
        by_cause.setdefault(causes[0].label, []).append(nodes)
    groupings = [[nodes] for nodes in found], list(by_cause.values()), [list(found)]
    groups = next(groups for groups in groupings if len(groups) <= MAX_INDEPENDENT)
    for count in range(len(groups), 0, -1):
        yield from (frozenset(chain(*chosen)) for chosen in combinations(groups, count))


def _without(excuse: Excuse, untried: Set[Nodes], unrunnable: Set[Nodes]) -> Excuse:
    """As in a run, only a region must be a cut that the host can judge."""
    rests = {
        failing: rest
        for failing, rest in excuse.rests.items()
        if untried.isdisjoint((*failing, *rest.pieces)) and unrunnable.isdisjoint((*failing, *rest.regions))
    }
    return replace(excuse, rests=rests)
