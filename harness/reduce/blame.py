"""Whose fault a failure is, by running the case on the device's CPU and on nnapi-reference."""

import math
import re
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from harness.analysis.results import Blame, Finding
from harness.cases.case import Recipe
from harness.delegates import Delegate
from harness.errors import InputError
from harness.execute.candidates import prepare_some, subgraph
from harness.execute.executor import Executor
from harness.execute.folder import Run
from harness.execute.oracle import FLAKE_ATTEMPTS, Oracle, Symptom
from harness.judge.outcome import Judgement, Outcome, Result
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria, Prepared
from harness.lists.verdict import is_flake
from harness.options import REFERENCE_ACCELERATOR, Backend
from harness.reduce.failures import stored_recipe, wrong_part
from harness.workers.pool import Failure, Workers

CPU = "cpu"
_COPIES = 3
"""A run cannot always tell a flake from a steady failure, so one pass is too little to clear a suspect."""
_DRIVER_CALLS = re.compile("while [\\w ]*(supported operations|compilation|caching|burst|given devices)|DEAD_OBJECT")
"""How TFLite's delegate names the calls that reach a driver. The other calls only build the model."""


def decide(delegate: Delegate, failure: Judgement, cpu: Judgement, reference: Judgement | None) -> Blame:
    """A check that was declined, could not run or failed in another way proves nothing."""
    if cpu.outcome is failure.outcome:
        return Blame.TFLITE
    if not delegate.traits.has_accelerators:
        return Blame.DELEGATE if cpu.outcome is Outcome.PASS else Blame.UNKNOWN
    if failed_while_building(failure):
        return Blame.NNAPI if cpu.outcome is Outcome.PASS else Blame.UNKNOWN
    if reference is None:
        return Blame.UNKNOWN
    if Symptom.of(reference) == Symptom.of(failure):
        return Blame.NNAPI if cpu.outcome is Outcome.PASS else Blame.UNKNOWN
    ran_the_same_nodes = reference.outcome is Outcome.PARTIAL and set(reference.cpu_nodes) <= set(failure.cpu_nodes)
    return Blame.DRIVER if reference.outcome is Outcome.PASS or ran_the_same_nodes else Blame.UNKNOWN


def failed_while_building(failure: Judgement) -> bool:
    """Whether the delegate or NNAPI's runtime refused the model before a driver saw it."""
    return failure.outcome is Outcome.ERROR and failure.phase == "compile" and not _DRIVER_CALLS.search(failure.message)


def assign_blame(
    executor: Executor, backend: Backend, prepared: Prepared, failure: Judgement, copies: int = 1
) -> tuple[Blame, dict[str, Outcome]]:
    """The blame for a failure on `backend`, and the outcome of each check. Each runs until it fails, `copies` times."""

    def check(other: Backend) -> Judgement:
        with closing(executor.attempts([prepared] * copies, other)) as attempts:
            for _, attempt in attempts:
                if attempt.judgement.outcome.faulty:
                    break
        return attempt.judgement

    checks = {CPU: check(Backend(delegate=Delegate.CPU, fp16=backend.fp16, timeout=backend.timeout))}
    offered = any(found.name == REFERENCE_ACCELERATOR for found in executor.device.info.accelerators)
    if backend.delegate.traits.has_accelerators and offered:
        is_reference = backend.accelerator == REFERENCE_ACCELERATOR
        reference = replace(backend, accelerator=REFERENCE_ACCELERATOR)
        checks[REFERENCE_ACCELERATOR] = failure if is_reference else check(reference)
    blame = decide(backend.delegate, failure, checks[CPU], checks.get(REFERENCE_ACCELERATOR))
    return blame, {name: judgement.outcome for name, judgement in checks.items()}


def blame_findings(
    run: Run, executor: Executor, workers: Workers, findings: Sequence[Finding], deadline: float = math.inf
) -> None:
    """Sets each finding's blame in turn, from its smallest cases. Those that prove anything must agree.

    The findings are those of the open device. None is begun after `deadline`, by `time.monotonic`.
    """
    wanted = {(finding.target, label) for finding in findings for label in finding.examples}
    results = {key: result for result in run.results() if (key := (result.target, result.case)) in wanted}
    backends = {target.name: target.backend for target in run.info.targets}
    for finding in findings:
        backend = backends[finding.target]
        oracle = Oracle(executor, backend, Criteria.of(run.info.policy.tolerance, backend), workers, deadline)
        if oracle.out_of_time:
            return
        labels = finding.examples[:1] if finding.outcome is Outcome.TIMEOUT else finding.examples
        proven = {_blame_result(run, results[finding.target, label], finding.pattern, oracle) for label in labels} - {
            Blame.UNKNOWN
        }
        finding.blame = proven.pop() if len(proven) == 1 else Blame.UNKNOWN


def _blame_result(run: Run, result: Result, pattern: str, oracle: Oracle) -> Blame:
    try:
        suspect = oracle.workers.call(partial(_suspect, oracle.criteria, result, pattern), stored_recipe(run, result))
    except InputError:
        return Blame.UNKNOWN
    if isinstance(suspect, Failure):
        return Blame.UNKNOWN
    copies = FLAKE_ATTEMPTS if is_flake(result.attempts) else _COPIES
    return assign_blame(oracle.executor, oracle.backend, *suspect, copies)[0]


def _suspect(criteria: Criteria, result: Result, pattern: str, recipe: Recipe) -> tuple[Prepared, Judgement]:
    """What to check, and how it failed. A wrong part goes alone, as the rest may hold someone else's fault."""
    case = recipe.load()
    if part := wrong_part(result, case, pattern):
        (alone,) = prepare_some(criteria, case, 0, [partial(subgraph, part)])
        if alone:
            return alone, Judgement(outcome=result.outcome)
    return prepare(criteria, case), result
