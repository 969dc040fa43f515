"""Runs the selected cases on the device, in batches, before pytest goes through its tests."""

from __future__ import annotations

import shutil
import tempfile
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import pytest

from harness import api
from harness.cases.ziptest import SCRIPT
from harness.grouping import grouped
from harness.pytest_plugin.items import CaseFile, CaseItem
from harness.report.progress_bar import ProgressBar

_NAMED_SUFFIXES = (".txt", ".zip", ".tar", ".tflite")


@dataclass
class _Group:
    """Files whose labels do not clash, so that one run can take them all."""

    labels: set[str] = field(default_factory=set)
    items: dict[str, list[CaseItem]] = field(default_factory=lambda: defaultdict(list))
    files: list[str] = field(default_factory=list)

    @property
    def selection(self) -> api.Selection:
        only = () if len(self.items) == len(self.labels) else tuple(self.items)
        return api.Selection(inputs=tuple(self.files), only=only)


class DeviceSession:
    """The pytest hooks that collect cases, run them on the device, and print the summary."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._runs: list[api.Run] = []
        self._scratch: Path | None = None
        config.addinivalue_line("markers", "nnapi: a case that nnapi-harness runs on the device")

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> CaseFile | None:
        if parent.session.isinitpath(file_path):
            wanted = file_path.suffix in _NAMED_SUFFIXES or self._is_listed(file_path)
        else:
            wanted = self._is_listed(file_path) and not _is_other_zip(file_path)
        return CaseFile.from_parent(parent, path=file_path) if wanted else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        option = self._config.option
        if option.collectonly or option.setuponly or (session.testsfailed and not option.continue_on_collection_errors):
            return
        for group in _grouped([item for item in session.items if isinstance(item, CaseItem)]):
            try:
                run = self._run(group.selection)
            except api.HarnessError as error:
                pytest.exit(f"nnapi-harness: {error}", returncode=error.exit_code)
            self._runs.append(run)
            _hand_out(run, group)
            if not run.info.finished:
                return

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and any(run.info.problems for run in self._runs):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("nnapi-harness")
        if not self._runs:
            terminalreporter.line("No case ran on the device.", yellow=True)
        for run in self._runs:
            for target in run.info.targets:
                terminalreporter.line(f"Target: {target.name} ({target.device.kind})")
            for warning in dict.fromkeys(each for target in run.info.targets for each in target.device.warnings):
                terminalreporter.line(f"Warning: {warning}", yellow=True)
            for problem in (*run.info.problems, *run.info.stopped):
                terminalreporter.line(f"FAILED {problem}", red=True)
            if self._scratch is None or _needs_attention(run):
                terminalreporter.line(f"Run folder: {run.path}")

    def pytest_unconfigure(self) -> None:
        if self._scratch and not any(map(_needs_attention, self._runs)):
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _is_listed(self, path: Path) -> bool:
        return any(fnmatch(path.name, pattern) for pattern in self._config.getini("nnapi_files"))

    def _run(self, selection: api.Selection) -> api.Run:
        option = self._config.option
        with ProgressBar() as progress:
            return api.run(
                selection,
                device=option.nnapi_device,
                out=self._next_folder(),
                accelerators=option.nnapi_accelerator,
                backend=api.Backend(fp16=option.nnapi_fp16),
                policy=api.Policy(lists=option.nnapi_lists, strict=option.nnapi_strict),
                runtime=option.nnapi_runtime,
                progress=progress,
                command=["pytest", *self._config.invocation_params.args],
            )

    def _next_folder(self) -> Path:
        if out := self._config.option.nnapi_out:
            first = Path(out).absolute()
        else:
            self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="nnapi-harness-"))
            first = self._scratch / "run"
        return first.with_name(f"{first.name}-{len(self._runs) + 1}") if self._runs else first


def _grouped(items: list[CaseItem]) -> list[_Group]:
    groups: list[_Group] = []
    homes: dict[Path, _Group] = {}
    for item in items:
        if item.path not in homes:
            group = next((each for each in groups if each.labels.isdisjoint(item.file.labels)), None)
            if group is None:
                groups.append(group := _Group())
            group.labels |= item.file.labels
            group.files.append(str(item.path))
            homes[item.path] = group
        homes[item.path].items[item.name].append(item)
    return groups


def _hand_out(run: api.Run, group: _Group) -> None:
    results = grouped(run.results(), lambda result: result.case)
    for label, items in group.items.items():
        for item in items:
            item.results = results[label]
            is_complete = len(item.results) == len(run.info.targets)
            item.not_run = "" if is_complete else " ".join(run.info.stopped) or "the run ended early"


def _needs_attention(run: api.Run) -> bool:
    return run.exit_code != 0 or any(result.verdict is api.Verdict.FIXED for result in run.results())


def _is_other_zip(path: Path) -> bool:
    """A sound zip that holds no tests. A broken one is collected, so that it is reported."""
    try:
        with zipfile.ZipFile(path) as archive:
            return path.suffix == ".zip" and not any(name.endswith(SCRIPT) for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False
