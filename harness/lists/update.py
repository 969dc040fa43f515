"""Brings the lists into line with runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from harness.errors import InputError
from harness.files import safe_name, shipped
from harness.judge.record import Target
from harness.lists.changes import FileChange, ListFolder
from harness.lists.entry import Entry, ListFile, Scope
from harness.lists.expectations import own_folder, read_entries, stack, vanished
from harness.lists.index import LabelIndex
from harness.lists.observation import paths_of
from harness.lists.results import RecordedRun, ResultSet, gather
from harness.lists.revise import Revision


@dataclass
class Update:
    """The planned changes to the lists. Nothing is written before `apply`."""

    folder: ListFolder
    changes: list[FileChange] = field(default_factory=list)
    unmatched: list[Entry] = field(default_factory=list)
    """The user's lines that match no case of the runs or of the suite. They are kept."""
    disputed: list[str] = field(default_factory=list)
    """For the shared lists: the cases that the runs do not agree on."""
    notes: list[str] = field(default_factory=list)
    renamed: dict[Path, Path] = field(default_factory=dict)
    """Folders that get another name, if anything changes."""

    def apply(self) -> None:
        self.folder.apply(self.changes, self.renamed)


def plan_update(
    runs: Sequence[RecordedRun], folder: Path | str, *, shared: bool = False, suite: Iterable[str] = ()
) -> Update:
    """`suite` is the built-in suite's labels. A wildcard is only ever replaced where it lies within them."""
    if not isinstance(runs, Sequence) or not all(hasattr(run, "results") for run in runs):
        raise InputError("runs: not a list of runs. Pass [api.Run.open(folder)].")
    folder, suite = Path(folder), frozenset(suite)
    result_sets = gather(runs, shared=shared)
    update = Update(ListFolder(folder), notes=_notes(runs, folder))
    entries = []
    for each in result_sets:
        stacks = [stack(folder, target) for target in each.targets.values()]
        if shared:
            update.disputed = each.disputed()
            entries += _revise(update, _shared_files(folder, stacks), Scope.SHARED, each, suite)
        else:
            entries += _revise(update, stacks[0], Scope.TARGET, each, suite)
            update.renamed.update(_renamed(folder, *each.targets.values()))
    if update.changes:
        update.notes += (
            f"{old} is now {new}, since it is tested with fp16 allowed." for old, new in update.renamed.items()
        )
    ran = {label: paths_of(results) for each in result_sets for label, results in each.cases.items()}
    update.unmatched = _unmatched(entries, {label: [] for label in suite} | ran)
    return update


def _renamed(folder: Path, target: Target) -> dict[Path, Path]:
    """The lists that an earlier release wrote for a target that is now relaxed move to its name."""
    own = own_folder(folder, target)
    named = own.with_name(safe_name(target.backend.name))
    return {} if own == named else {own: named}


def _shared_files(folder: Path, stacks: list[list[ListFile]]) -> list[ListFile]:
    """Those that speak for all the targets."""
    files = [file for file in stacks[0] if file.scope is not Scope.TARGET and all(file in each for each in stacks)]
    if not any(file.scope is Scope.SHARED for file in files):
        raise InputError(f"{folder}: these lists describe the NNAPI delegate only. Give --lists a folder of your own.")
    return files


def _revise(
    update: Update, files: list[ListFile], scope: Scope, results: ResultSet, suite: frozenset[str]
) -> list[Entry]:
    """Plans the changes to the files of one scope. Returns the user's entries as they will be."""
    documents = [update.folder.open(replace(file, scope=Scope.TARGET)) for file in files if file.scope is scope]
    wider = [entry for file in files if file.scope > scope for entry in read_entries(file)]
    revision = Revision(documents, wider, record_cpu=scope is Scope.TARGET)
    revision.revise(results, set(update.disputed), suite)
    update.notes += revision.notes
    revised = revision.documents.values()
    update.changes += filter(None, map(update.folder.change_to, revised))
    own = [entry for document in revised for entry in document.entries]
    return own + [entry for entry in wider if entry.file.scope is Scope.SHARED]


def _unmatched(entries: list[Entry], paths: dict[str, list[str]]) -> list[Entry]:
    """`paths` has every known label, each with its other names. In a clone, the package's own lines are left out."""
    package = shipped("manifests").resolve()
    own = {file for file in {entry.file for entry in entries} if file.path.parent.resolve() != package}
    entries = [entry for entry in entries if entry.file in own]
    left = {(entry.file, entry.line): entry for entry in entries if not entry.pattern and entry.label not in paths}
    index = LabelIndex(left.values())
    for label in paths:
        if not left:
            break
        for entry in index.matching(label, paths[label]):
            left.pop((entry.file, entry.line), None)
    return list(left.values())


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
