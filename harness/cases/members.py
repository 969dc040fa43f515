"""Where each file lies in a zip or a tar. That is enough to read it, without the archive's index."""

import stat
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import IO, NamedTuple, cast

from harness.errors import InputError

ANY_RATIO_BYTES = 64 << 20
"""A zip member up to this size may be compressed however well."""
MAX_RATIO = 100
MAX_HEADER_BYTES = 64 << 10
"""Of the long name or the pax attributes of a tar's member."""

_ENCRYPTED, _UTF8_NAME = 1, 1 << 11
_LOCAL_NAME_OFFSET = 30
_LONG_HEADERS = (b"L", b"K", b"x", b"X", b"g")


class ZipMember(NamedTuple):
    offset: int
    size: int
    packed_size: int
    method: int
    flags: int
    crc: int
    is_link: bool
    stored_name: str

    @contextmanager
    def open(self, archive: Path, subject: Path) -> Iterator[IO[bytes]]:
        if self.is_link:
            raise _not_plain(subject)
        # zipfile bounds what it unpacks only for these two methods.
        if self.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or self.flags & _ENCRYPTED:
            raise InputError(f"{subject}: encrypted, or packed by another method than deflate. Zip it again.")
        if self.size > max(ANY_RATIO_BYTES, MAX_RATIO * min(self.packed_size, archive.stat().st_size)):
            raise InputError(
                f"{subject}: unpacks to {self.size >> 20} MiB, past the limit of {MAX_RATIO} times its packed size. "
                "If you trust the archive, unpack it and give the folder."
            )
        info = zipfile.ZipInfo(self.stored_name)
        info.header_offset, info.file_size, info.compress_size = self.offset, self.size, self.packed_size
        info.compress_type, info.flag_bits, info.CRC = self.method, self.flags, self.crc
        with _UnlistedZip(archive) as file, file.open(info) as member:
            yield member


class TarMember(NamedTuple):
    offset: int
    size: int
    is_plain: bool
    """False for a link, a device or a sparse file."""

    @contextmanager
    def open(self, archive: Path, subject: Path) -> Iterator[IO[bytes]]:
        if not self.is_plain:
            raise _not_plain(subject)
        info = tarfile.TarInfo()
        info.offset_data, info.size = self.offset, self.size
        with archive.open("rb") as raw:
            # A real TarFile would parse the archive's first header for each member that is read.
            yield tarfile.ExFileObject(cast(tarfile.TarFile, SimpleNamespace(fileobj=raw)), info)


Member = ZipMember | TarMember


def zip_members(path: Path) -> Iterator[tuple[str, Member]]:
    """zipfile has no way to walk an index without holding all of it."""
    with path.open("rb") as raw, zipfile.ZipFile(raw) as file:
        for info in file.infolist():
            _check_entry(info, raw)
            if not info.filename.endswith("/"):
                member = ZipMember(
                    offset=info.header_offset,
                    size=info.file_size,
                    packed_size=info.compress_size,
                    method=info.compress_type,
                    flags=info.flag_bits,
                    crc=info.CRC,
                    is_link=stat.S_ISLNK(info.external_attr >> 16),
                    stored_name=info.orig_filename,
                )
                yield info.filename, member


def tar_members(path: Path) -> Iterator[tuple[str, Member]]:
    with path.open("rb") as raw, tarfile.TarFile(fileobj=raw, encoding="utf-8", tarinfo=_BoundedHeader) as file:
        while info := file.next():
            forget_headers(file)
            if info.size < 0:
                raise tarfile.ReadError("negative size")
            if not info.isdir():
                yield info.name, TarMember(info.offset_data, info.size, info.isreg() and not info.issparse())
        # tarfile takes a damaged or missing header for the end, which would drop the rest without a word.
        raw.seek(file.offset)
        if raw.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("no end marker")
        while block := raw.read(tarfile.BLOCKSIZE):
            if is_tar(block):
                raise InputError(
                    f"{path}: it has files after its end marker, so it is damaged or two tars. Pack it again."
                )


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def forget_headers(file: tarfile.TarFile) -> None:
    """tarfile keeps every header that it reads or writes."""
    file.members.clear()  # type: ignore[attr-defined]


class _UnlistedZip(zipfile.ZipFile):
    def _RealGetContents(self) -> None:
        """Skips reading the index. Were zipfile to rename this method, reading would only be slower."""


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, file: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile reads a header of any size at once, and in older Pythons parses it in quadratic time."""
        if self.type in _LONG_HEADERS and not 0 <= self.size <= MAX_HEADER_BYTES:
            raise InputError(
                f"{file.name!s}: a member's header is past the limit of {MAX_HEADER_BYTES >> 10} KiB. "
                "Pack it again, without extended attributes."
            )
        return super()._proc_member(file)  # type: ignore[misc]  # tarfile's hook for subclasses, which stubs lack.


def _check_entry(info: zipfile.ZipInfo, raw: IO[bytes]) -> None:
    """The index has no checksum. A damaged name, or a comment that runs over the next entries, would hide tests."""
    name = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8_NAME else "cp437")
    raw.seek(info.header_offset + _LOCAL_NAME_OFFSET)
    if raw.read(len(name)) != name or b"PK\1\2" in info.comment:
        raise zipfile.BadZipFile("damaged index")


def _not_plain(subject: Path) -> InputError:
    return InputError(f"{subject}: a link or a special file. Pack the file itself.")
