"""One run at a time on a device."""

import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from harness.errors import LabError
from harness.files import safe_name

_PATIENCE_SECONDS = 1.0


class DeviceBusy(LabError):
    """Another run holds the device."""


def lock_path(identity: str) -> Path:
    """Outside the cache, so that all users share it."""
    return Path(tempfile.gettempdir(), "nnapi-harness-locks", f"{safe_name(identity)}.lock")


def lock_device(spec: str, identity: str) -> BaseFileLock:
    """The operating system releases it when its holder dies."""
    path = lock_path(identity)
    lock = FileLock(path, mode=0o666, thread_local=False)
    try:
        # In a sticky folder such as /tmp itself, filelock refuses a file that another user made.
        with suppress(FileExistsError):
            path.parent.mkdir()
            path.parent.chmod(0o777)
        lock.acquire(timeout=_PATIENCE_SECONDS)
    except Timeout:
        raise DeviceBusy(f"{spec}: another run is using it. Wait for that run to end, or stop it.") from None
    except OSError as error:
        raise LabError(f"{path}: {error.strerror}. Delete it, or set TMPDIR to a folder that you can write.") from None
    return lock
