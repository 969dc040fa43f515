"""What runs saw of one case, and the line that says so."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, Context
from functools import cached_property
from typing import TypeVar

from harness.judge.outcome import UNBOUNDED, Judgement, Outcome, Result
from harness.lists.case_graph import CaseGraph
from harness.lists.entry import NOTE, Entry, Terms
from harness.lists.index import model_paths
from harness.lists.parts import worst_parts
from harness.lists.verdict import cpu_count, is_flake

MAX_NOTE = 100
Number = TypeVar("Number", int, float)

_TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_CEILING)


class CaseResults:
    """One case's results in the given runs, and the line that would accept them."""

    def __init__(self, results: list[Result], graph: CaseGraph | None = None) -> None:
        self.results = results
        self.graph = graph if graph and all(map(graph.fits, results)) else None
        self.kind = results[0].kind
        self.excused_by = {result.cause for result in results if result.outcome.faulty}
        """The known causes that excuse its faults, where that took runs to show. "" stands for a fault with none."""
        self.is_trusted = not any(result.beyond_cause for result in results)
        """No run has found that it fails for more than the known causes that it holds."""
        self.paths = paths_of(results)
        self.outcomes = frozenset(outcome for result in results for outcome in result.attempts or (result.outcome,))

    @cached_property
    def attempts(self) -> list[Judgement]:
        """A result has the details of one attempt, the errors of all, and only the outcomes of the others."""
        return [
            result
            if outcome is result.outcome
            else Judgement(outcome=outcome, dtype=result.dtype, error=result.error, wrong_parts=result.wrong_parts)
            for result in self.results
            for outcome in result.attempts or (result.outcome,)
        ]

    @cached_property
    def terms(self) -> Terms:
        errors = [each.error for each in self.attempts if each.outcome is Outcome.MISMATCH and each.error]
        counts = [cpu_count(result) for result in self.results if _count_matters(result)]
        failures = self.outcomes - {Outcome.PASS}
        return Terms(
            failures or self.outcomes,
            is_flake(list(self.outcomes)),
            round_up(max(errors)) if errors else None,
            None if Outcome.UNSUPPORTED in failures else largest(counts),
            tuple((part.key, round_up(part.error)) for part in worst_parts(self.results)),
        )

    def reason(self, earlier: Iterable[Entry]) -> str:
        """What people wrote on the case's earlier lines, after a note that an update may rewrite."""
        return with_remarks(self._note(), earlier)

    def _note(self) -> str:
        failure = next((result for result in self.results if result.outcome is not Outcome.PASS), None)
        if failure is None:
            return ""
        on_cpu = ", ".join(dict.fromkeys(node.op for node in failure.cpu_nodes))
        text = failure.device_message or failure.message or (f"{on_cpu} on the CPU" if on_cpu else failure.outcome)
        if failure.after:
            text = f"after {failure.after}"
        return note(text)


def note(text: str) -> str:
    """Marks a line as one that `update` wrote, and says what it saw."""
    text = "".join(letter if letter.isprintable() else " " for letter in text[:MAX_NOTE])
    return f"[seen: {' '.join(text.split()).replace('[', '(').replace(']', ')')}]"


def with_remarks(text: str, earlier: Iterable[Entry]) -> str:
    remarks = dict.fromkeys(NOTE.sub("", entry.reason).strip() for entry in earlier)
    return " ".join(filter(None, (text, *remarks)))


def paths_of(results: list[Result]) -> list[str]:
    """The other names of one case, if it is a model."""
    newest = results[0]
    return model_paths(newest.case, newest.kind, newest.origin)


def largest(numbers: Iterable[Number | None]) -> Number | None:
    return max((number for number in numbers if number is not None), default=None)


def _count_matters(result: Result) -> bool:
    return result.outcome is Outcome.PARTIAL or (result.outcome is Outcome.MISMATCH and result.nodes > 1)


def round_up(error: float) -> float:
    """Upward, so that an error which was once too large for a line is also too large to be kept in its place."""
    return math.inf if error >= UNBOUNDED else float(_TWO_DIGITS_UP.create_decimal(repr(error)))
