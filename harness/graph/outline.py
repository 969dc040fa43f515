"""A model without its tensors: all that the analyzer needs. A run saves them, so that no case is built twice."""

import itertools
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from harness.graph.attributes import attributes
from harness.graph.editing import Editor
from harness.graph.model import Model, Node
from harness.graph.patterns import Value

OUTLINES = "outlines.jsonl"
"""In a run folder."""
_FORMAT = 3
"""Raise it when an attribute is added or changes its meaning. Lines of an earlier format have fewer attributes."""
_MAX_BYTES = 256 << 20

Description = tuple[str, tuple[str, ...], tuple[Value, ...]]
"""An operator, the names of its attributes, and their values."""
_Packed = tuple[
    list[tuple[str, tuple[str, ...], list[bool | int | float | str | tuple[int | float, ...] | dict[str, None]]]],
    list[int],
    list[tuple[int, int]],
    list[int],
]


class Outline(NamedTuple):
    """A model's nodes and edges, without its tensors. Nodes are numbered through all the subgraphs."""

    descriptions: list[Description]
    node_descriptions: list[int]
    edges: list[tuple[int, int]]
    """A node and one that it feeds, sorted."""
    graph_starts: list[int]


class _Line(msgspec.Struct):
    case: str
    format: int
    packed: bytes


def outline(model: Model) -> Outline:
    descriptions: dict[Description, int] = {}
    described = (_describe(node, wiring) for wiring in map(Editor, model.graphs) for node in wiring.graph.nodes)
    node_descriptions = [descriptions.setdefault(each, len(descriptions)) for each in described]
    starts = list(itertools.accumulate((len(graph.nodes) for graph in model.graphs), initial=0))
    pairs = {(at + a, at + b) for at, graph in zip(starts, model.graphs, strict=False) for a, b in graph.edges()}
    return Outline(list(descriptions), node_descriptions, sorted(pairs), starts)


def _describe(node: Node, wiring: Editor) -> Description:
    found = attributes(node, wiring)
    return node.op, tuple(found), tuple(found.values())


def outline_line(label: str, model: Model) -> bytes:
    """What to append to a run's `OUTLINES`. JSON has no sets, so a set is written as an object's keys."""
    descriptions, *rest = outline(model)
    plain = [
        (op, names, [dict.fromkeys(map(str, v)) if type(v) is frozenset else v for v in row])
        for op, names, row in descriptions
    ]
    packer = zlib.compressobj(1, wbits=12, memLevel=4)  # The default sizes take longer to set up than to use.
    packed = packer.compress(msgspec.json.encode([plain, *rest])) + packer.flush()
    return msgspec.json.encode(_Line(label, _FORMAT, packed)) + b"\n"


def _unpack(packed: bytes) -> Outline:
    text = zlib.decompressobj().decompress(packed, _MAX_BYTES)
    plain, node_descriptions, pairs, starts = msgspec.json.decode(text, type=_Packed)
    descriptions = [
        (op, names, tuple([frozenset(map(msgspec.json.decode, v)) if isinstance(v, dict) else v for v in row]))
        for op, names, row in plain
    ]
    return Outline(descriptions, node_descriptions, pairs, starts)


def read_line(text: bytes) -> Outline:
    """The inverse of `outline_line`."""
    return _unpack(msgspec.json.decode(text, type=_Line).packed)


def saved_outlines(path: Path) -> Iterator[tuple[str, Outline]]:
    """Skips a line that is cut short or damaged, as its case can be built again."""
    with suppress(OSError), path.open("rb") as file:
        for text in file:
            with suppress(msgspec.DecodeError, UnicodeDecodeError, zlib.error):
                line = msgspec.json.decode(text, type=_Line)
                if line.format <= _FORMAT:
                    yield line.case, _unpack(line.packed)
