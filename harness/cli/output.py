"""What commands print."""

import errno
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TextIO


def print_json(value: object) -> None:
    """A scratch collection in `value` is printed as it is read. Its own items must be plain."""
    marker = os.urandom(16).hex()
    streams: list[Iterable[object]] = []

    def put_off(items: Iterable[object]) -> str:
        streams.append(items)
        return f"{marker}{len(streams) - 1}"

    *parts, tail = re.split(rf'"{marker}(\d+)"'.encode(), _formatted(value, put_off))
    for head, number in zip(parts[::2], parts[1::2], strict=True):
        line = head.rpartition(b"\n")[2]
        sys.stdout.buffer.write(head)
        _print_items(streams[int(number)], indent=line.removesuffix(line.lstrip()))
    sys.stdout.buffer.write(tail + b"\n")


def _print_items(items: Iterable[object], indent: bytes) -> None:
    if isinstance(items, Mapping):
        opening, closing, texts = b"{", b"}", (b": ".join(map(_formatted, pair)) for pair in items.items())
    else:
        opening, closing, texts = b"[", b"]", (_formatted(item) for item in items)
    write, comma = sys.stdout.buffer.write, b""
    write(opening)
    for text in texts:
        write(comma + (b"\n" + text).replace(b"\n", b"\n  " + indent))
        comma = b","
    write(b"\n" + indent + closing if comma else closing)


def _formatted(value: object, hook: Callable[[Any], object] | None = None) -> bytes:
    import msgspec

    try:
        return msgspec.json.format(msgspec.json.encode(value, enc_hook=hook))
    except UnicodeEncodeError:  # A file's name that is not UTF-8, which only the slower encoder can escape.
        return json.dumps(msgspec.to_builtins(value, enc_hook=hook), indent=2).encode()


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
