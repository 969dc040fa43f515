"""Reads and edits a list's file."""

from __future__ import annotations

import codecs
import heapq
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from harness.errors import unreadable
from harness.files import MAX_TEXT_BYTES, decode_text, read_bytes
from harness.lists.entry import Entry, ListFile, parse_lines

LINE_END = re.compile(r"(\r\n|\n|\r)")
HEADER = "# Made by `nnapi-harness update`, which deletes this file with its last entry."
HEADER_IN_NEW_FOLDER = "# Made by `nnapi-harness update`, which deletes this file and its folders with the last entry."
HEADERS = {HEADER, HEADER_IN_NEW_FOLDER}


class RawLine(NamedTuple):
    """A line of a list's file, and its line ending."""

    text: str
    ending: str


@dataclass
class Edits:
    """The lines to replace, delete and add in one list."""

    replaced: dict[int, list[str]] = field(default_factory=dict)
    """By line number. No texts delete the line."""
    added: dict[str, str] = field(default_factory=dict)
    """By label."""


@dataclass(frozen=True)
class Document:
    """A list's file, which can be edited without changing a byte of the other lines."""

    file: ListFile
    lines: list[RawLine]
    bom: bytes = b""
    ends_open: bool = False
    """Whichever line comes last is written without its ending."""

    @classmethod
    def parse(cls, file: ListFile, data: bytes) -> Document:
        *parts, last = LINE_END.split(decode_text(data, file.path))
        lines = list(map(RawLine, parts[::2], parts[1::2]))
        if last:
            lines.append(RawLine(last, _ending(lines)))
        return cls(file, lines, codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b"", bool(last))

    @cached_property
    def entries(self) -> list[Entry]:
        return list(parse_lines(self.file, (line.text for line in self.lines)))

    def __bytes__(self) -> bytes:
        text = "".join(line.text + line.ending for line in self.lines)
        if self.ends_open and self.lines:
            text = text.removesuffix(self.lines[-1].ending)
        return self.bom + text.encode()

    def edited(self, edits: Edits) -> Document:
        lines = [
            RawLine(text, line.ending)
            for number, line in enumerate(self.lines, 1)
            for text in edits.replaced.get(number, (line.text,))
        ]
        document = replace(self, lines=lines) if edits.replaced else self
        return document._with(edits.added) if edits.added else document

    def _with(self, added: dict[str, str]) -> Document:
        """Sorts new lines into the sorted run that ends the file, so that two people's updates rarely conflict."""
        labels = {entry.line - 1: entry.label for entry in self.entries}
        start = end = len(self.lines)
        while start - 1 in labels and (start == end or labels[start - 1] <= labels[start]):
            start -= 1
        if 0 < start < end and _is_remark(self.lines[start - 1].text):
            start += 1
        old = [(labels[index], self.lines[index]) for index in range(start, end)]
        new = [(label, RawLine(text, _ending(self.lines))) for label, text in sorted(added.items())]
        merged = heapq.merge(old, new, key=lambda pair: pair[0])
        return replace(self, lines=self.lines[:start] + [line for _, line in merged])


def read_list(file: ListFile) -> bytes | None:
    return read_bytes(file.path, MAX_TEXT_BYTES) if exists(file) else None


def exists(file: ListFile) -> bool:
    """A link to nowhere is a list that the user has lost, not an empty one."""
    try:
        file.path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise unreadable(file.path, error) from None
    return True


def _ending(lines: list[RawLine]) -> str:
    return lines[0].ending if lines else "\n"


def _is_remark(text: str) -> bool:
    """A person's comment, which may be about the line below it."""
    return text.lstrip().startswith("#") and text not in HEADERS
