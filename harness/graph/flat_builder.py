"""A flatbuffer builder that writes a table or a vector in one step. The library's takes many calls for each."""

import itertools
import struct
from collections.abc import Sequence
from functools import cache

import flatbuffers

_uint32 = struct.Struct("<I").pack


class FlatBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """Each method returns the offset of what it wrote. The generated `Pack` methods work on this builder too."""

    head: int

    def __init__(self, room: int) -> None:
        super().__init__(min(room, self.MAX_BUFFER_SIZE))
        self._layouts: dict[tuple[str, tuple[bool, ...]], int] = {}
        self._vectors: dict[tuple[str, tuple[float, ...]], int] = {}

    def raw(self, data: bytes | memoryview, alignment: int = 4) -> int:
        size = len(data)
        if alignment > 4 or (len(self.Bytes) - self.head + size) % 4 or self.head < size:
            self.Prep(alignment, size)
        end = self.head
        self.head = end - size
        self.Bytes[end - size : end] = data
        return len(self.Bytes) - self.head

    def blob(self, data: bytes | memoryview, alignment: int = 4) -> int:
        self.raw(data, alignment)
        return self.raw(_uint32(len(data)))

    def string(self, text: str) -> int:
        data = text.encode()
        return self.raw(_uint32(len(data)) + data + bytes(4 - len(data) % 4))

    def numbers(self, kind: str, values: tuple[float, ...]) -> int:
        """A vector of scalars of one `struct` type. Equal ones, such as most shapes, are stored once."""
        if (offset := self._vectors.get((kind, values))) is None:
            self.raw(struct.pack(f"<{len(values)}{kind}", *values), 8 if kind == "q" else 4)
            offset = self._vectors[kind, values] = self.raw(_uint32(len(values)))
        return offset

    def tables(self, offsets: Sequence[int]) -> int:
        """A vector of tables."""
        first = self.raw(b"") + 4 * len(offsets)
        distances = [first - 4 * index - offset for index, offset in enumerate(offsets)]
        return self.raw(struct.pack(f"<{len(offsets) + 1}I", len(offsets), *distances))

    def table(self, kinds: str, *fields: int) -> int:
        """`fields` are in the schema's order, and those that are 0 are left out.

        `kinds` has a letter for each: `o` for an offset, and `n` for a number of at most 32 bits.
        """
        key = kinds, tuple(map(bool, fields))
        vtable, words, places = _layout(*key)
        if key not in self._layouts:
            self._layouts[key] = self.raw(vtable)
        start = self.raw(b"") + words.size
        values = [start - at - value if at else value for value, at in zip(filter(None, fields), places, strict=True)]
        return self.raw(words.pack(self._layouts[key] - start, *values))


@cache
def _layout(kinds: str, present: tuple[bool, ...]) -> tuple[bytes, struct.Struct, list[int]]:
    """A vtable that gives each field four bytes, and the table's format. Last, the place of each offset, or else 0."""
    places = [4 * count * is_there for count, is_there in zip(itertools.accumulate(present), present, strict=True)]
    words = struct.Struct(f"<{sum(present) + 1}i")
    vtable = struct.pack(f"<{len(places) + 2}H", 2 * len(places) + 4, words.size, *places)
    offsets = [place * (kind == "o") for place, kind in zip(places, kinds, strict=True) if place]
    return vtable + bytes(len(vtable) % 4), words, offsets
