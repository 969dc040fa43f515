"""Whatever a device does, the module gives the outcome and the verdict that the host would."""

import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np

from harness.cases.execution import Ending, Execution, Plan
from harness.export import data
from harness.export.allowances import Allowance, line_of
from harness.export.causes import Excuse
from harness.files import shipped
from harness.judge.judgement import cuts_to_run, judge
from harness.judge.outcome import Outcome
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria
from harness.lists.entry import ListFile, ListKind, Scope, parse_line
from harness.lists.verdict import decide_verdict
from harness.options import Backend
from tests.devices.models import chain
from tests.support import require

LINES = ["", "x", "x pass", "x partial cpu=0", "x unsupported", "x crash timeout", "x invalid", "x mismatch cpu=0"]
CAUSES = ["RELU mismatch error=0.1", "RELU error"]
PLANS = [None, Plan(0, ()), Plan(1, ()), Plan(1, (0,)), Plan(1, (1,)), Plan(1, (2,))]
OUTPUTS = [[], [1], [1.125], [1.25], [np.nan], [1, 1]]
FIRST_NODE = [
    (Ending.FINISHED, Plan(1, ()), [1]),
    (Ending.FINISHED, Plan(1, ()), [1.125]),
    (Ending.FINISHED, Plan(1, ()), [2, 2]),
    (Ending.FINISHED, Plan(0, ()), [2]),
    (Ending.CRASHED, Plan(1, ()), [2]),
]


def execution(ending, plan, values):
    outputs = [[np.array(value, np.float32) for value in values]] if values else []
    return Execution(ending, {0: plan} if plan else {}, outputs)


def script(ending, plan, values):
    placement = (plan.partitions, *(plan.cpu_nodes or [-1])) if plan else (-1, -1)
    return " ".join(map(str, (list(Ending).index(ending), *placement, len(values), *(values[:1] or [0]))))


def test_the_runner_and_the_host_agree_on_every_outcome_and_line(tmp_path):
    require(shutil.which("gcc"), "it needs gcc")
    prepared = prepare(Criteria(), chain("RELU", "RELU6", inputs=[np.array(1, np.float32)]))
    files = [ListFile(Path(kind), kind, scope) for kind in ListKind for scope in (Scope.TARGET, Scope.SHARED)]
    entries = [parse_line(text, file, 1) for text, file in (*product(LINES, files), *product(CAUSES, files[:1]))]
    tests = (data.ModuleTest("", "", "", "", prepared, [Allowance(line_of(e, 2))], [Excuse()], {}) for e in entries)
    data.write_data(tmp_path / "index", tmp_path / "cases", data.Header(Backend(), "", "", (), False), tests)
    runner = shipped("device") / "runner"
    sources = [runner / f"{name}.c" for name in "batch module bounds compare trial finding".split()]
    compiler = [
        "gcc",
        "-I",
        runner,
        Path(__file__).with_name("scripted.c"),
        *sources,
        "-lm",
        "-o",
        tmp_path / "scripted",
    ]
    subprocess.run(compiler, check=True)
    events = list(product(product(Ending, PLANS, OUTPUTS), FIRST_NODE))
    text = "\n".join(f"{script(*whole)} {script(*first)}" for whole, first in events)

    lines = subprocess.check_output([tmp_path / "scripted", "index", "cases"], input=text, text=True, cwd=tmp_path)

    for (whole, first), line in zip(events, lines.splitlines(), strict=True):
        cuts = {0: execution(*first)} if 0 in cuts_to_run(prepared, execution(*whole)) else {}
        judgement = judge(prepared, execution(*whole), cuts).judgement
        allowed = "".join(str(int(not decide_verdict([judgement], entry).red)) for entry in entries)
        assert line == f"{judgement.outcome} {allowed}", (whole, first)
    assert {line.split()[0] for line in lines.splitlines()} == set(Outcome)
