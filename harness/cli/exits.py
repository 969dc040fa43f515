"""How a command ends when it is stopped. Exit codes 0 and 1 are test results, so no accident may give one."""

import errno
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import wraps

import typer

from harness.errors import HarnessError, interrupted, not_utf8, unreadable

_BAD_PATH = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG)


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """It wraps each command, not the app, since typer turns a broken pipe or an EOFError into exit code 1."""

    @wraps(command)
    def run(**arguments: object) -> None:
        try:
            try:
                command(**arguments)
            finally:
                sys.stdout.flush()
        except (typer.Exit, typer.BadParameter):
            raise
        except (Exception, KeyboardInterrupt) as error:
            known = _explained(error)
            with suppress(OSError):
                if not known:
                    traceback.print_exc()
                message = known or "the harness has a bug, so this is no test result. Report it with the lines above."
                print(f"nnapi-harness: {message}", file=sys.stderr)
            raise typer.Exit((known or HarnessError).exit_code) from None

    return run


def _explained(error: BaseException) -> HarnessError | None:
    match error:
        case HarnessError():
            return error
        case KeyboardInterrupt():
            return interrupted()
        case MemoryError():
            return HarnessError("this host ran out of memory. Free some, or give a smaller input.")
        case UnicodeEncodeError(encoding="utf-8"):
            return not_utf8(error.object[:200])
        case RuntimeError(__context__=OSError(errno=errno.ELOOP) as loop):  # Path.resolve() before Python 3.13
            return _explained(loop)
        case OSError() if error.filename and error.errno in _BAD_PATH:
            return unreadable(error.filename, error)
        case OSError(strerror=str()):
            subject = error.filename or "reading or writing failed"
            return HarnessError(f"{subject}: {error.strerror}. Fix that, then run the command again.")
    return None
