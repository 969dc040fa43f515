"""What became of failures that are not new: which are fixed, which came back, and which the lists still accept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache

import msgspec

from harness.analysis.results import Finding
from harness.errors import InputError
from harness.graph.patterns import parse_pattern
from harness.judge.outcome import Outcome, Result
from harness.report.history import CaseHistory, History, RunBuild, Transition
from harness.text import counted

MIN_RANDOM_CASES = 5
"""With no case in common, a cause must go between this many cases and none. Chance does that once in 150 runs."""


class BugState(StrEnum):
    """How the cases of one cause differ from the last run. The worst comes first."""

    RETURNED = "returned"
    SPREAD = "spread"
    """It still fails, and now also in cases that passed."""
    FIXED = "fixed"
    PARTLY_FIXED = "partly_fixed"
    FLAKY = "flaky"
    UNCHANGED = "unchanged"


_HEADINGS = {
    BugState.RETURNED: ("Came back", "Declined again"),
    BugState.SPREAD: ("Fails in more cases", "Declined in more cases"),
    BugState.FIXED: ("Fixed", "Now supported"),
    BugState.PARTLY_FIXED: ("Partly fixed", "Now partly supported"),
    BugState.FLAKY: ("Comes and goes", "Support changed"),
    BugState.UNCHANGED: ("Still fails", "Still declined"),
}


class KnownBug(msgspec.Struct, kw_only=True):
    """One cause on one target, which the lists accept or which failed in the last run and no longer does."""

    title: str
    target: str
    outcome: Outcome
    state: BugState
    recovered: int = 0
    returned: int = 0
    failing: int = 0
    """Cases that fail now, those that returned included."""
    before: RunBuild | None = None
    now: RunBuild | None = None
    other_cases: bool = False
    """The two runs have no failing case in common, as with random graphs."""

    @property
    def heading(self) -> str:
        return _HEADINGS[self.state][self.outcome.declined]

    @property
    def counts(self) -> str:
        if self.other_cases:
            return (
                f"from {self.recovered:,} to {self.returned:,} failing cases, among cases that differ between the runs"
            )
        again = "declined again" if self.outcome.declined else "failing again"
        parts = [(self.recovered, "recovered"), (self.returned, again), (self.failing - self.returned, "unchanged")]
        return ", ".join(f"{counted(count, 'case')} {words}" for count, words in parts if count)

    @property
    def versions(self) -> str:
        """The driver's version, and the build if that changed."""
        if not self.before or not self.now:
            return ""
        old, new = self.before.driver or "unknown", self.now.driver or "unknown"
        text = f"driver {new} " + ("(unchanged)" if old == new else f"(was {old})")
        if self.before.build != self.now.build:
            text += f" and build {self.now.build or 'unknown'} (was {self.before.build or 'unknown'})"
        return text


@dataclass
class _Cases:
    changed: list[CaseHistory] = field(default_factory=list)
    failing: int = 0
    failed_before: int = 0
    accepted: int = 0


def bug_title(result: Result, trace: CaseHistory | None) -> str:
    """The cause of a result that fails or has recovered, or else its family. It is empty for a plain pass."""
    if not (outcome := _failure(result, trace)):
        return ""
    if pattern := result.cause or (trace.cause if trace and outcome.faulty else ""):
        return _pattern_title(pattern)
    if outcome.declined:
        return "Cases listed as declined"
    return result.case if result.family == result.case else f"Cases of {result.family}"


def known_bugs(results: Sequence[Result], history: History | None) -> list[KnownBug]:
    """The worst state first, faults before declines, and then the largest."""
    groups: dict[tuple[str, str, Outcome], _Cases] = defaultdict(_Cases)
    unexpected: dict[str, set[str]] = defaultdict(set)
    for result in results:
        trace = history.trace(result) if history else None
        if not (outcome := _failure(result, trace)):
            continue
        shift = trace.shift if trace else Transition.NONE
        cases = groups[bug_title(result, trace), result.target, outcome]
        if trace and shift in (Transition.RECOVERED, Transition.RETURNED):
            cases.changed.append(trace)
        if shift is not Transition.RECOVERED:
            cases.failing += 1
            cases.accepted += not result.red
            cases.failed_before += bool(trace and history and trace.since.position < len(history.nights) - 1)
        if trace and result.red and result.outcome.faulty:
            unexpected[result.target].add(trace.cause)
    bugs = [_bug(*key, cases) for key, cases in groups.items() if cases.changed or cases.accepted]
    if history:
        told = {key[:2] for key, cases in groups.items() if cases.changed or cases.failed_before}
        more = {(b.title, b.target): b for b in _in_other_cases(history, unexpected) if (b.title, b.target) not in told}
        bugs = [*more.values(), *(bug for bug in bugs if (bug.title, bug.target) not in more)]
    order = list(BugState)
    return sorted(bugs, key=lambda bug: (order.index(bug.state), bug.outcome.declined, -bug.recovered - bug.failing))


def _failure(result: Result, trace: CaseHistory | None) -> Outcome | None:
    """How it fails now, or how it failed before it recovered."""
    outcome = trace.was if trace and trace.shift is Transition.RECOVERED else result.outcome
    return None if outcome is Outcome.PASS else outcome


def _bug(title: str, target: str, outcome: Outcome, cases: _Cases) -> KnownBug:
    bug = KnownBug(title=title, target=target, outcome=outcome, state=BugState.UNCHANGED, failing=cases.accepted)
    if not cases.changed:
        return bug
    bug.failing = cases.failing
    bug.before, bug.now = cases.changed[0].before, cases.changed[0].since
    bug.returned = sum(trace.shift is Transition.RETURNED for trace in cases.changed)
    bug.recovered = len(cases.changed) - bug.returned
    is_same_driver = bug.before and (bug.before.build, bug.before.driver) == (bug.now.build, bug.now.driver)
    if (bug.recovered and bug.returned) or (is_same_driver and any(trace.flakes for trace in cases.changed)):
        bug.state = BugState.FLAKY
    elif bug.returned:
        bug.state = BugState.SPREAD if cases.failed_before else BugState.RETURNED
    else:
        bug.state = BugState.PARTLY_FIXED if cases.failing else BugState.FIXED
    return bug


def _in_other_cases(history: History, unexpected: dict[str, set[str]]) -> Iterator[KnownBug]:
    """Cause lines that began or ceased to accept cases. `unexpected` has the causes of each target's new failures."""
    last = len(history.nights) - 1
    for target, new in history.nights[last].targets.items():
        position = next((at for at in reversed(range(last)) if target in history.nights[at].targets), last)
        old = history.nights[position].targets[target]
        if not (old.whole and new.whole and old.cases == new.cases):
            continue
        for pattern, (outcome, count) in (old.excused | new.excused).items():
            if count < MIN_RANDOM_CASES or (pattern in old.excused and pattern in new.excused):
                continue
            bug = KnownBug(title=_pattern_title(pattern), target=target, outcome=outcome, state=BugState.FIXED)
            bug.before, bug.now = (history.nights[at].build(target, at) for at in (position, last))
            bug.other_cases = True
            if pattern in old.excused and not unexpected[target] & {"", pattern}:  # Else only its line may be gone.
                bug.recovered = count
                yield bug
            elif pattern in new.excused and not old.red:  # Else only its line may be new.
                bug.state, bug.returned, bug.failing = BugState.RETURNED, count, count
                yield bug


@lru_cache(maxsize=1024)
def _pattern_title(pattern: str) -> str:
    try:
        return Finding.of(parse_pattern(pattern)).title
    except InputError:
        return pattern
