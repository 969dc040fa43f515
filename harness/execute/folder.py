"""The run folder: run.json, results.jsonl and the evidence for each failure."""

from __future__ import annotations

import codecs
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import msgspec

from harness.cases.kind import CaseKind
from harness.errors import InputError
from harness.files import read_text, write_atomically
from harness.grouping import grouped
from harness.judge.details import ModelDetails
from harness.judge.outcome import Result
from harness.judge.record import FORMAT_VERSION, RunInfo

INFO = "run.json"
RESULTS = "results.jsonl"
CASES = "cases.json"


class _Versioned(msgspec.Struct):
    format: int


@dataclass
class Run:
    """A run folder, opened for reading."""

    path: Path
    info: RunInfo

    @classmethod
    def open(cls, path: Path | str) -> Run:
        path = Path(path)
        if not (path / INFO).is_file():
            raise InputError(f"{path}: not a run folder (no {INFO}). Give the folder that `run --out` wrote.")
        text = read_text(path / INFO)
        try:
            version = msgspec.json.decode(text, type=_Versioned).format
            if version > FORMAT_VERSION:
                raise InputError(f"{path}: its format {version} is newer than this release's. Upgrade nnapi-harness.")
            return cls(path, msgspec.json.decode(text, type=RunInfo))
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{path / INFO}: {error}. Restore the file or run again.") from None

    @classmethod
    def of(cls, run: Run | Path | str) -> Run:
        return run if isinstance(run, Run) else cls.open(run)

    def save(self) -> None:
        write_atomically(self.path / INFO, msgspec.json.format(msgspec.json.encode(self.info)) + b"\n")

    @property
    def complete(self) -> bool:
        """It finished, and has lost no result since."""
        return self._is_complete(self.finished_labels())

    @property
    def exit_code(self) -> int:
        """0 as expected, 1 something unexpected, 3 cases remain. A stop at --max-failures is a finding, so it is 1."""
        done, red = defaultdict[str, set[str]](set), Counter[str]()
        for result in self.results():
            done[result.target].add(sys.intern(result.case))
            if result.red:
                red[result.target] += 1
        limit, most_red = self.info.policy.max_failures, max(red.values(), default=0)
        reached_limit = limit and most_red >= limit
        if not self._is_complete(done) and not reached_limit:
            return 3
        return 1 if most_red or self.info.problems else 0

    def finished_labels(self) -> defaultdict[str, set[str]]:
        """The cases that have a result, by the target's name."""
        done = defaultdict[str, set[str]](set)
        for result in self.results():
            done[result.target].add(sys.intern(result.case))  # A night's targets share each label.
        return done

    def results_by_target(self) -> defaultdict[str, list[Result]]:
        return grouped(self.results(), lambda result: result.target)

    def counts(self) -> Counter[str]:
        """How many cases have a result, by the target's name. One that is there twice counts once."""
        return Counter({target: len(labels) for target, labels in self.finished_labels().items()})

    def _is_complete(self, done: defaultdict[str, set[str]]) -> bool:
        has_all = all(len(done[target.name]) >= self.info.cases for target in self.info.targets)
        return bool(self.info.finished) and has_all

    def case_digests(self) -> dict[str, str] | None:
        """Each case's label, with the digest of its files, or "" if it is generated. Format 1 did not store these."""
        try:
            data = (self.path / CASES).read_bytes().removeprefix(codecs.BOM_UTF8)
            return msgspec.json.decode(data, type=dict[str, str])
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{self.path / CASES}: {error}. Restore the file, or delete it.") from None

    def save_case_digests(self, digests: dict[str, str]) -> None:
        write_atomically(self.path / CASES, msgspec.json.format(msgspec.json.encode(digests)) + b"\n")

    def evidence_folder(self, name: str) -> Path | None:
        """None if it is gone, or if the name leads out of the run's folder."""
        folder = self.path / name
        plain = name and not Path(name).is_absolute() and ".." not in Path(name).parts
        return folder if plain and folder.is_dir() and folder.resolve().is_relative_to(self.path.resolve()) else None

    def details(self, result: Result) -> ModelDetails | None:
        """None if the result has none, or if its file is gone, damaged or outside the run's folder."""
        path = PurePosixPath(result.details)
        folder = self.evidence_folder(str(path.parent)) if result.details else None
        if not folder or (folder / path.name).is_symlink():
            return None
        try:
            return msgspec.json.decode((folder / path.name).read_bytes(), type=ModelDetails)
        except (OSError, ValueError, msgspec.DecodeError, RecursionError):
            return None

    def results(self) -> Iterator[Result]:
        """Streams the results. A last line that a kill or a full disk cut short is not one."""
        path, decoder = self.path / RESULTS, msgspec.json.Decoder(Result)
        if not path.exists():
            return
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if text := line.removeprefix(codecs.BOM_UTF8).strip():
                        result = decoder.decode(text)
                        yield _from_format_1(result) if self.info.format == 1 else result
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                    if line.endswith(b"\n"):
                        raise InputError(f"{path}:{number}: {error}. Delete that line, then resume the run.") from None


def _from_format_1(result: Result) -> Result:
    """Fills in the fields that format 1 had only as words."""
    if result.kind is CaseKind.GENERATED:
        if "=" not in result.case or re.search(r"\.(tflite|keras)(@|$)", result.case):
            result.kind = CaseKind.MODEL
        elif result.origin or "/" not in result.case:
            result.kind = CaseKind.ZIP_TEST
    if not result.red and (excused := re.match(r"known cause (.*?) \(.*:\d+\)$", result.reason)):
        result.cause = excused[1]
    result.beyond_cause = result.red and "it holds " in result.reason
    result.dynamic = result.outcome.declined and "dynamic tensor" in result.message
    return result
