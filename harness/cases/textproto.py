"""The text-proto reader, for zip-test scripts and the runner's messages.

A message holds `name: value` fields and `name { ... }` children. A value is bare, or in double quotes with C's
escapes. `#` starts a comment where a name could start.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from harness.errors import InputError

MAX_DEPTH = 32
MAX_FIELDS = 1_000_000
"""Fields, braces and comments together."""

# Possessive repeats never backtrack. A quoted value is left to str.find, which is many times faster than a regex.
_ITEM = re.compile(
    r"""\s*+(?:
        (?P<name>[A-Za-z_]\w*+)\s*+(?:
            :\s*+(?:(?P<quote>")|(?P<bare>[^\s{}:"]++))
            |:?\s*+(?P<open>\{))
        |(?P<close>\})
        |(?P<comment>\#[^\r\n]*+)
        |(?P<end>\Z)
        |(?P<other>))""",
    re.VERBOSE,
)
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_ESCAPE = re.compile(rb"""\\(x[0-9A-Fa-f]{2}|[0-3][0-7]{2}|[nrt"'\\])""")
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_QUOTED = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


@dataclass(slots=True)
class Message:
    """A parsed text-proto message, whose fields are strings or other messages."""

    fields: list[tuple[str, str | Message]] = field(default_factory=list)
    """In the order of the text. A name may repeat."""
    line: int = field(default=1, compare=False)

    def value(self, name: str, default: str = "") -> str:
        """The last field of that name."""
        for key, value in reversed(self.fields):
            if key == name and isinstance(value, str):
                return value
        return default

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.fields if key == name and isinstance(value, str)]

    def children(self, name: str) -> list[Message]:
        return [value for key, value in self.fields if key == name and isinstance(value, Message)]


def parse(text: str, subject: object = "text") -> Message:
    """Takes time in proportion to the text. Raises InputError, with `subject:line`, on anything but a whole message."""

    def error(at: int, fact: str) -> InputError:
        line = text.count("\n", 0, at) + 1
        return InputError(f"{subject}:{line}: {fact}")

    stack = [Message()]
    position = counted = 0
    line = 1
    for _ in range(MAX_FIELDS):
        match = _ITEM.match(text, position)
        assert match
        kind, position = match.lastgroup, match.end()
        if kind == "bare":
            stack[-1].fields.append((match["name"], match["bare"]))
        elif kind == "quote":
            if (quoted := _quoted(text, position)) is None:
                raise error(position, "a quoted value never ends. Check that the text is whole.")
            value, position = quoted
            stack[-1].fields.append((match["name"], value))
        elif kind == "open":
            if len(stack) > MAX_DEPTH:
                raise error(position, f"nested deeper than the limit of {MAX_DEPTH}. Check the braces.")
            line += text.count("\n", counted, position)
            counted, child = position, Message([], line)
            stack[-1].fields.append((match["name"], child))
            stack.append(child)
        elif kind == "close":
            if len(stack) == 1:
                raise error(position, "this '}' closes nothing. Check the braces.")
            stack.pop()
        elif kind == "end":
            if len(stack) > 1:
                raise InputError(
                    f"{subject}:{stack[-1].line}: this '{{' is never closed. Check that the text is whole."
                )
            return stack[0]
        elif kind == "other":
            found = text[position : position + 30].splitlines()[0]
            raise error(position, f"cannot read {found!r}. Write 'name: value' or 'name {{ ... }}'.")
    raise error(position, f"more than the limit of {MAX_FIELDS:,} fields. Split the file.")


def quote(value: str) -> str:
    """The quoted text that reads back as `value`."""
    return f'"{value.translate(_QUOTED)}"'


def _quoted(text: str, start: int) -> tuple[str, int] | None:
    """The value whose opening quote lies just before `start`, and where it ends."""
    end = text.find('"', start)
    if end < 0:
        return None
    if text.find("\\", start, end) < 0:
        return text[start:end], end + 1
    body = _STRING_BODY.match(text, start)
    assert body
    if not text.startswith('"', body.end()):
        return None
    return _ESCAPE.sub(_unescape, body[0].encode(errors="replace")).decode(errors="replace"), body.end() + 1


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    if len(code) == 1:
        return _LETTERS.get(code, code)
    return bytes([int(code[1:], 16) if code.startswith(b"x") else int(code, 8)])
