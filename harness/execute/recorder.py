"""Writes a run folder so that no finished result is ever lost."""

from __future__ import annotations

import itertools
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import filelock
import msgspec

from harness.errors import InputError, LabError
from harness.execute.batches import Variants
from harness.execute.evidence import Evidence
from harness.execute.folder import INFO, RESULTS, Run
from harness.files import write_atomically
from harness.graph.outline import OUTLINES
from harness.judge.outcome import Result
from harness.judge.record import RunInfo
from harness.workers.pool import Failure

_LOCK = ".lock"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def versions() -> dict[str, str]:
    from importlib.metadata import version

    packages = {name: version(name) for name in ("nnapi-harness", "ai-edge-litert", "numpy")}
    return {**packages, "python": platform.python_version()}


def check_free(out: Path) -> None:
    """A run never overwrites another, nor anything else."""
    if (out / INFO).exists():
        raise InputError(f"{out}: it holds a run already. Give another --out, or finish that run with --resume {out}.")
    if out.exists() and (not out.is_dir() or any(not entry.name.startswith(".") for entry in out.iterdir())):
        raise InputError(f"{out}: it exists and is not an empty folder. Give another --out.")


def _check_not_a_night(run: Run) -> None:
    if run.info.night and not run.complete:
        config = Path(run.info.directory, run.info.night.config)
        raise InputError(
            f"{run.path}: it is a lab's night, on many devices. "
            f"If it is the newest, use: nnapi-harness lab {config} --resume"
        )


def _new_folder(parent: Path) -> Path:
    stamp = datetime.now().strftime("%Y-%m-%d_%H%M%S")
    for number in itertools.count(1):
        path = parent / (stamp if number == 1 else f"{stamp}_{number}")
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LabError(
            f"{path}: cannot write there ({error.strerror}). Finished results are kept: fix that, then use --resume."
        ) from None


class Recorder:
    """Writes one run's folder. It holds the folder's lock, which ends with this process."""

    def __init__(self, path: Path, info: RunInfo | None = None, *, lab: bool = False) -> None:
        """With `info` it starts a run, and without it continues one. Only a `lab` may continue a night."""
        if not info and not lab:
            _check_not_a_night(Run.open(path))
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(path / _LOCK, blocking=False, thread_local=False)
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{path}: another process is writing this run. Wait for it, or stop it.") from None
        except OSError as error:
            raise InputError(f"{path}: cannot write there ({error.strerror}). Give another folder.") from None
        try:
            if info:
                check_free(path)
            self.run = Run(path, info) if info else Run.open(path)
            self.save()
            with _writing(path):
                _end_last_line(path / RESULTS)
                self._results = (path / RESULTS).open("ab", buffering=0)
                self._outlines = (path / OUTLINES).open("ab", buffering=0)
        except BaseException:
            self._lock.release()
            raise
        self._encoder = msgspec.json.Encoder()

    @classmethod
    def create(cls, out: Path | None, info: RunInfo) -> Recorder:
        with _writing(out or Path("runs")):
            return cls(out or _new_folder(Path("runs")), info)

    def begin(self, info: RunInfo, digests: dict[str, str]) -> None:
        """Stores what the run is about to test. Call it before the first result, also when the run is resumed."""
        with _writing(self.run.path):
            if self.run.case_digests() is None:
                self._drop_unverified({label for label, digest in digests.items() if digest})
                self.run.save_case_digests(digests)
            self.run.info = info
            self.run.save()

    def _drop_unverified(self, from_files: set[str]) -> None:
        """Format 1 cannot tell whether a file has changed, so such a case runs again, unless it failed the run."""
        results = list(self.run.results()) if from_files else []
        kept = [result for result in results if result.red or result.case not in from_files]
        if len(kept) < len(results):
            self._results.close()
            write_atomically(self.run.path / RESULTS, self._encoder.encode_lines(kept))
            self._results = (self.run.path / RESULTS).open("ab", buffering=0)
            self._outlines.truncate(0)

    def record(self, result: Result, evidence: Evidence | None) -> None:
        """The line is the last thing written, so a result that is there has its evidence."""
        with _writing(self.run.path):
            if evidence:
                evidence.save(self.run.path, result)
            line = memoryview(self._encoder.encode(result) + b"\n")
            while line:
                line = line[self._results.write(line) :]

    def record_outline(self, variants: Variants) -> None:
        """Saves the analyzer from building the case again."""
        if not isinstance(variants, Failure):
            with _writing(self.run.path):
                self._outlines.write(next(iter(variants.values())).outline)

    def sync(self) -> None:
        """A killed process loses nothing without this; a power cut would."""
        with _writing(self.run.path):
            os.fsync(self._results.fileno())

    def save(self) -> None:
        with _writing(self.run.path):
            self.run.save()

    def close(self) -> None:
        self._results.close()
        self._outlines.close()
        self._lock.release()

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _end_last_line(path: Path) -> None:
    """Drops a last line that was cut short. One that lacks only its newline gets it."""
    with path.open("a+b") as file:
        file.seek(0)
        last = b""
        for last in file:  # noqa: B007
            pass
        if last and not last.endswith(b"\n"):
            try:
                msgspec.json.decode(last, type=Result)
                file.write(b"\n")
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                file.truncate(file.tell() - len(last))
