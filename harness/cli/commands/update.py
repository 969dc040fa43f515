"""`nnapi-harness update`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from harness.cli import options
from harness.cli.output import print_json, print_lines
from harness.text import at_most, counted

if TYPE_CHECKING:
    from harness.lists.changes import FileChange
    from harness.lists.update import Update

MAX_NAMED = 20
MAX_DIFF = 40
"""Changed lines that are printed, over all the files."""


def command(
    runs: Annotated[list[Path], Argument(metavar="RUN", help="Run folders. Give all the shards of a run at once.")],
    lists: options.Lists = Path("manifests"),
    shared: Annotated[
        bool, Option("--shared", help="Write the lists for all devices, from what all the runs agree on.")
    ] = False,
    check: Annotated[bool, Option("--check", help="Write nothing, and exit 1 if the lists would change.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the changes, and write nothing.")] = False,
    json: options.Json = False,
) -> None:
    """Change the lists so that they expect what these runs found."""
    from harness import api

    update = api.update(*runs, lists=lists, shared=shared, dry_run=check or dry_run)
    written = bool(update.changes) and not (check or dry_run)
    if json:
        print_json(_as_json(update, written))
    else:
        print_lines(line.expandtabs() for line in _as_text(update, written))
    raise Exit(int(check and bool(update.changes)))


def _as_json(update: Update, written: bool) -> dict[str, object]:
    return {
        "written": written,
        "changes": [{"file": str(c.file.path), "added": c.added, "removed": c.removed} for c in update.changes],
        "unmatched": [{"file": str(e.file.path), "line": e.line, "label": e.label} for e in update.unmatched],
        "disputed": update.disputed,
        "notes": update.notes,
    }


def _as_text(update: Update, written: bool) -> list[str]:
    lines = []
    fits = sum(len(change.added) + len(change.removed) for change in update.changes) <= MAX_DIFF
    for change in update.changes:
        old, new = (change.file.path if data is not None else "(no file)" for data in (change.before, change.after))
        if fits:
            lines += [f"--- {old}", f"+++ {new}", *change.diff(), ""]
        else:
            lines += _abridged(change, max(2, MAX_DIFF // len(update.changes) - 2))
    unmatched = [f"{entry.place}: {entry.label}" for entry in update.unmatched]
    lines += _section("Kept, but matching no case of these runs or of the built-in suite", unmatched)
    lines += _section("Left alone, since the runs do not agree or not every target ran them", update.disputed)
    lines += update.notes
    if not update.changes:
        return [*lines, "The lists are up to date."]
    added, removed = sum(len(c.added) for c in update.changes), sum(len(c.removed) for c in update.changes)
    return [*lines, f"{'Written' if written else 'Not written'}: {counted(added, 'line')} added, {removed} removed."]


def _abridged(change: FileChange, room: int) -> list[str]:
    """The counts, and the shortest of the new lines, which are the widest rules."""
    signed = [*(f"+{line}" for line in sorted(change.added, key=len)), *(f"-{line}" for line in change.removed)]
    entries = at_most([line for line in signed if not line[1:].startswith("#")], room, " (--json has every line)", "  ")
    return [f"{change.file.path}: {len(change.added):,} added, {len(change.removed):,} removed", *entries]


def _section(title: str, items: Sequence[str]) -> list[str]:
    return [f"{title}:", *at_most(items, MAX_NAMED, " (--json names them all)", "  "), ""] if items else []
