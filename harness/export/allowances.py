"""What the lists allow a case, as a table that the runner only has to look an outcome up in."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.cases.case import is_model
from harness.graph.matching import occurs
from harness.judge.outcome import Judgement, Outcome
from harness.judge.prepared import Prepared
from harness.lists.entry import Entry, Kind
from harness.lists.expectations import Expectations
from harness.lists.verdict import rule

NEVER = -1


@dataclass(frozen=True, slots=True)
class Allowance:
    most_on_cpu: Mapping[Outcome, int]
    """For each outcome, the most nodes that may stay on the CPU, or NEVER."""
    reason: str = ""
    skip: bool = False
    """A known failure, which is not run."""


def allowance(label: str, prepared: Prepared | None, expectations: Expectations) -> Allowance:
    """`prepared` is None where the host cannot judge the case."""
    nodes = sum(map(len, prepared.ops.values())) if prepared else 0
    entry = expectations.lookup(label)
    limits = {outcome: _most_on_cpu(outcome, nodes, entry) for outcome in Outcome}
    reasons = [_reason(entry)] if entry else []
    if entry and any(_is_failure(outcome, entry) for outcome, most in limits.items() if most != NEVER):
        return Allowance(limits, reasons[0], skip=True)
    for cause in _causes(prepared, entry, expectations) if prepared else ():
        limits |= {each: max(limits[each], _most_on_cpu(each, nodes, cause)) for each in Outcome if each.faulty}
        reasons.append(f"{_reason(cause)}, a known cause that this model contains")
    return Allowance(limits, "; ".join(reasons))


def _most_on_cpu(outcome: Outcome, nodes: int, entry: Entry | None) -> int:
    """Asks the rule that `run` uses. Once it is red, more nodes on the CPU never mend that."""

    def is_red(on_cpu: int) -> bool:
        return rule([Judgement(outcome=outcome, nodes=nodes, delegated=nodes - on_cpu)], entry).red

    return NEVER if is_red(0) else bisect_left(range(nodes + 1), True, key=is_red) - 1


def _is_failure(outcome: Outcome, entry: Entry) -> bool:
    """In not_supported.txt an error is one more way to decline."""
    if outcome is Outcome.ERROR:
        return entry.file.kind is Kind.KNOWN_FAILURES
    return outcome.faulty or outcome is Outcome.INVALID


def _causes(prepared: Prepared, entry: Entry | None, expectations: Expectations) -> Iterator[Entry]:
    """As in a run, they speak only for models and random graphs, and a line that says `pass` outranks them."""
    if not is_model(prepared.label) or (entry and Outcome.PASS in entry.outcomes):
        return
    for cause in expectations.causes:
        if cause.pattern and occurs(cause.pattern, prepared.whole.case.model):
            yield cause


def _reason(entry: Entry) -> str:
    """Without the file's folder, which means nothing where the module runs."""
    terms = f" as {entry.terms}" if str(entry.terms) else ""
    return f"listed{terms} at {entry.file.kind}:{entry.line}" + (f" ({entry.reason})" if entry.reason else "")
