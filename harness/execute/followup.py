"""Further experiments on a failing case, which make its result easier to act on."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from msgspec.structs import replace

from harness.delegates import Delegate
from harness.execute.batches import prepare_case
from harness.execute.details import model_details
from harness.execute.executor import Executor
from harness.execute.explanation import explain
from harness.execute.oracle import Oracle
from harness.execute.samples import Scan, on_worst_samples
from harness.judge.details import ModelDetails
from harness.judge.judgement import Attempt, judge
from harness.judge.outcome import NodeRef, Outcome, Result
from harness.judge.prepared import Criteria, Prepared
from harness.options import Backend
from harness.workers.pool import Failure, Workers

MAX_OF_A_KIND = 20
"""Searches and comparisons for each target: each costs several more runs of a case."""
LOOK_BACK = 32
"""How many of the cases before a failure may be what set it off."""
_CONFIRMATIONS = 4
"""Each way. A coin-toss flake looks like a dependence on order once in 256 times or less."""

Toggled = Callable[[], Prepared | None]
"""Gives a case's bounds with --fp16 the other way. A large model's take seconds, so they are worked out once."""


class FollowUps:
    """Runs the further experiments for one target, and limits their number."""

    def __init__(self, executor: Executor, backend: Backend, criteria: Criteria, workers: Workers) -> None:
        self._executor, self._backend, self._criteria, self._workers = executor, backend, criteria, workers
        self._oracle = Oracle(executor, backend, criteria, workers)
        self._toggled_criteria = Criteria.of(criteria.tolerance, replace(backend, fp16=not backend.fp16))
        self._searches = self._comparisons = 0
        self._scans: dict[str, Scan] = {}

    def on_worst_samples(self, prepared: Prepared | Failure) -> Prepared | Failure:
        """Runs all samples of a model that has many, and prepares the worst. Any other case is returned as it is."""
        prepared, scan = on_worst_samples(self._oracle, prepared)
        if scan:
            self._scans[scan.worst.label] = scan
        return prepared

    def details(self, prepared: Prepared, attempt: Attempt, result: Result) -> ModelDetails:
        """For a user's model. Nothing else may be running on the device, since the model is timed.

        The result gains the failing node, and the main reason in its message.
        """
        explanation = explain(self._oracle, prepared, attempt, result)
        explanation.add_to(result)
        return model_details(self._oracle, prepared, attempt, self._scans.pop(result.case, None), explanation)

    def earlier_cause(self, prepared: Prepared, outcome: Outcome, before: Sequence[Prepared]) -> str:
        """The label of the case after which this one fails, though it does not alone. Empty if there is none."""

        def fails_after(cases: Sequence[Prepared]) -> bool:
            return self._executor.attempt(prepared, self._backend, cases).judgement.outcome is outcome

        self._searches += 1
        if self._searches > MAX_OF_A_KIND or not before or not fails_after(before):
            return ""
        length = 1 + bisect.bisect_left(range(1, len(before)), True, key=lambda count: fails_after(before[-count:]))
        suspect = before[-length]
        confirmed = all(fails_after([suspect]) and not fails_after([]) for _ in range(_CONFIRMATIONS))
        return suspect.label if confirmed else ""

    def toggled(self, prepared: Prepared) -> Toggled:
        return cache(partial(prepare_case, prepared.whole.case, self._toggled_criteria, self._workers))

    def fits_fp16(self, prepared: Prepared, toggled: Toggled, attempt: Attempt) -> bool:
        """Whether a mismatch of a float case would pass under --fp16. It needs no device."""
        if self._backend.fp16 or attempt.judgement.dtype not in ("float32", "hybrid"):
            return False
        if culprit := attempt.judgement.culprit:
            node = prepare_case(prepared.cuts[culprit.index].case, self._toggled_criteria, self._workers)
            if node and judge(node, attempt.cuts[culprit.index], {}).judgement.outcome.faulty:
                return False
        relaxed = toggled()
        return relaxed is not None and judge(relaxed, attempt.execution, attempt.cuts).judgement.outcome.right

    def right_on(self, prepared: Prepared, toggled: Toggled, culprit: NodeRef | None) -> tuple[str, ...]:
        """The options with which a failing model is accelerated and right. Its culprit goes first, alone."""

        @cache
        def alone(criteria: Criteria) -> Prepared | None:
            return prepare_case(prepared.cuts[culprit.index].case, criteria, self._workers) if culprit else None

        def is_right(backend: Backend) -> bool:
            is_toggled = backend.fp16 != self._backend.fp16
            node = alone(self._toggled_criteria if is_toggled else self._criteria)
            if node and self._executor.attempt(node, backend).judgement.outcome is Outcome.MISMATCH:
                return False
            model = toggled() if is_toggled else prepared
            return model is not None and self._executor.attempt(model, backend).judgement.outcome.right

        self._comparisons += 1
        alternatives = self._alternatives(prepared.dtype) if self._comparisons <= MAX_OF_A_KIND else ()
        return tuple(option for option, backend in alternatives if backend != self._backend and is_right(backend))

    def _alternatives(self, dtype: str) -> Iterator[tuple[str, Backend]]:
        """Each changes only the options that it names."""
        failed, fp16 = self._backend, self._backend.fp16
        suffix = " --fp16" if fp16 else ""
        nnapi = replace(failed, delegate=Delegate.NNAPI, delegate_libraries=(), delegate_options=())
        for accelerator in self._executor.device.info.accelerators:
            yield f"--accelerator {accelerator.name}{suffix}", replace(nnapi, accelerator=accelerator.name)
        if failed.delegate is not Delegate.XNNPACK:
            yield f"--delegate xnnpack{suffix}", Backend(delegate=Delegate.XNNPACK, fp16=fp16, timeout=failed.timeout)
        if dtype == "float32":
            yield "without --fp16" if fp16 else "--fp16", replace(failed, fp16=not fp16)
        if failed.compilation_cache:
            yield "without --compilation-cache", replace(failed, compilation_cache=False)
