"""Takes the cases of one target from their first attempt to their result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from msgspec.structs import asdict

from harness.cases.kind import CaseKind, family_of
from harness.execute.batches import Item
from harness.execute.evidence import Evidence
from harness.execute.executor import Executor
from harness.execute.followup import LOOK_BACK, FollowUps, Toggled
from harness.execute.limits import HANGS_BEFORE_PROBE, MAX_SECONDS_HANGING, RetrySampler
from harness.execute.oracle import Oracle
from harness.judge.judgement import Attempt
from harness.judge.outcome import Judgement, Outcome, Result
from harness.judge.prepared import Criteria, Prepared
from harness.judge.record import Target
from harness.lists.expectations import Expectations
from harness.lists.verdict import Decision, decide_verdict
from harness.options import Policy
from harness.workers.pool import Failure, Workers


@dataclass(frozen=True, slots=True)
class Finished:
    result: Result
    evidence: Evidence | None = None
    outline: bytes = b""


@dataclass(eq=False, slots=True)
class PendingCase:
    item: Item
    prepared: Prepared
    toggled: Toggled
    judgements: list[Judgement] = field(default_factory=list)
    telling: Attempt = field(init=False)
    """The first attempt that failed, else the first that did not pass, else the first. Only its outputs are kept."""
    before: Sequence[Prepared] = ()
    by_cause: Decision | None = None

    def add(self, attempt: Attempt) -> None:
        if not self.judgements or _gravity(attempt.judgement.outcome) > _gravity(self.outcome):
            self.telling = attempt
        self.judgements.append(attempt.judgement)

    @property
    def outcome(self) -> Outcome:
        return self.telling.judgement.outcome


def _gravity(outcome: Outcome) -> tuple[bool, bool]:
    return outcome.faulty, outcome is not Outcome.PASS


class TargetRunner:
    def __init__(
        self,
        executor: Executor,
        target: Target,
        expectations: Expectations,
        policy: Policy,
        workers: Workers,
    ) -> None:
        self.target = target
        self.stopped = ""
        """Why this target takes no more cases."""
        self.failures = 0
        self._executor, self._backend, self._policy = executor, target.backend, policy
        self._expectations = expectations
        criteria = Criteria(policy.tolerance, target.backend.fp16)
        self._oracle = Oracle(executor, target.backend, criteria, workers)
        self._follow_ups = FollowUps(executor, target.backend, criteria, workers)
        self._sampler = RetrySampler()
        self._hangs = 0
        self._probe: Prepared | None = None
        """A case that has not hung: the smallest that reached the accelerator, if any did."""
        self._probe_rank = (True, math.inf)

    def test(self, batch: Sequence[Item]) -> Iterator[Finished]:
        """A result for each item, each as soon as it is final, unless the target is stopped first."""
        pending = []
        for item in batch:
            if not isinstance(item.prepared, Failure):
                pending.append(PendingCase(item, item.prepared, self._follow_ups.toggled(item.prepared)))
            elif not self.stopped:
                judgement = Judgement(outcome=Outcome.INVALID, message=item.prepared.message)
                yield Finished(self._result(item, judgement, [judgement]))
        while pending and not self.stopped:
            suspects: list[PendingCase] = []
            yield from self._first_attempts(pending, suspects)
            pending = [entrant for entrant in pending if len(entrant.judgements) < self._policy.repeat]
            if self._hangs and self._hangs % HANGS_BEFORE_PROBE == 0:
                self._check_for_life(pending)
            faults = [entrant for entrant in suspects if entrant.outcome.faulty]
            yield from self._settle_declined([entrant for entrant in suspects if entrant.outcome.declined])
            yield from map(self._settle_fault, faults)

    def _first_attempts(self, entrants: list[PendingCase], suspects: list[PendingCase]) -> Iterator[Finished]:
        """Those that need the device again go to `suspects`. It ends early when they call for a decision."""
        repeat = self._policy.repeat
        queue = [entrant for entrant in entrants for _ in range(repeat - len(entrant.judgements))]
        cases = [entrant.prepared for entrant in queue]
        with closing(self._executor.attempts(cases, self._backend)) as attempts:
            for position, attempt in attempts:
                entrant, outcome = queue[position], attempt.judgement.outcome
                entrant.add(attempt)
                if outcome is not Outcome.TIMEOUT:
                    self._answered(entrant.prepared, attempt.judgement)
                if len(entrant.judgements) < repeat:
                    continue
                settled = entrant.outcome in (Outcome.PASS, Outcome.INVALID)
                if settled or not self._decide(entrant.item, entrant.judgements).red:
                    yield self._finish(entrant)
                else:
                    entrant.before = cases[max(0, position - LOOK_BACK) : position]
                    suspects.append(entrant)
                    self._hangs += outcome is Outcome.TIMEOUT
                    if outcome is Outcome.TIMEOUT and self._hangs % HANGS_BEFORE_PROBE == 0:
                        return
                if self._policy.max_failures and self.failures + len(suspects) >= self._policy.max_failures:
                    return

    def _answered(self, prepared: Prepared, judgement: Judgement) -> None:
        self._hangs = 0
        if (rank := (not judgement.delegated, prepared.whole.size)) < self._probe_rank:
            self._probe, self._probe_rank = prepared.without_cuts(), rank

    def _check_for_life(self, pending: list[PendingCase]) -> None:
        """Many hangs in a row are one operation's fault, or the target is gone for good."""
        family = family_of(pending[0].item.label) if pending else ""
        probe = self._probe or next((e.prepared for e in pending if family_of(e.item.label) != family), None)
        too_long = self._hangs * self._backend.timeout >= MAX_SECONDS_HANGING
        if too_long or not probe or self._executor.attempt(probe, self._backend).judgement.outcome is Outcome.TIMEOUT:
            self.stopped = f"it keeps hanging ({self._hangs} cases in a row). Reboot the device, or list those cases"

    def _settle_declined(self, entrants: list[PendingCase]) -> Iterator[Finished]:
        """A driver that is restarting declines everything. There can be thousands, so they are retried together."""
        for position, attempt in self._executor.attempts([entrant.prepared for entrant in entrants], self._backend):
            entrants[position].add(attempt)
            yield self._finish(entrants[position])

    def _settle_fault(self, entrant: PendingCase) -> Finished:
        """An unexpected failure is run again alone before it is believed."""
        label, first = entrant.item.label, entrant.telling.judgement
        if self.stopped and first.outcome is Outcome.TIMEOUT:
            return self._finish(entrant)
        retry = self._executor.attempt(entrant.prepared, self._backend) if self._sampler.wants(label, first) else None
        if retry:
            entrant.add(retry)
            self._sampler.note(label, first, retry.judgement)
        if self._excuse(entrant) or not retry:
            return self._finish(entrant)
        if not retry.judgement.outcome.faulty:
            return self._finish(
                entrant, self._follow_ups.earlier_cause(entrant.prepared, first.outcome, entrant.before)
            )
        is_model = entrant.item.kind is CaseKind.MODEL or family_of(label) == "random"
        right_on = self._follow_ups.right_on(entrant.prepared, entrant.toggled) if is_model else ()
        return self._finish(entrant, right_on=right_on)

    def _excuse(self, entrant: PendingCase) -> bool:
        if causes := self._expectations.causes_for(entrant.item.label):
            from harness.execute.known_causes import diagnose  # It loads rustworkx, which most runs do not need.

            entrant.by_cause = diagnose(self._oracle, causes, entrant.prepared.whole.case, entrant.judgements).decision
        return entrant.by_cause is not None and not entrant.by_cause.red

    def _finish(self, entrant: PendingCase, after: str = "", right_on: tuple[str, ...] = ()) -> Finished:
        attempt = entrant.telling
        result = self._result(entrant.item, attempt.judgement, entrant.judgements, entrant.by_cause)
        result.after, result.right_on = after, right_on
        if after:
            result.reason = f"it fails only after {after}"
        if result.outcome is Outcome.MISMATCH and result.red:
            result.fits_fp16 = self._follow_ups.fits_fp16(entrant.toggled, attempt)
        evidence = Evidence.of(entrant.prepared, attempt) if result.outcome.faulty else None
        return Finished(result, evidence, entrant.prepared.outline)

    def _decide(self, item: Item, judgements: list[Judgement]) -> Decision:
        return decide_verdict(judgements, self._expectations.lookup(item.label), strict=self._policy.strict)

    def _result(
        self, item: Item, judgement: Judgement, judgements: list[Judgement], by_cause: Decision | None = None
    ) -> Result:
        decision = by_cause or self._decide(item, judgements)
        self.failures += decision.red
        if self._policy.max_failures and self.failures >= self._policy.max_failures:
            self.stopped = self.stopped or f"it reached --max-failures {self._policy.max_failures}"
        return Result(
            **asdict(judgement),
            case=item.label,
            target=self.target.name,
            verdict=decision.verdict,
            attempts=tuple(each.outcome for each in judgements),
            red=decision.red,
            reason=decision.reason,
            origin=item.origin,
            kind=item.kind,
            cause=decision.cause,
        )
