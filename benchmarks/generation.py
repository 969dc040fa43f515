"""`generate` on AOSP's labels, built directly and `--via tensorflow`: the same command, workers and output format.

Through TensorFlow they take minutes. `--every N` times one label in N there, and scales all but the start-up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.generate import suite

AOSP = Path(__file__).parents[2] / "shared" / "data" / "aosp-2019"


def aosp_labels() -> list[str]:
    """From AOSP's two lists where they lie beside the checkout, or else those of the built-in suite."""
    if not AOSP.is_dir():
        return [label for label in suite.builtin_labels() if suite.is_aosp(label)]
    texts = [(AOSP / name).read_text() for name in ("test_manifest.txt", "not_supported.txt")]
    return [line.removeprefix("DISABLED_") for text in texts for line in text.split()]


def seconds(labels: list[str], via: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        manifest, out = Path(folder, "labels.txt"), Path(folder, "models.tar")
        manifest.write_text("\n".join(labels))
        command = [sys.executable, "-m", "harness", "generate", str(manifest), "--out", str(out), "--via", via]
        start = time.perf_counter()
        finished = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=False)
        elapsed = time.perf_counter() - start
    # The converter refuses a few labels, so the exit code is 1.
    if (written := json.loads(finished.stdout)["cases"]) < 0.95 * len(labels):
        raise SystemExit(f"--via {via} wrote only {written:,} of {len(labels):,} cases.")
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N")
    every = parser.parse_args().every
    labels = aosp_labels()
    direct = min(seconds(labels, "direct") for _ in range(3))
    sample = labels[::every]
    converted = seconds(sample, "tensorflow")
    if every > 1:
        start_up = seconds(labels[:1], "tensorflow")
        converted = start_up + (converted - start_up) * len(labels) / len(sample)
    estimate = f" (estimated from {len(sample):,} labels)" if every > 1 else ""
    print(f"{len(labels):,} labels to models.tar")
    print(f"direct          {direct:7.1f} s (best of 3)")
    print(f"via tensorflow  {converted:7.1f} s{estimate}")
    print(f"ratio           {converted / direct:7.1f}x")


if __name__ == "__main__":
    main()
