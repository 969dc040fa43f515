"""Decides a case's verdict from its attempts and its line in the lists."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.cases.kind import CaseKind
from harness.judge.outcome import Judgement, Outcome, Verdict
from harness.lists.entry import Entry, Scope
from harness.lists.parts import error_text
from harness.text import first_few

ERROR_GROWTH = 2
"""A mismatch is much worse than recorded when its error is more than this many times as large."""
_FEW_STEPS = 4


@dataclass(frozen=True, slots=True)
class Decision:
    """A case's verdict, whether it fails the run (`red`), and why."""

    verdict: Verdict
    red: bool = False
    reason: str = ""
    cause: str = ""
    """The graph pattern that excused the case."""
    beyond_cause: bool = False
    """The case holds a known cause that does not account for its failure."""

    @classmethod
    def by_cause(cls, cause: Entry) -> Decision:
        return cls(Verdict.EXPECTED, reason=f"known cause {cause.label} ({cause.place})", cause=cause.label)


_EXPECTED = Decision(Verdict.EXPECTED)


def decide_verdict(
    attempts: Sequence[Judgement], entry: Entry | None, *, strict: bool = False, kind: CaseKind = CaseKind.GENERATED
) -> Decision:
    """`entry` is the case's own line, or a known cause that the case reduces to."""
    if entry and kind is CaseKind.MODEL and entry.file.scope is Scope.PACKAGE:
        return explained(decide_verdict(attempts, None), attempts, entry)
    decisions = [decide_once(attempt, entry) for attempt in attempts]
    if entry and entry.pattern:
        decisions = [decision if decision.red else Decision.by_cause(entry) for decision in decisions]
    return combine(attempts, decisions, strict)


def combine(attempts: Sequence[Judgement], decisions: Sequence[Decision], strict: bool) -> Decision:
    """One decision from those of each attempt."""
    outcomes = [attempt.outcome for attempt in attempts]
    complaint = next((decision for decision in decisions if decision.red), None)
    if not complaint and (excuse := next((decision for decision in decisions if decision.cause), None)):
        return Decision(Verdict.FLAKY, False, excuse.reason, excuse.cause) if is_flake(outcomes) else excuse
    fix = next((decision for decision in decisions if decision.verdict is Verdict.FIXED), None)
    if is_flake(outcomes):
        return _decide_flake(outcomes, complaint or fix, strict)
    if fix and not complaint:
        return Decision(Verdict.FIXED, strict, fix.reason)
    return complaint or decisions[0]


def is_flake(outcomes: Sequence[Outcome]) -> bool:
    """A case that fails every time, in more than one way, is no flake."""
    return len(set(outcomes)) > 1 and not all(outcome.faulty for outcome in outcomes)


def is_slight(cause: Entry, dtype: str) -> bool:
    """Whether a known cause is a few steps off in 8 bits. The parts around such a node are often as far off."""
    return dtype in ("int8", "uint8") and cause.terms.error is not None and cause.terms.error <= _FEW_STEPS


def cpu_count(attempt: Judgement) -> int | None:
    """How many nodes stayed on the CPU, for the outcomes that tell."""
    if attempt.outcome.declined or attempt.outcome is Outcome.MISMATCH:
        return attempt.nodes - attempt.delegated
    return None


def explained(decision: Decision, attempts: Sequence[Judgement], entry: Entry) -> Decision:
    """A line of the package says why a user's model fails, but only the user can accept that."""
    if not decision.red or not any(attempt.outcome in entry.outcomes for attempt in attempts):
        return decision
    comment = f": {entry.reason}" if entry.reason else ""
    explanation = f"a known fault of the delegate, {entry.label} ({entry.place}){comment}"
    return replace(decision, reason="; ".join(filter(None, (decision.reason, explanation))))


def _decide_flake(outcomes: list[Outcome], surprise: Decision | None, strict: bool) -> Decision:
    tally = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in dict.fromkeys(outcomes))
    reason = f"{tally} in {len(outcomes)} attempts"
    if surprise is None:
        return Decision(Verdict.FLAKY, reason=reason)
    reason = "; ".join(filter(None, (reason, surprise.reason)))
    return Decision(Verdict.FLAKY, surprise.red or strict, reason, beyond_cause=surprise.beyond_cause)


def decide_once(attempt: Judgement, entry: Entry | None) -> Decision:
    outcome = attempt.outcome
    if entry is None:
        return _EXPECTED if outcome is Outcome.PASS else _unexpected("")
    is_own = entry.file.scope is Scope.TARGET and not entry.pattern
    if outcome is Outcome.PASS:
        return _improved(entry) if is_own and outcome not in entry.outcomes else _EXPECTED
    if outcome is Outcome.PARTIAL and is_own and _was_hidden_by_a_fault(attempt, entry):
        return _improved(entry)

    # Lines for the same label in the same folder are alternatives, whichever list they are in.
    alternatives = [line for line in entry.beneath if line.label == entry.label and line.file.scope is entry.file.scope]
    if listed := [line for line in (entry, *alternatives) if outcome in line.outcomes]:
        return min((_within_limits(attempt, line) for line in listed), key=lambda decision: decision.red)
    if outcome.declined and entry.file.scope is not Scope.TARGET and Outcome.PASS not in entry.outcomes:
        return _within_limits(attempt, entry)
    if outcome is Outcome.PARTIAL and Outcome.UNSUPPORTED in entry.outcomes:
        return _improved(entry)
    return _unexpected(_listed_as(entry))


def _was_hidden_by_a_fault(attempt: Judgement, entry: Entry) -> bool:
    """Whether a listed fault has gone, and left the partial delegation that another line records."""
    return all(outcome.faulty or outcome is Outcome.INVALID for outcome in entry.outcomes) and any(
        Outcome.PARTIAL in line.outcomes and not _within_limits(attempt, line).red for line in entry.beneath
    )


def _within_limits(attempt: Judgement, entry: Entry) -> Decision:
    recorded, on_cpu = entry.terms, cpu_count(attempt)
    if recorded.cpu is not None and on_cpu is not None and on_cpu > recorded.cpu:
        return _unexpected(f"nodes on the CPU went from {recorded.cpu} to {on_cpu} ({entry.place})")
    if attempt.outcome is Outcome.MISMATCH:
        if recorded.wrong and (worse := _worse_parts(attempt, dict(recorded.wrong))):
            return _unexpected(f"{first_few(worse, 3, '; ')} ({entry.place})")
        if recorded.error is not None and attempt.error is not None and attempt.error > ERROR_GROWTH * recorded.error:
            where = f" in {max(attempt.wrong_parts, key=lambda part: part.error)}" if attempt.wrong_parts else ""
            growth = f"from {recorded.error:g} to {error_text(attempt.error)}"
            return _unexpected(f"the error went {growth}{where} ({entry.place})")
    return Decision(Verdict.EXPECTED, reason=_listed_as(entry))


def _worse_parts(attempt: Judgement, recorded: dict[str, float]) -> list[str]:
    """A phrase for each wrong part that is new or much worse, the largest error first."""
    worse = []
    for part in sorted(attempt.wrong_parts, key=lambda part: -part.error):
        if part.key not in recorded:
            worse.append(f"{part} is newly wrong, with error {error_text(part.error)}")
        elif part.error > ERROR_GROWTH * recorded[part.key]:
            worse.append(f"the error of {part} went from {recorded[part.key]:g} to {error_text(part.error)}")
    return worse


def _improved(entry: Entry) -> Decision:
    return _EXPECTED if entry.terms.flaky else Decision(Verdict.FIXED, reason=_listed_as(entry))


def _unexpected(reason: str) -> Decision:
    return Decision(Verdict.UNEXPECTED, True, reason)


def _listed_as(entry: Entry) -> str:
    named = " or ".join(outcome for outcome in Outcome if outcome in entry.terms.outcomes)
    return f"listed{f' as {named}' if named else ''} at {entry.place}"
