"""Folders, zips and tars, read without extracting them. No member's name ever becomes a path outside the folder."""

from __future__ import annotations

import lzma
import os
import posixpath
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from harness.cases.compression import decompress, decompressed_head, is_compressed
from harness.cases.members import ArchiveRefused, Member, is_tar, tar_members, zip_members
from harness.errors import InputError, unreadable
from harness.files import read_bytes
from harness.graph.tflite_reader import is_tflite

HEAD_BYTES = 512
"""Enough of a file to tell its kind."""

_ENDINGS = (".zip", ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
_OTHER_ENDINGS = (".7z", ".rar", ".tzst", ".cpio", ".tar.zst", ".tar.lz", ".tar.lz4", ".tar.lzma", ".tar.z", ".tar.br")
_ZIP_STARTS = (b"PK\3\4", b"PK\5\6")
_OTHER_STARTS = (b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"LZIP\1")
"""7-Zip, RAR, Zstandard, LZ4 and lzip, which are not read."""
# zipfile and tarfile let all of these out when a header lies.
_CORRUPT = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, struct.error, OSError, EOFError),
    *(ValueError, LookupError, RuntimeError, OverflowError, MemoryError),
)


def member_name(text: str) -> str | None:
    """The plain spelling of a path, or None if it leaves its folder. Upstream starts some names with a slash."""
    name = posixpath.normpath(text.replace("\\", "/").lstrip("/"))
    return None if name == ".." or name.startswith("../") or "\0" in name else name


def is_archive(name: str, head: bytes) -> bool:
    """By its ending or its first bytes, and whether or not its format can be read. An `.npz` holds only inputs."""
    name = name.lower()
    if name.endswith((*_ENDINGS, *_OTHER_ENDINGS)):
        return True
    return not name.endswith(".npz") and (head.startswith((*_ZIP_STARTS, *_OTHER_STARTS)) or is_tar(head))


def read_head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError as error:
        raise unreadable(path, error) from None


def compresses_tests(path: Path) -> bool:
    """Whether a compressed file holds an archive, a model or a script, and not a log, say."""
    with _unless_corrupt(path):
        head = decompressed_head(path, HEAD_BYTES)
    return is_archive(path.stem, head) or is_tflite(head) or is_compressed(head) or b"load_model" in head


def open_archive(path: Path) -> Archive:
    head = read_head(path)
    if is_tar(head):
        return _list_members(path, path, tar_members)
    if is_compressed(head):
        with _unless_corrupt(path):
            if not is_tar(decompressed_head(path, HEAD_BYTES)):
                raise ArchiveRefused("it is compressed, but not a tar. Decompress it, and give what it holds.")
            plain = decompress(path, _version(path))
        return _list_members(path, plain, tar_members)
    if head.startswith(_OTHER_STARTS) or path.name.lower().endswith(_OTHER_ENDINGS):
        raise InputError(
            f"{path}: this kind of archive is not read. "
            "Unpack it, or pack it as .zip, .tar, .tar.gz, .tar.bz2 or .tar.xz."
        )
    return open_zip(path)


def open_zip(path: Path) -> Archive:
    """The zip may follow other data in its file."""
    return _list_members(path, path, zip_members)


@dataclass
class Folder:
    """Reads the files under a folder, by relative names with forward slashes."""

    path: Path

    def __contains__(self, name: str) -> bool:
        return os.path.lexists(f"{self.path}/{name}")  # A manifest asks several times a line, and a Path is slow.

    def read(self, name: str, limit: int) -> bytes:
        if name not in self:
            raise _missing(self.path, name)
        real = Path(os.path.realpath(self.path / name))
        if not (real.is_relative_to(os.path.realpath(self.path)) and real.is_file()):
            raise InputError(f"{self.path / name}: not a plain file inside {self.path}. Put a copy in its place.")
        return read_bytes(self.path / name, limit)

    def excerpt(self, stem: str, endings: Iterable[str]) -> Folder:
        return Folder(self.path.absolute())


@dataclass
class Archive:
    """Reads the members of a zip or a tar, as `Folder` reads files."""

    path: Path
    file: Path
    """What the members are read from: the archive itself, or its decompressed copy."""
    version: tuple[int, ...]
    """Of the file, when its members were listed."""
    members: Mapping[str, Member | None]
    stem: str | None = None
    """Set in an excerpt. Its `members` are only those of one test, by what follows the stem in their names."""

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    def read(self, name: str, limit: int) -> bytes:
        if self.member(name).size > limit:
            raise InputError(f"{self.path / name}: larger than the limit of {limit >> 20} MiB. Split the case.")
        return self.head(name, limit)

    def head(self, name: str, count: int) -> bytes:
        member = self.member(name)
        with _unless_corrupt(self.path / name):
            return member.read(self.file, count)

    def member(self, name: str) -> Member:
        if (member := self._find(name)) is None:
            raise _missing(self.path, name)
        return member

    def excerpt(self, stem: str, endings: Iterable[str]) -> Archive:
        """A small copy for a recipe to carry to a worker, which can then read these members without the index."""
        members = {ending: self._find(stem + ending) for ending in endings}
        return Archive(self.path.absolute(), self.file.absolute(), self.version, members, stem)

    def _find(self, name: str) -> Member | None:
        if self.stem is None:
            return self.members.get(name)
        version, ending = _version(self.file), name[len(self.stem) :]
        if version == self.version and name.startswith(self.stem) and ending in self.members:
            return self.members[ending]
        return _indexed(self.file, version).members.get(name)


Files = Folder | Archive


def _list_members(path: Path, file: Path, members: Callable[[Path], Iterable[tuple[str, Member]]]) -> Archive:
    with _unless_corrupt(path):
        return Archive(path, file, _version(file), {_plain_name(text): member for text, member in members(file)})


def _missing(path: Path, name: str) -> InputError:
    return InputError(f"{path}: it has no file {name}. Copy or generate the tests again.")


@lru_cache(maxsize=2)
def _indexed(path: Path, _version: object) -> Archive:
    return open_archive(path)


def _version(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError as error:
        raise unreadable(path, error) from None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _plain_name(text: str) -> str:
    if (name := member_name(text)) is None:
        raise ArchiveRefused(f"its member {text[:200]!r} leaves the archive's folder. Pack it again.")
    return name


@contextmanager
def _unless_corrupt(subject: Path) -> Iterator[None]:
    try:
        yield
    except ArchiveRefused as error:
        raise InputError(f"{subject}: {error}") from None
    except _CORRUPT:
        raise InputError(f"{subject}: the archive is cut short or corrupt. Copy or generate it again.") from None
