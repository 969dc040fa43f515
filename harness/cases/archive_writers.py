"""Writes files, one after another, into a new folder, zip or tar."""

import posixpath
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO

from harness.cases.members import ANY_RATIO_BYTES, forget_headers
from harness.scratch import ScratchList

Write = Callable[[str, IO[bytes], int], None]
"""Takes a name, the content, and its size."""

_PIECE = 1 << 20


@contextmanager
def folder_draft(path: Path) -> Iterator[Write]:
    @lru_cache(maxsize=1)
    def make(folder: str) -> None:
        (path / folder).mkdir(parents=True, exist_ok=True)

    def write(name: str, content: IO[bytes], _size: int) -> None:
        make(posixpath.dirname(name))
        with (path / name).open("wb") as file:
            shutil.copyfileobj(content, file, _PIECE)

    yield write


@contextmanager
def _zip_draft(path: Path) -> Iterator[Write]:
    file = zipfile.ZipFile(path, "w")
    file.filelist = ScratchList()  # type: ignore[assignment]  # It becomes the index, when the file is closed.

    def write(name: str, content: IO[bytes], size: int) -> None:
        info = zipfile.ZipInfo(name)
        info.file_size, info.external_attr = size, 0o100644 << 16
        # A large member that packed very well would read as an archive bomb.
        info.compress_type = zipfile.ZIP_DEFLATED if size <= ANY_RATIO_BYTES else zipfile.ZIP_STORED
        info._compresslevel = 1  # type: ignore[attr-defined]  # It has a public name only from Python 3.13.
        with file.open(info, "w") as member:
            shutil.copyfileobj(content, member, _PIECE)
        file.NameToInfo.clear()

    with _closing(file):
        yield write


@contextmanager
def _tar_draft(path: Path) -> Iterator[Write]:
    file = tarfile.TarFile(path, "w", format=tarfile.GNU_FORMAT, copybufsize=_PIECE)

    def write(name: str, content: IO[bytes], size: int) -> None:
        info = tarfile.TarInfo(name)
        info.size = size
        file.addfile(info, content)
        forget_headers(file)

    with _closing(file):
        yield write


ARCHIVE_DRAFTS: dict[str, Callable[[Path], AbstractContextManager[Write]]] = {".zip": _zip_draft, ".tar": _tar_draft}


@contextmanager
def _closing(file: zipfile.ZipFile | tarfile.TarFile) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(OSError, ValueError):  # On a full disk closing fails too, which must not hide the first error.
            file.close()
        raise
    file.close()
