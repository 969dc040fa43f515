"""What every report says first: whether the run is green, what changed, why, and what to do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from harness.analysis.support import TargetSupport, support_of
from harness.errors import InputError
from harness.execute.folder import Run
from harness.judge.outcome import Result
from harness.judge.record import DeviceKind, DeviceState
from harness.report.causes import Cause, CauseGroups
from harness.report.commands import repeat_command
from harness.report.compare import compare
from harness.report.differences import Aspect, Change, Direction
from harness.report.digest import Status
from harness.report.history import CaseHistory, History, Transition, build_changes
from harness.report.known_bugs import BugState, KnownBug, known_bugs
from harness.report.reduced import BugReport, find_bug_reports
from harness.report.summary import RESUME, Summary, summarize
from harness.text import counted

MERGED = ".merged"
"""Marks a run folder that was put together from shards."""
MAX_FLAKES = 50
MAX_CAUSES = 100
MAX_DRIFTS = 100


@dataclass
class Overview:
    """A run with its summary, causes and history: what the HTML and Markdown reports are made from."""

    run: Run
    results: list[Result]
    summary: Summary
    history: History | None
    """None unless there are earlier runs."""
    support: dict[str, TargetSupport]
    grouping: CauseGroups
    causes: list[Cause] = field(default_factory=list)
    """The most urgent first."""
    transitions: Counter[Transition] = field(default_factory=Counter)
    flakes: list[tuple[Result, CaseHistory]] = field(default_factory=list)
    """The highest rates first."""
    drifts: list[tuple[str, Change]] = field(default_factory=list)
    """By target: changes of delegation, error and latency in cases whose outcome stayed. The worse first."""

    def trace(self, result: Result) -> CaseHistory | None:
        return self.history.trace(result) if self.history else None

    def command(self, result: Result) -> str:
        known = any(target.name == result.target for target in self.run.info.targets)
        cause = self.grouping.of(result)
        return repeat_command(self.run.info, result, cause.finding if cause else None) if known else ""

    @property
    def name(self) -> str:
        return self.run.path.resolve().name

    @property
    def red(self) -> int:
        return sum(target.red for target in self.summary.targets)

    @property
    def not_run(self) -> int:
        return sum(target.not_run for target in self.summary.targets)

    @property
    def status(self) -> Status:
        return Status.of(self.summary.exit_code, whole=bool(self.results) and not self.not_run)

    @property
    def headline(self) -> str:
        states = Counter(bug.state for bug in self.bugs if not bug.outcome.declined)
        news = ((BugState.RETURNED, "known bug", "came back"), (BugState.FIXED, "bug", "fixed"))
        parts = [f"{counted(states[state], noun)} {words}" for state, noun, words in news if states[state]]
        return "; ".join([self._counts(), *parts])

    @cached_property
    def bugs(self) -> list[KnownBug]:
        return known_bugs(self.results, self.history)

    @property
    def changed_bugs(self) -> list[KnownBug]:
        return [bug for bug in self.bugs if bug.state is not BugState.UNCHANGED]

    @property
    def accepted_bugs(self) -> list[KnownBug]:
        """Those that fail in this run."""
        return [bug for bug in self.bugs if bug.failing and not bug.outcome.declined]

    def _counts(self) -> str:
        results, regressed = counted(len(self.results), "result"), self.transitions[Transition.REGRESSED]
        counts = [
            (regressed, counted(regressed, "regression")),
            (self.red, f"{self.red:,} of {results} unexpected"),
            (self.not_run, f"{self.not_run:,} not run"),
            (len(self.summary.problems), counted(len(self.summary.problems), "problem")),
        ]
        if parts := [text for count, text in counts if count]:
            return ", ".join(parts)
        if not self.results:
            return "nothing ran"
        return f"{results}, nothing unexpected" + ("" if self.status is Status.PASSED else " so far")

    @property
    def simulated(self) -> str:
        """A sentence, if any result is not a phone's."""
        kinds = {target.device.kind for target in self.run.info.targets}
        if not (named := [kind.label for kind in DeviceKind if kind in kinds - {DeviceKind.PHONE}]):
            return ""
        which = "Some" if DeviceKind.PHONE in kinds else "These"
        return f"{which} results come from {' and '.join(named)}, not a phone."

    @property
    def notices(self) -> list[str]:
        """Everything that makes the results less than they seem."""
        info = self.run.info
        notices = [*info.problems, *info.stopped]
        if not info.stopped and not info.finished:
            notices.append("The run has not finished.")
        why = "" if notices else " It says that it finished, so results.jsonl has lost lines."
        notices += [
            f"{target.target}: {target.not_run:,} of {counted(info.cases, 'case')} have no result.{why}"
            for target in self.summary.targets
            if target.not_run
            and not any(text.startswith(f"{target.target}: {target.not_run:,} of ") for text in notices)
        ]
        for device in info.night.devices if info.night else ():
            is_said = any(device.id in text and device.reason in text for text in notices)
            if device.state is not DeviceState.PRESENT and not is_said:
                notices.append(f"{device.id} is {device.state.replace('-', ' ')}: {device.reason}")
        if shard := info.selection.shard:
            notices.append(f"This is only shard {shard[0]} of {shard[1]}.")
        if self.history:
            notices += _gaps(self.history)
        return list(dict.fromkeys(notices))

    @property
    def updates(self) -> list[str]:
        return list(build_changes(self.history.nights)) if self.history else []

    @cached_property
    def bug_reports(self) -> list[BugReport]:
        return find_bug_reports(self.run.path)

    @property
    def steps(self) -> dict[str, str]:
        merged = (self.run.path / MERGED).exists()  # Only the shards themselves can be resumed.
        return {why: line for why, line in self.summary.next_steps.items() if not (merged and why == RESUME)}


def build_overview(run: Run, history: History | None = None) -> Overview:
    """`history` ends with this run."""
    previous = history.previous if history else None
    drifts = _drifts(Run.open(previous.folder), run) if previous else []
    if history and len(history.nights) < 2:
        history = None
    summary, support = summarize(run), support_of(run)
    grouping = CauseGroups(summary.findings, support)
    overview = Overview(run, list(run.results()), summary, history, support, grouping, drifts=drifts)
    for result in overview.results:
        if trace := overview.trace(result):
            overview.transitions[trace.shift] += 1
            if trace.flakes:
                overview.flakes.append((result, trace))
        if result.red:
            overview.grouping.add(result, trace)
    overview.flakes.sort(key=lambda flake: (flake[1].flakes / flake[1].ran, flake[1].flakes), reverse=True)
    overview.causes = overview.grouping.by_urgency()
    for cause in overview.causes[:MAX_CAUSES]:
        cause.command = overview.command(cause.example)
    return overview


def _drifts(previous: Run, run: Run) -> list[tuple[str, Change]]:
    try:
        pairs = [pair for pair in compare(previous, run).targets if pair.old.target == pair.new.target]
    except InputError:  # The two runs share no target.
        return []
    drifts = [(pair.new.target, each) for pair in pairs for each in pair.changes if each.aspect is not Aspect.OUTCOME]
    return sorted(drifts, key=lambda drift: list(Direction).index(drift[1].direction))


def _gaps(history: History) -> Iterator[str]:
    newest, previous = history.nights[-1], history.previous
    if previous:
        for target in sorted(previous.targets.keys() - newest.targets.keys()):
            yield f"{target} ran in {previous.name}, and is not in this run."
    # Older ones are among the trends. One with no start time might be the newest of all.
    skipped = history.nights[history.nights.index(previous) + 1 if previous else 0 :]
    if unreadable := [night for night in history.nights if night.problem and (night in skipped or not night.started)]:
        yield f"The history lacks {counted(len(unreadable), 'run')} that cannot be read: {unreadable[-1].problem}"
