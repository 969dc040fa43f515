"""Folders, zips and tars that are read in place. No member's name ever becomes a path outside the folder."""

import os
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Protocol, TypeVar

from harness.errors import InputError
from harness.files import read_bytes

T = TypeVar("T")

MAX_MEMBERS = 1_000_000
ANY_RATIO_BYTES = 64 << 20
"""A zip member up to this size may be compressed however well."""
MAX_RATIO = 100

_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
# zipfile and tarfile let all of these out when a header lies.
_CORRUPT = (zipfile.BadZipFile, tarfile.TarError, zlib.error, OSError, EOFError, ValueError, LookupError)
_CORRUPT_OR_HUGE = (*_CORRUPT, RuntimeError, OverflowError, MemoryError)


class Archive(Protocol):
    """Names are relative, with forward slashes."""

    path: Path

    def __contains__(self, name: str) -> bool: ...

    def __iter__(self) -> Iterator[str]: ...

    def read(self, name: str, limit: int) -> bytes: ...


def member_name(text: str) -> str | None:
    """The plain spelling of a path, or None if it leaves its folder. Upstream starts some names with a slash."""
    name = posixpath.normpath(text.replace("\\", "/").lstrip("/"))
    return None if name == ".." or name.startswith("../") or "\0" in name else name


def is_archive(head: bytes) -> bool:
    return head.startswith((b"PK\3\4", b"PK\5\6", *_COMPRESSED)) or head[257:262] == b"ustar"


def read_head(path: Path) -> bytes:
    """Enough of a file to tell its kind."""
    try:
        with path.open("rb") as file:
            return file.read(512)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def open_archive(path: Path) -> Archive:
    """A process reads an archive's index once, for as long as the file stays the same."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if stat.S_ISDIR(status.st_mode):
        return Folder(path)
    return _open_file(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=64)
def _open_file(path: Path, _version: object) -> Archive:
    head = read_head(path)
    if head.startswith(_COMPRESSED) and head[257:262] != b"ustar":
        raise InputError(f"{path}: a compressed tar cannot be read in place. Decompress it to a plain .tar.")
    return Tar(path) if head[257:262] == b"ustar" else Zip(path)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._real = path.resolve()

    def __contains__(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def __iter__(self) -> Iterator[str]:
        for folder, _, files in os.walk(self.path):
            yield from (Path(folder, file).relative_to(self.path).as_posix() for file in files)

    def holds(self, name: str) -> bool:
        """Whether the name leads to a plain file inside the folder, through any links."""
        real = Path(os.path.realpath(self.path / name))
        return real.is_relative_to(self._real) and real.is_file()

    def read(self, name: str, limit: int) -> bytes:
        if name not in self:
            raise _missing(self, name)
        if not self.holds(name):
            raise InputError(f"{self.path / name}: not a plain file inside {self.path}. Put a copy in its place.")
        return read_bytes(self.path / name, limit)


class Zip:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = zipfile.ZipFile(path)
        except _CORRUPT_OR_HUGE:
            raise _corrupt(path) from None
        files = (info for info in self._file.infolist() if not info.filename.endswith("/"))
        self._members = _index(path, ((info.filename, info) for info in files))

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def read(self, name: str, limit: int) -> bytes:
        if (info := self._members.get(name)) is None:
            raise _missing(self, name)
        if stat.S_ISLNK(info.external_attr >> 16):
            raise _link(self, name)
        _check_size(self, name, info.file_size, limit)
        # zipfile bounds what it unpacks only for these two methods.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or info.flag_bits & 1:
            raise InputError(f"{self.path / name}: encrypted, or packed by another method than deflate. Zip it again.")
        if info.file_size > max(ANY_RATIO_BYTES, MAX_RATIO * min(info.compress_size, self.path.stat().st_size)):
            raise InputError(
                f"{self.path / name}: unpacks to {info.file_size >> 20} MiB, past the limit of {MAX_RATIO} times "
                "its packed size. If you trust the archive, unpack it and give the folder."
            )
        try:
            with self._file.open(info) as member:
                return member.read(info.file_size + 1)
        except _CORRUPT_OR_HUGE:
            raise _corrupt(self.path / name) from None


class Tar:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with tarfile.open(path, "r:", encoding="utf-8") as file:
                self._members = _index(path, _tar_members(file))
        except _CORRUPT_OR_HUGE:
            raise _corrupt(path) from None

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def read(self, name: str, limit: int) -> bytes:
        if name not in self._members:
            raise _missing(self, name)
        if (place := self._members[name]) is None:
            raise _link(self, name)
        offset, size = place
        _check_size(self, name, size, limit)
        try:
            with self.path.open("rb") as file:
                file.seek(offset)
                data = file.read(size)
        except _CORRUPT:
            raise _corrupt(self.path / name) from None
        if len(data) != size:
            raise _corrupt(self.path / name)
        return data


def _tar_members(file: tarfile.TarFile) -> Iterator[tuple[str, tuple[int, int] | None]]:
    """Where each plain file's bytes lie. Links, devices and sparse files have no such place."""
    while info := file.next():
        file.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every header.
        if info.size < 0:
            raise tarfile.ReadError("negative size")
        if not info.isdir():
            yield info.name, (info.offset_data, info.size) if info.isreg() and not info.issparse() else None


def _index(path: Path, members: Iterable[tuple[str, T]]) -> dict[str, T]:
    index = {}
    for count, (text, member) in enumerate(members):
        if count == MAX_MEMBERS:
            raise InputError(f"{path}: more than the limit of {MAX_MEMBERS:,} members. Split the archive.")
        if (name := member_name(text)) is None:
            raise InputError(f"{path}: its member {text[:200]!r} leaves the archive's folder. Pack it again.")
        index[name] = member
    return index


def _check_size(archive: Archive, name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{archive.path / name}: larger than the limit of {limit >> 20} MiB. Split the case.")


def _missing(archive: Archive, name: str) -> InputError:
    return InputError(f"{archive.path}: it has no file {name}. Copy or generate the tests again.")


def _link(archive: Archive, name: str) -> InputError:
    return InputError(f"{archive.path / name}: a link or a special file. Pack the file itself.")


def _corrupt(subject: Path) -> InputError:
    return InputError(f"{subject}: the archive is cut short or corrupt. Copy or generate it again.")
