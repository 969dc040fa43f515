"""Reads what is known about a delegate from `NAME.toml` in this folder, and finds the entries that fit a node."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from importlib.resources import files
from typing import Literal, NamedTuple

import msgspec

from harness.delegates import Delegate
from harness.errors import InputError
from harness.graph.matching import find_matches
from harness.graph.model import Graph, Model, Node
from harness.graph.patterns import Pattern, parse_pattern

Kind = Literal["mismatch", "error", "crash", "declined", "reference"]
NO_LEVEL = 1 << 62
"""Above every feature level."""


class Advice(NamedTuple):
    """Why something happens to a node, and what to change, in full sentences."""

    reason: str
    remedy: str = ""


class Fault(msgspec.Struct, kw_only=True, frozen=True, dict=True, forbid_unknown_fields=True):
    """One thing that a delegate gets wrong or declines."""

    pattern: str | tuple[str, ...] = ()
    """Alternatives. There is none where a pattern cannot say it."""
    name: str = ""
    """For a fault that code finds, in place of a pattern."""
    subject: str = ""
    """Words for the manual, in place of the pattern."""
    happens: str = ""
    example: str = ""
    """For the manual: labels that show it."""
    message: str = ""
    """Text that the device's message must hold. The manual shows it where `happens` is empty."""
    cause: str
    remedy: str = ""
    below_level: int = NO_LEVEL
    """It holds only below this feature level of NNAPI."""
    documented: bool = True
    """Whether the manual lists it. Messages use every entry."""

    @cached_property
    def patterns(self) -> list[Pattern]:
        return [parse_pattern(text) for text in ([self.pattern] if isinstance(self.pattern, str) else self.pattern)]

    @property
    def advice(self) -> Advice:
        """As plain text: the data is Markdown."""
        return Advice(self.cause.replace("`", ""), self.remedy.replace("`", ""))

    def matches(self, graph: Graph) -> Iterator[tuple[Node, ...]]:
        """The nodes of each occurrence."""
        for pattern in self.patterns:
            try:
                yield from (tuple(match.nodes.values()) for match in find_matches(pattern, Model([graph])))
            except InputError:  # The graph is too large for this pattern.
                continue


class Section(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """Faults with the same outcome: one table of the manual."""

    title: str
    outcome: Kind
    intro: str = ""
    closing: str = ""
    fault: tuple[Fault, ...] = ()


class Mapped(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The limits within which a delegate maps an operator."""

    version: int | None = None
    """The highest. None is any."""
    level: int = 0
    """The lowest feature level."""
    types: str = ""
    """Of its data, with spaces between them. Empty is any."""


class Knowledge(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """A delegate's data file."""

    intro: str = ""
    section: tuple[Section, ...] = ()
    operators: dict[str, Mapped] = {}
    """Every operator that the delegate maps, if that is known. A key may name several, with spaces between them."""

    def named(self, name: str) -> Fault | None:
        return next((fault for section in self.section for fault in section.fault if fault.name == name), None)

    def faults(self, *outcomes: Kind, level: int = 0) -> list[Fault]:
        sections = (section for section in self.section if section.outcome in outcomes)
        return [fault for section in sections for fault in section.fault if level < fault.below_level]


@cache
def knowledge(delegate: Delegate) -> Knowledge:
    """Empty for a delegate that has no file."""
    file = files(__package__) / f"{delegate}.toml"
    return msgspec.toml.decode(file.read_bytes(), type=Knowledge) if file.is_file() else Knowledge()
