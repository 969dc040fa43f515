"""A summary in Markdown, short enough for a CI page or a chat message. It has no tables, which chats do not show."""

import re
from collections.abc import Iterator, Sequence

from harness.judge.outcome import Outcome
from harness.report.causes import Cause
from harness.report.digest import Status
from harness.report.history import PastRun, Shift
from harness.report.overview import Overview
from harness.report.summary import TargetSummary
from harness.text import counted

MAX_ITEMS = 8
MAX_TARGETS = 20
MAX_TEXT = 500
_MARKS = {Status.PASSED: "✅", Status.FAILED: "❌", Status.INCOMPLETE: "⚠️", Status.UNREADABLE: "⚠️"}


def markdown_summary(overview: Overview) -> str:
    status, shifts = overview.status, overview.shifts
    blocks = [f"## {_MARKS[status]} {status.capitalize()}: {overview.headline}"]
    blocks.append(f"Run {_code(overview.name)}. {overview.simulated}".rstrip())
    blocks.append(_list([f"⚠️ {_code(notice)}" for notice in overview.notices]))
    if overview.history and (previous := overview.history.previous):
        blocks.append(
            f"**Since {_code(previous.name)}:** {shifts[Shift.REGRESSED]:,} regressed, {shifts[Shift.NEW]:,} failed "
            f"on their first run, {shifts[Shift.STILL]:,} still unexpected, {shifts[Shift.RECOVERED]:,} recovered."
        )
        blocks.append(_list([_code(update) for update in overview.updates]))
    sections = {
        "Causes": _list(["\n  - ".join(_cause(cause)) for cause in overview.causes]),
        "Bug reports": _list([f"{_code(title)}: {_code(str(path))}" for path, title in overview.bug_reports.items()]),
        "Targets": _list([_target(target) for target in overview.summary.targets], MAX_TARGETS),
        "Next": _list([f"{why}: {_command(line)}" for why, line in overview.steps.items()]),
    }
    blocks += [f"### {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(filter(None, blocks)) + "\n"


def unreadable_summary(night: PastRun) -> str:
    return f"## {_MARKS[night.status]} Unreadable: the newest run, {_code(night.name)}\n\n{_code(night.problem)}\n"


def _cause(cause: Cause) -> Iterator[str]:
    regressed = f", **{cause.regressed:,} regressed**" * bool(cause.regressed)
    blame = f". Blame: {_code(cause.blame)}" * bool(cause.blame)
    yield f"{_code(cause.title)} on {_code(cause.target)}: {cause.count:,} {cause.outcome}{regressed}{blame}"
    if cause.unconfirmed:
        yield f"A twin did not repeat {cause.unconfirmed:,} of {cause.count:,}: suspect the one device"
    if trace := cause.trace:
        yield f"Since {_code(trace.since.night)}" + f", build {_code(trace.since.build)}" * bool(trace.since.build)
    if cause.command:
        yield _command(cause.command)


def _target(target: TargetSummary) -> str:
    outcomes = ", ".join(f"{target.outcomes[outcome]:,} {outcome}" for outcome in Outcome if target.outcomes[outcome])
    return (
        f"{_code(target.target)} ({_code(target.device.kind)}): {target.red:,} unexpected in "
        f"{counted(target.cases, 'result')}{f' ({outcomes})' * bool(outcomes)}"
        + ". Placement is unproven"
        * (not target.placement_proven)
    )


def _list(items: Sequence[str], limit: int = MAX_ITEMS) -> str:
    rest = [f"and {len(items) - limit:,} more in the HTML report"] * (len(items) > limit)
    return "\n".join(f"- {item}" for item in (*items[:limit], *rest))


def _command(line: str) -> str:
    """Part of a command would do something else."""
    return _code(line) if len(line) <= MAX_TEXT and line.isprintable() else "the command is in the HTML report"


def _code(text: str) -> str:
    """Only a code span keeps out links, HTML and @mentions in every dialect."""
    text = "".join(c if c.isprintable() else " " for c in text[:MAX_TEXT]).strip() + "…" * (len(text) > MAX_TEXT)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 or not text else f"`{text}`"
