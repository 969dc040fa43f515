import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.scratch import ScratchDict, ScratchList, ScratchSet, ScratchSorter

KEYS = st.sampled_from(["", "a", "A", "a\0b", "\udcff", "é", "1", "01"])


@given(st.lists(st.tuples(KEYS, st.integers())), st.lists(st.tuples(st.sampled_from("sdn"), KEYS, st.integers())))
def test_a_dict_and_a_set_do_what_pythons_do(start, steps):
    plain, scratch, keys = dict(start), ScratchDict(start), ScratchSet(key for key, _ in start)
    for step, key, value in steps:
        if step == "s":
            plain[key] = scratch[key] = value
            keys.add(key)
        elif step == "d":
            assert scratch.pop(key, None) == plain.pop(key, None)
            keys.discard(key)
        else:
            assert scratch.add_new(key, value) == keys.add_new(key) == (key not in plain)
            plain.setdefault(key, value)
    assert list(scratch.items()) == list(plain.items())
    assert list(scratch.values()) == list(plain.values())
    assert list(keys) == list(scratch) == list(plain)
    assert (len(keys), bool(keys), "a" in keys, 1 in keys) == (len(plain), bool(plain), "a" in plain, False)


@given(st.integers(0, 600), st.slices(600))
def test_a_list_does_what_pythons_does(length, part):
    plain, scratch = [*range(length), None], ScratchList(range(length))
    scratch.append(None)
    assert (list(scratch), len(scratch), scratch[part], scratch[-1]) == (plain, length + 1, plain[part], None)
    with pytest.raises(IndexError):
        scratch[length + 1]


def test_threads_share_one():
    keys = ScratchSet()
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(keys.add_new, (str(number % 500) for number in range(2000))))
    assert sum(added) == len(keys) == 500


def test_the_items_are_not_held_in_memory():
    tracemalloc.start()
    try:
        total = sum(map(len, ScratchDict((str(n), "x" * 1000) for n in range(10_000)).values()))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert total == 10_000_000
    assert peak < 2_000_000


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a limit on the size of files.")
def test_a_full_temporary_folder_is_named_and_what_it_damaged_never_answers_again():
    script = """
import resource
from harness.errors import LabError
from harness.scratch import ScratchSet
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
keys = ScratchSet()
for use in (lambda: [keys.add(f"{number:1000}") for number in range(10_000)], lambda: "a" in keys, lambda: list(keys)):
    try:
        use()
    except LabError as error:
        print(error)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.count("TMPDIR") == 3


@pytest.mark.parametrize("keys", [["b", "é", "\udcff", "", "a\0", "a", "\U0001f600", "b"], [2, -1.5, 10, 2, 0]])
def test_a_sorter_gives_its_pairs_in_a_stable_order_each_time(keys):
    pairs = [(key, -position) for position, key in enumerate(keys * 100)]
    sorter = ScratchSorter(pairs)
    assert list(sorter) == list(sorter) == sorted(pairs, key=lambda pair: pair[0])
