"""Takes one case from its first failure to the smallest model that fails in the same way."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence, Set
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from harness.analysis.results import Blame
from harness.cases.case import Case, Recipe
from harness.cases.kind import CaseKind
from harness.devices.device import Device
from harness.execute.batches import variant
from harness.execute.candidates import Maker, Source, subgraph, with_fused_transposes
from harness.execute.known_causes import diagnose
from harness.execute.oracle import FLAKE_ATTEMPTS, CountingExecutor, Observation, Oracle
from harness.execute.samples import on_worst_samples
from harness.graph.connectivity import Nodes, Wiring
from harness.judge.judgement import judge
from harness.judge.outcome import Outcome
from harness.judge.prepare import prepare_recipe
from harness.judge.prepared import Criteria, Prepared
from harness.judge.record import Target
from harness.lists.entry import Entry
from harness.options import Backend, Policy, Tolerance
from harness.reduce import privacy
from harness.reduce.blame import assign_blame
from harness.reduce.failures import wrong_part
from harness.reduce.privacy import Private
from harness.reduce.search import smallest
from harness.reduce.shapes import smaller_shapes
from harness.workers.pool import Failure, Workers

_CONFIRMATIONS = 10
_HANG_CONFIRMATIONS = 2
_SHRINK_ROUNDS = 8
_MISSED_FLAKES = 0.002
_MOST_COPIES = 60


class Reduction(msgspec.Struct, kw_only=True):
    """What `reduce --json` prints for one case. With no `ops`, nothing was reduced and `message` says why."""

    ops: tuple[str, ...] = ()
    nodes: tuple[int, ...] = ()
    """Positions in the original graph."""
    outcome: Outcome
    blame: Blame = Blame.UNKNOWN
    round_trips: int = 0
    """The batches sent until the nodes were found, those that first showed the failure included."""
    total_round_trips: int = 0
    """With those that measured flakiness, replaced data, shrank shapes and placed the blame."""
    case: str
    target: str
    message: str
    within_cts: bool | None = None
    """For a mismatch: whether the limits of Android's CTS fuzzer would accept the reduced case."""
    original_nodes: int = 0
    checks: dict[str, Outcome] = {}
    """The outcomes that the blame rests on."""
    failed: int = 0
    attempts: int = 0
    """Of these nodes together, before their data and shapes changed."""
    private: tuple[Private, ...] = ()
    """What the reduced case still holds of the user's."""
    generated: bool = False
    """The original is one of the harness's own cases, so its data was left as it is."""
    complete: bool = True
    """False if time ran out, so that a smaller model may fail too."""
    folder: str = ""


@dataclass(frozen=True, slots=True)
class ReducedCase:
    """A reduction with all that its bug report needs. `failure` is None if the case did not fail."""

    reduction: Reduction
    target: Target
    failure: Observation | None = None
    tolerance: Tolerance = Tolerance.DEFAULT
    runtime: Path | None = None


@dataclass(frozen=True, slots=True)
class Reducer:
    """Reduces failing cases on one open device."""

    device: Device
    workers: Workers
    policy: Policy = Policy()
    deadline: float = math.inf
    """By `time.monotonic`. Then the smallest failing case so far is the answer."""
    runtime: Path | None = None
    """The user's own AAR, which the device was opened with."""

    def reduce(
        self,
        recipe: Recipe,
        backend: Backend,
        wanted: Outcome | None = None,
        causes: Sequence[Entry] = (),
        pattern: str = "",
    ) -> ReducedCase:
        """`wanted` is the failure to look for, by default the first.

        Of several faults, one that the known `causes` hide is preferred, and then one that holds `pattern`.
        """
        target, criteria = Target(self.device.info, backend), Criteria.of(self.policy.tolerance, backend)
        report = partial(Reduction, case=recipe.label, target=target.name)
        executor = CountingExecutor(self.device, self.policy.reconnect)
        oracle = Oracle(executor, backend, criteria, self.workers, self.deadline)
        variants = self.workers.call(partial(prepare_recipe, [criteria]), recipe)
        prepared, _ = on_worst_samples(oracle, variant(variants, criteria))
        if isinstance(prepared, Failure):
            return ReducedCase(
                report(outcome=Outcome.INVALID, message=f"it cannot be judged: {prepared.message}"), target
            )
        first, attempts = _reproduce(oracle, prepared, wanted)
        outcome = first.symptom.outcome
        if not _is_wanted(outcome, wanted):
            why, trips = _why_not(first, attempts, wanted), executor.batches
            return ReducedCase(report(outcome=outcome, message=why, round_trips=trips, total_round_trips=trips), target)

        generated, everything = recipe.kind is CaseKind.GENERATED, frozenset(range(len(first.case.graph.nodes)))
        start = diagnose(oracle, causes, first.case, [first.attempt.judgement]).new_failure or (everything, first)
        shrinker = _Shrinker(oracle, executor, first.case, *start)
        shrinker.find_nodes(passes=attempts - 1, pattern=pattern)
        shrinker.polish(generated)
        complete = not oracle.out_of_time
        blame, checks = shrinker.settle_blame()
        if not generated and Private.NAMES not in shrinker.replaced:  # The step that was undone renamed too.
            shrinker.replace_data({Private.NAMES})
        best = shrinker.best
        reduction = report(
            ops=tuple(node.op for node in best.case.graph.nodes),
            nodes=tuple(sorted(shrinker.nodes)),
            outcome=best.symptom.outcome,
            blame=blame,
            round_trips=shrinker.round_trips,
            total_round_trips=executor.batches,
            message=best.attempt.judgement.message,
            within_cts=best.attempt.judgement.within_cts,
            original_nodes=len(everything),
            checks=checks,
            failed=shrinker.failed,
            attempts=shrinker.attempts,
            private=() if generated else privacy.remaining(best.case, shrinker.replaced),
            generated=generated,
            complete=complete,
        )
        return ReducedCase(reduction, target, best, self.policy.tolerance, self.runtime)


def _is_wanted(outcome: Outcome, wanted: Outcome | None) -> bool:
    return outcome is wanted if wanted else outcome.faulty


def _reproduce(oracle: Oracle, prepared: Prepared, wanted: Outcome | None) -> tuple[Observation, int]:
    """The first failure, or else the last attempt, and how many attempts there were."""
    count = 0
    for copies in (1, FLAKE_ATTEMPTS - 1):
        with closing(oracle.repeat(prepared, copies)) as observations:
            for seen in observations:
                count += 1
                outcome = seen.symptom.outcome
                if _is_wanted(outcome, wanted) or outcome in (Outcome.TIMEOUT, Outcome.INVALID) or oracle.out_of_time:
                    return seen, count
    return seen, count


def _why_not(seen: Observation, attempts: int, wanted: Outcome | None) -> str:
    judgement = seen.attempt.judgement
    result = f"{judgement.outcome} ({judgement.message})" if judgement.message else judgement.outcome
    return f"it does not fail{f' with {wanted}' if wanted else ''} in {attempts} attempts. Its outcome is {result}"


class _Shrinker:
    """The steps of one reduction. `best` is the smallest case so far that was seen to fail."""

    def __init__(
        self, oracle: Oracle, executor: CountingExecutor, original: Case, nodes: Nodes, first: Observation
    ) -> None:
        self._oracle, self._executor, self._original, self._symptom = oracle, executor, original, first.symptom
        self._hangs = first.symptom.outcome is Outcome.TIMEOUT
        self.best, self.nodes = first, nodes
        self.round_trips = executor.batches
        self.failed = self.attempts = 1
        self.copies = 1
        """How often each candidate runs."""
        self.replaced: set[Private] = set()
        self._earlier: list[tuple[Observation, set[Private]]] = []
        """`best` and `replaced` as they were before each step of the polish."""

    def find_nodes(self, passes: int, pattern: str) -> None:
        """Luck can only make a candidate pass. So one try at each comes first, and a flake is searched again."""
        attempt, parts = self.best.attempt, self.best.prepared.cuts.parts
        self.copies = _copies_for(1 / (1 + passes))
        wrong = wrong_part(attempt.judgement, self._original, pattern) if self.best.case is self._original else None
        if wrong and len(wrong) == 1:
            self._take_node(*wrong)
        elif wrong:
            self._first_failing([wrong])
        ran = {frozenset(parts[number]) for number in attempt.cuts}
        right = ran - {frozenset(node.index for node in part.nodes) for part in attempt.judgement.wrong_parts}
        self._search(() if passes else right)
        self._measure()
        if (copies := _copies_for(self.failed / self.attempts)) > self.copies:
            before, self.copies = self.nodes, copies
            self._search()
            if self.nodes != before:
                self._measure()

    def polish(self, generated: bool) -> None:
        """Data is replaced before shapes shrink, since a fault is likelier to show in many random values than few."""
        if any(node.op == "TRANSPOSE" for node in self.best.case.graph.nodes):
            self._adopt([with_fused_transposes])
        if not generated:
            self.replace_data()
        before = self.best
        for _ in range(1 if self._hangs else _SHRINK_ROUNDS):
            if self._adopt(smaller_shapes(self.best.case)) is None:
                break
        if not generated and self.best is not before:
            self.replace_data()

    def settle_blame(self) -> tuple[Blame, dict[str, Outcome]]:
        """A step that changed the blame traded the fault for another, and is undone."""
        original = self._blame(self._earlier[0][0] if self._earlier else self.best)
        while self._earlier:
            if (latest := self._blame(self.best))[0] is original[0]:
                return latest
            self.best, self.replaced = self._earlier.pop()
        return original

    def _blame(self, seen: Observation) -> tuple[Blame, dict[str, Outcome]]:
        return assign_blame(self._executor, self._oracle.backend, seen.prepared, seen.attempt.judgement, self.copies)

    def _take_node(self, position: int) -> None:
        """The first attempt ran this node alone already."""
        self.nodes = frozenset([position])
        (alone,) = self._oracle.prepare(self.best.prepared.cuts[position].case, [Source.copy], 0)
        if alone:
            self.best = Observation(alone, judge(alone, self.best.attempt.cuts[position], {}))

    def _search(self, cleared: Iterable[Nodes] = ()) -> None:
        wiring, before = Wiring(self._original.graph), self.best
        computing = self.nodes & wiring.computing
        smallest(wiring, computing, self._first_failing, cleared)
        if self.best is before and computing != self.nodes:
            smallest(wiring, self.nodes, self._first_failing, cleared)

    def _first_failing(self, candidates: Sequence[Nodes]) -> int | None:
        makers = [partial(subgraph, nodes) for nodes in candidates]
        found = self._oracle.first_like(self._symptom, self._original, makers, self.copies)
        self.round_trips = self._executor.batches
        if found is None:
            return None
        position, self.best = found
        self.nodes = candidates[position]
        return position

    def _measure(self) -> None:
        """How often the best so far fails, counting the time that made it the best."""
        copies = _HANG_CONFIRMATIONS if self._hangs else _CONFIRMATIONS
        alone = replace(self.best.prepared, cuts_on_demand=True)
        again = [] if self._oracle.out_of_time else [seen.symptom for seen in self._oracle.repeat(alone, copies - 1)]
        self.failed, self.attempts = 1 + again.count(self._symptom), 1 + len(again)

    def _adopt(self, makers: Sequence[Maker]) -> int | None:
        """Takes the first that fails alike. One beyond CTS's limits must stay so, or a vendor could dismiss it."""
        may_be_within_cts = self.best.attempt.judgement.within_cts is not False
        with closing(self._oracle.observe(self.best.case, makers, self.copies)) as observations:
            alike = (each for each in observations if each[1].symptom == self._symptom)
            found = next(
                (each for each in alike if may_be_within_cts or not each[1].attempt.judgement.within_cts), None
            )
        if found is None:
            return None
        self._earlier.append((self.best, set(self.replaced)))
        position, self.best = found
        return position

    def replace_data(self, parts: Set[Private] = frozenset(Private)) -> None:
        choices = privacy.replacements(parts - self.replaced)
        if (position := self._adopt([maker for _, maker in choices])) is not None:
            self.replaced |= choices[position][0]


def _copies_for(rate: float) -> int:
    """Enough to see a failure that comes at this rate, or at half of it: the rate is a rough estimate."""
    return 1 if rate == 1 else min(_MOST_COPIES, math.ceil(math.log(_MISSED_FLAKES) / math.log(1 - rate / 2)))
