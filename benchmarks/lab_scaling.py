"""A night on 16 identical virtual devices beside the same night on one, where each device takes 50 ms a case.

Both are timed as whole commands, so start-up and the reports count. On a small host those are seconds of CPU, much of
it the virtual drivers' own, so the default is as many cases as the built-in suite has.
Usage: python -m benchmarks.lab_scaling [CASES [DEVICES...]]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.generate.suite import builtin_labels

# A case is one operation, which is invoked twice.
PROFILE = '[[defect]]\nops = ["*"]\neffect = "delay"\namount = 0.025\n'


def night(folder: Path, devices: int, cases: int) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    labels = (f"abs/abs_dtype=tf.float32,shape=[{2 + n // 64},{2 + n % 64}]\n" for n in range(cases))
    (folder / "cases.txt").write_text("".join(labels))
    config = folder / "lab.toml"
    config.write_text(
        f'devices = {json.dumps(["virtual:slow.toml"] * devices)}\ninputs = ["cases.txt"]\nout = "{devices}"'
    )
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "harness", "lab", config, "--json"], capture_output=True, text=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["targets"][0]["outcomes"] == {"pass": cases}
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    cases = int(sys.argv[1]) if len(sys.argv) > 1 else len(builtin_labels())
    counts = [int(word) for word in sys.argv[2:]] or [1, 16]
    times = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "slow.toml").write_text(PROFILE)
        night(folder, 2, 2)  # Fills the cache of built libraries.
        for devices in counts:
            times[devices], cpu = night(folder, devices, cases)
            print(f"{cases} cases on {devices}: {times[devices]:.1f} s, {cpu:.1f} s of CPU", flush=True)
    for devices in counts[1:]:
        print(f"{devices} devices are {times[counts[0]] / times[devices]:.1f}x as fast as {counts[0]}")


if __name__ == "__main__":
    main()
