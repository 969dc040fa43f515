"""Folders, zips and tars, read without extracting them. No member's name ever becomes a path outside the folder."""

from __future__ import annotations

import lzma
import os
import posixpath
import struct
import tarfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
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
        return Archive(path, tar_members(path))
    if is_compressed(head):
        with _unless_corrupt(path):
            if not is_tar(decompressed_head(path, HEAD_BYTES)):
                raise ArchiveRefused("it is compressed, but not a tar. Decompress it, and give what it holds.")
            plain = decompress(path, _version(path))
        return Archive(path, tar_members(plain), plain)
    if head.startswith(_OTHER_STARTS) or path.name.lower().endswith(_OTHER_ENDINGS):
        raise InputError(
            f"{path}: this kind of archive is not read. "
            "Unpack it, or pack it as .zip, .tar, .tar.gz, .tar.bz2 or .tar.xz."
        )
    return Zip(path)


class Files(ABC):
    """The files of a folder or an archive, by relative names with forward slashes."""

    path: Path

    @abstractmethod
    def __contains__(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str, limit: int) -> bytes: ...

    @abstractmethod
    def excerpt(self, stem: str, endings: Iterable[str]) -> Files:
        """The same files, for a recipe to carry to another process, which is likely to want just these."""

    def _missing(self, name: str) -> InputError:
        return InputError(f"{self.path}: it has no file {name}. Copy or generate the tests again.")


@dataclass
class Folder(Files):
    """The files under a folder."""

    path: Path

    def __contains__(self, name: str) -> bool:
        return os.path.lexists(f"{self.path}/{name}")  # A manifest asks several times a line, and a Path is slow.

    def holds(self, name: str) -> bool:
        """Whether the name leads to a plain file inside the folder, through any links."""
        real = Path(os.path.realpath(self.path / name))
        return real.is_relative_to(os.path.realpath(self.path)) and real.is_file()

    def read(self, name: str, limit: int) -> bytes:
        if name not in self:
            raise self._missing(name)
        if not self.holds(name):
            raise InputError(f"{self.path / name}: not a plain file inside {self.path}. Put a copy in its place.")
        return read_bytes(self.path / name, limit)

    def excerpt(self, stem: str, endings: Iterable[str]) -> Files:
        return Folder(self.path.absolute())


class _Packed(Files):
    file: Path
    """What the members are read from: the archive itself, or its decompressed copy."""
    version: tuple[int, ...]
    """Of the file, when its members were listed."""

    @abstractmethod
    def member(self, name: str) -> Member | None: ...

    def __contains__(self, name: str) -> bool:
        return self.member(name) is not None

    def size(self, name: str) -> int:
        return self._present(name).size

    def read(self, name: str, limit: int) -> bytes:
        if self.size(name) > limit:
            raise InputError(f"{self.path / name}: larger than the limit of {limit >> 20} MiB. Split the case.")
        return self.head(name, limit)

    def head(self, name: str, count: int) -> bytes:
        member = self._present(name)
        with _unless_corrupt(self.path / name):
            if member.refusal:
                raise ArchiveRefused(member.refusal)
            return member.read(self.file, count)

    def excerpt(self, stem: str, endings: Iterable[str]) -> Files:
        members = {ending: self.member(stem + ending) for ending in endings}
        return _Excerpt(self.path.absolute(), self.file.absolute(), self.version, stem, members)

    def _present(self, name: str) -> Member:
        if (member := self.member(name)) is None:
            raise self._missing(name)
        return member


class Archive(_Packed):
    """A zip or a tar, with its whole index."""

    def __init__(self, path: Path, members: Iterable[tuple[str, Member]], file: Path | None = None) -> None:
        self.path, self.file = path, file or path
        self.version = _version(self.file)
        with _unless_corrupt(path):
            self._members = {_plain_name(text): member for text, member in members}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def member(self, name: str) -> Member | None:
        return self._members.get(name)


class Zip(Archive):
    """A zip, which may follow other data in its file."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, zip_members(path))


@dataclass
class _Excerpt(_Packed):
    """One test's members. The index is read again only for another name, or if the archive has changed."""

    path: Path
    file: Path
    version: tuple[int, ...]
    stem: str
    by_ending: dict[str, Member | None]

    def member(self, name: str) -> Member | None:
        version, ending = _version(self.file), name[len(self.stem) :]
        if version == self.version and name.startswith(self.stem) and ending in self.by_ending:
            return self.by_ending[ending]
        return _indexed(self.file, version).member(name)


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
