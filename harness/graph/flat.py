"""Direct access to flatbuffer tables. The generated accessors look up a table's layout again for every field."""

import struct
from typing import Any

_MAX_FIELDS = 13
_MAX_EXPANSION = 4
_LAYOUT_HEADER = struct.Struct("<HH")
_SIGNED = struct.Struct("<i").unpack_from
uint32 = struct.Struct("<I").unpack_from


class Malformed(Exception):
    """A flatbuffer that cannot be read. The message says what is wrong with it."""


class Flat:
    """Reads a flatbuffer's tables by offset. A read past the end raises struct.error or IndexError."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._layouts: dict[int, tuple[int, ...]] = {}
        self._vectors: dict[tuple[int, str], tuple[Any, ...]] = {}
        self._budget = _MAX_EXPANSION * len(data) + (1 << 20)

    def spend(self, size: int) -> None:
        """Offsets can be shared, so a small file could otherwise unpack to gigabytes."""
        self._budget -= size
        if self._budget < 0:
            raise Malformed("it lists more data than fits in it")

    def fields(self, table: int) -> tuple[int, ...]:
        """Each field's offset from the table's start, in the schema's order. An absent field has 0."""
        position = table - _SIGNED(self.data, table)[0]
        layout = self._layouts.get(position)
        if layout is None:
            count = min(self._sizes(position)[0] // 2 - 2, _MAX_FIELDS)
            offsets = struct.unpack_from(f"<{count}H", self.data, position + 4)
            layout = self._layouts[position] = offsets + (0,) * (_MAX_FIELDS - count)
        return layout

    def detach(self, table: int) -> tuple[bytes, int]:
        """A table of scalars as a buffer of its own, and its position there. Equal tables give equal buffers."""
        data = self.data
        position = table - _SIGNED(data, table)[0]
        layout_size, size = self._sizes(position)
        self.spend(layout_size + size >> 3)
        layout = data[position : position + layout_size]
        return layout + layout_size.to_bytes(4, "little") + data[table + 4 : table + size], layout_size

    def _sizes(self, layout: int) -> tuple[int, int]:
        if layout < 0:
            raise IndexError(layout)
        return _LAYOUT_HEADER.unpack_from(self.data, layout)

    def follow(self, position: int) -> int:
        return position + uint32(self.data, position)[0]

    def scalar(self, table: int, field: int, kind: str) -> int:
        return struct.unpack_from("<" + kind, self.data, table + field)[0] if field else 0

    def span(self, table: int, field: int) -> slice:
        """Where a string or a vector of bytes lies."""
        data = self.data
        start = table + field + uint32(data, table + field)[0] + 4
        end = start + uint32(data, start - 4)[0]
        if end > len(data):
            raise IndexError(end)
        return slice(start, end)

    def copy(self, table: int, field: int) -> bytes:
        raw = self.data[self.span(table, field)] if field else b""
        self.spend(len(raw))
        return raw

    def numbers(self, table: int, field: int, kind: str = "i") -> tuple[Any, ...]:
        if not field:
            return ()
        data = self.data
        start = table + field + uint32(data, table + field)[0]
        vector = self._vectors.get((start, kind))
        if vector is None:
            vector = self._vectors[start, kind] = struct.unpack_from(
                f"<{uint32(data, start)[0]}{kind}", data, start + 4
            )
            self.spend(len(vector))
        return vector

    def tables(self, table: int, field: int) -> list[int]:
        if not field:
            return []
        first = self.follow(table + field) + 4
        return [first + 4 * index + offset for index, offset in enumerate(self.numbers(table, field, "I"))]

    def length(self, table: int, field: int) -> int:
        return uint32(self.data, self.follow(table + field))[0] if field else 0
