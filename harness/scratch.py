"""Collections for what there is one of for each case, so that memory does not grow with their number.

Each is a nameless SQLite database, which spills to a temporary file past a small cache and ends with its process.
Values are pickled, so what is read is a copy. Any thread may use a dict, a set or a list, and to walk one as it grows
is safe.
"""

from __future__ import annotations

import pickle
import sqlite3
import threading
import weakref
from collections.abc import ItemsView, Iterable, Iterator, MutableMapping, MutableSet, Sequence, ValuesView
from itertools import islice
from typing import Any, Generic, TypeVar, cast, overload

from harness.errors import no_room

K = TypeVar("K", str, int, float)
V = TypeVar("V")

_CACHE_KIB = 1024
_PAGE_ROWS = 256


class _Table:
    """`items`, whose rowids are in the order of insertion."""

    def __init__(self, columns: str) -> None:
        self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._lock = threading.Lock()
        self._failure: Exception | None = None
        weakref.finalize(self, self._connection.close).atexit = False  # A daemon thread may still be reading.
        self._connection.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIB}; CREATE TABLE items ({columns}); BEGIN"
        )

    def read(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(query, parameters).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._failed(error) from None

    def write(self, statement: str, rows: Sequence[tuple[object, ...]]) -> int:
        """How many rows it changed."""
        with self._lock:
            try:
                return self._connection.executemany(statement, rows).rowcount
            except sqlite3.DatabaseError as error:
                raise self._failed(error) from None

    def write_all(self, statement: str, rows: Iterator[tuple[object, ...]]) -> None:
        while page := list(islice(rows, _PAGE_ROWS)):
            self.write(statement, page)

    def stream(self, query: str) -> Iterator[Any]:
        """For one thread only."""
        try:
            yield from self._connection.execute(query)
        except sqlite3.DatabaseError as error:
            raise self._failed(error) from None

    def walk(self, columns: str) -> Iterator[list[Any]]:
        last = 0
        query = f"SELECT rowid, {columns} FROM items WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE_ROWS}"
        while page := self.read(query, last):
            last = page[-1][0]
            yield from (row[1:] for row in page)

    def _failed(self, error: sqlite3.DatabaseError) -> Exception:
        """With no journal a failed write damages the rows, so every later use must fail as that one did."""
        if isinstance(error, sqlite3.OperationalError):
            self._failure = error
            self._connection.close()
        return no_room(self._failure) if self._failure else error


def _encode(key: str) -> bytes:
    return key.encode(errors="surrogatepass")  # A file's name need not be UTF-8.


def _decode(key: bytes) -> str:
    return key.decode(errors="surrogatepass")


class _Keyed:
    def __init__(self) -> None:
        self._table = _Table("key BLOB UNIQUE, value BLOB")

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and bool(self._table.read("SELECT 1 FROM items WHERE key = ?", _encode(key)))

    def __iter__(self) -> Iterator[str]:
        return (_decode(key) for (key,) in self._table.walk("key"))

    def __len__(self) -> int:
        """It counts, so keep it out of loops."""
        return self._table.read("SELECT count(*) FROM items")[0][0]

    def __bool__(self) -> bool:
        return bool(self._table.read("SELECT 1 FROM items LIMIT 1"))

    def _delete(self, key: str) -> bool:
        return bool(self._table.write("DELETE FROM items WHERE key = ?", [(_encode(key),)]))


class ScratchSet(_Keyed, MutableSet[str]):
    """In the order of insertion."""

    _ADD = "INSERT OR IGNORE INTO items (key) VALUES (?)"

    def __init__(self, keys: Iterable[str] = ()) -> None:
        super().__init__()
        self._table.write_all(self._ADD, ((_encode(key),) for key in keys))

    def add(self, key: str) -> None:
        self.add_new(key)

    def add_new(self, key: str) -> bool:
        """False if it was there already."""
        return bool(self._table.write(self._ADD, [(_encode(key),)]))

    def discard(self, key: str) -> None:
        self._delete(key)


class ScratchDict(_Keyed, MutableMapping[str, V]):
    _SET = "INSERT INTO items VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"

    def __init__(self, items: Iterable[tuple[str, V]] = ()) -> None:
        super().__init__()
        self._table.write_all(self._SET, ((_encode(key), pickle.dumps(value)) for key, value in items))

    def __getitem__(self, key: str) -> V:
        for (value,) in self._table.read("SELECT value FROM items WHERE key = ?", _encode(key)):
            return pickle.loads(value)
        raise KeyError(key)

    def __setitem__(self, key: str, value: V) -> None:
        self._table.write(self._SET, [(_encode(key), pickle.dumps(value))])

    def __delitem__(self, key: str) -> None:
        if not self._delete(key):
            raise KeyError(key)

    def add_new(self, key: str, value: V) -> bool:
        """False, and no change, if the key was there already."""
        return bool(
            self._table.write("INSERT OR IGNORE INTO items VALUES (?, ?)", [(_encode(key), pickle.dumps(value))])
        )

    def items(self) -> ItemsView[str, V]:
        return _Items(self)

    def values(self) -> ValuesView[V]:
        return _Values(self)


class _Items(ItemsView[str, V]):
    _mapping: ScratchDict[V]

    def __iter__(self) -> Iterator[tuple[str, V]]:
        return ((_decode(key), pickle.loads(value)) for key, value in self._mapping._table.walk("key, value"))


class _Values(ValuesView[V]):
    _mapping: ScratchDict[V]

    def __iter__(self) -> Iterator[V]:
        return (pickle.loads(value) for (value,) in self._mapping._table.walk("value"))


class ScratchList(Sequence[V]):
    """It only grows. A slice of it is a plain list."""

    _APPEND = "INSERT INTO items VALUES (?)"

    def __init__(self, values: Iterable[V] = ()) -> None:
        self._table = _Table("value BLOB")
        self._table.write_all(self._APPEND, ((pickle.dumps(value),) for value in values))

    def append(self, value: V) -> None:
        self._table.write(self._APPEND, [(pickle.dumps(value),)])

    def __len__(self) -> int:
        return self._table.read("SELECT max(rowid) FROM items")[0][0] or 0

    def __iter__(self) -> Iterator[V]:
        return (pickle.loads(value) for (value,) in self._table.walk("value"))

    @overload
    def __getitem__(self, index: int) -> V: ...

    @overload
    def __getitem__(self, index: slice) -> list[V]: ...

    def __getitem__(self, index: int | slice) -> V | list[V]:
        rowids = range(1, len(self) + 1)
        return list(map(self._row, rowids[index])) if isinstance(index, slice) else self._row(rowids[index])

    def _row(self, rowid: int) -> V:
        return pickle.loads(self._table.read("SELECT value FROM items WHERE rowid = ?", rowid)[0][0])


class ScratchSorter(Generic[K, V]):
    """Gives pairs back in the order of their keys, as often as asked. Those with equal keys keep their order.

    It is for one thread, which fills it and then walks it.
    """

    def __init__(self, pairs: Iterable[tuple[K, V]] = ()) -> None:
        self._table = _Table("key, value BLOB")
        self._pending: list[tuple[object, ...]] = []
        for key, value in pairs:
            self.add(key, value)

    def add(self, key: K, value: V) -> None:
        self._pending.append((_encode(key) if isinstance(key, str) else key, pickle.dumps(value)))
        if len(self._pending) == _PAGE_ROWS:
            self._flush()

    def __iter__(self) -> Iterator[tuple[K, V]]:
        self._flush()
        for key, value in self._table.stream("SELECT key, value FROM items ORDER BY key, rowid"):
            yield cast(K, _decode(key) if isinstance(key, bytes) else key), pickle.loads(value)

    def _flush(self) -> None:
        self._table.write("INSERT INTO items VALUES (?, ?)", self._pending)
        self._pending.clear()
