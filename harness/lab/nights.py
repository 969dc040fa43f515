"""The lab's folder: its lock, its nights, and their retention."""

import itertools
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import filelock

from harness.errors import InputError, LabError
from harness.execute.folder import INFO, Run
from harness.judge.record import Night

_NAME = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:_(\d+))?")


@contextmanager
def holding(out: Path) -> Iterator[None]:
    """The operating system releases the lock when its holder dies."""
    lock = filelock.FileLock(out / ".lab.lock", blocking=False)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise LabError(f"{out}: another lab is running there. Wait for it to end, or stop it.") from None
    except OSError as error:
        raise InputError(f"{out}: cannot write there ({error.strerror}). Give another `out`.") from None
    try:
        yield
    finally:
        lock.release()


def night_of(run: Run) -> Night:
    assert run.info.night
    return run.info.night


def own_nights(out: Path, config_name: str) -> list[Run]:
    """Oldest first. A link, a renamed copy, a folder that cannot be read or another config's night is not one."""
    nights = []
    for path in out.iterdir():
        if _NAME.fullmatch(path.name) and not path.is_symlink():
            with suppress(InputError):
                run = Run.open(path)
                if run.info.night and (run.info.night.name, run.info.night.config) == (path.name, config_name):
                    nights.append(run)
    return sorted(nights, key=lambda run: (run.info.started, nightly_seed(run.path.name)))


def next_name(out: Path) -> str:
    """Past today's last, since retention may have freed an earlier name, and with it a seed that was used."""
    today = date.today().isoformat()
    matches = filter(None, (_NAME.fullmatch(path.name) for path in out.glob(f"{today}*")))
    first = 1 + max((int(found[4] or 1) for found in matches), default=0)
    names = (today if number == 1 else f"{today}_{number}" for number in itertools.count(first))
    return next(name for name in names if not os.path.lexists(out / name))


def nightly_seed(name: str) -> int:
    """2027-01-02 has 20270102001, and that day's next night 20270102002."""
    found = _NAME.fullmatch(name)
    assert found
    return int("".join(found.groups()[:3])) * 1000 + int(found[4] or 1)


def expired(nights: list[Run], keep: int, current: Run) -> list[Run]:
    """The newest finished night stays too, so that a week of unplugged phones cannot wipe out the history."""
    finished = [run for run in nights if run.info.finished]
    spared = {run.path for run in (current, *nights[-keep:], *finished[-1:])}
    return [run for run in nights if run.path not in spared]


def delete(night: Run) -> None:
    """run.json goes last, so that what an interruption leaves is still known as a night."""
    for entry in sorted(night.path.iterdir(), key=lambda entry: entry.name == INFO):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    night.path.rmdir()
