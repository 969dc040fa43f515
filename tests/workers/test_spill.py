import io
import resource
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from harness.cases.execution import Ending, Execution
from harness.errors import LabError
from harness.workers import spill
from harness.workers.ipc import pack, receive, send
from harness.workers.pool import Workers
from harness.workers.spill import SpillStore

MB = 1 << 20


def filled(count, size=MB):
    executions = SpillStore()
    for index in range(count):
        executions.put(2 * index, Execution(Ending.FINISHED, outputs=[[np.full(size, index, np.uint8)]]))
    return executions


def contents(executions):
    return {index: (each.size, int(each.outputs[0][0][-1])) for index, each in executions.items()}


@contextmanager
def small_files():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MB, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def filled_on_a_full_disk(count):
    with small_files():
        return filled(count)


def test_a_large_store_comes_from_a_worker_whole_but_not_into_memory():
    with Workers(1) as workers:
        tracemalloc.start()
        try:
            found = contents(workers.call(filled, 100))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert found == {2 * index: (MB, index) for index in range(100)}
    assert peak < 2 * spill.MAX_HELD_BYTES


def test_a_message_keeps_its_stores_apart_and_is_none_if_they_are_cut_short(monkeypatch):
    monkeypatch.setattr(spill, "MAX_HELD_BYTES", 10)
    first, second, pipe = filled(3, 10), filled(5, 20), io.BytesIO()
    send(pipe, pack([first, second, first]))
    data = pipe.getvalue()
    assert list(map(contents, receive(io.BytesIO(data)).value)) == list(map(contents, [first, second, first]))
    assert all(receive(io.BytesIO(data[:size])) is None for size in range(0, len(data), 7))


def test_a_full_disk_on_either_side_is_the_hosts_fault_and_not_the_cases():
    with Workers(1) as workers:
        with pytest.raises(LabError, match="TMPDIR"):
            workers.call(filled_on_a_full_disk, 20)
        assert len(workers.call(filled, 1)) == 1
        with small_files(), pytest.raises(LabError, match="TMPDIR"):
            workers.call(filled, 20)
        assert len(workers.call(filled, 20)) == 20
