"""Reading what users type, writing what must not be lost, and finding what the package ships."""

import hashlib
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from harness.errors import InputError, unreadable

MAX_TEXT_BYTES = 64 << 20
NOT_UTF8 = re.compile("[\\ud800-\\udfff]")
"""What Python makes of such bytes, in a file's name or with `surrogateescape`."""


def decode_text(data: bytes, subject: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{subject}: byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from None


def decode_lines(data: bytes, subject: object) -> Iterator[str]:
    """Each line's ending becomes a plain newline."""
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape"), 1):
        if not line.isascii() and NOT_UTF8.search(line):
            raise InputError(f"{subject}:{number}: not UTF-8 text. Save the file as UTF-8.")
        yield line


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            # The size check spares reading a huge file; the bounded read covers pipes, which have no size.
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > limit else file.read((size or limit) + 1)
    except OSError as error:
        raise unreadable(path, error) from None
    if max(size, len(data)) > limit:
        raise InputError(f"{path}: larger than the limit of {limit >> 20} MiB. Check that it is the right file.")
    return data


def read_text(path: Path) -> str:
    """A file that a person typed. Line endings are left as they are."""
    return decode_text(read_bytes(path, MAX_TEXT_BYTES), path)


def read_lines(path: Path) -> Iterator[str]:
    return decode_lines(read_bytes(path, MAX_TEXT_BYTES), path)


def write_atomically(path: Path, data: bytes | str) -> None:
    with writing_atomically(path) as file:
        file.write(data.encode() if isinstance(data, str) else data)


@contextmanager
def writing_atomically(path: Path) -> Iterator[BinaryIO]:
    """Leaves the old content or the new, whatever interrupts it."""
    if path.exists() and not path.is_file():  # A device or a pipe, such as /dev/null, must not be replaced.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # The draft's name means nothing to a user.
    finally:
        draft.unlink(missing_ok=True)


def safe_name(text: str) -> str:
    """One path component that every file system takes. Plain names stay as they are; others get a hash."""
    plain = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text)[:60].strip(".")
    return text if plain == text and text else f"{plain}-{hashlib.sha256(text.encode()).hexdigest()[:10]}"


def shipped(name: str) -> Path:
    """The repository's `device` or `manifests` folder, which a wheel carries inside the package."""
    package = Path(__file__).parent
    in_wheel = package / "_shipped" / name
    return in_wheel if in_wheel.exists() else package.parent / name
