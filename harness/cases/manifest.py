"""Manifests: one case, family or wildcard a line."""

import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from harness.cases.wildcard import matches
from harness.errors import InputError
from harness.files import decode_lines

MAX_CASES = 200_000
"""Of one INPUT."""
MAX_BYTES = 128 << 20
MAX_LINES = 1_000_000
MAX_LINE_LENGTH = 10_000
PIPE_WAIT = 10.0
"""Seconds for something to open a named pipe's other end. It may then take as long as it likes."""
DISABLED = "DISABLED_"
LIST_WORDS = frozenset({"pass", "partial", "unsupported", "mismatch", "error", "crash", "timeout", "invalid", "flaky"})
"""What may follow the label on a list's line, besides KEY=VALUE. A list can be run as a manifest."""

_COMMENT = re.compile(r"(?:^|\s)#")


class ManifestEntry(NamedTuple):
    """A line of a manifest that names cases."""

    number: int
    stem: str
    """Where the case's files are, without their endings. It is the label, unless that cannot be a file name."""
    label: str
    disabled: bool


def read_manifest(path: Path) -> list[ManifestEntry]:
    with _open_pipe(path) if path.is_fifo() else path.open("rb") as file:
        return parse_manifest(file.read(MAX_BYTES + 1), path)


def parse_manifest(data: bytes, subject: object) -> list[ManifestEntry]:
    entries: list[ManifestEntry] = []
    for number, line in enumerate(decode_lines(data, subject), 1):
        if number > MAX_LINES or len(data) > MAX_BYTES:
            raise too_large(subject)
        if len(line.removesuffix("\n")) > MAX_LINE_LENGTH:
            raise InputError(
                f"{subject}:{number}: longer than the limit of {MAX_LINE_LENGTH:,} characters. Shorten it."
            )
        if content := _without_comment(line).strip():
            if len(entries) == MAX_CASES:
                raise too_many_cases(subject)
            entries.append(_parse_line(content, number, subject))
    return entries


def format_line(stem: str, label: str) -> str:
    return f"{label}\n" if stem == label else f"/{stem} {label}\n"


def too_large(subject: object) -> InputError:
    return InputError(
        f"{subject}: past the limit of {MAX_LINES:,} lines or {MAX_BYTES >> 20} MiB of manifest. Split it."
    )


def too_many_cases(subject: object) -> InputError:
    return InputError(f"{subject}: more than the limit of {MAX_CASES:,} cases. Split it.")


class DisabledLabels:
    """The labels that a manifest's DISABLED_ lines name: exactly, by family or by wildcard."""

    def __init__(self, lines: Iterable[ManifestEntry]) -> None:
        self._names = {line.label for line in lines if line.disabled}
        self._patterns = [name for name in self._names if "*" in name]

    def __contains__(self, label: str) -> bool:
        named = label in self._names or label.partition("/")[0] in self._names
        return named or any(matches(pattern, label) for pattern in self._patterns)


def _open_pipe(path: Path) -> IO[bytes]:
    """Opening waits for a writer, so a timer stands in for one that never comes."""
    gave_up = threading.Event()

    def give_up() -> None:
        gave_up.set()
        with suppress(OSError):
            os.close(os.open(path, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0)))

    timer = threading.Timer(PIPE_WAIT, give_up)
    timer.start()
    try:
        file = path.open("rb")
    finally:
        timer.cancel()
    if gave_up.is_set():
        file.close()
        raise InputError(
            f"{path}: nothing opened this pipe in {PIPE_WAIT:g} s. Start its writer first, or give a file."
        )
    return file


def _without_comment(line: str) -> str:
    return _COMMENT.split(line, 1)[0] if "#" in line else line


def _parse_line(content: str, number: int, subject: object) -> ManifestEntry:
    stem, *rest = content.removeprefix(DISABLED).split() or [""]
    renamed = rest and (stem.startswith("/") or "/" in rest[0].partition("=")[0])
    label = rest.pop(0) if renamed else stem
    stray = [word for word in rest if word not in LIST_WORDS and not re.match(r"\w+=", word)]
    if stray or not stem or not (stem + label).isprintable():
        raise InputError(
            f"{subject}:{number}: cannot read {content[:80]!r}. "
            "Write one label, family or wildcard a line, without spaces."
        )
    return ManifestEntry(number, stem, label, content.startswith(DISABLED))
