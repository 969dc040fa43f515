"""What the host makes of a runner's output, once that has been damaged."""

import tracemalloc
import zlib
from contextlib import closing
from itertools import chain as concatenate
from itertools import count, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.cases.execution import Ending, Plan
from harness.devices import messages
from harness.devices.device import Device
from harness.devices.local import LocalTransport
from harness.devices.runner import FalseStart, Refused, Runner
from harness.devices.transport import Process
from harness.errors import LabError
from tests.devices.models import NPU, chain, values

START = ["hello { version: 2 }", 'ready { runtime: "2" nnapi: 1 accelerator { name: virtual-npu feature_level: 30 } }']
CASE = [
    "phase { case: 0 sequence: 0 name: invoke }",
    'plan { case: 0 sequence: 1 cpu: "1 2 " subgraph: 0 partitions: 1 }',
    'chunk { case: 0 sequence: 2 data: "AQID" }',
    'output { case: 0 sequence: 3 type: UINT8 shape: "2 2 " data: "BA==" }',
    "invoked { case: 0 sequence: 4 ns: 5 }",
    "end { case: 0 sequence: 5 ending: finished compile_ns: 7 }",
]


def signed(lines):
    return b"".join(b"%s #%08x\n" % (line.encode(), zlib.crc32(line.encode())) for line in lines)


class Replay(Process):
    def __init__(self, chunks):
        self._chunks = filter(None, chunks)

    def read(self, timeout):
        return next(self._chunks, b"")

    def status(self):
        return 137

    def close(self):
        pass


class Scripted(LocalTransport):
    """Each process prints the next script. The last one repeats."""

    def __init__(self, *scripts):
        super().__init__("scripted", "phone", [], {"ro.product.cpu.abi": "x86_64"})
        self._scripts = concatenate(scripts, repeat(scripts[-1]))

    def start(self, program, arguments, libraries=""):
        return Replay(next(self._scripts))


def read(chunks):
    """The execution, or None where no case is to blame."""
    with closing(Scripted(chunks)) as transport:
        runner = Runner(transport, "runner", [])
        try:
            runner.handshake()
            return runner.execution(0, 1, 1.0)
        except (FalseStart, Refused):
            return None


def is_intact(execution):
    return execution.plans == {0: Plan(1, (1, 2))} and values(execution) == [[[1, 2], [3, 4]]]


def finished(execution):
    return execution is not None and execution.ending is Ending.FINISHED


def test_messages_are_read_after_the_loaders_warnings_however_they_are_split():
    stream = b"WARNING: linker: \xff unused DT entry\n" + signed(START + CASE)
    for chunks in ([stream], [bytes([byte]) for byte in stream]):
        execution = read(chunks)
        assert finished(execution) and is_intact(execution)


def test_a_stream_cut_off_anywhere_never_finishes():
    stream = signed(START + CASE)
    assert not any(finished(read([stream[:end]])) for end in range(len(stream)))


@pytest.mark.parametrize("lost", range(len(CASE)))
def test_a_lost_or_repeated_message_never_finishes(lost):
    assert not finished(read([signed(START + CASE[:lost] + CASE[lost + 1 :])]))
    assert lost == len(CASE) - 1 or not finished(read([signed(START + CASE[: lost + 1] + CASE[lost:])]))


@settings(max_examples=400)
@given(st.integers(0, len(signed(START + CASE))), st.integers(0, 30), st.binary(max_size=30))
def test_damaged_bytes_never_change_a_finished_result(at, removed, inserted):
    stream = signed(START + CASE)
    execution = read([stream[:at] + inserted + stream[at + removed :]])
    assert not finished(execution) or is_intact(execution)


@settings(max_examples=400)
@given(
    st.integers(0, len(" ".join(START + CASE).split()) - 1),
    st.sampled_from(["-1", '"-1', "9" * 30, '"' + "9" * 30, "9" * 5000, "{", "}", "STRING", "INT4", "stopped", "fatal"])
    | st.text(st.characters(codec="utf-8"), max_size=5),
)
def test_nonsense_with_a_right_checksum_raises_nothing_unexpected(position, word):
    words = " \n ".join(START + CASE).split(" ")
    words[position] = word
    execution = read([signed(" ".join(words).split(" \n "))])
    assert not finished(execution) or len(execution.outputs) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [("case: 0 sequence: 5", "case: 1 sequence: 5"), ('"2 2 "', '"2 3 "'), ('"2 2 "', '"-1 2"'), ("UINT8", "INT32")],
    ids=["wrong case", "wrong length", "open shape", "wrong type"],
)
def test_a_message_that_contradicts_the_case_is_a_crash(old, new):
    execution = read([signed(START + [line.replace(old, new) for line in CASE])])
    assert execution.ending is Ending.CRASHED and execution.message.startswith("the runner sent")


def test_a_line_that_a_crash_cut_short_does_not_hide_the_signal():
    last_word = 'stopped { case: 0 timed_out: 0 signal: 6 exit_code: 0 log: "Check failed" }'
    execution = read([signed(START + CASE[:2]), b"output { ca\x18\n", signed([last_word])])
    assert (execution.signal, execution.phase, execution.log) == ("SIGABRT", "invoke", "Check failed")
    assert execution.plans == {0: Plan(1, (1, 2))}


def test_a_timeout_of_the_case_before_is_not_blamed_on_this_one():
    assert read([signed([*START, CASE[0], "stopped { case: -1 timed_out: 1 signal: 0 exit_code: 0 }"])]) is None


def test_a_node_that_left_the_accelerator_after_a_resize_counts_as_on_the_cpu():
    again = 'plan { case: 0 sequence: 2 cpu: "0 " subgraph: 0 partitions: 2 }'
    assert read([signed([*START, *CASE[:2], again])]).plans == {0: Plan(1, (0, 1, 2))}


@pytest.mark.parametrize(
    "flood",
    [
        lambda: repeat(b"x" * 65536),
        lambda: (signed([f'chunk {{ case: 0 sequence: {n} data: "{"A" * 65536}" }}']) for n in count(1)),
        lambda: (signed([f"invoked {{ case: 0 sequence: {n} ns: 1 }}"]) for n in count(1)),
    ],
    ids=["one line", "one output", "invocations"],
)
def test_an_endless_stream_ends_in_bounded_memory(flood, monkeypatch):
    monkeypatch.setattr(messages, "MAX_OUTPUT_BYTES", 1 << 20)
    tracemalloc.start()
    execution = read(concatenate([signed(START + CASE[:1])], flood()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not finished(execution) and peak < 16 << 20


def test_a_runner_that_dies_before_a_case_begins_is_started_again_with_no_blame():
    with Device(Scripted([signed(START)], [], [signed(START)], [signed(START + CASE)])) as device:
        (execution,) = device.execute([chain("ADD")], NPU)
    assert finished(execution)


@pytest.mark.parametrize(
    ("script", "said"),
    [([b"sh: Permission denied\n"], "Permission denied"), ([signed(["hello { version: 9 }"])], "version 9")],
)
def test_a_runner_that_never_starts_is_an_error_that_says_why(script, said):
    with pytest.raises(LabError, match=said):
        Device(Scripted(script))
