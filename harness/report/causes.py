"""Sorts a run's unexpected results by cause: a finding of the analysis, or else a family."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec

from harness.analysis.results import BLAMED, Finding
from harness.analysis.support import TargetSupport
from harness.judge.outcome import Outcome, Result
from harness.report.history import CaseHistory, Transition

_TITLES = {
    Outcome.UNSUPPORTED: "Declined by the accelerator",
    Outcome.PARTIAL: "Partly left on the CPU",
    Outcome.PASS: "Listed as failing, but passes",
}
_Key = int | tuple[str, str] | tuple[str, Outcome, str]
"""A finding's index, or a target and a cause of declines, or else a target, an outcome and a family."""


class Cause(msgspec.Struct):
    """Unexpected results that are shown together: those of one finding, or else of one family."""

    title: str
    target: str
    outcome: Outcome
    number: int
    example: Result
    """The smallest of its cases, and one that regressed if any did."""
    finding: Finding | None = None
    trace: CaseHistory | None = None
    """The example's."""
    count: int = 0
    regressed: int = 0
    new: int = 0
    unconfirmed: int = 0
    """Those that an identical device did not repeat."""
    beyond_cts: int = 0
    within_cts: int = 0
    """Mismatches that the limits of Android's CTS would reject, and accept. An older run has neither."""
    command: str = ""

    @property
    def blame(self) -> str:
        return BLAMED[self.finding.blame] if self.finding and self.finding.blame else ""


class CauseGroups:
    """Sorts unexpected results into causes."""

    def __init__(self, findings: Sequence[Finding], support: Mapping[str, TargetSupport] | None = None) -> None:
        self._findings = findings
        self._explained: dict[tuple[str, str], int] = {}
        for index, finding in enumerate(findings):
            for case in finding.cases:
                self._explained.setdefault((finding.target, case), index)
        self._declines = {
            (target, case): decline.title
            for target, each in (support or {}).items()
            for decline in reversed(each.declines)
            for case in decline.cases
        }
        self._causes: dict[_Key, Cause] = {}

    def add(self, result: Result, trace: CaseHistory | None) -> None:
        key = self._key(result)
        if not (cause := self._causes.get(key)):
            finding = self._findings[key] if isinstance(key, int) else None
            title = finding.title if finding else _TITLES.get(result.outcome) or _family_title(result)
            title = self._decline(result) or title
            cause = Cause(title, result.target, result.outcome, len(self._causes), result, finding, trace)
            self._causes[key] = cause
        cause.count += 1
        if result.within_cts:
            cause.within_cts += 1
        elif result.within_cts is False:
            cause.beyond_cts += 1
        if result.unconfirmed_by:
            cause.unconfirmed += 1
        if trace and trace.shift is Transition.REGRESSED:
            cause.regressed += 1
        if trace and trace.shift is Transition.NEW:
            cause.new += 1
        if _as_example(result, trace) < _as_example(cause.example, cause.trace):
            cause.example, cause.trace = result, trace

    def of(self, result: Result) -> Cause | None:
        return self._causes.get(self._key(result)) if result.red else None

    def by_urgency(self) -> list[Cause]:
        return sorted(self._causes.values(), key=_urgency)

    def _decline(self, result: Result) -> str:
        return self._declines.get((result.target, result.case), "")

    def _key(self, result: Result) -> _Key:
        if title := self._decline(result):
            return result.target, title
        if (index := self._explained.get((result.target, result.case))) is not None:
            return index
        return result.target, result.outcome, "" if result.outcome in _TITLES else result.family


def _urgency(cause: Cause) -> tuple[int, ...]:
    """Regressions first, then mismatches beyond CTS's limits, other faults, and mismatches within those limits."""
    gravity = not cause.outcome.faulty, not cause.beyond_cts, cause.within_cts == cause.count
    is_explained = cause.finding and not cause.finding.lead
    return not cause.regressed, *gravity, not cause.new, not is_explained, -cause.count


def _family_title(result: Result) -> str:
    return result.case if result.family == result.case else f"Cases of {result.family}"


def _as_example(result: Result, trace: CaseHistory | None) -> tuple[int, ...]:
    """Sorts the best example first."""
    regressed = trace and trace.shift is Transition.REGRESSED
    return not regressed, bool(result.within_cts), len(set(result.attempts)), result.nodes
