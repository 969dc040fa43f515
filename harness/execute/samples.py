"""Runs every sample of a model's `.npz`, to measure its accuracy and to find the samples worth a closer check."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from harness.cases.case import Case, Invocation
from harness.cases.execution import Ending
from harness.cases.ports import ports
from harness.errors import InputError
from harness.execute.oracle import Oracle
from harness.judge.accuracy import Accuracy
from harness.judge.details import OutputDetails
from harness.judge.prepared import Prepared
from harness.workers.pool import Failure, deferred

CHECKED_SAMPLES = 2
"""Only this many samples, the worst, are judged node by node."""
_GROUP_BYTES = 32 << 20
"""The inputs and outputs of the samples that share one compilation."""
_GROUP_SAMPLES = 1000

_prepare = deferred("harness.judge.prepare", "prepare")
_reference_outputs = deferred("harness.judge.reference", "sample_outputs")


@dataclass(frozen=True, slots=True)
class Scan:
    """What running all samples showed."""

    worst: Case
    """The model with only its worst samples, or with the one on which the device failed."""
    numbers: tuple[int, ...]
    """The places of those samples in the file."""
    samples: int
    """How many samples the device ran."""
    outputs: list[OutputDetails]


def on_worst_samples(oracle: Oracle, prepared: Prepared | Failure) -> tuple[Prepared | Failure, Scan | None]:
    """Runs all samples of a model that has many, and prepares the worst. Any other case is returned as it is."""
    if isinstance(prepared, Failure) or not prepared.whole.case.samples:
        return prepared, None
    try:
        scan = _scan(oracle, prepared.whole.case)
    except InputError as error:
        return Failure(str(error)), None
    return oracle.workers.call(partial(_prepare, oracle.criteria), scan.worst), scan


def _scan(oracle: Oracle, case: Case) -> Scan:
    """Raises InputError for a sample that cannot be read, or that the reference cannot run."""
    accuracy = new_accuracy(case)
    worst: list[tuple[float, int, Invocation]] = []
    done = 0
    for group in _groups(case):
        part = replace(case, invocations=group, samples=None)
        expected = oracle.workers.call(_reference_outputs, part)
        if isinstance(expected, Failure):
            raise InputError(f"samples {done} to {done + len(group) - 1}: {expected.message}")
        backend = msgspec.structs.replace(
            oracle.backend, timeout=oracle.backend.timeout * len(group), compilation_cache=False
        )
        (execution,) = oracle.executor.execute([part], backend)
        for invocation, wanted, actual in zip(group, expected, execution.outputs, strict=False):
            worst = heapq.nlargest(CHECKED_SAMPLES, [*worst, (accuracy.add(wanted, actual), -done, invocation)])
            done += 1
        if execution.ending is not Ending.FINISHED:
            stopped_at = min(len(execution.outputs), len(group) - 1)
            worst = [(0, -done, group[stopped_at])]
            break
        if not any(plan.partitions for plan in execution.plans.values()):
            break
    checked = replace(case, invocations=[invocation for *_, invocation in worst], samples=None)
    return Scan(checked, tuple(-number for _, number, _ in worst), done, accuracy.outputs() if done else [])


def new_accuracy(case: Case) -> Accuracy:
    return Accuracy(case.graph.outputs, ports(case.model, case.signature)[1].names)


def _groups(case: Case) -> Iterator[list[Invocation]]:
    assert case.samples
    first = case.invocations[0].inputs
    shared = first[len(case.samples.columns) :]  # In place of a custom operator's outputs.
    size = sum(array.nbytes for array in first) + sum(t.size * t.dtype.numpy.itemsize for t in case.graph.outputs)
    most, group = min(max(1, _GROUP_BYTES // max(size, 1)), _GROUP_SAMPLES), []
    for inputs in case.samples:
        group.append(Invocation([*inputs, *shared]))
        if len(group) == most:
            yield group
            group = []
    if group:
        yield group
