"""Long labels make a few cases enough to show growth."""

import tracemalloc

import pytest

from harness.cases.ziptest import Layout, ZipTest, write_encoded
from harness.execute.selection import select
from harness.judge.record import Selection

FEW, MANY = 200, 320
"""Up to 200, the sqlite3 module remembers each cursor."""
LABEL = "f" * 200 + "/f_" + "k" * 200 + "={}"


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr("harness.scratch._PAGE_ROWS", 4)
    monkeypatch.setattr("harness.cases.destination._HELD_BYTES", 1000)
    monkeypatch.setattr("harness.cases.drafts._PIECE", 1000)


def write(count, out):
    write_encoded((ZipTest(LABEL.format(number), b"", b"") for number in range(count)), out, Layout.CURRENT)


def peak(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def assert_flat(few, many):
    assert many - few < (MANY - FEW) * len(LABEL) / 2


@pytest.mark.parametrize("kind", ["a.zip", "a.tar"])
def test_writing_holds_nothing_for_each_case(tmp_path, kind):
    assert_flat(*(peak(write, count, tmp_path / f"{count}{kind}") for count in (FEW, MANY)))


@pytest.mark.parametrize("kind", ["folder", "a.tar"])
def test_selecting_holds_nothing_for_each_case(tmp_path, kind):
    peaks = []
    for count in (FEW, MANY):
        write(count, out := tmp_path / f"{count}{kind}")
        if out.is_dir():
            (out / "manifest.txt").unlink()
        peaks.append(peak(select, Selection(inputs=(str(out),), only=("*",), smoke=True, shard=(1, 1))))
    assert_flat(*peaks)
