"""Makes a Tester that knows about known causes. Whoever runs cases gets theirs here."""

from collections.abc import Sequence

from harness.execute.bench import Bench
from harness.execute.tester import Tester
from harness.judge.outcome import Judgement
from harness.judge.prepared import Prepared, Rule
from harness.judge.record import Policy, Target
from harness.judge.workers import Workers
from harness.lists.expectations import Expectations
from harness.lists.verdict import Ruling


def make_tester(bench: Bench, target: Target, expectations: Expectations, policy: Policy, workers: Workers) -> Tester:
    def known_causes(prepared: Prepared, attempts: Sequence[Judgement]) -> Ruling | None:
        from harness.analysis.reduction.known import diagnose
        from harness.analysis.reduction.oracle import Oracle

        oracle = Oracle(bench, target.backend, Rule(policy.tolerance, target.backend.fp16), workers)
        return diagnose(oracle, expectations.causes, prepared.whole.case, attempts).ruling

    return Tester(bench, target, expectations, policy, workers, known_causes if expectations.causes else None)
