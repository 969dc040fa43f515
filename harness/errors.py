"""What stops a command. A driver's fault is never one of these: it is an outcome."""

from harness.text import printable


class HarnessError(Exception):
    """An error that stops a command. Its message gives the subject, the fact and the next step, with no traceback."""

    exit_code = 3

    def __str__(self) -> str:
        return printable(super().__str__(), keep="\n\t")


class InputError(HarnessError):
    """Bad usage or a bad file."""

    exit_code = 2


class LabError(HarnessError):
    """The host, the link or the device cannot do the job."""


class DeviceLost(LabError):
    """The device stopped answering. It may come back."""


class LostMidCase(DeviceLost):
    """The device stopped answering while a case was running, so that case may be the cause."""


def interrupted() -> HarnessError:
    return HarnessError("interrupted before it finished. Run the command again.")


def unreadable(path: object, error: OSError) -> InputError:
    return InputError(f"{path}: {error.strerror}. Check the path.")


def no_room(error: Exception) -> LabError:
    return LabError(f"The temporary folder cannot be used ({error}). Make room there, or set TMPDIR to another.")


def not_utf8(path: object) -> InputError:
    return InputError(f"{path}: the name is not UTF-8, so a run cannot record it. Rename it.")


def missing_extra(subject: object, package: str, extra: str) -> InputError:
    """The advice must not send pip to an index, where this project's name may be someone else's."""
    return InputError(
        f"{subject}: this needs {package}, which is not installed. In your clone, run: pip install -e '.[{extra}]' "
        f"(without one: pip install 'nnapi-harness[{extra}] @ git+URL')"
    )
