"""The judge's order of outcomes, as a table that the runner looks up what it saw in."""

from itertools import product

import numpy as np

from harness.cases.case import Case
from harness.cases.execution import Ending, Execution, Plan
from harness.graph.model import Array
from harness.judge.bounds import Bounds
from harness.judge.judgement import judge
from harness.judge.outcome import Outcome
from harness.judge.prepared import Cuts, Prepared, Trial


def outcome_table() -> list[Outcome]:
    """For each ending, each `enum delegation` and each `enum outputs` of device/runner/module.h."""
    right, wrong = np.zeros(1), np.ones(1)
    trial = Trial(Case("", b"", []), [[Bounds(right)]])
    model = Prepared(trial, Cuts(), graph=0, ops={0: ["first", "second"]}, dtype="", weak=False, outline=b"")
    plans = Plan(partitions=0, cpu_nodes=(0, 1)), Plan(partitions=1, cpu_nodes=(1,)), Plan(partitions=1, cpu_nodes=())
    outputs: list[list[list[Array]]] = [[[right]], [[wrong]], []]
    return [
        judge(model, Execution(ending, {0: plan}, returned), {}).judgement.outcome
        for ending, plan, returned in product(Ending, plans, outputs)
    ]
