"""Tunes Python's collector of reference cycles, in the processes that this package starts."""

import gc

_NEW_OBJECTS = 50_000
"""Python's own 700 make it look through the same live objects again and again. There are few cycles to find here."""


def collect_rarely() -> None:
    gc.set_threshold(_NEW_OBJECTS)
