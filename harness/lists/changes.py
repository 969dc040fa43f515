"""What an update does to the files, and doing it."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError, LabError
from harness.files import write_atomically
from harness.lists.document import HEADER, HEADER_IN_NEW_FOLDER, HEADERS, Document, read_list
from harness.lists.entry import ListFile, ListKind


@dataclass(frozen=True)
class FileChange:
    """What an update does to one file."""

    file: ListFile
    before: bytes | None
    after: bytes | None
    """None is no file."""
    removed: list[str]
    added: list[str]

    def diff(self) -> list[str]:
        """The old and the new line of a label lie together."""
        signed = [*(f"-{line}" for line in self.removed), *(f"+{line}" for line in self.added)]
        return sorted(signed, key=lambda line: line[1:].split()[:1])


class ListFolder:
    """A folder of lists. A file or folder that it has to make is deleted again with its last entry."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._is_made = not folder.exists() or any(map(_says_folder_is_made, self._lists()))
        self._opened: dict[Path, tuple[bytes | None, Document]] = {}

    def open(self, file: ListFile) -> Document:
        if file.path not in self._opened:
            data = read_list(file)
            header = HEADER_IN_NEW_FOLDER if self._is_made else HEADER
            self._opened[file.path] = data, Document.parse(file, f"{header}\n".encode() if data is None else data)
        return self._opened[file.path][1]

    def change_to(self, document: Document) -> FileChange | None:
        before, original = self._opened[document.file.path]
        if document.lines == original.lines:
            return None
        old, new = (Counter(line.text for line in each.lines) for each in (original, document))
        after = None if new.keys() <= HEADERS and new else bytes(document)
        return FileChange(document.file, before, after, [*(old - new).elements()], [*(new - old).elements()])

    def apply(self, changes: list[FileChange], renamed: dict[Path, Path]) -> None:
        for change in changes:
            if read_list(change.file) != change.before:
                raise InputError(
                    f"{change.file.path}: changed during the update, so nothing was written. Run it again."
                )
        # A line that moves between the two lists must be in one of them if this is interrupted.
        for change in sorted(changes, key=lambda change: not change.added):
            try:
                self._write(change.file.path, change.after)
            except OSError as error:
                raise LabError(f"{change.file.path}: {error.strerror}. Fix that, then update again.") from None
        for old, new in renamed.items():
            with suppress(OSError):  # The lists are still found under the old name.
                old.rename(new)

    def _write(self, path: Path, data: bytes | None) -> None:
        if data is not None:
            write_atomically(path, data)
            return
        path.unlink()
        with suppress(OSError):
            for parent in path.relative_to(self.folder).parents:
                if parent.name or self._is_made:
                    (self.folder / parent).rmdir()

    def _lists(self) -> list[Path]:
        return [
            path for kind in ListKind for pattern in (kind.value, f"*/*/{kind}") for path in self.folder.glob(pattern)
        ]


def _says_folder_is_made(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return HEADER_IN_NEW_FOLDER.encode() in file.readline(200)
    return False
