"""Compressed tars. Their members cannot be reached directly, so each is first decompressed to a temporary file."""

import atexit
import bz2
import gzip
import lzma
import tempfile
from collections.abc import Callable
from functools import cache
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from harness.cases.members import MAX_RATIO, ArchiveRefused
from harness.errors import no_room

ANY_RATIO_BYTES = 512 << 20
"""A tar may grow by this much, however well it is compressed."""

_PIECE = 1 << 20
_OPENERS: dict[bytes, Callable[[IO[bytes]], BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"\xfd7zXZ": lzma.LZMAFile,
    **{b"BZh%d1AY&SY" % level: bz2.BZ2File for level in range(1, 10)},
}
"""By the first bytes of the file."""


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_OPENERS))


def decompressed_head(path: Path, count: int) -> bytes:
    with path.open("rb") as packed, _open(packed) as content:
        return content.read(count)


@cache
def decompress(path: Path, _version: object) -> Path:
    """Gives a temporary file, which lasts as long as this process. Each version of a file is decompressed once."""
    try:
        with tempfile.NamedTemporaryFile(prefix="nnapi-harness-", suffix=".tar", delete=False) as file:
            plain = Path(file.name)
    except OSError as error:
        raise no_room(error) from None
    atexit.register(plain.unlink, missing_ok=True)
    try:
        _copy(path, plain)
    except BaseException:
        plain.unlink()
        raise
    return plain


def _copy(path: Path, plain: Path) -> None:
    with path.open("rb") as packed, _open(packed) as content, plain.open("wb") as file:
        while piece := content.read(_PIECE):
            # Comparing with what has been read so far stops a large bomb as early as a small one.
            if file.tell() > ANY_RATIO_BYTES + MAX_RATIO * packed.tell():
                raise ArchiveRefused(
                    f"it unpacks to more than the limit of {ANY_RATIO_BYTES >> 20} MiB plus {MAX_RATIO} times its "
                    "packed size. If you trust the archive, unpack it and give the folder."
                )
            try:
                file.write(piece)
                file.flush()
            except OSError as error:
                raise no_room(error) from None


def _open(packed: IO[bytes]) -> BufferedIOBase:
    head = packed.read(16)
    packed.seek(0)
    return next(opener(packed) for start, opener in _OPENERS.items() if head.startswith(start))
