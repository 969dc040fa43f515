"""Takes the cases of one target from their first attempt to their result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from msgspec.structs import asdict

from harness.cases.case import Recipe
from harness.cases.kind import CaseKind, family_of
from harness.execute.batches import PreparedRecipe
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
from harness.lists.parts import with_every_mismatch
from harness.lists.verdict import Decision, decide_verdict
from harness.options import Policy
from harness.workers.pool import Failure, Workers


@dataclass(eq=False, slots=True)
class PendingCase:
    """A case whose result is not final yet, with its attempts so far."""

    recipe: Recipe
    prepared: Prepared
    toggled: Toggled
    judgements: list[Judgement] = field(default_factory=list)
    decisive: Attempt = field(init=False)
    """The first attempt that failed, else the first that did not pass, else the first. Only its outputs are kept."""
    before: Sequence[Prepared] = ()
    by_cause: Decision | None = None

    def add(self, attempt: Attempt) -> None:
        if not self.judgements or _severity(attempt.judgement.outcome) > _severity(self.outcome):
            self.decisive = attempt
        self.judgements.append(attempt.judgement)

    @property
    def outcome(self) -> Outcome:
        return self.decisive.judgement.outcome


def _severity(outcome: Outcome) -> tuple[bool, bool]:
    return outcome.faulty, outcome is not Outcome.PASS


class TargetRunner:
    """Runs cases on one target, retries unexpected failures, and gives each case its result."""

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

    def test(self, batch: Sequence[PreparedRecipe]) -> Iterator[tuple[Result, Evidence | None]]:
        """A result for each case, with its evidence, as soon as it is final, unless the target is stopped first."""
        pending = []
        for recipe, given in batch:
            prepared = given if self.stopped else self._follow_ups.on_worst_samples(given)
            if not isinstance(prepared, Failure):
                pending.append(PendingCase(recipe, prepared, self._follow_ups.toggled(prepared)))
            elif not self.stopped:
                judgement = Judgement(outcome=Outcome.INVALID, message=prepared.message)
                yield self._result(recipe, judgement, [judgement]), None
        while pending and not self.stopped:
            suspects: list[PendingCase] = []
            models: list[PendingCase] = []
            yield from self._first_attempts(pending, suspects, models)
            yield from map(self._finish, models)
            pending = [case for case in pending if len(case.judgements) < self._policy.repeat]
            if self._hangs and self._hangs % HANGS_BEFORE_PROBE == 0:
                self._stop_if_unresponsive(pending)
            faults = [case for case in suspects if case.outcome.faulty]
            yield from self._settle_declined([case for case in suspects if case.outcome.declined])
            yield from map(self._settle_fault, faults)

    def _first_attempts(
        self, pending: list[PendingCase], suspects: list[PendingCase], models: list[PendingCase]
    ) -> Iterator[tuple[Result, Evidence | None]]:
        """Unexpected results go to `suspects`, and other models to `models`: both need the device again.

        It ends early when the suspects call for a decision.
        """
        repeat = self._policy.repeat
        queue = [case for case in pending for _ in range(repeat - len(case.judgements))]
        prepared = [case.prepared for case in queue]
        with closing(self._executor.attempts(prepared, self._backend)) as attempts:
            for position, attempt in attempts:
                case, outcome = queue[position], attempt.judgement.outcome
                case.add(attempt)
                if outcome is not Outcome.TIMEOUT:
                    self._answered(case.prepared, attempt.judgement)
                if len(case.judgements) < repeat:
                    continue
                settled = case.outcome in (Outcome.PASS, Outcome.INVALID)
                if settled or not self._decide(case.recipe, case.judgements).red:
                    if case.recipe.kind is CaseKind.MODEL:
                        models.append(case)
                    else:
                        yield self._finish(case)
                else:
                    case.before = prepared[max(0, position - LOOK_BACK) : position]
                    suspects.append(case)
                    if outcome is Outcome.TIMEOUT:
                        self._hangs += 1
                        if self._hangs % HANGS_BEFORE_PROBE == 0:
                            return
                if self._policy.max_failures and self.failures + len(suspects) >= self._policy.max_failures:
                    return

    def _answered(self, prepared: Prepared, judgement: Judgement) -> None:
        self._hangs = 0
        rank = (not judgement.delegated, prepared.whole.size)
        if rank < self._probe_rank:
            self._probe, self._probe_rank = prepared.without_cuts(), rank

    def _stop_if_unresponsive(self, pending: list[PendingCase]) -> None:
        """After many hangs in a row, runs a case that should work. If that hangs too, the target is stopped."""
        family = family_of(pending[0].recipe.label) if pending else ""
        others = (case.prepared for case in pending if family_of(case.recipe.label) != family)
        probe = self._probe or next(others, None)
        too_long = self._hangs * self._backend.timeout >= MAX_SECONDS_HANGING
        if too_long or not probe or self._executor.attempt(probe, self._backend).judgement.outcome is Outcome.TIMEOUT:
            self.stopped = f"it keeps hanging ({self._hangs} cases in a row). Reboot the device, or list those cases"

    def _settle_declined(self, pending: list[PendingCase]) -> Iterator[tuple[Result, Evidence | None]]:
        """A driver that is restarting declines everything. There can be thousands, so they are retried together."""
        for position, attempt in self._executor.attempts([case.prepared for case in pending], self._backend):
            pending[position].add(attempt)
        yield from map(self._finish, pending)

    def _settle_fault(self, case: PendingCase) -> tuple[Result, Evidence | None]:
        """An unexpected failure is run again alone before it is believed."""
        label, first = case.recipe.label, case.decisive.judgement
        if self.stopped and first.outcome is Outcome.TIMEOUT:
            return self._finish(case)
        retry = self._executor.attempt(case.prepared, self._backend) if self._sampler.wants(label, first) else None
        if retry:
            case.add(retry)
            self._sampler.note(label, first, retry.judgement)
        if self._excuse(case) or not retry:
            return self._finish(case)
        if not retry.judgement.outcome.faulty:
            return self._finish(case, self._follow_ups.earlier_cause(case.prepared, first.outcome, case.before))
        is_model = case.recipe.kind is CaseKind.MODEL or family_of(label) == "random"
        right_on = self._follow_ups.right_on(case.prepared, case.toggled) if is_model else ()
        return self._finish(case, right_on=right_on)

    def _excuse(self, case: PendingCase) -> bool:
        if causes := self._expectations.causes_for(case.recipe.label, case.recipe.kind, case.recipe.origin):
            from harness.execute.known_causes import diagnose  # It loads rustworkx, which most runs do not need.

            diagnosis = diagnose(self._oracle, causes, case.prepared.whole.case, case.judgements, case.recipe.kind)
            case.by_cause = diagnosis.decision
        return case.by_cause is not None and not case.by_cause.red

    def _finish(
        self, case: PendingCase, after: str = "", right_on: tuple[str, ...] = ()
    ) -> tuple[Result, Evidence | None]:
        attempt = case.decisive
        result = self._result(case.recipe, attempt.judgement, case.judgements, case.by_cause)
        result.after, result.right_on = after, right_on
        if after:
            result.reason = f"it fails only after {after}"
        if result.outcome is Outcome.MISMATCH and result.red:
            result.fits_fp16 = self._follow_ups.fits_fp16(case.toggled, attempt)
        is_model = case.recipe.kind is CaseKind.MODEL
        details = self._follow_ups.details(case.prepared, attempt, result) if is_model else None
        return result, Evidence.of(case.prepared, attempt, details)

    def _decide(self, recipe: Recipe, judgements: list[Judgement]) -> Decision:
        entry = self._expectations.lookup(recipe.label, recipe.kind, recipe.origin)
        return decide_verdict(judgements, entry, strict=self._policy.strict, kind=recipe.kind)

    def _result(
        self, recipe: Recipe, judgement: Judgement, judgements: list[Judgement], by_cause: Decision | None = None
    ) -> Result:
        decision = by_cause or self._decide(recipe, judgements)
        if decision.red:
            self.failures += 1
        if self._policy.max_failures and self.failures >= self._policy.max_failures:
            self.stopped = self.stopped or f"it reached --max-failures {self._policy.max_failures}"
        return Result(
            **asdict(with_every_mismatch(judgement, judgements)),
            case=recipe.label,
            target=self.target.name,
            verdict=decision.verdict,
            attempts=tuple(each.outcome for each in judgements),
            red=decision.red,
            reason=decision.reason,
            origin="" if recipe.origin == recipe.label else recipe.origin,
            kind=recipe.kind,
            cause=decision.cause,
        )
