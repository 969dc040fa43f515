"""What commands print."""

import errno
import io
import json
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from harness.text import printable


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def print_note(line: str) -> None:
    """Prints to stderr, so that stdout holds only the result."""
    print(printable(line), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    import msgspec

    try:
        text = msgspec.json.format(msgspec.json.encode(value))
    except UnicodeEncodeError:  # A file's name that is not UTF-8, which only the slower encoder can escape.
        text = json.dumps(msgspec.to_builtins(value), indent=2).encode()
    sys.stdout.buffer.write(text + b"\n")


class _Outlet(io.FileIO):
    """Drops all that follows a failed write. Only a reader that has gone, as `head` does, is no error."""

    failed = False

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self.failed else super().write(data)
        except OSError as error:
            self.failed = True
            # Windows reports a pipe whose reader has gone as EINVAL.
            if isinstance(error, BrokenPipeError) or (sys.platform == "win32" and error.errno == errno.EINVAL):
                return len(data)
            raise


def sturdy(stream: TextIO | None) -> TextIO:
    """The same stream, on which neither a character nor a closed pipe can stop a run or change its exit code."""
    if not isinstance(stream, io.TextIOWrapper):
        return stream or io.TextIOWrapper(_Outlet(os.devnull, "w"), "utf-8", "backslashreplace")
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    outlet = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(outlet, stream.encoding, "backslashreplace", line_buffering=True)
