"""The runner's readers and its comparison, under AddressSanitizer."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness.devices.batch import blob
from harness.export import data
from harness.export.bounds import encode_bounds
from harness.export.fields import array, texts
from harness.export.module import export
from harness.files import shipped
from harness.graph.buffers import dtype_of
from harness.judge.bounds import Bounds, find_deviation
from harness.options import Policy, Selection

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 400))
TYPES = "float16 float32 float64 complex64 complex128 bool int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    runner, program = shipped("device") / "runner", tmp_path_factory.mktemp("readers") / "readers"
    sources = [
        Path(__file__).with_name("readers.c"),
        *(runner / f"{n}.c" for n in "batch module compare flags".split()),
    ]
    sanitizers = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["gcc", *sanitizers, "-I", runner, *sources, "-o", program], check=True)

    def run(*arguments):
        # Flags live as long as the process.
        environment = {"ASAN_OPTIONS": "detect_leaks=0"}
        result = subprocess.run([program, *map(str, arguments)], env=environment, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.splitlines()

    return run


def values(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind in "fc":
        pool = [0, -0.0, 1, 1.25, 1.5, -1, 3e-6, 5e-6, 60000, np.nan, np.inf, -np.inf, *[1 + 1j] * (dtype.kind == "c")]
    else:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        pool = [least, least + 1, 0, 1, 2, most - 1, most]
    return rng.choice(np.array(pool, dtype), shape)


def examples(rng):
    for dtype in TYPES * 150:
        shape = [(), (1,), (2, 3), (0, 2), (2, 1, 2)][rng.integers(5)]
        expected, slack = np.asarray(values(rng, dtype, shape)), rng.choice([0, 1e-6, 0.3, 1, np.inf])
        actual = np.where(rng.random(shape) < 0.7, expected, values(rng, dtype, shape))
        yield Bounds.around(expected, slack) if slack else Bounds(expected), actual
    for dtype in ["int32", "int64"] * 200:
        keys = rng.choice([0.0, -0.0, 1, 1, 1, np.nan], (2, 4))
        expected = np.argsort(-keys)[:, : rng.integers(1, 4)].astype(dtype)
        actual = np.where(rng.random(expected.shape) < 0.7, expected, rng.integers(-1, 5, expected.shape))
        yield Bounds(expected, keys=keys), actual.astype(dtype)
    for strings in ([b"a", b"bc"], [b"ab", b"c"], [b"a", b"b"]):
        yield Bounds(np.array([b"a", b"bc"], object)), np.array(strings, object)
    for actual in (np.zeros((2, 1), np.int32), np.zeros(2, np.float32), np.zeros(3, np.int32)):
        yield Bounds(np.zeros(2, np.int32)), actual


def test_the_runner_accepts_exactly_the_outputs_that_the_host_does(readers, tmp_path):
    with np.errstate(all="ignore"):
        pairs = list(examples(np.random.default_rng(0)))
    with (tmp_path / "pairs").open("wb") as file:
        for bounds, actual in pairs:
            file.writelines(blob(encode_bounds(bounds)) + texts([dtype_of(actual).upper()]))
            file.writelines(array(np.array(actual.shape, np.int32)) + array(actual))

    lines = readers("compare", tmp_path / "pairs")

    assert len(pairs) / 4 < lines.count("right") < len(pairs) * 3 / 4
    for (bounds, actual), line in zip(pairs, lines, strict=True):
        deviation = find_deviation([[bounds]], [[actual]])
        assert (line == "right") == (deviation is None), (bounds, actual)
        if deviation and bounds.keys is None:
            error, _, line = line.partition(" ")
            assert float(error) >= deviation.error * 0.999
            assert actual.dtype.kind in "cO" or float(error) == pytest.approx(deviation.error, rel=1e-3)
        if deviation and line.startswith("at") and bounds.keys is None:
            assert line.endswith(f"({deviation.worst.wrong} of {actual.size} wrong)")
            assert actual.dtype.kind != "f" or line.startswith(f"at {list(deviation.worst.index)} ")


def test_the_runners_readers_stay_inside_any_damaged_module(readers, tmp_path):
    (tmp_path / "known_failures.txt").write_text("*[dtype=float32] > * mismatch\n")
    export(Selection(inputs=("topk_v2",), random=1, smoke=True), out=tmp_path, policy=Policy(lists=str(tmp_path)))
    (compared,) = readers("fuzz", tmp_path / data.INDEX, tmp_path / data.CASES, ROUNDS)
    assert int(compared) > ROUNDS


def test_the_runner_stays_inside_any_flag_file(readers, tmp_path):
    (passed,) = readers("flags", tmp_path / "flags", ROUNDS)
    assert 0 < int(passed) < ROUNDS
