"""The stack of lists that applies to a target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.cases.case import Recipe
from harness.cases.kind import CaseKind, family_of
from harness.errors import InputError
from harness.files import read_lines, safe_name, shipped
from harness.graph.outline import read_line
from harness.judge.outcome import Judgement, Outcome, Verdict
from harness.judge.prepared import Prepared
from harness.judge.record import DeviceInfo, Target
from harness.lists.case_graph import CaseGraph
from harness.lists.document import exists
from harness.lists.entry import Entry, ListFile, ListKind, Scope, parse_lines
from harness.lists.index import LabelIndex, model_paths, winner
from harness.lists.pattern_lines import CaseLines, PatternLines
from harness.lists.verdict import Decision
from harness.options import AUTO, Backend


class Expectations:
    """All the lists of one target. It finds the line that applies to a case."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        entries = list(entries)
        self.patterns = PatternLines(entries)
        self.causes = self.patterns.causes
        self._index = LabelIndex(entry for entry in entries if not entry.pattern)

    @classmethod
    def load(cls, folder: Path, target: Target) -> Expectations:
        return cls(entry for file in stack(folder, target) for entry in read_entries(file))

    def lookup(self, label: str, kind: CaseKind = CaseKind.GENERATED, origin: str = "") -> Entry | None:
        """The most specific line that matches. With `origin`, the INPUT that gave it, a model's path matches too."""
        return winner(self._index.matching(label, model_paths(label, kind, origin)))

    def decide(
        self,
        recipe: Recipe,
        prepared: Prepared | None,
        attempts: Sequence[Judgement],
        backend: Backend,
        strict: bool,
        by_cause: Decision | None = None,
    ) -> Decision:
        """A case's verdict by all the lines. `by_cause` is what `known_causes.diagnose` found, if it had to run."""
        has_patterns = self.patterns.rules or self.causes
        graph = CaseGraph(read_line(prepared.outline)) if prepared and has_patterns else None
        entry = self.lookup(recipe.label, recipe.kind, recipe.origin)
        lines = CaseLines(entry, self.patterns, graph, recipe.kind, backend.max_partitions)
        decision = lines.decide(attempts, strict=strict, by_cause=by_cause)
        if decision.verdict is not Verdict.EXPECTED or (entry and Outcome.PASS in entry.outcomes):
            return decision
        if not (line := lines.improvement(attempts, is_built_in=is_built_in(recipe.label, recipe.kind))):
            return decision
        if line in self.causes:
            # `update` cannot edit a cause that a person wrote, so that one does not fail a strict run.
            reason = f"it passes, and holds the known cause {line.label} ({line.place})"
            return Decision(Verdict.FIXED, strict and not line.is_handwritten, reason)
        return Decision(Verdict.FIXED, strict, f"the accelerator now takes a node that the rule at {line.place} covers")

    def causes_for(self, label: str, kind: CaseKind = CaseKind.GENERATED, origin: str = "") -> list[Entry]:
        """The known causes that may excuse a case. A line that says `pass` outranks them."""
        if not self.causes:
            return []
        entry = self.lookup(label, kind, origin)
        return [] if entry and Outcome.PASS in entry.outcomes else self.causes


def is_built_in(label: str, kind: CaseKind) -> bool:
    return kind is CaseKind.GENERATED and family_of(label) != "random"


def own_folder(folder: Path, target: Target) -> Path:
    """Where a target's own lists are. One that a run relaxed by itself may still have those of an earlier release."""
    own = folder / safe_name(target.device.name) / safe_name(target.backend.name)
    earlier = own.with_name(safe_name(replace(target.backend, fp16=False).name))
    return earlier if target.relaxed and not own.exists() and earlier.exists() else own


def stack(folder: Path, target: Target) -> list[ListFile]:
    """The files that speak for a target, whether or not they exist."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give --lists the folder that holds {ListKind.KNOWN_FAILURES}.")
    package = shipped("manifests")
    folders = {Scope.TARGET: own_folder(folder, target)}
    if folder.resolve() != package.resolve():
        folders[Scope.SHARED] = folder
    if own := target.backend.delegate.package_lists:
        if (package / own).resolve() == folder.resolve():
            folders[Scope.SHARED] = folder
        else:
            folders[Scope.PACKAGE] = package / own
    return [ListFile(place / kind, kind, scope) for scope, place in folders.items() for kind in ListKind]


def read_entries(file: ListFile) -> Iterator[Entry]:
    return parse_lines(file, read_lines(file.path) if exists(file) else ())


def vanished(folder: Path, device: DeviceInfo) -> list[str]:
    """The accelerators that have lists for this device, which it no longer offers."""
    backends = [Backend(accelerator=name) for name in (AUTO, *(each.name for each in device.accelerators))]
    present = {safe_name(replace(backend, fp16=fp16).name) for backend in backends for fp16 in (False, True)}
    home = folder / safe_name(device.name)
    listed = {path.parent.name for kind in ListKind for path in home.glob(f"*/{kind}")}
    return sorted({name.removesuffix("+fp16") for name in listed - present if not name.startswith("delegate-")})
