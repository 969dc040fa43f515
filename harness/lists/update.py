"""Brings the lists into line with runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from harness.errors import InputError
from harness.judge.outcome import Result, Verdict
from harness.judge.record import RunInfo, Target
from harness.lists.changes import Change, Workspace
from harness.lists.entry import Entry, ListFile, Scope
from harness.lists.expectations import read_entries, stack, vanished
from harness.lists.index import Index
from harness.lists.observation import Observation
from harness.lists.revise import Revision
from harness.lists.verdict import KNOWN_CAUSE


class RecordedRun(Protocol):
    path: Path
    info: RunInfo

    def results(self) -> Iterator[Result]: ...


@dataclass
class Update:
    """Nothing is written before `apply`."""

    workspace: Workspace
    changes: list[Change] = field(default_factory=list)
    unmatched: list[Entry] = field(default_factory=list)
    """The user's lines that match no case of the runs or of the suite. They are kept."""
    disputed: list[str] = field(default_factory=list)
    """For the shared lists: the cases that the runs do not agree on."""
    notes: list[str] = field(default_factory=list)

    def apply(self) -> None:
        self.workspace.apply(self.changes)


@dataclass
class _Evidence:
    """What one target did."""

    target: Target
    results: dict[str, list[Result]] = field(default_factory=lambda: defaultdict(list))


def plan_update(
    runs: Sequence[RecordedRun], folder: Path | str, *, shared: bool = False, suite: Iterable[str] = ()
) -> Update:
    """`suite` is the built-in suite's labels. A wildcard is only ever replaced where it lies within them."""
    if not isinstance(runs, Sequence) or not all(hasattr(run, "results") for run in runs):
        raise InputError("runs: not a list of runs. Pass [api.Run.open(folder)].")
    folder = Path(folder)
    evidence = _gather(runs, newest_build_only=not shared)
    ran = {label for each in evidence for label in each.results}
    known = frozenset(suite)
    update = Update(Workspace(folder), notes=_notes(runs, folder))
    if shared and evidence:
        agreed = _agreed(evidence)
        update.disputed = sorted(ran - agreed.keys())
        final = _revise(update, _shared_stack(folder, evidence), Scope.SHARED, agreed, known)
    else:
        final = [
            entry
            for each in evidence
            for entry in _revise(update, stack(folder, each.target), Scope.TARGET, each.results, known)
        ]
    update.unmatched = _unmatched(final, ran | known)
    return update


def _gather(runs: Sequence[RecordedRun], *, newest_build_only: bool) -> list[_Evidence]:
    """A case that differs from one build of a device to the next has changed: it is not flaky."""
    evidence: dict[str, _Evidence] = {}
    builds: dict[tuple[str, str], object] = {}
    distinct = {run.path.resolve(): run for run in runs}.values()
    for run in sorted(distinct, key=lambda run: run.info.started)[::-1]:
        targets = {target.name: target for target in run.info.targets}
        for result in run.results():
            if result.target not in targets:
                raise InputError(f"{run.path}: has results for {result.target}, which run.json lacks. Run it again.")
            if result.unconfirmed_by and result.verdict is not Verdict.FLAKY:
                continue  # One broken phone must not get into its twins' lists.
            target = targets[result.target]
            build = (target.device.fingerprint, target.device.accelerators, target.device.runtime)
            if builds.setdefault((result.target, result.case), build) == build or not newest_build_only:
                evidence.setdefault(result.target, _Evidence(target)).results[result.case].append(result)
    return list(evidence.values())


def _agreed(evidence: list[_Evidence]) -> dict[str, list[Result]]:
    """The cases that every target ran, with the same outcomes in every run."""
    common = set.intersection(*(set(each.results) for each in evidence))
    pooled = {label: [result for each in evidence for result in each.results[label]] for label in common}
    return {label: results for label, results in pooled.items() if len({frozenset(r.attempts) for r in results}) == 1}


def _shared_stack(folder: Path, evidence: list[_Evidence]) -> list[ListFile]:
    """The files that speak for all the targets."""
    stacks = [stack(folder, each.target) for each in evidence]
    files = [file for file in min(stacks, key=len) if file.scope is not Scope.TARGET]
    if not files:
        raise InputError(f"{folder}: these lists describe the NNAPI delegate only. Give --lists a folder of your own.")
    return files


def _revise(
    update: Update, files: list[ListFile], scope: Scope, results: dict[str, list[Result]], suite: frozenset[str]
) -> list[Entry]:
    """Plans the changes to the files of one scope. Returns the user's entries as they will be."""
    workspace = update.workspace
    documents = [workspace.open(replace(file, scope=Scope.TARGET)) for file in files if file.scope is scope]
    wider = [entry for file in files if file.scope > scope for entry in read_entries(file)]
    unexcused = {label: [result for result in each if not _has_known_cause(result)] for label, each in results.items()}
    revision = Revision(documents, wider, record_cpu=scope is Scope.TARGET)
    revision.revise({label: Observation(each) for label, each in unexcused.items() if each}, suite)
    revised = revision.documents.values()
    update.changes += filter(None, map(workspace.change_to, revised))
    own = [entry for document in revised for entry in document.entries]
    return own + [entry for entry in wider if entry.file.scope is Scope.SHARED]


def _has_known_cause(result: Result) -> bool:
    return not result.red and result.reason.startswith(KNOWN_CAUSE)


def _unmatched(entries: list[Entry], labels: set[str]) -> list[Entry]:
    candidates = dict.fromkeys(entry for entry in entries if not entry.pattern and entry.label not in labels)
    index = Index(entry for entry in candidates if "*" in entry.label)
    matched = {entry for label in labels for entry in index.matching(label)}
    return [entry for entry in candidates if entry not in matched]


def _notes(runs: Sequence[RecordedRun], folder: Path) -> list[str]:
    notes = []
    for run in runs:
        used = Path(run.info.policy.lists)
        if folder.resolve() not in (used.resolve(), (run.info.directory / used).resolve()):
            notes.append(f"A run was judged against {used}, not {folder}. Give --lists if that is the one to update.")
        if run.info.finished is None or run.info.stopped:
            notes.append(f"{run.path} did not run every case. Lines for the others are left as they are.")
        for device in {target.device for target in run.info.targets}:
            notes += [
                f"{device.name} no longer has {name}. Runs fail until it is back or you delete its folder of lists."
                for name in vanished(folder, device)
            ]
    return list(dict.fromkeys(notes))
