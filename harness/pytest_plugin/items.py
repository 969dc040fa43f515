"""A file of cases as a pytest collector, and a case as a test."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import api
from harness.judge.outcome import Outcome, Result, Verdict
from harness.report.junit import explain


class CaseFile(pytest.File):
    """Collects the cases of a manifest, an archive or a model as tests."""

    labels: frozenset[str] = frozenset()
    """All that the file holds, selected or not."""

    def collect(self) -> Iterator[CaseItem]:
        try:
            recipes = api.select(api.Selection(inputs=(str(self.path),)))
        except api.HarnessError as error:
            raise self.CollectError(str(error)) from None
        self.labels = frozenset(recipe.label for recipe in recipes)
        for recipe in recipes:
            yield CaseItem.from_parent(self, name=recipe.label, file=self)


class CaseItem(pytest.Item):
    """One case as a test. It reports the results that DeviceSession got, and does not use the device itself."""

    def __init__(self, *, file: CaseFile, **options: Any) -> None:
        super().__init__(**options)
        self.file = file
        self.results: list[Result] = []
        self.not_run = "it was not sent to the device"
        """Why some target has no result. Empty once all have one."""
        self.add_marker("nnapi")

    def runtest(self) -> None:
        if red := [result for result in self.results if result.red]:
            pytest.fail("\n\n".join(map(_described, red)), pytrace=False)
        if self.not_run:
            pytest.exit(f"{self.name} did not run: {self.not_run}", returncode=api.LabError.exit_code)
        if known := [result for result in self.results if result.outcome is not Outcome.PASS]:
            pytest.xfail("; ".join(f"{result.target}: {result.outcome}, {result.reason}" for result in known))
        if fixed := [result for result in self.results if result.verdict is Verdict.FIXED]:
            reason = "; ".join(f"{result.target}: fixed, {result.reason}" for result in fixed)
            self.add_marker(pytest.mark.xfail(reason=reason, strict=False))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _described(result: Result) -> str:
    return f"{result.target}: {result.verdict} {explain(result)}"
