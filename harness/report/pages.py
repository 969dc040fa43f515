"""Writes report.html and summary.md for a run, and index.html and summary.md for a series of runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from harness.cases.archives import read_head
from harness.errors import InputError, LabError
from harness.execute.folder import Run
from harness.files import write_atomically
from harness.report.digest import Status
from harness.report.history import CaseHistory, History, PastRun, Transition, in_order, read_history, run_folders
from harness.report.html.page import GENERATOR, REPORT, Page
from harness.report.known_bugs import KnownBug
from harness.report.markdown import markdown_summary, unreadable_summary
from harness.report.overview import Overview, build_overview

INDEX = "index.html"
SUMMARY = "summary.md"


class HistoryEntry(msgspec.Struct):
    """A case on a target, with its history."""

    case: str
    target: str
    history: CaseHistory


class Report(msgspec.Struct):
    """What `report --json` prints. All but `nights` is about the newest run."""

    status: Status
    headline: str
    files: list[str]
    notices: list[str]
    nights: list[PastRun] = []
    cases: list[HistoryEntry] = []
    """Those that are unexpected, have recovered, or were flaky of late."""
    bugs: list[KnownBug] = []
    """The causes that the lists accept, and those that were fixed since the last run."""
    missing_shards: list[int] = []


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LabError(
            f"{error.filename or out}: cannot write the report ({error.strerror}). Fix that, then use `report`."
        ) from None


def write_pages(run: Run, out: Path | None = None) -> Report:
    """Into the run's folder, unless `out` is another."""
    overview = build_overview(run)
    files = _write(overview, Page(overview), (out or run.path) / REPORT, _index_of(run))
    return Report(overview.status, overview.headline, files, _notices(overview), bugs=overview.bugs)


def refresh_pages(run: Run) -> Report:
    """Writes a run's pages again. A run of a series keeps its history."""
    index, here = _index_of(run), run.path.resolve()
    folders = [Path(night.folder) for night in in_order(run_folders(index.parent))] if index else []
    with writing(run.path):
        if here not in folders:
            return write_pages(run)
        if here == folders[-1]:
            write_trend(here.parent)
        history = read_history(folders[: folders.index(here) + 1])
        overview = build_overview(run, history)
        files = _write(overview, Page(overview, history), run.path / REPORT, index)
    return Report(overview.status, overview.headline, files, _notices(overview), bugs=overview.bugs)


def _index_of(run: Run) -> Path | None:
    """The page of the series that a run belongs to. A lab writes it after the night's own."""
    index = run.path.resolve().parent / INDEX
    if index.is_file():
        return index if GENERATOR.encode() in read_head(index) else None
    return index if run.info.night else None


def write_trend(out: Path, folders: Sequence[Path] | None = None) -> Report:
    """Over `folders`, or else over the runs in `out`. In that case the newest one's own report gains its history."""
    history = read_history(run_folders(out) if folders is None else folders)
    if not history.nights:
        raise InputError(f"{out}: it holds no run folder. Give the folder that `run --out` or `lab` wrote.")
    newest = history.nights[-1]
    if not newest.problem:
        try:
            overview = build_overview(Run.open(newest.folder), history)
        except InputError as error:
            newest.status, newest.problem = Status.UNREADABLE, str(error)
    with writing(out):
        if newest.problem:
            return _write_unreadable(history, out)
        page = Page(overview, history)
        files = _write(overview, page, out / INDEX)
        if folders is None:
            files += _write(overview, page, overview.run.path / REPORT, out / INDEX)
    notices, cases = _notices(overview), _cases(overview)
    return Report(overview.status, overview.headline, files, notices, history.nights, cases, overview.bugs)


def _write(overview: Overview, page: Page, path: Path, index: Path | None = None) -> list[str]:
    page.write(path, index)
    write_atomically(path.with_name(SUMMARY), markdown_summary(overview))
    return [str(path), str(path.with_name(SUMMARY))]


def _write_unreadable(history: History, out: Path) -> Report:
    newest = history.nights[-1]
    Page(None, history).write(out / INDEX)
    write_atomically(out / SUMMARY, unreadable_summary(newest))
    files = [str(out / INDEX), str(out / SUMMARY)]
    return Report(newest.status, f"the newest run, {newest.name}", files, [newest.problem], history.nights)


def _notices(overview: Overview) -> list[str]:
    return [*filter(None, [overview.simulated]), *overview.notices]


def _cases(overview: Overview) -> list[HistoryEntry]:
    return [
        HistoryEntry(result.case, result.target, trace)
        for result in overview.results
        if (trace := overview.trace(result)) and (trace.shift is not Transition.NONE or trace.flakes)
    ]
