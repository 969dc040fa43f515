"""What stops a command. A driver's fault is never one of these: it is an outcome."""


class HarnessError(Exception):
    """Shown to the user as it is, with no traceback: the subject, the fact and the next step."""

    exit_code = 3


class InputError(HarnessError):
    """Bad usage or a bad file."""

    exit_code = 2


class LabError(HarnessError):
    """The host, the link or the device cannot do the job."""


class DeviceLost(LabError):
    """The device stopped answering. It may come back."""


class LostMidCase(DeviceLost):
    """It stopped answering while a case was running, so that case may be the cause."""
