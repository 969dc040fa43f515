"""How `generate` and `export` replace their earlier output, and never a file that someone else wrote or edited.

The output holds a receipt: the SHA-256 and the name of each file, as `sha256sum` prints them.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.cases.archives import member_name
from harness.errors import InputError, LabError
from harness.files import read_bytes, write_atomically

MAX_RECEIPT_BYTES = 1 << 30

Receipt = set[tuple[str, str]]
"""Pairs of a name and a digest."""
NO_DIGEST = ""
"""Release 0.2.0's `generate` recorded a digest only for the manifest, alone on the first line."""


class OutputFolder:
    """Gathers files in a draft folder and then moves them all, so that a failure leaves the earlier output whole."""

    def __init__(self, out: Path, draft: Path, receipt_name: str, manifests: Sequence[str] = ()) -> None:
        """`manifests` are files that say what the folder holds. No earlier one may stay."""
        self._out, self._draft, self._manifests = out, draft, manifests
        self._real_out, self._receipt = out.resolve(), out / receipt_name
        self._digests: dict[str, str | None] = {}
        self._earlier: Receipt = set()
        if self._receipt.exists():
            self._earlier = parse_receipt(read_bytes(self._receipt, MAX_RECEIPT_BYTES), manifests)
        elif out.exists() and not out.is_dir():
            raise in_the_way(out)
        self._made = {draft}
        draft.mkdir()
        self.check()

    def path(self, name: str) -> Path:
        """Where to write that file."""
        self._digests[name] = None
        path = self._draft / name
        if path.parent not in self._made:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._made.add(path.parent)
        return path

    def add(self, name: str, data: bytes) -> None:
        self.path(name).write_bytes(data)
        self._digests[name] = digest(data)

    def check(self) -> None:
        """Raises InputError if something is in the way of the files so far."""
        self._check({name for name in (*self._manifests, *self._digests) if self._is_earlier(name)})

    def commit(self) -> None:
        written = {(name, known or file_digest(self._draft / name)) for name, known in self._digests.items()}
        if not self._out.exists():
            (self._draft / self._receipt.name).write_bytes(format_receipt(written))
            self._draft.replace(self._real_out)
            return
        unchanged = {name for name, _ in self._earlier if self._is_earlier(name)}
        self._check(unchanged)
        folders = {(self._out / name).parent for name in self._digests}
        for folder in folders:  # A file in a folder's place shows here, before any is touched.
            folder.mkdir(parents=True, exist_ok=True)
        # Whatever interrupts the moves, the receipt covers every file, and no manifest names one that is missing.
        for name in self._manifests:
            (self._out / name).unlink(missing_ok=True)
        stale = unchanged.difference(self._digests, self._manifests)
        for name in stale:
            (self._out / name).unlink()
        write_atomically(self._receipt, format_receipt(self._with_digests(unchanged - stale) | written))
        for name in self._digests:
            (self._draft / name).replace(self._out / name)
        write_atomically(self._receipt, format_receipt(written))
        for folder in {(self._out / name).parent for name in stale}:
            with suppress(OSError):
                os.removedirs(folder)  # It stops at a folder that is not empty, as `out` is.

    def _check(self, unchanged: set[str]) -> None:
        for name in (*self._manifests, *self._digests):
            there, new = self._out / name, self._draft / name
            if name in unchanged or not os.path.lexists(there):
                continue
            if not (there.is_file() and new.exists() and file_digest(there) == file_digest(new)):
                raise in_the_way(there)

    def _with_digests(self, names: set[str]) -> Receipt:
        known = {(name, each) for name, each in self._earlier if name in names and each != NO_DIGEST}
        unknown = names.difference(self._manifests, (name for name, _ in known))
        return known | {(name, file_digest(self._out / name)) for name in unknown}

    def _is_earlier(self, name: str) -> bool:
        """Whether the file is inside the folder, and is as an earlier write left it."""
        path = self._real_out / name
        if not path.is_file() or path.resolve() != path:
            return False
        if (name, NO_DIGEST) in self._earlier:
            return path.stat().st_mtime_ns <= self._receipt.stat().st_mtime_ns
        return (name, file_digest(path)) in self._earlier


@contextmanager
def open_folder(out: Path, receipt_name: str) -> Iterator[OutputFolder]:
    """Leaves `out` as it was unless the block ends well."""
    with drafting(out) as draft:
        folder = OutputFolder(out, draft, receipt_name)
        yield folder
        folder.commit()


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """Gives a hidden path on the file system of `out`, and removes what is left there. Explains any OSError."""
    try:
        home = out if out.is_dir() else out.resolve().parent
        home.mkdir(parents=True, exist_ok=True)
        draft = home / f".{uuid.uuid4().hex}.tmp"
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            draft.unlink(missing_ok=True)
    except (NotADirectoryError, FileExistsError, PermissionError, FileNotFoundError) as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}). Give another --out.") from None
    except OSError as error:
        raise LabError(f"{out}: cannot be written ({error.strerror}). Make room, or give another --out.") from None


def format_receipt(files: Iterable[tuple[str, str]]) -> bytes:
    return "".join(f"{each}  {name}\n" for name, each in sorted(files)).encode()


def parse_receipt(data: bytes, manifests: Sequence[str]) -> Receipt:
    lines = [line.strip() for line in data.decode("utf-8-sig", "replace").splitlines()]
    if lines and "  " not in lines[0]:
        files = {(name, lines[0] if name in manifests else NO_DIGEST) for name in lines[1:]}
    else:
        files = {(name, each) for each, _, name in (line.partition("  ") for line in lines)}
    return {(name, each) for name, each in files if name == member_name(name)}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path}: it exists, and nnapi-harness did not write it or it has changed since. "
        "Remove it, or give another --out."
    )
