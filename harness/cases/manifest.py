"""Manifests: one case, family or wildcard a line."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.cases.wildcard import matches
from harness.errors import InputError

MAX_LINES = 1_000_000
MAX_LINE_LENGTH = 10_000
DISABLED = "DISABLED_"
LIST_WORDS = frozenset({"pass", "partial", "unsupported", "mismatch", "error", "crash", "timeout", "invalid", "flaky"})
"""What may follow the label on a list's line, besides KEY=VALUE. A list can be run as a manifest."""


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    stem: str
    """Where the case's files are, without their endings. It is the label, unless that cannot be a file name."""
    label: str
    disabled: bool


def numbered_lines(text: str, subject: object) -> Iterator[tuple[int, str]]:
    """Counts before it splits, since a small archive can hold many millions of lines."""
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise InputError(f"{subject}: more than the limit of {MAX_LINES:,} lines. Split the file.")
    return enumerate(re.split(r"\r\n?|\n", text), 1)


def parse_manifest(text: str, subject: object) -> Iterator[Line]:
    for number, line in numbered_lines(text, subject):
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"{subject}:{number}: longer than the limit of {MAX_LINE_LENGTH:,} characters. Shorten it."
            )
        content = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()
        if not content:
            continue
        stem, *rest = content.removeprefix(DISABLED).split() or [""]
        renamed = rest and (stem.startswith("/") or "/" in rest[0].partition("=")[0])
        label = rest.pop(0) if renamed else stem
        stray = [word for word in rest if word not in LIST_WORDS and not re.match(r"\w+=", word)]
        if stray or not stem or not (stem + label).isprintable():
            raise InputError(
                f"{subject}:{number}: cannot read {content[:80]!r}. "
                "Write one label, family or wildcard a line, without spaces."
            )
        yield Line(number, stem, label, content.startswith(DISABLED))


def format_line(stem: str, label: str) -> str:
    return f"{label}\n" if stem == label else f"/{stem} {label}\n"


class Disabled:
    """The labels that a manifest's DISABLED_ lines name: exactly, by family or by wildcard."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._names = {line.label for line in lines if line.disabled}
        self._patterns = [name for name in self._names if "*" in name]

    def __contains__(self, label: str) -> bool:
        named = label in self._names or label.partition("/")[0] in self._names
        return named or any(matches(pattern, label) for pattern in self._patterns)
