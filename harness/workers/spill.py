"""What a model has for each of its nodes, which for a large model is many times its own size."""

import pickle
from collections.abc import Iterator, Mapping
from typing import Protocol, TypeVar

from harness.workers.ipc import Attachment

MAX_HELD_BYTES = 16 << 20


class _Weighed(Protocol):
    @property
    def size(self) -> int: ...


V = TypeVar("V", bound=_Weighed)


class SpillStore(Mapping[int, V]):
    """By the node's index. Past the first few MB the values lie on disk, so read them one at a time.

    Send it in a parcel: plain pickle cannot take its file.
    """

    def __init__(self) -> None:
        self.size = 0
        """Of all the values, wherever they lie."""
        self._values: dict[int, V | range] = {}
        """A range is a place in the attachment."""
        self._attachment: Attachment | None = None

    def put(self, index: int, value: V) -> None:
        self.size += value.size
        if self.size <= MAX_HELD_BYTES:
            self._values[index] = value
        else:
            self._attachment = self._attachment or Attachment()
            self._values[index] = self._attachment.append(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))

    def __getitem__(self, index: int) -> V:
        if not isinstance(value := self._values[index], range):
            return value
        assert self._attachment
        return pickle.loads(self._attachment.read(value))

    def __contains__(self, index: object) -> bool:
        return index in self._values

    def __iter__(self) -> Iterator[int]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
