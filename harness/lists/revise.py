"""Edits one folder's two lists until every case that ran is expected."""

from collections import defaultdict
from functools import partial

from msgspec.structs import replace

from harness.cases.kind import CaseKind
from harness.graph.outline import Description
from harness.judge.outcome import Outcome, Verdict
from harness.lists.cause_edits import revise_causes
from harness.lists.document import Document, Edits
from harness.lists.entry import Entry, ListKind, Scope, Terms, format_line, reword
from harness.lists.index import LabelIndex, winner
from harness.lists.narrow import narrow
from harness.lists.observation import CaseResults, largest
from harness.lists.parts import part_order
from harness.lists.pattern_lines import CaseLines, PatternLines
from harness.lists.placements import can_fold, needing_rules
from harness.lists.results import ResultSet
from harness.lists.rule_edits import revise_rules
from harness.lists.verdict import ERROR_GROWTH, Decision, decide_verdict

STEADY_ATTEMPTS = 20
"""A flake is over when this many attempts show no sign of it."""


class Revision:
    """Edits the two lists of one folder until every case that ran is expected.

    The folder's lines are held to a target's rules, even in the shared lists: a line whose case is fixed is removed.
    """

    def __init__(self, documents: list[Document], wider: list[Entry], *, record_cpu: bool) -> None:
        self.documents = {document.file.kind: document for document in documents}
        self._wider = wider
        self._record_cpu = record_cpu
        self._edits: dict[ListKind, Edits] = defaultdict(Edits)
        self._patterns = PatternLines()
        self._max_partitions = 0
        self.notes: list[str] = []

    def revise(self, results: ResultSet, left_out: set[str], suite: frozenset[str]) -> None:
        """The patterns first, so that only what they leave open gets a line of its own."""
        every = {label: CaseResults(each, results.graphs.get(label)) for label, each in results.cases.items()}
        cases = {label: seen for label, seen in every.items() if label not in left_out}
        self._max_partitions = max(target.backend.max_partitions for target in results.targets.values())
        self._revise_patterns(
            results, {label: seen for label, seen in every.items() if label not in results.older}, left_out, suite
        )
        while self._narrow_wildcards(cases, suite):
            self._commit()
        index = self._index()
        for label, seen in cases.items():
            lines = index.matching(label, seen.paths)
            if (lines or seen.outcomes != {Outcome.PASS}) and not self._folds(label, seen, lines):
                self._revise_case(label, seen, lines)
        self._commit()

    def _revise_patterns(
        self, results: ResultSet, cases: dict[str, CaseResults], left_out: set[str], suite: frozenset[str]
    ) -> None:
        known, declined = ListKind.KNOWN_FAILURES, ListKind.NOT_SUPPORTED
        needed = partial(self._needing_rules, {label: seen for label, seen in cases.items() if label not in left_out})
        ran_suite = bool(suite) and suite <= cases.keys()
        self.documents[declined] = revise_rules(self.documents[declined], results, needed, ran_suite)
        self.documents[known], self.notes = revise_causes(
            self.documents[known], cases, results.agreed_causes(), ran_suite
        )
        self._patterns = PatternLines([*self._own(), *self._wider])

    def _needing_rules(self, cases: dict[str, CaseResults], rules: list[Entry]) -> set[Description]:
        index, patterns, nodes = self._index(), PatternLines([*rules, *self._wider]), set[Description]()
        for label, seen in cases.items():
            if seen.graph and all(result.cpu_nodes for result in seen.results):
                lines = [line for line in index.matching(label, seen.paths) if not can_fold(line, label)]
                for result in seen.results:
                    nodes.update(needing_rules(result, seen.graph, lines, patterns, self._max_partitions).values())
        return nodes

    def _verdict(self, seen: CaseResults, lines: list[Entry], *, by_patterns: bool = True) -> Verdict:
        """As a strict run would have it, with a listed flake counted as expected."""
        graph = seen.graph if by_patterns and seen.outcomes != {Outcome.PASS} else None
        listed = CaseLines(
            winner(lines), self._patterns, graph, seen.kind, self._max_partitions, trusts_the_rest=seen.is_trusted
        )
        is_excused = by_patterns and seen.excused_by and "" not in seen.excused_by
        by_cause = Decision(Verdict.EXPECTED, cause=min(seen.excused_by)) if is_excused else None
        if by_cause and not graph:
            return Verdict.EXPECTED
        decision = listed.decide(seen.attempts, strict=True, by_cause=by_cause)
        return decision.verdict if decision.red else Verdict.EXPECTED

    def _is_settled(self, seen: CaseResults, lines: list[Entry]) -> bool:
        return self._verdict(seen, lines) is Verdict.EXPECTED

    def _folds(self, label: str, seen: CaseResults, lines: list[Entry]) -> bool:
        """Deletes the lines that `update` wrote for a case, if patterns now do their work.

        A model's line for a fault stays, since it says more, and so does a flake's.
        """
        written = [line for line in lines if can_fold(line, label)]
        kept = [line for line in lines if line not in written]
        says_more = seen.kind is CaseKind.MODEL and any(outcome.faulty for outcome in seen.outcomes)
        if not written or says_more or any(line.terms.flaky for line in written) or not self._is_settled(seen, kept):
            return False
        if self._verdict(seen, kept, by_patterns=False) is Verdict.EXPECTED:
            return False
        self._delete(written)
        return True

    def _own(self) -> list[Entry]:
        return [entry for document in self.documents.values() for entry in document.entries]

    def _index(self) -> LabelIndex:
        return LabelIndex(entry for entry in (*self._own(), *self._wider) if not entry.pattern)

    def _commit(self) -> None:
        for kind, edits in self._edits.items():
            self.documents[kind] = self.documents[kind].edited(edits)
        self._edits.clear()

    def _narrow_wildcards(self, cases: dict[str, CaseResults], suite: frozenset[str]) -> bool:
        """Only where all that a wildcard covers is known and ran. Elsewhere a fixed case gets a line of its own."""
        if not any(map(_is_own_wildcard, self._own())):
            return False
        index = self._index()
        verdicts: dict[Entry, dict[str, Verdict | None]] = defaultdict(dict)  # None where another line decides.
        uncertain: set[Entry] = set()
        for label, seen in cases.items():
            lines = index.matching(label, seen.paths)
            for wildcard in filter(_is_own_wildcard, lines):
                if label in suite:
                    verdicts[wildcard][label] = self._verdict(seen, lines) if lines[0] is wildcard else None
                else:
                    uncertain.add(wildcard)
        uncertain.update(line for label in suite - cases.keys() for line in index.matching(label))
        for wildcard, by_label in verdicts.items():
            if wildcard not in uncertain and Verdict.FIXED in by_label.values():
                keep = {label for label, verdict in by_label.items() if verdict is Verdict.EXPECTED}
                labels = narrow(wildcard.label, keep, by_label.keys() - keep)
                self._replace(wildcard, [format_line(label, wildcard.terms, wildcard.reason) for label in labels])
        return bool(self._edits)

    def _revise_case(self, label: str, seen: CaseResults, lines: list[Entry]) -> None:
        own = [line for line in lines if line.label == label and line.file.scope is Scope.TARGET]
        others = [line for line in lines if line not in own]
        if any(_lacks_parts(line, seen) for line in own):
            self._write(label, seen, own, others)
            return
        if not _has_steadied(own, seen) and self._is_settled(seen, lines) and not _is_loose(own, seen):
            return
        if not any(line.terms.flaky for line in own) or _has_steadied(own, seen):
            for kept in _ways_to_shorten(own, seen):
                if self._is_settled(seen, kept + others) and not _is_loose(kept, seen):
                    self._delete([line for line in own if line not in kept])
                    return
        self._write(label, seen, own, others)

    def _write(self, label: str, seen: CaseResults, own: list[Entry], others: list[Entry]) -> None:
        terms = seen.terms
        if not _has_steadied(own, seen):
            for flake in (line for line in own if line.terms.flaky):
                terms = _widened(flake.terms, terms)
        if not self._record_cpu and all(line.terms.cpu is None for line in own):
            terms = replace(terms, cpu=None)

        if Outcome.PASS in terms.outcomes:
            kind = others[0].file.kind
        elif all(outcome.declined for outcome in terms.outcomes):
            kind = ListKind.NOT_SUPPORTED
        else:
            kind = ListKind.KNOWN_FAILURES
            own = [line for line in own if not _outlasts_a_fault(line, seen)]

        self._delete(own)
        in_place = next((line for line in own if line.file.kind is kind), None)
        if in_place is None:
            self._edits[kind].added[label] = format_line(label, terms, seen.reason(own))
        elif own == [in_place] and in_place.is_handwritten:
            self._replace(in_place, [reword(self.documents[kind].lines[in_place.line - 1].text, terms)])
        else:
            self._replace(in_place, [format_line(label, terms, seen.reason(own))])

    def _replace(self, line: Entry, texts: list[str]) -> None:
        self._edits[line.file.kind].replaced[line.line] = texts

    def _delete(self, lines: list[Entry]) -> None:
        for line in lines:
            self._replace(line, [])


def _is_own_wildcard(line: Entry) -> bool:
    return line.file.scope is Scope.TARGET and "*" in line.label and not line.pattern


def _has_steadied(own: list[Entry], seen: CaseResults) -> bool:
    is_steady = len(seen.attempts) >= STEADY_ATTEMPTS and len(seen.outcomes) == 1
    return is_steady and any(line.terms.flaky for line in own) and not any(each.faulty for each in seen.outcomes)


def _is_loose(own: list[Entry], seen: CaseResults) -> bool:
    """Whether the case has improved so far that its limits would let it get much worse again."""
    for line in own:
        recorded, now = line.terms, seen.terms
        if recorded.flaky or not seen.outcomes <= line.outcomes:
            continue
        if recorded.error and now.error and recorded.error > ERROR_GROWTH * now.error:
            return True
        if recorded.cpu and now.cpu is not None and recorded.cpu > now.cpu:
            return True
        errors = dict(now.wrong)
        if errors and any(part not in errors or error > ERROR_GROWTH * errors[part] for part, error in recorded.wrong):
            return True
    return False


def _lacks_parts(line: Entry, seen: CaseResults) -> bool:
    """Whether `update` wrote the line from results that did not name their wrong parts, and these do."""
    is_generated = Outcome.MISMATCH in line.terms.outcomes and not line.is_handwritten
    return is_generated and not line.terms.wrong and bool(seen.terms.wrong)


def _ways_to_shorten(own: list[Entry], seen: CaseResults) -> list[list[Entry]]:
    """The lines to keep, the most first. A line that the case has outgrown is raised instead, to go on watching it."""
    declines = [line for line in own if line.file.kind is ListKind.NOT_SUPPORTED and not line.terms.flaky]
    outgrown = any(seen.outcomes <= line.outcomes and decide_verdict(seen.attempts, line).red for line in own)
    return [] if outgrown else [declines, []]


def _outlasts_a_fault(line: Entry, seen: CaseResults) -> bool:
    """Partial delegation will show again once the fault is fixed, unless the fault came with better delegation."""
    is_disproved = seen.terms.cpu is not None and seen.terms.cpu < (line.terms.cpu or 0)
    return line.file.kind is ListKind.NOT_SUPPORTED and Outcome.PARTIAL in line.outcomes and not is_disproved


def _widened(flake: Terms, now: Terms) -> Terms:
    """What a flake did before, it may do again."""
    outcomes = (flake.outcomes | now.outcomes) - {Outcome.PASS}
    errors = dict(sorted((*flake.wrong, *now.wrong), key=lambda pair: pair[1]))  # The larger error comes last.
    wrong = tuple((part, errors[part]) for part in sorted(errors, key=part_order))
    return Terms(outcomes, True, largest((flake.error, now.error)), largest((flake.cpu, now.cpu)), wrong)
