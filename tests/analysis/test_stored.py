import pytest

from harness.analysis.findings import analyze_run
from harness.analysis.results import Blame
from harness.analysis.stored import ANALYSIS, DAMAGED, store_analysis, stored_findings
from harness.graph.outline import OUTLINES, outline_line
from harness.options import Selection
from harness.report.rewrite import report
from tests.graphs import chain
from tests.lists.runs import result, save_run


@pytest.fixture
def run(tmp_path):
    ops = {f"case{number}": "EXP" if number < 9 else "NEG" for number in range(40)}
    results = [result(label, "mismatch" if op == "EXP" else "pass") for label, op in ops.items()]
    run = save_run(tmp_path, results, cases=40, selection=Selection(inputs=("./gone",)))
    (run.path / OUTLINES).write_bytes(b"".join(outline_line(label, chain(op)) for label, op in ops.items()))
    analysis = analyze_run(run)
    analysis.findings[0].blame = Blame.DRIVER
    store_analysis(run, analysis)
    return run


@pytest.mark.parametrize(("old", "new"), [(b"}],", b""), (b"EXP", b"\xff"), (b'"pattern":"EXP', b'"pattern":"E[P')])
def test_a_damaged_analysis_is_derived_again_and_the_loss_of_its_blame_is_told_once(run, caplog, old, new):
    damaged = (run.path / ANALYSIS).read_bytes().replace(old, new)
    (run.path / ANALYSIS).write_bytes(damaged)
    report(run.path)
    assert [(finding.pattern, finding.blame) for finding in stored_findings(run)] == [("EXP", None)]
    assert (run.path / DAMAGED).read_bytes() == damaged
    assert ["not their blame" in message for message in caplog.messages] == [True]


def test_one_that_cannot_be_derived_again_stays_and_stops_nothing(run, caplog):
    (run.path / ANALYSIS).write_text("{")
    (run.path / OUTLINES).unlink()
    assert stored_findings(run) == []
    assert (run.path / ANALYSIS).read_text() == "{" and "no such file" in caplog.text
