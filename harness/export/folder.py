"""Puts a module's files in a folder, and never over a file that it did not write or that has changed since."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.cases.archives import member_name
from harness.errors import InputError, LabError
from harness.files import read_text, write_atomically

RECEIPT = ".nnapi-harness-export"
"""The SHA-256 and the name of each file that was written, as `sha256sum` has them."""


class ModuleFolder:
    """Files are written to a draft first, so that a failure leaves an earlier export whole."""

    def __init__(self, out: Path, draft: Path) -> None:
        self._out, self._draft = out, draft
        lines = read_text(out / RECEIPT).splitlines() if (out / RECEIPT).exists() else []
        pairs = (line.strip().partition("  ") for line in lines)
        self._earlier = {(digest, name) for digest, _, name in pairs if name == member_name(name)}
        self._names: list[str] = []

    def path(self, name: str) -> Path:
        """Where to write that file."""
        self._names.append(name)
        (self._draft / name).parent.mkdir(parents=True, exist_ok=True)
        return self._draft / name

    def check(self) -> None:
        """Raises InputError if something is in the way of a file that has a `path`."""
        for name in self._names:
            there, new = self._out / name, self._draft / name
            if not (there.exists() or there.is_symlink()) or self._is_earlier(name):
                continue
            if not (there.is_file() and new.exists() and _digest(there) == _digest(new)):
                raise InputError(
                    f"{there}: it exists, and export did not write it or it has changed since. "
                    "Remove it, or give another --out."
                )

    def commit(self) -> None:
        self.check()
        written = {(_digest(self._draft / name), name) for name in self._names}
        for name in self._names:
            (self._out / name).parent.mkdir(parents=True, exist_ok=True)
        # Whatever interrupts the moves, the receipt covers every file.
        self._write_receipt(self._earlier | written)
        for name in {name for _, name in self._earlier}.difference(self._names):
            if self._is_earlier(name):
                (self._out / name).unlink()
        for name in self._names:
            (self._draft / name).replace(self._out / name)
        self._write_receipt(written)

    def _is_earlier(self, name: str) -> bool:
        path = self._out / name
        inside = path.resolve() == self._out.resolve() / name
        return inside and path.is_file() and (_digest(path), name) in self._earlier

    def _write_receipt(self, files: Iterable[tuple[str, str]]) -> None:
        lines = (f"{digest}  {name}\n" for digest, name in sorted(files, key=lambda file: file[::-1]))
        write_atomically(self._out / RECEIPT, "".join(lines))


@contextmanager
def open_folder(out: Path) -> Iterator[ModuleFolder]:
    """Leaves the files of `out` as they were unless the block ends well."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=out) as draft:
            folder = ModuleFolder(out, Path(draft))
            yield folder
            folder.commit()
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"{error.filename}: cannot be written ({error.strerror}). Give another --out.") from None
    except OSError as error:
        raise LabError(f"{out}: cannot be written ({error.strerror}). Make room, or give another --out.") from None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
