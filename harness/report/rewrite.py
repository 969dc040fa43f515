"""The `report` command: tells one run, the shards of one, and a series of runs apart."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from harness.analysis.stored import ANALYSIS
from harness.cases.archives import read_head
from harness.errors import InputError
from harness.execute.folder import Run
from harness.report.history import is_run_folder, run_folders
from harness.report.html.page import REPORT
from harness.report.junit import JUNIT, write_junit
from harness.report.overview import MERGED
from harness.report.pages import INDEX, SUMMARY, Report, refresh_pages, write_pages, write_trend, writing
from harness.report.publish import write_analysis
from harness.report.shards import merge_shards, missing_shards

DEFAULT_OUT = Path("report")
_OURS = re.compile(r'<meta name="generator" content="nnapi-harness">|<testsuites name="nnapi-harness"|^## [✅❌⚠]')


def report(*paths: str | Path, out: str | Path | None = None) -> Report:
    """Writes the reports of runs again. Each path is a run folder, or a folder of them. No result is changed."""
    given, out = [Path(path) for path in paths], Path(out) if out else None
    if not given:
        raise InputError("report: no run was given. Give the folder that `run --out` or `lab` wrote.")
    if out and out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder. Give --out a folder for the report's files.")
    folders = list({folder.resolve(): folder for path in given for folder in _runs_in(path)}.values())
    alone = len(folders) == 1 and is_run_folder(given[0])
    if out and is_run_folder(out) and not (out / MERGED).exists() and not (alone and out.samefile(given[0])):
        raise InputError(f"{out}: it holds a run, whose reports would be lost. Give another --out.")
    with writing(out or given[0]):
        if alone and (not out or out.resolve() == folders[0].resolve()):
            return _again(Run.open(folders[0]))
        if shards := _shards(folders):
            written = _one(merge_shards(shards, out or DEFAULT_OUT), None)
            written.missing_shards = missing_shards(shards)
            return written
        in_place = len(given) == 1 and not out
        out = given[0] if in_place else out or DEFAULT_OUT
        _check_ours(out, [SUMMARY, REPORT, JUNIT] if alone else [SUMMARY, INDEX])
        return _one(Run.open(folders[0]), out) if alone else write_trend(out, None if in_place else folders)


def _check_ours(out: Path, names: list[str]) -> None:
    for path in (out / name for name in names):
        if path.exists() and not _OURS.search(read_head(path).decode(errors="replace")):
            raise InputError(f"{path}: not an earlier report, and it would be replaced. Give another --out.")


def _runs_in(path: Path) -> list[Path]:
    try:
        found = [path] if is_run_folder(path) else run_folders(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the folder that `run --out` or `lab` wrote.") from None
    if not found:
        raise InputError(f"{path}: not a run folder, and it holds none. Give the one that `run --out` or `lab` wrote.")
    return found


def _shards(folders: list[Path]) -> list[Run]:
    """Nothing if these are a series: whole runs, or the same shard time after time."""
    parts = [folder for folder in folders if not (folder / MERGED).exists()]
    numbers = []
    for folder in parts:
        with suppress(InputError):
            numbers.append(Run.open(folder).info.selection.shard)
    if not any(numbers) or (len(numbers) > 1 and len(set(numbers)) == 1):
        return []
    return [Run.open(folder) for folder in parts]


def _again(run: Run) -> Report:
    if not (run.path / ANALYSIS).exists() and run.info.finished and run.exit_code == 1:
        with suppress(InputError):  # The analysis may need inputs that are gone, and the reports do not.
            write_analysis(run)
    return _one(run, None)


def _one(run: Run, out: Path | None) -> Report:
    written = write_pages(run, out) if out else refresh_pages(run)
    write_junit(run, out)
    written.files.append(str((out or run.path) / JUNIT))
    return written
