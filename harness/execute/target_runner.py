"""Takes the cases of one target from their first attempt to their result."""

from __future__ import annotations

import math
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from msgspec.structs import asdict

from harness.cases.case import Recipe
from harness.cases.kind import CaseKind, family_of
from harness.devices.company import MAX_CHUNK
from harness.execute.batches import PreparedRecipe
from harness.execute.evidence import Evidence
from harness.execute.executor import Executor
from harness.execute.followup import LOOK_BACK, MAX_OF_A_KIND, FollowUps, Toggled
from harness.execute.limits import HANGS_BEFORE_PROBE, MAX_SECONDS_HANGING, RetrySampler
from harness.execute.oracle import Oracle
from harness.judge.judgement import Attempt
from harness.judge.outcome import Judgement, Outcome, Result
from harness.judge.prepared import Criteria, Prepared
from harness.judge.record import Target
from harness.lists.expectations import Expectations
from harness.lists.parts import with_every_mismatch
from harness.lists.verdict import Decision
from harness.options import Policy
from harness.workers.pool import Failure, Workers

Finished = tuple[Result, Evidence | None]
_RETRIES_ALONE = 8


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
    only_in_company: bool = False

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
        named: Collection[str] = (),
    ) -> None:
        """`named` holds the labels that the user gave one by one."""
        self.target = target
        self.stopped = ""
        """Why this target takes no more cases."""
        self.failures = 0
        self._executor, self._backend, self._policy = executor, target.backend, policy
        self._expectations, self._named = expectations, named
        self.criteria = criteria = Criteria.of(policy.tolerance, target.backend)
        self._oracle = Oracle(executor, target.backend, criteria, workers)
        self._follow_ups = FollowUps(executor, target.backend, criteria, workers)
        self._sampler = RetrySampler()
        self._pending: list[PendingCase] = []
        self._suspects: list[PendingCase] = []
        self._models: list[PendingCase] = []
        self._hangs = self._hangs_at_probe = self._company_checks = 0
        self._probe: Prepared | None = None
        """A case that has not hung: the smallest that reached the accelerator, if any did."""
        self._probe_rank = (True, math.inf)

    def with_bounds(self, prepared: Prepared | Failure) -> Prepared | Failure:
        """A model with many samples gets its bounds only once this target has shown which samples are the worst."""
        return self._follow_ups.on_worst_samples(prepared)

    def _admit(self, batch: Sequence[PreparedRecipe]) -> Iterator[Finished]:
        """Those that the host cannot judge get their result at once."""
        self._pending = []
        for recipe, given in batch:
            if self.stopped:
                break
            if not isinstance(prepared := self.with_bounds(given), Failure):
                self._pending.append(PendingCase(recipe, prepared, self._follow_ups.toggled(prepared)))
            else:
                judgement = Judgement(outcome=Outcome.INVALID, message=prepared.message)
                yield self._result(recipe, None, judgement, [judgement]), None

    def _queue(self) -> list[PendingCase]:
        """Starts a round of first attempts. Each case is there once for each attempt that it still needs."""
        self._suspects, self._models = [], []
        repeat = self._policy.repeat
        self._pending = [case for case in self._pending if len(case.judgements) < repeat and not self.stopped]
        return [case for case in self._pending for _ in range(repeat - len(case.judgements))]

    def _take(self, queue: Sequence[PendingCase], position: int, attempt: Attempt) -> Iterator[Finished]:
        """Unexpected results and models need the device again, so they wait for the end of the round."""
        case, outcome = queue[position], attempt.judgement.outcome
        case.add(attempt)
        if outcome is not Outcome.TIMEOUT:
            self._answered(case.prepared, attempt.judgement)
        if len(case.judgements) < self._policy.repeat:
            return
        if (
            case.outcome not in (Outcome.PASS, Outcome.INVALID)
            and self._decide(case.recipe, case.prepared, case.judgements).red
        ):
            same_process = MAX_CHUNK - 1 if attempt.judgement.in_company else LOOK_BACK
            case.before = [each.prepared for each in queue[max(0, position - same_process) : position]]
            self._suspects.append(case)
            self._hangs += outcome is Outcome.TIMEOUT
        elif case.recipe.kind is CaseKind.MODEL:
            self._models.append(case)
        else:
            yield self._finish(case)

    def _needs_decision(self) -> bool:
        """Whether the round must end early, since the target may have to stop."""
        limit = self._policy.max_failures
        return self._hangs_need_probe() or bool(limit and self.failures + len(self._suspects) >= limit)

    def _hangs_need_probe(self) -> bool:
        return self._hangs - self._hangs_at_probe >= HANGS_BEFORE_PROBE

    def _end_round(self) -> Iterator[Finished]:
        yield from map(self._finish, self._models)
        if self._hangs_need_probe():
            self._stop_if_unresponsive([case for case in self._pending if len(case.judgements) < self._policy.repeat])

    def _answered(self, prepared: Prepared, judgement: Judgement) -> None:
        self._hangs = self._hangs_at_probe = 0
        rank = (not judgement.delegated, prepared.whole.size)
        if rank < self._probe_rank:
            self._probe, self._probe_rank = prepared.without_cuts(), rank

    def _stop_if_unresponsive(self, pending: list[PendingCase]) -> None:
        """After many hangs in a row, runs a case that should work. If that hangs too, the target is stopped."""
        self._hangs_at_probe = self._hangs
        family = family_of(pending[0].recipe.label) if pending else ""
        others = (case.prepared for case in pending if family_of(case.recipe.label) != family)
        probe = self._probe or next(others, None)
        too_long = self._hangs * self._backend.timeout >= MAX_SECONDS_HANGING
        if too_long or not probe or self._executor.attempt(probe, self._backend).judgement.outcome is Outcome.TIMEOUT:
            self.stopped = f"it keeps hanging ({self._hangs} cases in a row). Reboot the device, or list those cases"

    def _settle_fault(self, case: PendingCase) -> Finished:
        """An unexpected failure is run again alone before it is believed."""
        label, first = case.recipe.label, case.decisive.judgement
        if self.stopped and first.outcome is Outcome.TIMEOUT:
            return self._finish(case)
        if retry := self._retry(case) if self._sampler.wants(label, first) else None:
            self._sampler.note(label, first, retry.judgement)
        if self._excuse(case) or not retry:
            return self._finish(case)
        if not retry.judgement.outcome.faulty:
            after = self._follow_ups.earlier_cause(case.prepared, first.outcome, case.before)
            if first.in_company and not after:
                self._executor.unsafe_in_company.add(self._backend)
                case.only_in_company = self._is_right_alone(case)
            return self._finish(case, after)
        is_model = case.recipe.kind is CaseKind.MODEL or family_of(label) == "random"
        right_on = self._follow_ups.right_on(case.prepared, case.toggled, first.culprit) if is_model else ()
        return self._finish(case, right_on=right_on)

    def _retry(self, case: PendingCase) -> Attempt:
        case.add(attempt := self._executor.attempt_again(case.prepared, self._backend, case.decisive))
        return attempt

    def _is_right_alone(self, case: PendingCase) -> bool:
        """A flake fails alone too, now and then. Only the first such cases are run often enough to show that."""
        self._company_checks += 1
        retries = range(_RETRIES_ALONE if self._company_checks <= MAX_OF_A_KIND else 0)
        return not any(self._retry(case).judgement.outcome.faulty for _ in retries)

    def _excuse(self, case: PendingCase) -> bool:
        if not self._decide(case.recipe, case.prepared, case.judgements).red:
            return True
        if causes := self._expectations.causes_for(case.recipe.label, case.recipe.kind, case.recipe.origin):
            from harness.execute.known_causes import diagnose  # It loads rustworkx, which most runs do not need.

            diagnosis = diagnose(self._oracle, causes, case.prepared.whole.case, case.judgements, case.recipe.kind)
            case.by_cause = diagnosis.decision
        return case.by_cause is not None and not case.by_cause.red

    def _finish(self, case: PendingCase, after: str = "", right_on: tuple[str, ...] = ()) -> Finished:
        attempt = case.decisive
        result = self._result(case.recipe, case.prepared, attempt.judgement, case.judgements, case.by_cause)
        result.after, result.right_on = after, right_on
        if after:
            result.reason = f"it fails only after {after}"
        if case.only_in_company:
            what = "gives wrong values" if result.outcome is Outcome.MISMATCH else "fails"
            result.only_in_company = True
            result.reason = f"it {what} only while other cases run on the device, and not alone ({result.reason})"
        if result.outcome is Outcome.MISMATCH and result.red:
            result.fits_fp16 = self._follow_ups.fits_fp16(case.prepared, case.toggled, attempt)
        is_model = case.recipe.kind is CaseKind.MODEL
        details = self._follow_ups.details(case.prepared, attempt, result) if is_model else None
        return result, Evidence.of(case.prepared, attempt, details)

    def _decide(
        self, recipe: Recipe, prepared: Prepared | None, judgements: list[Judgement], by_cause: Decision | None = None
    ) -> Decision:
        return self._expectations.decide(recipe, prepared, judgements, self._backend, self._policy.strict, by_cause)

    def _result(
        self,
        recipe: Recipe,
        prepared: Prepared | None,
        judgement: Judgement,
        judgements: list[Judgement],
        by_cause: Decision | None = None,
    ) -> Result:
        if incident := next((each.incident for each in judgements if each.incident), ""):
            judgement.incident = incident
            # A case that is listed for such a fault accounts for it.
            faults = (Judgement(outcome=outcome) for outcome in (Outcome.CRASH, Outcome.TIMEOUT))
            judgements = [*[each for each in faults if not self._decide(recipe, prepared, [each]).red][:1], *judgements]
        decision = self._decide(recipe, prepared, judgements, by_cause)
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
            named=recipe.label in self._named,
            cause=decision.cause,
            beyond_cause=decision.beyond_cause,
        )


def run_side_by_side(work: Sequence[tuple[TargetRunner, Sequence[PreparedRecipe]]]) -> Iterator[Finished]:
    """Tests a batch on each of one device's targets. Yields each result as soon as it is final.

    The cases of a target that is stopped meanwhile get no result.
    """
    runners = [runner for runner, _ in work]
    for runner, batch in work:
        yield from runner._admit(batch)
    while any(queues := [runner._queue() for runner in runners]):
        with closing(_attempts(runners, queues)) as attempts:
            for number, position, attempt in attempts:
                yield from runners[number]._take(queues[number], position, attempt)
                if runners[number]._needs_decision():
                    break
        for runner in runners:
            yield from runner._end_round()
        faults = [[case for case in runner._suspects if case.outcome.faulty] for runner in runners]
        # A driver that is restarting declines everything. There can be thousands, so they are retried together.
        declined = [[case for case in runner._suspects if case.outcome.declined] for runner in runners]
        for number, position, attempt in _attempts(runners, declined):
            declined[number][position].add(attempt)
        for runner, cases in zip(runners, declined, strict=True):
            yield from map(runner._finish, cases)
        for runner, cases in zip(runners, faults, strict=True):
            yield from map(runner._settle_fault, cases)


def _attempts(
    runners: Sequence[TargetRunner], queues: Sequence[Sequence[PendingCase]]
) -> Generator[tuple[int, int, Attempt], None, None]:
    work = [([case.prepared for case in queue], runner._backend) for runner, queue in zip(runners, queues, strict=True)]
    return runners[0]._executor.attempts_together(work)
