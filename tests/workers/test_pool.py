import operator
import os
import resource
import signal
import time

import pytest

from harness.errors import LabError
from harness.workers.pool import Failure, Workers


def test_results_keep_their_order_across_workers():
    with Workers(2) as workers:
        assert list(workers.map(abs, range(0, -200, -1))) == list(range(200))


def test_an_exception_a_crash_and_a_hang_each_cost_one_item():
    with Workers(1, timeout=1) as workers:
        one, bad, two = workers.map(int, ["1", "x", "2"])
        assert (one, two) == (1, 2)
        assert "ValueError" in bad.message

        crashed, survived = workers.map(signal.raise_signal, [signal.SIGSEGV, signal.SIGWINCH])
        assert "crashed" in crashed.message
        assert survived is None

        assert list(workers.map(time.sleep, [30, 0])) == [Failure("the host did not finish it in 1 s"), None]


def test_what_a_library_prints_does_not_disturb_the_results():
    with Workers(1) as workers:
        assert list(workers.map(os.system, ["echo noise", "exit 0"])) == [0, 0]


def test_a_hang_that_holds_the_interpreters_lock_is_ended_but_a_worker_that_waits_is_not():
    with Workers(1, timeout=1) as workers, Workers(1, timeout=1) as others:
        before = workers.call(operator.call, os.getpid)
        (hung,) = others.map(sum, [range(10**15)])
        time.sleep(0.5)
        assert hung == Failure("the host did not finish it in 1 s")
        assert workers.call(operator.call, os.getpid) == before


def test_a_host_that_can_open_no_more_files_is_at_fault_and_not_the_item():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with Workers(1) as workers, pytest.raises(LabError, match="Too many open files"):
        workers.call(signal.raise_signal, signal.SIGKILL)  # The next call has to start a process.
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            workers.call(abs, -1)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_call_goes_to_the_first_worker_unless_a_map_is_using_it():
    with Workers(1) as workers:
        first = workers.call(operator.call, os.getpid)
        results = workers.map(operator.call, [os.getpid] * 2000)  # More than it works ahead.
        assert next(results) == first != workers.call(operator.call, os.getpid)
        assert set(results) == {first}
