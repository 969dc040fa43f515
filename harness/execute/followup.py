"""Further experiments on a failing case, which make its result easier to act on."""

import bisect
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.execute.batches import prepare_again
from harness.execute.bench import Bench
from harness.judge.judgement import Attempt, judge
from harness.judge.outcome import Outcome
from harness.judge.prepared import Prepared, Rule
from harness.judge.record import Backend, Delegate
from harness.judge.workers import Workers

LOOK_BACK = 32
"""How many of the cases before a failure may be what set it off."""
_CONFIRMATIONS = 4
"""Each way. A coin-toss flake looks like a dependence on order once in 256 times or less."""


def earlier_cause(
    bench: Bench, backend: Backend, prepared: Prepared, outcome: Outcome, before: Sequence[Prepared]
) -> str:
    """The label of the case after which this one fails, though it does not alone. Empty if there is none."""

    def fails_after(cases: Sequence[Prepared]) -> bool:
        return bench.attempt(prepared, backend, cases).judgement.outcome is outcome

    if not before or not fails_after(before):
        return ""
    length = 1 + bisect.bisect_left(range(1, len(before)), True, key=lambda count: fails_after(before[-count:]))
    suspect = before[-length]
    confirmed = all(fails_after([suspect]) and not fails_after([]) for _ in range(_CONFIRMATIONS))
    return suspect.label if confirmed else ""


def fits_fp16(prepared: Prepared, attempt: Attempt, rule: Rule, workers: Workers) -> bool:
    relaxed = prepare_again(prepared, Rule(rule.tolerance, fp16=True), workers)
    return bool(relaxed and not judge(relaxed, attempt.execution, attempt.cuts).judgement.outcome.faulty)


def right_on(bench: Bench, backend: Backend, prepared: Prepared, rule: Rule, workers: Workers) -> Iterator[str]:
    """The options with which a failing model is accelerated and right."""
    others = [found.name for found in bench.device.info.accelerators]
    plain = Backend(fp16=backend.fp16, timeout=backend.timeout)
    choices = {f"--accelerator {name}": replace(plain, accelerator=name) for name in others}
    choices["--delegate xnnpack"] = replace(plain, delegate=Delegate.XNNPACK)
    trials = [(option + " --fp16" * backend.fp16, choice, prepared) for option, choice in choices.items()]
    if prepared.dtype == "float32" and (
        toggled := prepare_again(prepared, Rule(rule.tolerance, not rule.fp16), workers)
    ):
        trials.append(
            ("without --fp16" if backend.fp16 else "--fp16", replace(backend, fp16=not backend.fp16), toggled)
        )
    for option, choice, bounds in trials:
        if choice != backend and bench.attempt(bounds, choice).judgement.outcome in (Outcome.PASS, Outcome.PARTIAL):
            yield option
