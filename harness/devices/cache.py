"""The host's cache of what is built or downloaded once."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from harness.errors import LabError

CACHE_VARIABLE = "NNAPI_HARNESS_CACHE"


def cache_root() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("nnapi-harness")).absolute()


def cached(name: str, key: Iterable[Path | str | bytes], fill: Callable[[Path], object]) -> Path:
    """The folder that `fill` wrote for this key. A path in the key stands for the file's content.

    The folder appears whole or not at all, and is moved after `fill` returns: it must not hold its own path.
    """
    digest = hashlib.sha256()
    for part in key:
        digest.update(hashlib.sha256(_content(part)).digest())
    folder = cache_root() / f"{name}-{digest.hexdigest()[:16]}"
    if not folder.is_dir():
        try:
            _fill_once(folder, fill)
        except OSError as error:
            raise LabError(
                f"{folder.parent}: cannot write to the cache ({error}). "
                f"Free some space, or set {CACHE_VARIABLE} to a folder that you can write."
            ) from None
    return folder


def _content(part: Path | str | bytes) -> bytes:
    if isinstance(part, Path):
        return part.read_bytes()
    return part.encode() if isinstance(part, str) else part


def _fill_once(folder: Path, fill: Callable[[Path], object]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if folder.is_dir():
            return
        draft = Path(f"{folder}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            fill(draft)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
