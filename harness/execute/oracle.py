"""Asks a device about candidates, many in a batch."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from harness.cases.case import Case
from harness.cases.execution import Execution
from harness.execute.executor import MAX_PUSH_BYTES, Executor
from harness.judge.judgement import Attempt
from harness.judge.outcome import Judgement, Outcome
from harness.judge.prepared import Criteria, Prepared
from harness.options import Backend
from harness.workers.pool import Failure, Workers, deferred

if TYPE_CHECKING:
    from harness.execute.candidates import Maker

FLAKE_ATTEMPTS = 20
"""How often a case must pass before it is believed not to be a flake."""

_prepare_some = deferred("harness.execute.candidates", "prepare_some")
_NAMES_AND_NUMBERS = re.compile(r"'.*'|\".*\"|\d+")


def without_names(message: str) -> str:
    """What is the same in two messages about one fault in different models."""
    return _NAMES_AND_NUMBERS.sub("", message)


@dataclass(frozen=True, slots=True)
class Symptom:
    """Two attempts fail in the same way if these are equal."""

    outcome: Outcome
    phase: str = ""
    signal: str = ""
    error: str = ""

    @classmethod
    def of(cls, judgement: Judgement) -> Symptom:
        error = (
            without_names(judgement.device_message or judgement.message) if judgement.outcome is Outcome.ERROR else ""
        )
        return cls(judgement.outcome, judgement.phase, judgement.signal, error)


@dataclass(frozen=True, slots=True)
class Observation:
    """A candidate, and one attempt at it."""

    prepared: Prepared
    attempt: Attempt

    @property
    def case(self) -> Case:
        return self.prepared.whole.case

    @property
    def symptom(self) -> Symptom:
        return Symptom.of(self.attempt.judgement)


class CountingExecutor(Executor):
    """Counts the batches that it sends to the device."""

    batches = 0

    def execute(self, cases: Sequence[Case], backend: Backend) -> Generator[Execution, None, None]:
        self.batches += bool(cases)
        return super().execute(cases, backend)


@dataclass(frozen=True, slots=True)
class Oracle:
    """Runs and judges candidates on one target."""

    executor: Executor
    backend: Backend
    criteria: Criteria
    workers: Workers
    deadline: float = math.inf
    """By `time.monotonic`. After it no candidate is tried."""

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def repeat(self, prepared: Prepared, copies: int) -> Generator[Observation, None, None]:
        with closing(self.executor.attempts([prepared] * copies, self.backend)) as attempts:
            yield from (Observation(prepared, attempt) for _, attempt in attempts)

    def observe(
        self, case: Case, makers: Sequence[Maker], copies: int = 1
    ) -> Generator[tuple[int, Observation], None, None]:
        """In order, by position, as the device finishes each. Those that the host cannot judge are left out."""
        # Each round sends the case to the worker and runs it there, so a large one gets more room.
        start, room = 0, max(MAX_PUSH_BYTES, 2 * len(case.flatbuffer))
        while start < len(makers) and not self.out_of_time:
            made = self.prepare(case, makers[start:], room // copies)
            queue = [(position, each) for position, each in enumerate(made, start) if each for _ in range(copies)]
            with closing(self.executor.attempts([prepared for _, prepared in queue], self.backend)) as attempts:
                for place, attempt in attempts:
                    position, prepared = queue[place]
                    yield position, Observation(prepared, attempt)
                    if self.out_of_time:
                        return
            start += len(made)

    def first_like(
        self, symptom: Symptom, case: Case, makers: Sequence[Maker], copies: int = 1
    ) -> tuple[int, Observation] | None:
        """The rest of the batch is abandoned."""
        with closing(self.observe(case, makers, copies)) as observations:
            return next(((position, seen) for position, seen in observations if seen.symptom == symptom), None)

    def prepare(self, case: Case, makers: Sequence[Maker], room: int) -> list[Prepared | None]:
        """At least the first. One that kills the worker is found by halving, and costs only itself."""
        made = self.workers.call(partial(_prepare_some, self.criteria, case, room), makers)
        if not isinstance(made, Failure):
            return made
        if len(makers) == 1 or self.out_of_time:  # It may have hung, and would hang again in each half.
            return [None] * len(makers)
        half = len(makers) // 2
        first = self.prepare(case, makers[:half], room // 2)
        return first if len(first) < half else first + self.prepare(case, makers[half:], room // 2)
