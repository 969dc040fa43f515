"""What lists of 100,000 lines with 1,000 wildcards add to a run, beside trying every wildcard on every case."""

import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness.cases.wildcard import matches
from harness.judge.outcome import Judgement, Outcome
from harness.judge.record import DeviceInfo, Target
from harness.lists.expectations import Expectations
from harness.lists.verdict import decide_verdict
from harness.options import Backend

LINES, WILDCARDS, FAMILIES = 100_000, 1_000, 100
TARGET = Target(DeviceInfo(spec="", kind="phone", name="phone"), Backend(accelerator="npu"))
WILDCARD_FORMS: dict[str, Callable[[int], str]] = {
    "that start with a family": lambda n: f"op{n % FAMILIES}/*dtype=tf.uint8*seed={n}*",
    "that start with *": lambda n: f"*seed={n},*dtype=tf.uint8*",
}


def label(n: int) -> str:
    family, dtype = f"op{n % FAMILIES}", ("float32", "uint8", "int8")[n % 3]
    return f"{family}/{family}_dtype=tf.{dtype},input_shape=[1,{n % 31},{n % 17},3],padding='SAME',seed={n},stride=2"


def seconds_added(folder: Path, cases: list[str]) -> float:
    attempts = [Judgement(outcome=Outcome.MISMATCH, error=0.1)]
    start = time.process_time()
    expectations = Expectations.load(folder, TARGET)
    for case in cases:
        decide_verdict(attempts, expectations.lookup(case))
    return time.process_time() - start


def seconds_to_scan(wildcards: list[str], cases: list[str]) -> float:
    start = time.process_time()
    for case in cases:
        for wildcard in wildcards:
            matches(wildcard, case)
    return time.process_time() - start


def main() -> None:
    draws = random.Random(0)
    exact = [
        f"{label(n)} mismatch error={draws.random():.2g} # [seen: {n} of 1000 wrong]" for n in range(LINES - WILDCARDS)
    ]
    cases = [label(n) for n in draws.sample(range(2 * LINES), 50_000)]
    for name, form in WILDCARD_FORMS.items():
        wildcards = [form(n) for n in range(WILDCARDS)]
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "known_failures.txt").write_text("\n".join(exact + wildcards))
            small, large = (seconds_added(Path(folder), cases[:count]) for count in (5_000, 50_000))
        scan = seconds_to_scan(wildcards, cases[:5_000])
        print(f"wildcards {name}: {small:.2f} s for 5,000 cases (goal: under 2), {large:.2f} s for 50,000")
        print(f"  trying every wildcard on 5,000 cases: {scan:.2f} s, {scan / small:.1f}x as long")


if __name__ == "__main__":
    main()
