"""A run's results, sorted for the analyzer. Labels and failures stay on disk."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from harness.graph.model import Array
from harness.judge.outcome import Outcome, Result, Verdict
from harness.scratch import ScratchDict, ScratchList


@dataclass
class TargetTally:
    """Cases go by their number in the tally."""

    passing: array[int] = field(default_factory=lambda: array("i"))
    failing: dict[Outcome, ScratchList[tuple[int, Result]]] = field(default_factory=dict)


class Tally:
    """A case that was declined or is invalid says nothing either way. `known` takes failures that were expected."""

    def __init__(self, results: Iterable[Result], known: bool) -> None:
        self.numbers: ScratchDict[int] = ScratchDict()
        self.targets: dict[str, TargetTally] = {}
        self.listed = 0
        """Failures that were left out."""
        self._cases = 0
        for result in results:
            if result.target not in self.targets:
                self.targets[result.target] = TargetTally()
            target = self.targets[result.target]
            if result.outcome is Outcome.PASS:
                target.passing.append(self._number(result.case))
            elif result.outcome.faulty and (known or result.red or result.verdict is Verdict.UNEXPECTED):
                if result.outcome not in target.failing:
                    target.failing[result.outcome] = ScratchList()
                target.failing[result.outcome].append((self._number(result.case), result))
            elif result.outcome.faulty:
                self.listed += 1

    def _number(self, label: str) -> int:
        if not self.numbers.add_new(label, self._cases):
            return self.numbers[label]
        self._cases += 1
        return self._cases - 1

    def wanted(self) -> Array:
        """Marks the cases of the targets that have a failure."""
        marks = np.zeros(self._cases, bool)
        for target in self.targets.values():
            if target.failing:
                marks[np.asarray(target.passing)] = True
            for failures in target.failing.values():
                marks[np.fromiter((number for number, _ in failures), np.int32)] = True
        return marks
