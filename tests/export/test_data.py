"""The runner's readers and its comparison, under AddressSanitizer."""

import os
import shutil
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
from harness.generate.random_graphs import random_labels
from harness.graph.buffers import dtype_of
from harness.judge.bounds import Bounds, Spread, Unwritten, span_of
from harness.judge.comparison import find_deviation
from harness.judge.error_size import UNLIMITED, UNMEASURED, ErrorSize, measure
from harness.options import Policy, Selection
from tests.support import require

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 400))
TYPES = "float16 float32 float64 complex64 complex128 bool int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    require(shutil.which("gcc"), "it needs gcc")
    runner, program = shipped("device") / "runner", tmp_path_factory.mktemp("readers") / "readers"
    sources = [
        Path(__file__).with_name("readers.c"),
        *(runner / f"{n}.c" for n in "batch module bounds compare flags".split()),
    ]
    sanitizers = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["gcc", *sanitizers, "-I", runner, *sources, "-lm", "-o", program], check=True)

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
        span = span_of([expected, *(np.asarray(values(rng, dtype, shape)) for _ in range(rng.integers(2)))])
        yield Bounds(expected, slack, span, never=Unwritten(int(rng.integers(4)))), actual
    for dtype in ["int8", "uint8", "float32"] * 300:
        expected = rng.integers(1, rng.choice([8, 100]), 50).astype(dtype)
        errors = rng.choice([-1, 1]) * rng.choice([0, 1, 1, 1, 1, 1, 2, 7][rng.integers(2) : rng.integers(2, 9)], 50)
        spread = Spread(rng.uniform(0.5, 2, 50).astype(np.float32), rng.uniform(0, 1), rng.uniform(0, 1))
        extra = [{"check_steady": dtype != "float32"}, {"averages": (0.71, 0.83)}, {"spread": spread}][rng.integers(3)]
        bounds = Bounds(expected, 1.0, unit_share=1, needs_small_errors=rng.random() < 0.2, **extra)
        yield bounds, (expected + errors).astype(dtype)
    for dtype in ["int32", "int64"] * 200:
        keys = rng.choice([0.0, -0.0, 1, 1, 1, np.nan], (2, 4))
        expected = np.argsort(-keys)[:, : rng.integers(1, 4)].astype(dtype)
        actual = np.where(rng.random(expected.shape) < 0.7, expected, rng.integers(-1, 5, expected.shape))
        yield Bounds(expected, keys=(keys, keys + rng.choice([0, 0, 0, 1], keys.shape))), actual.astype(dtype)
    for strings in ([b"a", b"bc"], [b"ab", b"c"], [b"a", b"b"]):
        yield Bounds(np.array([b"a", b"bc"], object)), np.array(strings, object)
    for actual in (np.zeros((2, 1), np.int32), np.zeros(2, np.float32), np.zeros(3, np.int32)):
        yield Bounds(np.zeros(2, np.int32)), actual


def test_the_runner_accepts_exactly_the_outputs_that_the_host_does(readers, tmp_path):
    rng = np.random.default_rng(0)
    sizes = [ErrorSize(), ErrorSize(), UNMEASURED, ErrorSize(9, 0.1, 0), UNLIMITED]
    with np.errstate(all="ignore"):
        cases = [(b, actual, sizes[rng.integers(5) if b.unit_share else 0]) for b, actual in examples(rng)]
    with (tmp_path / "cases").open("wb") as file:
        for bounds, actual, earlier in cases:
            file.writelines(blob(encode_bounds(bounds)) + texts([dtype_of(actual).upper()]))
            file.writelines(array(np.array(actual.shape, np.int32)) + array(actual))
            file.writelines(array(np.float64([earlier.peak, earlier.rms, earlier.bias])))

    lines = readers("compare", tmp_path / "cases")

    assert len(cases) / 4 < lines.count("right") < len(cases) * 3 / 4
    for remark in ("steadily", "overall error", "mean error", "never written"):
        assert any(remark in line for line in lines)
    for (bounds, actual, earlier), line, size in zip(cases, lines[::2], lines[1::2], strict=True):
        deviation, measured = find_deviation([[bounds]], [[actual]], earlier), measure([[bounds]], [[actual]])
        measured = UNLIMITED if deviation and deviation.unwritten else measured
        assert (line == "right") == (deviation is None), (bounds, actual)
        assert list(map(float, size.split())) == pytest.approx([measured.peak, measured.rms, measured.bias], abs=1e-3)
        if deviation and actual.dtype.kind not in "cO" and actual.itemsize < 8:
            error, _, line = line.partition(" ")
            assert float(error) == pytest.approx(deviation.error, rel=1e-3)
            assert not line.startswith("at") or f"({deviation.worst.wrong} of {actual.size} wrong)" in line


def test_the_runners_readers_stay_inside_any_damaged_module(readers, tmp_path):
    (tmp_path / "known_failures.txt").write_text("*[dtype=float32] > * mismatch\n")
    small = Selection(inputs=("topk_v2", *random_labels(1, 0, version=1)), smoke=True)
    export(small, out=tmp_path, policy=Policy(lists=str(tmp_path)))
    (compared,) = readers("fuzz", tmp_path / data.INDEX, tmp_path / data.CASES, ROUNDS)
    assert int(compared) > ROUNDS


def test_the_runner_stays_inside_any_flag_file(readers, tmp_path):
    (passed,) = readers("flags", tmp_path / "flags", ROUNDS)
    assert 0 < int(passed) < ROUNDS
