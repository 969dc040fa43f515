"""One line of a list: `LABEL [OUTCOME...] [KEY=VALUE...] [# reason]`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from enum import IntEnum, StrEnum
from functools import lru_cache
from pathlib import Path

import msgspec

from harness.errors import InputError
from harness.graph.patterns import Pattern, PatternNode, parse_pattern
from harness.judge.outcome import Outcome

FLAKY = "flaky"
SOMETIMES = "sometimes"
NOTE = re.compile(r"\[seen: [^\[\]]*\]")
"""What `update` puts in the reason of each line that it adds, unless the line says `pass`."""
MAX_LINE = 1 << 16
"""Not counting `wrong=`, which grows with the model."""

_OPERATOR = r"[A-Z][A-Z0-9_]*+(?=[\s\[>;|]|$)"
_ANY_OPERATOR = r"\*(?=\s*+>|\[\s*+[A-Za-z_]\w*+\s*+(?:%\s*+\d++\s*+)?[!<>]?=)"
_JOINING_SPACE = r"(?<=[>;|:)])\s++|\s++(?=[>;|\[])"
# This only finds where a pattern starts and ends. harness.graph.patterns reads it.
_PATTERN = re.compile(
    rf"(?:\w++:\s*+)?(?:{_OPERATOR}|{_ANY_OPERATOR})(?:\[[^\]]*+\]?|\([^)]*+\)?|[^\s#]|{_JOINING_SPACE})*+"
)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"(?=\s|$)')
_WRONG_KEY = re.compile(r"\swrong=\S*+")
_PART = re.compile(r"whole|(0|[1-9][0-9]{0,8})(?:\+(?:0|[1-9][0-9]{0,8}))*+")
_PLAIN = re.compile(r'[^\s"#]\S*')


class ListKind(StrEnum):
    """The two lists, by file name."""

    KNOWN_FAILURES = "known_failures.txt"
    NOT_SUPPORTED = "not_supported.txt"


class Scope(IntEnum):
    """Where a list lies in the stack, the most specific first."""

    TARGET = 0
    SHARED = 1
    PACKAGE = 2


_BARE = {
    ListKind.KNOWN_FAILURES: frozenset(outcome for outcome in Outcome if outcome.faulty or outcome.declined),
    ListKind.NOT_SUPPORTED: frozenset({Outcome.UNSUPPORTED, Outcome.PARTIAL, Outcome.ERROR}),
}
_USUAL = {
    ListKind.KNOWN_FAILURES: "mismatch, error, crash, timeout or flaky",
    ListKind.NOT_SUPPORTED: "unsupported, partial or error",
}


class Terms(msgspec.Struct, frozen=True):
    """What a line expects of its cases: all that stands between its label and its reason."""

    outcomes: frozenset[Outcome] = frozenset()
    flaky: bool = False
    error: float | None = None
    cpu: int | None = None
    """How many nodes stayed on the CPU."""
    wrong: tuple[tuple[str, float], ...] = ()
    """The key and the error of each part of a model that may be wrong. With none, any part may be."""
    sometimes: bool = False
    """Of a known cause: some cases that hold it always pass, as when only some values come out wrong."""

    def __str__(self) -> str:
        words = [outcome.value for outcome in Outcome if outcome in self.outcomes]
        if self.flaky:
            words.append(FLAKY)
        if self.sometimes:
            words.append(SOMETIMES)
        if self.error is not None:
            words.append(f"error={self.error:g}")
        if self.cpu is not None:
            words.append(f"cpu={self.cpu}")
        if self.wrong:
            words.append("wrong=" + ",".join(f"{part}:{error:g}" for part, error in self.wrong))
        return " ".join(words)


class ListFile(msgspec.Struct, frozen=True):
    """A list's place on disk and in the stack of lists."""

    path: Path
    kind: ListKind
    scope: Scope


class Entry(msgspec.Struct, frozen=True, gc=False):
    """A line of a list, as it was read."""

    label: str
    """A label, with `*` as the wildcard, or a graph pattern."""
    terms: Terms
    reason: str
    file: ListFile
    line: int
    pattern: Pattern | None = None
    """Set on a rule or a known cause, and only there."""
    beneath: tuple[Entry, ...] = ()
    """From a lookup: the less specific lines that match the same label, in order."""

    @property
    def outcomes(self) -> frozenset[Outcome]:
        """Those that the line accepts."""
        return self.terms.outcomes or _BARE[self.file.kind]

    @property
    def place(self) -> str:
        return f"{self.file.path}:{self.line}"

    @property
    def node(self) -> PatternNode:
        """A rule's pattern has only this."""
        assert self.pattern
        return self.pattern.nodes[0]

    @property
    def is_handwritten(self) -> bool:
        return not NOTE.search(self.reason) and Outcome.PASS not in self.terms.outcomes


def parse_lines(file: ListFile, texts: Iterable[str]) -> Iterator[Entry]:
    return filter(None, (parse_line(text, file, number) for number, text in enumerate(texts, 1)))


def parse_line(text: str, file: ListFile, line: int) -> Entry | None:
    """None for a blank line or a comment."""
    text = text.strip()
    if not text or text[0] == "#":
        return None
    try:
        if len(text) > MAX_LINE and len(_WRONG_KEY.sub("", text, 1)) > MAX_LINE:
            raise ValueError(f"the line is longer than {MAX_LINE} characters. Check that it is the right file.")
        label, rest, is_pattern = _split_label(text)
        pattern = parse_pattern(label, f"{file.path}:{line}") if is_pattern else None
        words, _, reason = rest.partition("#")
        terms = _parse_terms(words, file.kind)
        _check_terms(terms, pattern, file.kind)
        return Entry(label, terms, reason.strip(), file, line, pattern)
    except ValueError as error:
        raise InputError(f"{file.path}:{line}: {error}") from None


def _check_terms(terms: Terms, pattern: Pattern | None, kind: ListKind) -> None:
    if pattern and terms.wrong:
        raise ValueError("wrong= numbers the nodes of one model, so a graph pattern cannot have it. Remove it.")
    if terms.sometimes and not (pattern and kind is ListKind.KNOWN_FAILURES):
        raise ValueError(f"only a known cause can say {SOMETIMES}. For a case that only sometimes fails, use flaky.")
    if not pattern or kind is ListKind.KNOWN_FAILURES:
        return
    if pattern.edges:
        raise ValueError("a rule describes one node, since nodes are declined one by one. Write one for each.")
    if not all(outcome.declined for outcome in terms.outcomes):
        raise ValueError(f"a rule accepts only declines. List a fault's pattern in {ListKind.KNOWN_FAILURES}.")
    if terms.error is not None or terms.cpu is not None:
        raise ValueError("a rule covers every node that matches, so it takes no error= or cpu=. Remove that.")


def format_line(label: str | Pattern | PatternNode, terms: Terms, reason: str) -> str:
    if not isinstance(label, str):
        label = str(label)
    elif not label.isprintable():
        label = json.dumps(label)
    elif not _PLAIN.fullmatch(label) or _PATTERN.match(label):
        label = json.dumps(label, ensure_ascii=False)
    return " ".join(part for part in (label, str(terms), reason and f"# {reason}") if part)


def reword(text: str, terms: Terms) -> str:
    """A line with other terms, and with its label, reason and spacing as they were."""
    _, rest, _ = _split_label(text.lstrip())
    words, mark, reason = rest.partition("#")
    before, _, after = words.partition(words.strip()) if words.strip() else (" ", "", words)
    return f"{text.removesuffix(rest)}{before}{terms}{after}{mark}{reason}"


def _split_label(text: str) -> tuple[str, str, bool]:
    if text[0] == '"':
        return *_split_quoted(text), False
    if pattern := _PATTERN.match(text):
        return pattern[0], text[pattern.end() :], True
    label = text.split(maxsplit=1)[0]
    return label, text[len(label) :], False


def _split_quoted(text: str) -> tuple[str, str]:
    quoted = _QUOTED.match(text)
    if not quoted:
        raise ValueError("the label's quote is not closed. End the label with a double quote and a space.")
    try:
        return json.loads(quoted[0], strict=False), text[quoted.end() :]
    except json.JSONDecodeError:
        raise ValueError(r"the quoted label has a bad escape. Write a backslash as \\.") from None


@lru_cache(maxsize=4096)
def _parse_terms(text: str, kind: ListKind) -> Terms:
    words = text.split()
    wrong = _wrong_parts([word.removeprefix("wrong=") for word in words if word.startswith("wrong=")])
    outcomes = frozenset(_outcome(word, kind) for word in words if "=" not in word and word not in (FLAKY, SOMETIMES))
    limits = dict(word.split("=", 1) for word in words if "=" in word)
    if unknown := limits.keys() - {"error", "cpu", "wrong"}:
        raise ValueError(f"{min(unknown)[:60]!r} is not a key. Use error=, cpu= or wrong=, or start a reason with #.")
    if Outcome.PASS in outcomes and len(words) > 1:
        raise ValueError("'pass' stands alone. For a case that only sometimes fails, add flaky to its outcome.")
    error = _error(limits["error"]) if "error" in limits else None
    cpu = _count(limits["cpu"]) if "cpu" in limits else None
    return Terms(outcomes, FLAKY in words, error, cpu, wrong, SOMETIMES in words)


def _outcome(word: str, kind: ListKind) -> Outcome:
    try:
        return Outcome(word)
    except ValueError:
        hint = "" if word.isalpha() else " Put a label that holds spaces in double quotes."
        raise ValueError(f"{word[:60]!r} is not an outcome. Use {_USUAL[kind]}.{hint}") from None


def _wrong_parts(values: list[str]) -> tuple[tuple[str, float], ...]:
    parts: dict[str, float] = {}
    for item in (item for value in values for item in value.split(",")):
        part, _, error = item.partition(":")
        if not _PART.fullmatch(part) or not error:
            raise ValueError(
                f"{item[:60]!r} in wrong= is not PART:ERROR. Use no spaces, as in wrong=3:9,12+13:20,whole:40."
            )
        if part in parts:
            raise ValueError(f"wrong= has part {part[:60]} twice. Keep one.")
        parts[part] = _error(error)
    return tuple(parts.items())


def _error(text: str) -> float:
    if not re.fullmatch(r"inf|([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][+-]?[0-9]++)?", text):
        raise ValueError(f"{text[:60]!r} is not the size of an error. Write a number, as in error=0.25.")
    return float(text)


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"{text[:60]!r} is not a count of nodes. Write a whole number, as in cpu=2.")
    return int(text)
