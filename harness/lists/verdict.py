"""Sets what happened to a case against what its list entry expects."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.judge.outcome import UNBOUNDED, Judgement, Outcome, Verdict
from harness.lists.entry import Entry, Scope

ERROR_GROWTH = 2
"""A mismatch is much worse than recorded when its error is more than this many times as large."""
KNOWN_CAUSE = "known cause"
"""How the reason starts when a graph pattern excused the case."""


@dataclass(frozen=True, slots=True)
class Ruling:
    verdict: Verdict
    red: bool = False
    reason: str = ""


_EXPECTED = Ruling(Verdict.EXPECTED)


def rule(attempts: Sequence[Judgement], entry: Entry | None, *, strict: bool = False) -> Ruling:
    """`entry` is the case's own line, or a known cause that the case reduces to."""
    rulings = [_rule_once(attempt, entry) for attempt in attempts]
    outcomes = [attempt.outcome for attempt in attempts]
    complaint = next((ruling for ruling in rulings if ruling.red), None)
    if entry is not None and entry.pattern and not complaint:
        verdict = Verdict.FLAKY if is_flake(outcomes) else Verdict.EXPECTED
        return Ruling(verdict, reason=f"{KNOWN_CAUSE} {entry.label} ({entry.place})")
    fix = next((ruling for ruling in rulings if ruling.verdict is Verdict.FIXED), None)
    if is_flake(outcomes):
        return _rule_flake(outcomes, complaint or fix, strict)
    if fix and not complaint:
        return Ruling(Verdict.FIXED, strict, fix.reason)
    return complaint or rulings[0]


def is_flake(outcomes: Sequence[Outcome]) -> bool:
    """A case that fails every time, in more than one way, is no flake."""
    return len(set(outcomes)) > 1 and not all(outcome.faulty for outcome in outcomes)


def cpu_count(attempt: Judgement) -> int | None:
    """How many nodes stayed on the CPU, for the outcomes that tell."""
    if attempt.outcome.declined or attempt.outcome is Outcome.MISMATCH:
        return attempt.nodes - attempt.delegated
    return None


def _rule_flake(outcomes: list[Outcome], surprise: Ruling | None, strict: bool) -> Ruling:
    tally = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in dict.fromkeys(outcomes))
    reason = f"{tally} in {len(outcomes)} attempts"
    if surprise is None:
        return Ruling(Verdict.FLAKY, reason=reason)
    return Ruling(Verdict.FLAKY, surprise.red or strict, "; ".join(filter(None, (reason, surprise.reason))))


def _rule_once(attempt: Judgement, entry: Entry | None) -> Ruling:
    outcome = attempt.outcome
    if entry is None:
        return _EXPECTED if outcome is Outcome.PASS else _unexpected("")
    is_own = entry.file.scope is Scope.TARGET and not entry.pattern
    if outcome is Outcome.PASS:
        return _improved(entry) if is_own and outcome not in entry.outcomes else _EXPECTED
    if outcome is Outcome.PARTIAL and is_own and _was_hidden_by_a_fault(attempt, entry):
        return _improved(entry)

    # Lines for the same label in the same folder are alternatives, whichever list they are in.
    twins = [line for line in entry.beneath if line.label == entry.label and line.file.scope is entry.file.scope]
    if listed := [line for line in (entry, *twins) if outcome in line.outcomes]:
        return min((_within_limits(attempt, line) for line in listed), key=lambda ruling: ruling.red)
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


def _within_limits(attempt: Judgement, entry: Entry) -> Ruling:
    recorded, on_cpu = entry.terms, cpu_count(attempt)
    if recorded.cpu is not None and on_cpu is not None and on_cpu > recorded.cpu:
        return _unexpected(f"nodes on the CPU went from {recorded.cpu} to {on_cpu} ({entry.place})")
    error = attempt.error if attempt.outcome is Outcome.MISMATCH else None
    if recorded.error is not None and error is not None and error > ERROR_GROWTH * recorded.error:
        size = "unbounded" if error >= UNBOUNDED else f"{error:.2g}"
        return _unexpected(f"the error went from {recorded.error:g} to {size} ({entry.place})")
    return Ruling(Verdict.EXPECTED, reason=_listed_as(entry))


def _improved(entry: Entry) -> Ruling:
    return _EXPECTED if entry.terms.flaky else Ruling(Verdict.FIXED, reason=_listed_as(entry))


def _unexpected(reason: str) -> Ruling:
    return Ruling(Verdict.UNEXPECTED, True, reason)


def _listed_as(entry: Entry) -> str:
    named = " or ".join(outcome for outcome in Outcome if outcome in entry.terms.outcomes)
    return f"listed{f' as {named}' if named else ''} at {entry.place}"
