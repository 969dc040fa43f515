"""Puts zip tests in a folder, a zip or a tar: all of them or none, and never over files from elsewhere."""

import hashlib
import io
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from harness.cases.archive_writers import ARCHIVE_DRAFTS, folder_draft
from harness.cases.archives import Folder, member_name, open_archive
from harness.cases.layout import Layout, manifest_beside
from harness.cases.manifest import MAX_LINE_LENGTH
from harness.errors import InputError, LabError
from harness.files import writing_atomically
from harness.scratch import ScratchSet

RECEIPT = ".nnapi-harness"
"""Lists what was written, after the manifest's digest, so that the next write knows what it may replace."""

_HELD_BYTES = 1 << 20


class Destination:
    """Gathers files in a hidden draft, which `stack` removes."""

    def __init__(self, out: Path, layout: Layout, stack: ExitStack) -> None:
        self._out, self._target, self._layout = out, out.resolve(), layout
        self._earlier = _replaceable(out)
        self._names = ScratchSet()
        home = self._target if out.is_dir() else self._target.parent
        home.mkdir(parents=True, exist_ok=True)
        self._draft = home / f".{uuid.uuid4().hex}.tmp"
        stack.callback(_remove, self._draft)
        self._drafting = stack.enter_context(ExitStack())
        open_draft = ARCHIVE_DRAFTS[out.suffix.lower()] if _names_archive(out) else folder_draft
        self._write = self._drafting.enter_context(open_draft(self._draft))

    def add(self, name: str, data: bytes) -> None:
        with _writing(self._out):
            self._add(name, io.BytesIO(data))

    def commit(self, manifest_lines: Iterable[str]) -> None:
        with _writing(self._out), _spooled(manifest_lines) as manifest:
            digest = _digest(manifest)
            self._add(self._layout.manifest, manifest)
            with _spooled(_receipt(digest, self._names)) as receipt:
                self._add(RECEIPT, receipt)
            self._drafting.close()
            if self._target.is_dir():
                self._merge(digest)
            else:
                self._draft.replace(self._target)
            if beside := manifest_beside(self._out):
                self._renew(beside, manifest)

    def _add(self, name: str, content: IO[bytes]) -> None:
        self._names.add(name)
        size = content.seek(0, os.SEEK_END)
        content.seek(0)
        self._write(name, content, size)

    def _renew(self, beside: Path, manifest: IO[bytes]) -> None:
        if self._layout is Layout.AOSP:
            manifest.seek(0)
            with writing_atomically(beside) as file:
                shutil.copyfileobj(manifest, file)
        else:
            beside.unlink(missing_ok=True)  # It would be read in place of the archive's own.

    def _merge(self, digest: str) -> None:
        target, folder = self._target, Folder(self._target)
        for name in self._names:
            if name in folder and (name not in self._earlier or (target / name).is_dir()):
                raise _in_the_way(self._out / name)
        for name in self._names:  # A file in a folder's place shows here, before any is touched.
            (target / name).parent.mkdir(parents=True, exist_ok=True)
        # Whatever interrupts the moves, the receipt covers every file, and the manifest names none that is missing.
        for layout in Layout:
            (target / layout.manifest).unlink(missing_ok=True)
        with writing_atomically(target / RECEIPT) as file:
            file.writelines(map(str.encode, _receipt(digest, chain(self._names, self._earlier))))
        for name in self._earlier:
            if name not in self._names and folder.holds(name):
                (target / name).unlink()
                with suppress(OSError):
                    os.removedirs((target / name).parent)  # It stops at the target, which holds the receipt.
        for name in self._names:
            (target / name).parent.mkdir(parents=True, exist_ok=True)  # It may just have been emptied and removed.
            (self._draft / name).replace(target / name)


@contextmanager
def open_destination(out: Path, layout: Layout) -> Iterator[Destination]:
    """Leaves `out` as it was unless `commit` is called."""
    with ExitStack() as stack:
        with _writing(out):
            destination = Destination(out, layout, stack)
        yield destination


def _names_archive(out: Path) -> bool:
    return out.suffix.lower() in ARCHIVE_DRAFTS and not out.is_dir()


def _replaceable(out: Path) -> ScratchSet:
    """The files of an earlier write. Raises InputError where others are in the way."""
    if out.name.lower().endswith((".gz", ".tgz", ".bz2", ".xz", ".zst")) and not out.is_dir():
        raise InputError(f"{out}: compressed tars are not written. Name a folder, a .zip or a .tar.")
    digest, names = "", ScratchSet()
    if out.is_dir() and Folder(out).holds(RECEIPT):
        with (out / RECEIPT).open("rb") as file:
            digest, names = _read_receipt(file)
    elif out.exists() and not out.is_dir():
        digest, names = _own_archive(out)
    for path in [out / layout.manifest for layout in Layout] if out.is_dir() else [manifest_beside(out)]:
        if path and path.exists() and not _has_digest(path, digest):
            raise _in_the_way(path)
    return names


def _own_archive(out: Path) -> tuple[str, ScratchSet]:
    """Its receipt, which must cover all that it holds."""
    if _names_archive(out) and out.is_file():
        with suppress(InputError):
            archive = open_archive(out)
            with archive.open(RECEIPT) as file:
                digest, names = _read_receipt(file)
            if all(name in names for name in archive):
                return digest, names
    raise _in_the_way(out)


def _receipt(digest: str, names: Iterable[str]) -> Iterator[str]:
    return chain([digest], (f"\n{name}" for name in names))


def _read_receipt(file: IO[bytes]) -> tuple[str, ScratchSet]:
    lines = (line.decode(errors="replace").rstrip() for line in iter(lambda: file.readline(MAX_LINE_LENGTH), b""))
    digest = next(lines, "")
    return digest, ScratchSet(chain([RECEIPT], (name for name in lines if name == member_name(name))))


@contextmanager
def _spooled(texts: Iterable[str]) -> Iterator[IO[bytes]]:
    with SpooledTemporaryFile(_HELD_BYTES) as file:
        for text in texts:  # `writelines` would hold them all before it spills.
            file.write(text.encode())
        yield file


def _digest(manifest: IO[bytes]) -> str:
    manifest.seek(0)
    return hashlib.file_digest(manifest, "sha256").hexdigest()  # type: ignore[call-overload]  # Stubs lack readinto.


def _has_digest(path: Path, digest: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _digest(file) == digest


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except (NotADirectoryError, FileExistsError, PermissionError, FileNotFoundError) as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}). Choose another place.") from None
    except OSError as error:
        raise LabError(f"{out}: cannot be written ({error.strerror}). Make room, or choose another place.") from None


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path}: it exists, and nnapi-harness did not write it or it has changed since. "
        "Remove it, or choose another place."
    )


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)
