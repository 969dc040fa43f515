"""Fields in the terms of harness/devices/batch.py, as a module's files hold them."""

import struct
import zlib
from collections.abc import Iterable
from typing import BinaryIO

from harness.devices.batch import Pieces, blob, number
from harness.errors import InputError
from harness.graph.buffers import to_buffer
from harness.graph.model import Array

MAX_FILE_BYTES = (1 << 31) - 64
"""A 32-bit runner can map no more than 2 GiB."""

_FIELD_BYTES = len(number(0))


def array(values: Array | None) -> Pieces:
    return blob([] if values is None else [to_buffer(values)])


def texts(values: Iterable[str]) -> Pieces:
    return [piece for text in values for piece in blob([text.encode(errors="backslashreplace")])]


def write_blob(file: BinaryIO, parts: Iterable[Pieces]) -> bytes:
    """A blob that is never in memory as a whole. Returns the field for its CRC-32."""
    start, size, checksum = file.tell(), 0, 0
    file.write(number(0))
    for part in map(b"".join, parts):
        size, checksum = size + len(part), zlib.crc32(part, checksum)
        if start + size > MAX_FILE_BYTES:
            raise InputError("export: the cases are larger than the limit of 2 GiB. Split them among modules.")
        file.write(part)
    file.write(bytes(_FIELD_BYTES - size % _FIELD_BYTES))
    end = file.tell()
    file.seek(start)
    file.write(number(size))
    file.seek(end)
    return struct.pack("<I", checksum).ljust(_FIELD_BYTES, b"\0")
