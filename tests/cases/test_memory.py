"""Long labels and small buffers make a few hundred cases enough to show growth."""

import tracemalloc

import pytest

from harness.cases.ziptest import Layout, ZipTest, write_encoded
from harness.execute.selection import select
from harness.options import Selection
from tests.cases.samples import pack

FEW, MANY = 10, 310
NOISE = 200_000
"""The sqlite3 module remembers up to 200 cursors of each connection."""


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr("harness.scratch._PAGE_ROWS", 4)
    monkeypatch.setattr("harness.cases.destination._HELD_BYTES", 1000)
    monkeypatch.setattr("harness.cases.archive_writers._PIECE", 1000)


def long_labels(count, folders):
    return (f"{'f' * 230}/" * folders + f"{'k' * 230}={number}" for number in range(count))


def peak(function, count):
    tracemalloc.start()
    try:
        function(count)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def is_flat(function):
    """A second try, as Python now and then rebuilds its table of interned strings."""
    few = peak(function, FEW)
    return any(peak(function, MANY) - few < NOISE for _ in range(2))


@pytest.mark.parametrize("kind", ["a.zip", "a.tar"])
def test_writing_holds_nothing_for_each_case(tmp_path, kind):
    def write(count):
        (tmp_path / kind).unlink(missing_ok=True)
        write_encoded((ZipTest(label, b"", b"") for label in long_labels(count, 1)), tmp_path / kind, Layout.CURRENT)

    assert is_flat(write)


@pytest.mark.parametrize(("kind", "listed"), [("folder", False), ("a.tar", True)])
def test_selecting_holds_nothing_for_each_case(tmp_path, kind, listed):
    for count in (FEW, MANY):
        labels = list(long_labels(count, 2))
        manifest = {"manifest.txt": "\n".join(labels)} if listed else {}
        pack(tmp_path / f"{count}{kind}", {f"{label}_tests.txt": "" for label in labels} | manifest)
    assert is_flat(lambda count: select(Selection(inputs=(f"{tmp_path}/{count}{kind}",), only=("*",), smoke=True)))
