"""Patterns and their text: `CONV_2D[stride_w=2] > ADD`. It imports nothing heavy, since every list is read with it."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from harness.errors import InputError

Value = bool | int | float | str | tuple[int | float, ...] | frozenset[float]
"""A set stands for an attribute that has several values at once, such as a stride of 2 by 3."""
T = TypeVar("T")

ANY_OP = "*"
MAX_PATTERN_CHARACTERS = 4096
MAX_PATTERN_NODES = 64

_WORD = r"[A-Za-z_][A-Za-z0-9_.]*"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])"
_QUOTED = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'


class Relation(StrEnum):
    """How a condition compares an attribute with its values."""

    IS = "="
    IS_NOT = "!="
    AT_LEAST = ">="
    AT_MOST = "<="


@dataclass(frozen=True, slots=True)
class Condition:
    """A test of one of a node's attributes. It is false of a node that lacks the attribute."""

    attribute: str
    relation: Relation
    values: tuple[Value, ...]
    """Alternatives. A bound has one."""
    modulus: int = 0
    """If it is not 0, the remainder of the attribute is tested, as in `channels%4!=0`."""

    @property
    def subject(self) -> str:
        return f"{self.attribute}%{self.modulus}" if self.modulus else self.attribute

    def accepts(self, value: Value | None) -> bool:
        if value is None:
            return False
        if isinstance(value, frozenset):
            return (all if self.relation is Relation.IS_NOT else any)(map(self.accepts, value))
        if self.modulus:
            if not isinstance(value, int):
                return False
            value %= self.modulus
        if self.relation in (Relation.IS, Relation.IS_NOT):
            return (_folded(value) in map(_folded, self.values)) == (self.relation is Relation.IS)
        bound = self.values[0]
        if not isinstance(value, int | float) or not isinstance(bound, int | float):
            return False
        return value >= bound if self.relation is Relation.AT_LEAST else value <= bound

    def __str__(self) -> str:
        return f"{self.subject}{self.relation}{'|'.join(map(value_text, self.values))}"


@dataclass(frozen=True, slots=True)
class PatternNode:
    """One node of a pattern: the operators that it accepts, and conditions on their attributes."""

    name: str
    """An unnamed node goes by its position: `0`, `1`."""
    ops: tuple[str, ...]
    """Alternatives, or `*`."""
    conditions: tuple[Condition, ...] = ()

    def accepts_op(self, op: str) -> bool:
        return op in self.ops or ANY_OP in self.ops

    def accepts_attributes(self, attributes: Mapping[str, Value]) -> bool:
        return all(condition.accepts(attributes.get(condition.attribute)) for condition in self.conditions)

    def __str__(self) -> str:
        ops = "|".join(op if op == ANY_OP or re.fullmatch(_WORD, op) else json.dumps(op) for op in self.ops)
        conditions = f"[{','.join(map(str, self.conditions))}]" if self.conditions else ""
        return ("" if self.name.isdigit() else f"{self.name}:") + ops + conditions


@dataclass(frozen=True, slots=True)
class Edge:
    """An output of `source` is an input of `target`. A port of None is any."""

    source: str
    target: str
    output: int | None = None
    input: int | None = None

    @property
    def arrow(self) -> str:
        ports = ["*" if port is None else str(port) for port in (self.output, self.input)]
        return ">" if ports == ["*", "*"] else f">({','.join(ports)})"


@dataclass(frozen=True, slots=True)
class Pattern:
    """A small connected graph to look for in models."""

    nodes: tuple[PatternNode, ...]
    edges: tuple[Edge, ...] = ()

    @classmethod
    def chain(cls, ops: Iterable[str], conditions: Iterable[Condition] = ()) -> Pattern:
        """Operators that each feed the next, with conditions on the last."""
        *first, last = ops
        nodes = [PatternNode(str(index), (op,)) for index, op in enumerate(first)]
        nodes.append(PatternNode(str(len(first)), (last,), tuple(conditions)))
        return cls(tuple(nodes), tuple(Edge(a.name, b.name) for a, b in itertools.pairwise(nodes)))

    def __str__(self) -> str:
        unwritten = {node.name: str(node) for node in self.nodes}
        text, last = "", None
        for edge in self.edges:
            if edge.source != last:
                text += f"; {unwritten.pop(edge.source, edge.source)}"
            text += f" {edge.arrow} {unwritten.pop(edge.target, edge.target)}"
            last = edge.target
        return text.removeprefix("; ") or str(self.nodes[0])


def value_text(value: Value) -> str:
    """A value as a pattern spells it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, frozenset):
        return "|".join(map(value_text, sorted(value)))
    if isinstance(value, tuple):
        return f"({','.join(map(value_text, value))})"
    if isinstance(value, str):
        plain = re.fullmatch(_WORD, value) and value.lower() not in ("true", "false")
        return str(value) if plain else json.dumps(value)
    return repr(value)


def _folded(value: Value) -> Value:
    return value.lower() if isinstance(value, str) else value


def parse_pattern(text: str, subject: object = "pattern") -> Pattern:
    """`subject` starts the message of an error: an option's name, or a file and line."""
    if len(text) > MAX_PATTERN_CHARACTERS:
        raise InputError(f"{subject}: the pattern is longer than {MAX_PATTERN_CHARACTERS} characters. Shorten it.")
    return _Parser(text, subject).pattern()


class _Parser:
    def __init__(self, text: str, subject: object) -> None:
        self.rest = text.strip()
        self.subject = subject
        self.nodes: dict[str, PatternNode] = {}
        self.edges: list[Edge] = []

    def refuse(self, fact: str) -> InputError:
        return InputError(f"{self.subject}: {fact}. Write a pattern like 'CONV_2D[stride_w=2] > ADD'.")

    def take(self, token: str) -> str:
        found = re.match(token, self.rest, re.ASCII)
        if not found:
            return ""
        self.rest = self.rest[found.end() :].lstrip()
        return found.group()

    def expect(self, token: str, wanted: str) -> str:
        if found := self.take(token):
            return found
        raise self.unexpected(wanted)

    def unexpected(self, wanted: str) -> InputError:
        return self.refuse(f"expected {wanted} " + (f"at {self.rest[:30]!r}" if self.rest else "at the end"))

    def several(self, item: Callable[[], T], separator: str) -> tuple[T, ...]:
        items = [item()]
        while self.take(separator):
            items.append(item())
        return tuple(items)

    def pattern(self) -> Pattern:
        self.several(self.chain, ";")
        if self.rest:
            raise self.unexpected("'>' or ';'")
        if len(self.nodes) > MAX_PATTERN_NODES:
            raise self.refuse(f"it has more than {MAX_PATTERN_NODES} nodes")
        joined = {next(iter(self.nodes))}
        for _ in self.nodes:
            joined.update(*((e.source, e.target) for e in self.edges if e.source in joined or e.target in joined))
        if len(joined) < len(self.nodes):
            raise self.refuse("its chains share no node. Name one, as in 'a:ADD > MUL; a > SUB'")
        return Pattern(tuple(self.nodes.values()), tuple(self.edges))

    def chain(self) -> str:
        source = self.node()
        while self.take(">"):
            ports = self.ports() if self.take(r"\(") else (None, None)
            target = self.node()
            self.edges.append(Edge(source, target, *ports))
            source = target
        return source

    def ports(self) -> tuple[int | None, int | None]:
        output, input_ = self.port(","), self.port(")")
        return output, input_

    def port(self, end: str) -> int | None:
        port = self.expect(r"\d+|\*", "a port's number or '*'")
        self.expect(re.escape(end), f"'{end}'")
        return None if port == "*" else int(port)

    def node(self) -> str:
        name = self.take(rf"{_WORD}\s*:").rstrip(":").rstrip()
        if name in self.nodes:
            raise self.refuse(f"two nodes are named '{name}'")
        ops = self.several(self.op, r"\|")
        conditions: tuple[Condition, ...] = ()
        if self.take(r"\["):
            conditions = self.several(self.condition, ",")
            self.expect(r"\]", "',' or ']'")
        if not name and not conditions and len(ops) == 1 and ops[0] in self.nodes and not ops[0].isdigit():
            return ops[0]
        name = name or str(len(self.nodes))
        self.nodes[name] = PatternNode(name, ops, conditions)
        return name

    def op(self) -> str:
        return json.loads(quoted) if (quoted := self.take(_QUOTED)) else self.expect(rf"\*|{_WORD}", "an operator")

    def condition(self) -> Condition:
        attribute = self.expect(_WORD, "an attribute")
        modulus = int(self.expect(r"[1-9]\d{0,8}", "a whole number above 0")) if self.take("%") else 0
        relation = Relation(self.expect("[!<>]?=", "=, !=, >= or <="))
        is_bound = relation in (Relation.AT_LEAST, Relation.AT_MOST)
        values = (self.number(),) if is_bound else self.several(self.value, r"\|")
        return Condition(attribute, relation, values, modulus)

    def value(self) -> Value:
        if quoted := self.take(_QUOTED):
            return json.loads(quoted)
        if word := self.take(_WORD):
            return {"true": True, "false": False}.get(word.lower(), word)
        if self.take(r"\(\s*\)"):
            return ()
        if self.take(r"\("):
            numbers = self.several(self.number, ",")
            self.expect(r"\)", "',' or ')'")
            return numbers
        return self.number("a value")

    def number(self, wanted: str = "a number") -> int | float:
        text = self.expect(_NUMBER, wanted)
        return int(text) if text.lstrip("+-").isdigit() else float(text)
