"""An analysis as plain text."""

from collections.abc import Iterator, Sequence

from harness.analysis.results import Analysis, Finding, Unexplained
from harness.analysis.study import Baseline, StudyTable
from harness.judge.outcome import Outcome
from harness.report.graphs import occurrence_text
from harness.text import at_most, counted

_SHOWN = 10


def analysis_lines(analysis: Analysis) -> Iterator[str]:
    yield f"Compared {analysis.failing} failing with {analysis.passing} passing cases."
    if analysis.known:
        yield f"Left out {analysis.known} failures that the lists expected. --known includes them."
    yield from _some(analysis.notes, "")
    if analysis.failing and not analysis.findings:
        yield "No operator, sequence or condition sets the failures apart by more than chance would."
    for number, finding in enumerate(analysis.findings, 1):
        yield from ("", f"{number}. {finding}", *_details(finding))
    if analysis.unexplained:
        yield from ("", f"Unexplained failures: {len(analysis.unexplained)}")
        yield from _some([_unexplained(failure) for failure in analysis.unexplained], "  ")
    for target in dict.fromkeys(decline.target for decline in analysis.declines):
        own = [decline for decline in analysis.declines if decline.target == target]
        yield from ("", f"Declined on {target}:")
        yield from _some([f"{d.title} ({counted(len(d.cases), 'case')}); pattern: {d.pattern}" for d in own], "  ")
    for table in analysis.tables:
        yield from ("", *_table_lines(table))


def _some(lines: Sequence[str], indent: str) -> list[str]:
    return at_most(lines, _SHOWN, " (--json lists all)", indent)


def _group(target: str, outcome: Outcome | None) -> str:
    return f"{outcome} on {target}" if outcome else ""


def _details(finding: Finding) -> Iterator[str]:
    p_value = f"p = {finding.p_value:.2g}" if finding.p_value else "p < 1e-300"
    yield "   " + ", ".join(filter(None, [_group(finding.target, finding.outcome), p_value]))
    yield f"   pattern: {finding.pattern}"
    yield from (f"   example: {label}" for label in finding.examples)
    if finding.occurrences is not None:
        yield f"   occurrences in the model: {len(finding.occurrences)}"
        yield from _some([occurrence_text(occurrence) for occurrence in finding.occurrences], "     ")


def _unexplained(failure: Unexplained) -> str:
    remarks = ", ".join(map(str, filter(None, [_group(failure.target, failure.outcome), failure.culprit])))
    return failure.case + (f" ({remarks})" if remarks else "")


def _table_lines(table: StudyTable) -> Iterator[str]:
    other = "the suite" if table.against is Baseline.SUITE else "passing models"
    group = _group(table.target, table.outcome)
    yield f"Failing models against {other}" + (f" ({group})" if group else "")
    yield f"  Operators only in failing models: {', '.join(table.ops_only_failing) or 'none'}"
    yield f"  Operators only in {other}: {', '.join(table.ops_only_other) or 'none'}"
    yield f"  Sequences in two or more failing models and not in {other}: {len(table.sequences)}{_limit(table.up_to)}"
    if table.sequences:
        yield from _some([f"{shared.failing:5}  {' > '.join(shared.ops)}" for shared in table.sequences], "  ")
        yield f"  Merged: {len(table.merged)}{_limit(table.merged_up_to)}"
        yield from _some([" > ".join(ops) for ops in table.merged], "    ")
        yield "  Such sequences in each failing model:"
        counts = sorted(table.per_model.items(), key=lambda entry: -entry[1])
        yield from _some([f"{count:5}  {label}" for label, count in counts], "  ")


def _limit(length: int | None) -> str:
    return "" if length is None else f" (stopped at {length} operators)"
