"""What a run keeps of a failing case: the zip test, the outputs that came back, and the log."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.cases.case import Case, Expected
from harness.cases.ziptest import Layout, write_zip_tests
from harness.errors import InputError
from harness.graph.model import Array
from harness.judge.judgement import Attempt
from harness.judge.prepared import Prepared

CASE = "case.zip"
OUTPUTS = "outputs.npz"
"""`output_I_O` is output O of invocation I. For a mismatch, `expected` and `actual` are the tensor that is worst."""
LOG = "log.txt"


@dataclass(frozen=True, slots=True)
class Evidence:
    """What is kept of one failing case."""

    case: Case
    """With the reference's outputs as its expected values."""
    arrays: dict[str, Array]
    log: str

    @classmethod
    def of(cls, prepared: Prepared, attempt: Attempt) -> Evidence:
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
