"""What the page shows when a result is opened, within limits that keep it small and quick."""

from __future__ import annotations

import zipfile
import zlib
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from harness.cases.case import Recipe
from harness.cases.ziptest import MODEL
from harness.errors import InputError
from harness.execute.evidence import CASE, LOG, OUTPUTS
from harness.execute.selection import run_recipes
from harness.graph.model import Model
from harness.graph.tflite_reader import read_tflite
from harness.judge.outcome import Outcome, Result, Verdict
from harness.report.history import CaseHistory, Transition
from harness.report.html.graph import Drawing, draw
from harness.report.html.tensors import TensorComparison, contrast
from harness.report.overview import Overview

MAX_DETAILS = 2_000
MAX_FIGURES = 200
MAX_READ_BYTES = 160 << 20
"""Of models and tensors, for the whole page."""
MAX_TENSOR_BYTES = 16 << 20
MAX_LOG_BYTES = 4_000
MAX_DRAWN_NODES = 20_000

_DAMAGED = (InputError, OSError, EOFError, ValueError, LookupError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(slots=True)
class Detail:
    """What the page shows when one result is opened."""

    result: Result
    trace: CaseHistory | None
    command: str
    has_model: bool
    """The page's section on models draws its graph."""
    files: list[Path] = field(default_factory=list)
    log: str = ""
    contrast: TensorComparison | None = None
    drawing: Drawing | None = None
    left_out: list[str] = field(default_factory=list)


class _TooLarge(Exception):
    pass


def collect_details(overview: Overview, models: Container[int] = ()) -> dict[int, Detail]:
    """By position in results.jsonl. `models` has the positions of those that the section on models shows."""
    details = {
        position: Detail(result, overview.trace(result), overview.command(result), position in models)
        for *_, position, result in sorted(_ranked(overview))[:MAX_DETAILS]
    }
    drawable = [detail for detail in details.values() if _has_figures(detail.result)]
    reader = _Reader(overview)
    for detail in drawable[:MAX_FIGURES]:
        reader.illustrate(detail)
    for detail in drawable[MAX_FIGURES:]:
        detail.files = list(filter(None, [overview.run.evidence_folder(detail.result.evidence)]))
        detail.left_out.append(f"Only {MAX_FIGURES} results have figures and logs on this page.")
    return details


def _has_figures(result: Result) -> bool:
    return bool(result.evidence) or (result.red and result.outcome is Outcome.PARTIAL)


def _ranked(overview: Overview) -> Iterator[tuple[bool, int, bool, bool, int, Result]]:
    """The unexpected first, and in turns, so that a large family does not crowd out a small one."""
    turns = Counter[object]()
    for position, result in enumerate(overview.results):
        trace = overview.trace(result)
        is_plain = result.outcome is Outcome.PASS and result.verdict is Verdict.EXPECTED
        if trace or result.details or result.weak or not is_plain:
            cause, regressed = overview.grouping.of(result), bool(trace and trace.shift is Transition.REGRESSED)
            group = result.target, result.family, result.outcome, result.red, regressed, result.within_cts
            turns[group] += 1
            turn = 0 if cause and cause.example.case == result.case else turns[group]
            yield not result.red, turn, not regressed, bool(result.within_cts), position, result


class _Reader:
    def __init__(self, overview: Overview) -> None:
        self._overview, self._bytes_left = overview, MAX_READ_BYTES
        self._nodes_left = MAX_DRAWN_NODES

    def illustrate(self, detail: Detail) -> None:
        name = detail.result.evidence
        folder = self._overview.run.evidence_folder(name)
        if name and not folder:
            detail.left_out.append("Its evidence is no longer in the run folder.")
            return
        files = [folder / each for each in (CASE, OUTPUTS, LOG)] if folder else []
        detail.files = [file for file in files if file.is_file() and not file.is_symlink()]
        for what, add in (("log", self._add_log), ("heat map", self._add_contrast), ("graph", self._add_drawing)):
            try:
                add(detail, {file.name: file for file in detail.files})
            except _TooLarge:
                detail.left_out.append(f"The {what} is left out: its data is too large for this page.")
            except _DAMAGED:
                detail.left_out.append(f"The {what} is left out: its file cannot be read.")

    def _add_log(self, detail: Detail, files: dict[str, Path]) -> None:
        if LOG not in files:
            return
        with files[LOG].open("rb") as file:
            skipped = file.seek(max(0, files[LOG].stat().st_size - MAX_LOG_BYTES))
            detail.log = file.read(MAX_LOG_BYTES).decode(errors="replace").removeprefix(detail.result.message).strip()
        if skipped:
            detail.left_out.append(f"The first {skipped:,} bytes of the log are left out.")

    def _add_contrast(self, detail: Detail, files: dict[str, Path]) -> None:
        if OUTPUTS not in files or detail.result.outcome is not Outcome.MISMATCH:
            return
        with files[OUTPUTS].open("rb") as file, np.load(file) as arrays:
            if "expected" in arrays:
                for name in ("expected", "actual"):
                    self._spend(arrays.zip.getinfo(f"{name}.npy").file_size, MAX_TENSOR_BYTES)
                detail.contrast = contrast(arrays["expected"], arrays["actual"])

    def _add_drawing(self, detail: Detail, files: dict[str, Path]) -> None:
        result = detail.result
        if detail.has_model:
            return
        if result.nodes > self._nodes_left:
            raise _TooLarge
        if model := self._stored_model(files[CASE]) if CASE in files else self._rebuilt_model(result):
            cause = self._overview.grouping.of(result)
            detail.drawing = draw(model, result, cause.finding.pattern if cause and cause.finding else result.cause)
            self._nodes_left -= len(detail.drawing.nodes)

    def _stored_model(self, path: Path) -> Model:
        """Loading the whole zip test would also parse its inputs, which are far slower to read."""
        with zipfile.ZipFile(path) as archive:
            (member,) = (info for info in archive.infolist() if info.filename.endswith(MODEL))
            self._spend(member.file_size)
            return read_tflite(archive.read(member))

    def _rebuilt_model(self, result: Result) -> Model | None:
        """A run keeps no evidence of a case that was only declined in part."""
        if result.evidence:
            return None
        self._spend(1)
        case = self._recipes[result.case].load()
        self._bytes_left -= len(case.flatbuffer)
        return case.model if sum(1 for _ in case.model.nodes()) >= result.nodes else None

    @cached_property
    def _recipes(self) -> dict[str, Recipe]:
        with suppress(InputError):
            return {each.label: each for each in run_recipes(self._overview.run)}
        return {}

    def _spend(self, size: int, limit: int = MAX_READ_BYTES) -> None:
        if size > min(limit, self._bytes_left):
            raise _TooLarge
        self._bytes_left -= size
