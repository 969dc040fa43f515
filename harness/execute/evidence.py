"""The files that a run keeps: of a failing case the zip test, outputs and log, and of a model its details."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from harness.cases.case import Case, Expected
from harness.cases.layout import Layout
from harness.cases.ziptest import write_zip_tests
from harness.errors import InputError
from harness.files import safe_name
from harness.graph.model import Array
from harness.judge.details import ModelDetails
from harness.judge.judgement import Attempt
from harness.judge.outcome import Result
from harness.judge.prepared import Prepared

CASE = "case.zip"
OUTPUTS = "outputs.npz"
"""`output_I_O` is output O of invocation I. For a mismatch, `expected` and `actual` are the tensor that is worst."""
LOG = "log.txt"


@dataclass(frozen=True, slots=True)
class Evidence:
    """The files that go with one result."""

    failure: FailureFiles | None = None
    details: ModelDetails | None = None

    @classmethod
    def of(cls, prepared: Prepared, attempt: Attempt, details: ModelDetails | None = None) -> Evidence:
        return cls(FailureFiles.of(prepared, attempt) if attempt.judgement.outcome.faulty else None, details)

    def save(self, run: Path, result: Result) -> None:
        """Writes the files into the run's folder, and notes in the result where they are."""
        if not (self.failure or self.details):
            return
        name = "/".join(map(safe_name, (*result.target.split("/", 1), result.case)))
        if self.failure:
            result.evidence = f"failures/{name}"
            self.failure.write(run / result.evidence)
        if self.details:
            result.details = f"details/{name}.json"
            (run / result.details).parent.mkdir(parents=True, exist_ok=True)
            (run / result.details).write_bytes(msgspec.json.encode(self.details))


@dataclass(frozen=True, slots=True)
class FailureFiles:
    """What is kept of a failing case."""

    case: Case
    """With the reference's outputs as its expected values."""
    arrays: dict[str, Array]
    log: str

    @classmethod
    def of(cls, prepared: Prepared, attempt: Attempt) -> FailureFiles:
        case, execution = prepared.whole.case, attempt.execution
        invocations = [
            replace(invocation, expected={i: Expected(b.expected.ravel(), b.expected.shape) for i, b in enumerate(row)})
            for invocation, row in zip(case.invocations, prepared.whole.bounds, strict=True)
        ]
        arrays = {f"output_{i}_{o}": array for i, row in enumerate(execution.outputs) for o, array in enumerate(row)}
        if attempt.deviation:
            arrays |= {"expected": attempt.deviation.expected, "actual": attempt.deviation.actual}
        log = "\n".join(filter(None, (attempt.judgement.message, execution.log)))
        return cls(replace(case, invocations=invocations), arrays, log)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        log = self.log
        (folder / CASE).unlink(missing_ok=True)
        try:
            write_zip_tests([self.case], folder / CASE, Layout.CURRENT if self.case.signature else Layout.AOSP)
        except InputError as error:
            log += f"\nThere is no {CASE}: {error}"
        (folder / LOG).write_text(log + "\n", "utf-8", errors="replace")
        if self.arrays:
            buffer = io.BytesIO()
            plain = {
                name: array.astype(bytes) if array.dtype.hasobject else array for name, array in self.arrays.items()
            }
            np.savez(buffer, allow_pickle=False, **plain)
            (folder / OUTPUTS).write_bytes(buffer.getbuffer())
