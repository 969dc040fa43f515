"""Where each file lies in a zip or a tar. With that a worker can read the file without the archive's index."""

import io
import os
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from harness.errors import InputError

MAX_MEMBERS = 800_000
MAX_INDEX_BYTES = 256 << 20
"""Of a zip's index."""
MAX_HEADER_BYTES = 64 << 10
"""Of the long name or the pax attributes of a tar's member."""
ANY_RATIO_BYTES = 64 << 20
"""A zip member up to this size may be compressed however well."""
MAX_RATIO = 100

_ENCRYPTED, _UTF8_NAME = 1, 1 << 11
_ZIP_ENTRY = b"PK\1\2"
_ZIP_HEADER = struct.Struct("<26xHH")
"""It ends with the lengths of the name and of the extra field, which come before the content."""
_EXTRA_HEADERS = (b"L", b"K", b"x", b"X", b"g")
_NOT_PLAIN = "a link or a special file. Pack the file itself."


class Member(NamedTuple):
    """One file in an archive."""

    offset: int
    size: int
    refusal: str = ""
    """Why it cannot be read, and what to do."""
    deflated_size: int | None = None
    """None if it is not compressed."""
    crc: int | None = None

    def read(self, archive: Path, count: int) -> bytes:
        """Its first `count` bytes, or all that it has."""
        if self.refusal:
            raise ArchiveRefused(self.refusal)
        count = min(count, self.size)
        with archive.open("rb") as file:
            file.seek(self.offset)
            if self.deflated_size is None or not count:
                data = file.read(count)
            else:
                packed = file.read(min(self.deflated_size, 2 * count + 1024))  # Deflate never grows data this much.
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, count)
        if len(data) < count:
            raise EOFError
        if count == self.size and self.crc is not None and zlib.crc32(data) != self.crc:
            raise zipfile.BadZipFile("wrong checksum")
        return data


def zip_members(path: Path) -> Iterator[tuple[str, Member]]:
    archive_size = path.stat().st_size
    with _BoundedZip(path) as bounded, zipfile.ZipFile(bounded) as archive, path.open("rb") as file:
        for info in archive.infolist():
            offset = _content_offset(info, file)
            if not info.filename.endswith("/"):
                deflated_size = info.compress_size if info.compress_type == zipfile.ZIP_DEFLATED else None
                member = Member(offset, info.file_size, _refusal(info, archive_size), deflated_size, info.CRC)
                yield info.filename, member


def tar_members(path: Path) -> Iterator[tuple[str, Member]]:
    if path.stat().st_size > MAX_MEMBERS * tarfile.BLOCKSIZE:
        _check_tar_count(path)
    with _BoundedTar(path) as file, tarfile.TarFile(fileobj=file, encoding="utf-8") as archive:
        for count, info in enumerate(archive, 1):
            _check_count(count)
            if info.size < 0:
                raise tarfile.ReadError("negative size")
            if not info.isdir():
                is_plain = info.isreg() and not info.issparse()
                yield info.name, Member(info.offset_data, info.size, "" if is_plain else _NOT_PLAIN)
        # tarfile takes a damaged or missing header for the end, which would drop the rest without a word.
        if file.last_read != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("no end marker")
        while block := file.read(tarfile.BLOCKSIZE):
            if is_tar(block):
                raise ArchiveRefused("it has files after its end marker, so it is damaged or two tars. Pack it again.")


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


class ArchiveRefused(InputError):
    """An archive that is not read. The caller puts the archive's name before the message."""


class _BoundedZip(io.FileIO):
    """zipfile reads the whole index in one call. Checking it there is much quicker than parsing it."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > MAX_INDEX_BYTES:
            raise ArchiveRefused(
                f"its list of members is past the limit of {MAX_INDEX_BYTES >> 20} MiB. Split the archive."
            )
        data = super().read(size)
        _check_count(data.count(_ZIP_ENTRY))
        return data


class _BoundedTar(io.FileIO):
    """tarfile reads a header of any size in one call, and in older Pythons parses it in quadratic time."""

    last_read = b""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= MAX_HEADER_BYTES:
            raise ArchiveRefused(
                f"a member's header is past the limit of {MAX_HEADER_BYTES >> 10} KiB. "
                "Pack it again, without extended attributes."
            )
        self.last_read = super().read(size)
        return self.last_read


def _check_count(members: int) -> None:
    if members > MAX_MEMBERS:
        raise ArchiveRefused(f"more than the limit of {MAX_MEMBERS:,} members. Split the archive.")


def _check_tar_count(path: Path) -> None:
    """Steps from header to header, because tarfile would take half a minute to reach the limit."""
    count = 0
    with path.open("rb") as file:
        while is_tar(header := file.read(tarfile.BLOCKSIZE)):
            size_digits, kind = header[124:136].strip(b" \0"), header[156:157]
            if not size_digits.isdigit():
                return
            if kind not in _EXTRA_HEADERS:
                count += 1
                _check_count(count)
            size = int(size_digits, 8)
            file.seek(size + -size % tarfile.BLOCKSIZE, os.SEEK_CUR)


def _content_offset(info: zipfile.ZipInfo, file: IO[bytes]) -> int:
    """The index has no checksum. A damaged name, or a comment that runs over the next entries, would hide tests."""
    file.seek(info.header_offset)
    name_length, extra_length = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
    name = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8_NAME else "cp437")
    if file.read(name_length) != name or _ZIP_ENTRY in info.comment:
        raise zipfile.BadZipFile("damaged index")
    return info.header_offset + _ZIP_HEADER.size + name_length + extra_length


def _refusal(info: zipfile.ZipInfo, archive_size: int) -> str:
    if stat.S_ISLNK(info.external_attr >> 16):
        return _NOT_PLAIN
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or info.flag_bits & _ENCRYPTED:
        return "encrypted, or packed by another method than deflate. Zip it again."
    if info.file_size > max(ANY_RATIO_BYTES, MAX_RATIO * min(info.compress_size, archive_size)):
        return (
            f"unpacks to {info.file_size >> 20} MiB, past the limit of {MAX_RATIO} times its packed size. "
            "If you trust the archive, unpack it and give the folder."
        )
    return ""
