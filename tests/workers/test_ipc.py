import io
import tracemalloc

import numpy as np

from harness.workers.ipc import pack, receive, send

GRID = np.arange(120_000, dtype=np.float32).reshape(300, 400)


def sent(*values):
    pipe = io.BytesIO()
    for value in values:
        send(pipe, pack(value))
    return pipe.getvalue()


def test_arrays_of_any_layout_arrive_equal_and_in_order():
    arrays = [GRID, GRID.T, GRID[::2, ::3], GRID[:0], np.float32(3), np.array([b"a", b""], object)]
    pipe = io.BufferedReader(io.BytesIO(sent(*arrays)))
    for array in arrays:
        np.testing.assert_array_equal(receive(pipe).value, array, strict=True)
    assert receive(pipe) is None


def test_a_parcel_that_is_cut_short_anywhere_is_none():
    data = sent([GRID, bytes(100_000), "end"])
    for size in [*range(200), *range(200, len(data), 9_973), *range(len(data) - 30, len(data))]:
        assert receive(io.BufferedReader(io.BytesIO(data[:size]))) is None


def test_packing_copies_no_large_array():
    value = [GRID, GRID.tobytes()]
    tracemalloc.start()
    pack(value)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < GRID.nbytes / 4
