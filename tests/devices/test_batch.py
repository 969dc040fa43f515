import os
import subprocess
from pathlib import Path

import numpy as np

from harness.cases.case import Case, Invocation
from harness.devices.batch import write_batch
from harness.files import shipped
from harness.options import Backend
from tests.devices.models import chain, floats
from tests.devices.tools import tool

ROUNDS = int(os.environ.get("NNAPI_HARNESS_FUZZ_ROUNDS", 200_000))


def test_a_batch_is_written_without_reading_the_model():
    case = Case("add", chain("ADD").flatbuffer, [Invocation([floats(1)])], "serving_default")
    assert case.flatbuffer in write_batch([case], Backend())
    assert "model" not in vars(case)


def test_the_runners_reader_stays_inside_any_damaged_batch(tmp_path):
    inputs = [floats([1, 2]), np.array(1, np.int8), np.array([b"text"], object), floats()]
    cases = [Case("a", b"model", [Invocation(inputs)] * 2, "key"), Case("b", b"", []), Case("c", b"m" * 16, [])]
    (tmp_path / "batch").write_bytes(write_batch(cases, Backend(accelerator="npu", compilation_cache=True)))
    runner, fuzzer = shipped("device") / "runner", tmp_path / "fuzz"
    sanitizers = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    sources = [Path(__file__).with_name("fuzz_batch.c"), runner / "batch.c"]
    tool("gcc", *sanitizers, "-I", runner, *sources, "-o", fuzzer)

    result = subprocess.run([fuzzer, tmp_path / "batch", str(ROUNDS)], capture_output=True, text=True)

    assert (result.returncode, result.stderr) == (0, "")
    intact, damaged = map(int, result.stdout.split())
    assert intact == len(cases) and ROUNDS // 2 < damaged < ROUNDS * 2
