from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from harness.errors import LabError
from harness.lab.shared_store import SharedStore
from harness.workers import spill


def test_a_large_models_cuts_come_back_in_any_order_and_again(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "MAX_HELD_BYTES", 1)
    cuts = spill.SpillStore()
    for index in range(3):
        cuts.put(index, SimpleNamespace(size=1, data=bytes([index]) * 100_000))
    with closing(SharedStore(tmp_path)) as store:
        assert [store.put(value) for value in (cuts, "small")] == [0, 1]
        assert [store.get(number) for number in (1, 0, 0, 1)] == ["small", cuts, cuts, "small"]
        assert store.size(0) > 300_000 > 100 > store.size(1)


def test_a_reader_waits_for_its_value_or_for_the_end_of_the_night(tmp_path):
    with ThreadPoolExecutor(2) as readers, closing(SharedStore(tmp_path)) as store:
        first, second = (readers.submit(store.get, number) for number in (0, 1))
        store.put("first")
        assert first.result(10) == "first"
    with pytest.raises(LabError, match="over"):
        second.result(10)
