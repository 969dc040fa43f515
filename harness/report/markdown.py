"""A summary in Markdown, short enough for a CI page or a chat message. It has no tables, which chats do not show."""

import re
from collections.abc import Iterator, Sequence

from harness.judge.outcome import Outcome
from harness.report.causes import Cause
from harness.report.digest import Status
from harness.report.history import TRANSITION_WORDS, PastRun
from harness.report.known_bugs import KnownBug
from harness.report.overview import Overview
from harness.report.summary import TargetSummary, accuracy_notes, tally
from harness.text import at_most, counted

MAX_ITEMS = 8
MAX_TARGETS = 20
MAX_TEXT = 500
_MARKS = {Status.PASSED: "✅", Status.FAILED: "❌", Status.INCOMPLETE: "⚠️", Status.UNREADABLE: "⚠️"}


def markdown_summary(overview: Overview) -> str:
    status = overview.status
    blocks = [f"## {_MARKS[status]} {status.capitalize()}: {overview.headline}"]
    blocks.append(f"Run {_code(overview.name)}. {overview.simulated}".rstrip())
    blocks.append(_list([f"⚠️ {_code(notice)}" for notice in overview.notices]))
    if overview.history and (previous := overview.history.previous):
        counts = ", ".join(f"{overview.transitions[each]:,} {words}" for each, words in TRANSITION_WORDS.items())
        blocks.append(f"**Since {_code(previous.name)}:** {counts}.")
        blocks.append(_list([_code(update) for update in overview.updates]))
    sections = {
        "Known bugs that changed": _list([_bug(bug) for bug in overview.changed_bugs]),
        "Causes": _list(["\n  - ".join(_cause(cause)) for cause in overview.causes]),
        "Bug reports": _list([f"{_code(each.title)}: {_code(str(each.path))}" for each in overview.bug_reports]),
        "Targets": _list([_target(target) for target in overview.summary.targets], MAX_TARGETS),
        "Next": _list([f"{why}: {_command(line)}" for why, line in overview.steps.items()]),
    }
    blocks += [f"### {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(filter(None, blocks)) + "\n"


def unreadable_summary(night: PastRun) -> str:
    return f"## {_MARKS[night.status]} Unreadable: the newest run, {_code(night.name)}\n\n{_code(night.problem)}\n"


def _bug(bug: KnownBug) -> str:
    where = f"{_code(bug.title)} on {_code(bug.target)}"
    return f"**{bug.heading}:** {where} ({bug.outcome}): {bug.counts}, with {_code(bug.versions)}"


def _cause(cause: Cause) -> Iterator[str]:
    regressed = f", **{cause.regressed:,} regressed**" if cause.regressed else ""
    blame = f". Blame: {_code(cause.blame)}" if cause.blame else ""
    yield f"{_code(cause.title)} on {_code(cause.target)}: {cause.count:,} {cause.outcome}{regressed}{blame}"
    if cause.finding:
        yield _code(cause.finding.evidence)
    if cause.within_cts:
        yield f"{cause.within_cts:,} of {cause.count:,} within CTS's limits"
    if cause.unconfirmed:
        yield f"An identical device did not repeat {cause.unconfirmed:,} of {cause.count:,}: suspect the one device"
    if trace := cause.trace:
        build = f", build {_code(trace.since.build)}" if trace.since.build else ""
        driver = f", driver {_code(trace.since.driver)}" if trace.since.driver else ""
        yield f"Since {_code(trace.since.night)}{build}{driver}"
    if cause.command:
        yield _command(cause.command)


def _target(target: TargetSummary) -> str:
    outcomes = f" ({tally(target.outcomes, Outcome)})" if target.cases else ""
    counts = f"{target.red:,} unexpected in {counted(target.cases, 'result')}{outcomes}"
    placement = "" if target.placement_proven else ". Placement is unproven"
    heading = f"{_code(target.target)} ({_code(target.device.kind)}): {counts}{placement}"
    return "\n  - ".join([heading, *map(_code, accuracy_notes(target))])


def _list(items: Sequence[str], limit: int = MAX_ITEMS) -> str:
    return "\n".join(at_most(items, limit, " in the HTML report", "- "))


def _command(line: str) -> str:
    """Part of a command would do something else."""
    return _code(line) if len(line) <= MAX_TEXT and line.isprintable() else "the command is in the HTML report"


def _code(text: str) -> str:
    """Only a code span keeps out links, HTML and @mentions in every dialect."""
    ellipsis = "…" if len(text) > MAX_TEXT else ""
    text = "".join(c if c.isprintable() else " " for c in text[:MAX_TEXT]).strip() + ellipsis
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 or not text else f"`{text}`"
