"""Finds the bug reports that reductions left in a run's folder."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

REDUCED = "reduced"
MAX_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class BugReport:
    """One report.md."""

    path: Path
    title: str
    text: str


def find_bug_reports(run: Path) -> list[BugReport]:
    """No two have the same title."""
    reports = []
    for path in sorted(run.glob(f"{REDUCED}/**/report.md")):
        if path.is_file() and path.resolve().is_relative_to(run.resolve()):
            with suppress(OSError), path.open("rb") as file:
                text = file.read(MAX_BYTES).decode("utf-8-sig", "replace")
                title = re.sub(r"^# |\\(.)", r"\1", text.partition("\n")[0]).strip()
                reports.append(BugReport(path, title or path.parent.name, text))
    uses = Counter(report.title for report in reports)
    return [
        replace(each, title=f"{each.title} ({each.path.parent.relative_to(run / REDUCED).as_posix()})")
        if uses[each.title] > 1
        else each
        for each in reports
    ]
