from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from harness.errors import LabError
from harness.lab.spool import Spool
from harness.workers import spill as shelf


def test_a_large_models_cuts_come_back_in_any_order_and_again(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "MAX_HELD_BYTES", 1)
    cuts = shelf.SpillStore()
    for index in range(3):
        cuts.put(index, SimpleNamespace(size=1, data=bytes([index]) * 100_000))
    with closing(Spool(tmp_path)) as spool:
        assert [spool.put(value) for value in (cuts, "small")] == [0, 1]
        assert [spool.get(number) for number in (1, 0, 0, 1)] == ["small", cuts, cuts, "small"]
        assert spool.size(0) > 300_000 > 100 > spool.size(1)


def test_a_reader_waits_for_its_value_or_for_the_end_of_the_night(tmp_path):
    with ThreadPoolExecutor(2) as readers, closing(Spool(tmp_path)) as spool:
        first, second = (readers.submit(spool.get, number) for number in (0, 1))
        spool.put("first")
        assert first.result(10) == "first"
    with pytest.raises(LabError, match="over"):
        second.result(10)
