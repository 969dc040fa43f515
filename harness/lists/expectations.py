"""The stack of lists that applies to a target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from harness.cases.kind import CaseKind
from harness.errors import InputError
from harness.files import read_lines, safe_name, shipped
from harness.judge.outcome import Outcome
from harness.judge.record import DeviceInfo, Target
from harness.lists.document import exists
from harness.lists.entry import Entry, ListFile, ListKind, Scope, parse_lines
from harness.lists.index import LabelIndex, model_paths, specificity, winner
from harness.options import AUTO, Backend


class Expectations:
    """All the lists of one target. It finds the line that applies to a case."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        entries = list(entries)
        self.causes = sorted((entry for entry in entries if entry.pattern), key=specificity)
        """The lines that hold a graph `pattern`, the most specific first."""
        self._index = LabelIndex(entry for entry in entries if not entry.pattern)

    @classmethod
    def load(cls, folder: Path, target: Target) -> Expectations:
        return cls(entry for file in stack(folder, target) for entry in read_entries(file))

    def lookup(self, label: str, kind: CaseKind = CaseKind.GENERATED, origin: str = "") -> Entry | None:
        """The most specific line that matches. With `origin`, the INPUT that gave it, a model's path matches too."""
        return winner(self._index.matching(label, model_paths(label, kind, origin)))

    def causes_for(self, label: str, kind: CaseKind = CaseKind.GENERATED, origin: str = "") -> list[Entry]:
        """The known causes that may excuse a case. A line that says `pass` outranks them."""
        if not self.causes:
            return []
        entry = self.lookup(label, kind, origin)
        return [] if entry and Outcome.PASS in entry.outcomes else self.causes


def stack(folder: Path, target: Target) -> list[ListFile]:
    """The files that speak for a target, whether or not they exist."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give --lists the folder that holds {ListKind.KNOWN_FAILURES}.")
    package = shipped("manifests")
    folders = {Scope.TARGET: folder / safe_name(target.device.name) / safe_name(target.backend.name)}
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
