"""A flatbuffer builder that writes a table or a vector in one step. The library's takes many calls for each."""

import itertools
import struct
from collections.abc import Callable, Sequence
from functools import cache

import flatbuffers

from harness.errors import InputError

MAX_ALIGNMENT = 16
_MAX_BYTES = (1 << 31) - 1024
_uint32 = struct.Struct("<I").pack

Packed = tuple[bytes, int]
"""The bytes of a table and of all that it points to, and its place in them. They mean the same anywhere in a file."""


def packed(pack: Callable[[flatbuffers.Builder], int]) -> Packed:
    """What one of the schema's generated `Pack` methods writes."""
    builder = flatbuffers.Builder(256)
    offset = pack(builder)
    builder.Prep(4, 0)
    return bytes(builder.Bytes[builder.Head() :]), builder.Offset() - offset


class FlatBuilder:
    """Writes a file from its end to its start. Each method returns the offset of what it wrote, from the end."""

    def __init__(self) -> None:
        self._pieces: list[bytes | memoryview] = []
        self._size = 0
        self._layouts: dict[bytes, int] = {}
        self._vectors: dict[tuple[str, tuple[float, ...]], int] = {}

    def finish(self, root: int, identifier: bytes) -> bytes:
        """The file. Large constants are copied only here."""
        self._align(8, MAX_ALIGNMENT)
        self._add(_uint32(self._size + 8 - root) + identifier)
        return b"".join(reversed(self._pieces))

    def _add(self, data: bytes | memoryview) -> int:
        self._pieces.append(data)
        self._size = size = self._size + len(data)
        return size

    def _align(self, size: int, alignment: int) -> None:
        """Pads, so that the next `size` bytes start at a multiple of `alignment`."""
        if self._size + size > _MAX_BYTES:
            raise InputError("The model is larger than the limit of 2 GiB for a TFLite file. Use a smaller one.")
        if padding := -(self._size + size) % alignment:
            self._add(bytes(padding))

    def embed(self, table: Packed) -> int:
        data, place = table
        self._align(0, 8)  # The library aligned its contents from the end.
        return self._add(data) - place

    def blob(self, data: bytes | memoryview, alignment: int = 4) -> int:
        self._align(len(data), alignment)
        self._add(data)
        return self._add(_uint32(len(data)))

    def string(self, text: str) -> int:
        data = text.encode()
        return self._add(_uint32(len(data)) + data + bytes(4 - len(data) % 4))

    def numbers(self, kind: str, values: tuple[float, ...]) -> int:
        """A vector of scalars of one `struct` type. Equal ones, such as most shapes, are stored once."""
        if (offset := self._vectors.get((kind, values))) is None:
            if kind == "q":
                self._align(0, 8)
            offset = self._vectors[kind, values] = self._add(
                struct.pack(f"<I{len(values)}{kind}", len(values), *values)
            )
        return offset

    def tables(self, offsets: Sequence[int]) -> int:
        """A vector of tables."""
        first = self._size + 4 * len(offsets)
        distances = [first - 4 * index - offset for index, offset in enumerate(offsets)]
        return self._add(struct.pack(f"<{len(offsets) + 1}I", len(offsets), *distances))

    def table(self, kinds: str, *fields: int) -> int:
        """`fields` are in the schema's order, and those that are 0 are left out.

        `kinds` has a letter for each: `o` for an offset, and `n` for a number of at most 32 bits.
        """
        vtable, words, places = _layout(kinds, *map(bool, fields))
        if (layout := self._layouts.get(vtable)) is None:
            layout = self._layouts[vtable] = self._add(vtable)
        start = self._size + words.size
        values = [start - at - fields[field] if at else fields[field] for field, at in places]
        return self._add(words.pack(layout - start, *values))


@cache
def _layout(kinds: str, *present: bool) -> tuple[bytes, struct.Struct, list[tuple[int, int]]]:
    """A vtable that gives each field four bytes, and the table's format.

    Last, for each field that is there: its number, and its place if it is an offset, or else 0.
    """
    places = [4 * count * is_there for count, is_there in zip(itertools.accumulate(present), present, strict=True)]
    words = struct.Struct(f"<{sum(present) + 1}i")
    vtable = struct.pack(f"<{len(places) + 2}H", 2 * len(places) + 4, words.size, *places)
    fields = [(field, place if kinds[field] == "o" else 0) for field, place in enumerate(places) if place]
    return vtable + bytes(len(vtable) % 4), words, fields
