"""Finds the lines that match a label without trying every wildcard."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

from msgspec.structs import replace

from harness.cases.kind import CaseKind, as_label
from harness.cases.wildcard import matches
from harness.lists.entry import Entry, ListKind


@dataclass(slots=True)
class _TrieNode:
    """Wildcards by their literal pieces. A label that lacks a piece matches nothing under it."""

    entries: list[Entry] = field(default_factory=list)
    pieces: dict[str, _TrieNode] = field(default_factory=dict)


class LabelIndex:
    """Finds the lines that match a label."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._exact: dict[str, list[Entry]] = {}
        self._by_prefix: dict[str, _TrieNode] = {}
        for entry in _in_both_spellings(entries):
            if "*" in entry.label:
                self._add_wildcard(entry)
            else:
                self._exact.setdefault(entry.label, []).append(entry)
        self._prefix_lengths = sorted({len(prefix) for prefix in self._by_prefix})

    def matching(self, label: str, paths: Iterable[str] = ()) -> list[Entry]:
        """The most specific first. `paths` are a model's other names, from `model_paths`."""
        lines = [*self._exact.get(label, ()), *self._wildcards(label)]
        for path in paths:
            lines += [replace(entry, label=label) for entry in self._exact.get(path, ())]
            # A wildcard like `*int8*` is about labels, and must not match the name of some folder.
            lines += [entry for entry in self._wildcards(path) if "/" in entry.label.partition("*")[0]]
        return sorted(lines, key=specificity)

    def _wildcards(self, label: str) -> Iterator[Entry]:
        return (entry for entry in self._candidates(label) if matches(entry.label, label))

    def _add_wildcard(self, entry: Entry) -> None:
        prefix, *pieces = entry.label.split("*")
        branch = self._by_prefix.setdefault(prefix, _TrieNode())
        for piece in filter(None, pieces):
            branch = branch.pieces.setdefault(piece, _TrieNode())
        branch.entries.append(entry)

    def _candidates(self, label: str) -> Iterator[Entry]:
        prefixes = (label[:length] for length in self._prefix_lengths if length <= len(label))
        branches = [self._by_prefix[prefix] for prefix in prefixes if prefix in self._by_prefix]
        while branches:
            branch = branches.pop()
            yield from branch.entries
            branches += [branch.pieces[piece] for piece in branch.pieces if piece in label]


def model_paths(label: str, kind: CaseKind, origin: str) -> list[str]:
    """A model's label behind more and more of its folders. The label leaves out those that were given as INPUT."""
    if kind is not CaseKind.MODEL:
        return []
    folders = [as_label(name) for name in PurePath(origin).as_posix().split("/") if name != "."]
    if folders and (label == folders[-1] or label.startswith(f"{folders[-1]}@")):
        folders.pop()
    return ["/".join([*folders[start:], label]) for start in range(len(folders))]


def _in_both_spellings(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A model's label is its path, percent-encoded. A line may give the label or the path."""
    for entry in entries:
        yield entry
        encoded = "*".join(map(as_label, entry.label.split("*")))
        if encoded != entry.label:
            yield replace(entry, label=encoded)


def specificity(entry: Entry) -> tuple[int, bool, int, bool, int]:
    """Sorts the line that wins first."""
    stars = entry.label.count("*")
    return entry.file.scope, stars > 0, stars - len(entry.label), entry.file.kind is ListKind.NOT_SUPPORTED, entry.line


def winner(lines: list[Entry]) -> Entry | None:
    """The first of the lines that match a label, with the others beneath it."""
    if len(lines) > 1:
        return replace(lines[0], beneath=tuple(lines[1:]))
    return lines[0] if lines else None
