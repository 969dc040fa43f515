"""What the history needs of a run, in a few bytes a result. It is kept in the run folder, and rebuilt when stale."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from enum import StrEnum
from statistics import median

import msgspec
import numpy as np

from harness.analysis.stored import ANALYSIS, stored_findings
from harness.execute.folder import INFO, RESULTS, Run
from harness.files import write_atomically
from harness.graph.model import Array
from harness.judge.outcome import Outcome, Result
from harness.judge.record import Target
from harness.lists.verdict import is_flake
from harness.report.drivers import driver_of

DIGEST = ".digest"
_VERSION = 3

OUTCOME_BITS, RED, FLAKY = 0x0F, 0x10, 0x20
"""A result's state is one byte. Zero is a case that did not run."""
CODES = {outcome: code for code, outcome in enumerate(Outcome, 1)}


class Status(StrEnum):
    """How a whole run ended."""

    PASSED = "passed"
    FAILED = "failed"
    INCOMPLETE = "incomplete"
    UNREADABLE = "unreadable"

    @classmethod
    def of(cls, exit_code: int, whole: bool) -> Status:
        """A run that says it finished, but has lost results since, has not passed."""
        if exit_code == 1:
            return cls.FAILED
        return cls.PASSED if exit_code == 0 and whole else cls.INCOMPLETE

    @property
    def exit_code(self) -> int:
        return {Status.PASSED: 0, Status.FAILED: 1}.get(self, 3)


class TargetStats(msgspec.Struct, frozen=True):
    """The counts and median times of one target in one run."""

    kind: str
    build: str
    driver: str
    cases: int
    whole: bool
    """Every selected case has a result."""
    red: int
    flaky: int
    accelerated: int
    """Cases of which every node ran on the accelerator."""
    nodes: int
    delegated: int
    """The nodes of all cases, and those of them that ran on the accelerator."""
    accepted: int
    """Failures that the lists accept, not counting declines."""
    excused: dict[str, tuple[Outcome, int]]
    """Of those, by the pattern of the cause line that accepts them: their outcome and number."""
    invoke_ms: float | None
    compile_ms: float | None
    """Medians over the cases that passed, and had the device to themselves."""


class States(msgspec.Struct, frozen=True):
    """The outcome and flags of each of a target's cases, in one byte a case."""

    keys: bytes
    """The `case_key` of each case, ascending."""
    states: bytes
    causes: dict[str, bytes]
    """By graph pattern: the keys of the failures that a cause line or a finding explains."""

    def __post_init__(self) -> None:
        if len(self.keys) != 8 * len(self.states):
            raise ValueError("keys and states differ in number")

    def arrays(self) -> tuple[Array, Array]:
        return np.frombuffer(self.keys, "<u8"), np.frombuffer(self.states, np.uint8)

    def of(self, wanted: Array) -> Array:
        keys, states = self.arrays()
        if not len(keys):
            return np.zeros(len(wanted), np.uint8)
        places = np.searchsorted(keys[:-1], wanted)
        return states[places] * (keys[places] == wanted)


class Digest(msgspec.Struct, frozen=True):
    """A run's status, counts and states: all that the history reads of it."""

    stamp: tuple[int, ...]
    status: Status
    figures: dict[str, TargetStats]
    states: dict[str, States]


def case_key(label: str) -> int:
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest())


def load_digest(run: Run) -> Digest:
    """Raises InputError or OSError where the results cannot be read."""
    files = [path.stat() for path in (run.path / INFO, run.path / RESULTS, run.path / ANALYSIS) if path.exists()]
    stamp = (_VERSION, *(number for file in files for number in (file.st_size, file.st_mtime_ns)))
    with suppress(OSError, ValueError, msgspec.DecodeError):
        stored = memoryview((run.path / DIGEST).read_bytes())
        if stored[:8] == _checksum(stored[8:]):
            digest = msgspec.msgpack.decode(stored[8:], type=Digest)
            if digest.stamp == stamp:
                return digest
    digest = _build(run, stamp)
    with suppress(OSError):  # A folder that is read-only is only slower.
        data = msgspec.msgpack.encode(digest)
        write_atomically(run.path / DIGEST, _checksum(data) + data)
    return digest


def _checksum(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).digest()[:8]


def _build(run: Run, stamp: tuple[int, ...]) -> Digest:
    results = run.results_by_target()
    figures = {target.name: _figures(target, results[target.name], run.info.cases) for target in run.info.targets}
    whole = any(each.cases for each in figures.values()) and all(each.whole for each in figures.values())
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for finding in reversed(stored_findings(run)):
        if not finding.lead:
            found[finding.target] |= dict.fromkeys(finding.cases, finding.pattern)
    states = {name: _states(results[name], found[name]) for name in figures}
    return Digest(stamp, Status.of(run.exit_code, whole), figures, states)


def _figures(target: Target, results: list[Result], selected: int) -> TargetStats:
    passed = [result for result in results if result.outcome is Outcome.PASS and not result.in_company]
    computed = [result for result in results if result.outcome in (Outcome.PASS, Outcome.MISMATCH)]
    accepted = [result for result in results if result.outcome.faulty and not result.red]
    excused = Counter(result.cause for result in accepted)
    return TargetStats(
        kind=target.device.kind,
        build=target.device.fingerprint,
        driver=driver_of(target),
        cases=len(results),
        whole=len(results) >= selected,
        red=sum(result.red for result in results),
        flaky=sum(is_flake(result.attempts) for result in results),
        accelerated=sum(result.delegated == result.nodes for result in computed),
        nodes=sum(result.nodes for result in results),
        delegated=sum(result.delegated for result in results),
        accepted=len(accepted),
        excused={result.cause: (result.outcome, excused[result.cause]) for result in accepted if result.cause},
        invoke_ms=_median([result.invoke_ms for result in passed]),
        compile_ms=_median([result.compile_ms for result in passed]),
    )


def _median(times: list[float | None]) -> float | None:
    known = [time for time in times if time is not None]
    return median(known) if known else None


def _states(results: list[Result], found: dict[str, str]) -> States:
    """`found` has the pattern of each case that the run's analysis explains."""
    explained = defaultdict(list)
    for result in results:
        if result.outcome.faulty and (pattern := result.cause or found.get(result.case)):
            explained[pattern].append(case_key(result.case))
    causes = {pattern: np.array(keys, "<u8").tobytes() for pattern, keys in explained.items()}
    states = [CODES[result.outcome] | RED * result.red | FLAKY * is_flake(result.attempts) for result in results]
    keys, first = np.unique(np.array([case_key(result.case) for result in results], "<u8"), return_index=True)
    return States(keys.tobytes(), np.array(states, np.uint8)[first].tobytes(), causes)
