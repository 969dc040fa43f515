"""How much `--jobs` gains on a driver that compiles slowly: `python -m benchmarks.jobs [--every N]`.

Each pair of runs takes the same sample of the built-in suite, with no lists, and must give the same outcomes.
"""

import argparse
import tempfile
import time
from pathlib import Path

from harness import api, virtual

DELAY = '\n[[defect]]\neffect = "compile_delay"\namount = 0.3\n'
MIXED = Path(virtual.__file__).with_name("profiles") / "mixed.toml"


def timed(folder: Path, profile: str, every: int, jobs: int | None) -> tuple[float, dict[tuple[str, str], str]]:
    """The seconds of one whole run, and its outcomes."""
    (folder / "phone.toml").write_text(profile)
    start = time.monotonic()
    run = api.run(
        api.Selection(shard=(1, every)),
        device=f"virtual:{folder / 'phone.toml'}",
        out=tempfile.mkdtemp(dir=folder),
        policy=api.Policy(lists=str(folder / "lists"), probe_seconds=0, jobs=jobs),
    )
    return time.monotonic() - start, {(result.target, result.case): result.outcome for result in run.results()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=25, metavar="N", help="take one case in N")
    parser.add_argument("--only", choices=["one", "mixed", "fast"])
    arguments = parser.parse_args()
    pairs = {
        "one": ("one accelerator, 300 ms a compilation", DELAY, 4),
        "mixed": ("virtual:mixed, 300 ms a compilation", MIXED.read_text() + DELAY, None),
        "fast": ("one accelerator, no delay", "", None),
    }
    with tempfile.TemporaryDirectory() as folder:
        for title, profile, jobs in [pairs[arguments.only]] if arguments.only else pairs.values():
            before, expected = timed(Path(folder), profile, arguments.every, 1)
            after, outcomes = timed(Path(folder), profile, arguments.every, jobs)
            assert outcomes == expected, set(outcomes.items()) ^ set(expected.items())
            print(
                f"{title}, {len(outcomes):,} results: {before:.1f} s with --jobs 1, "
                f"{after:.1f} s with {f'--jobs {jobs}' if jobs else 'the default'} ({before / after:.2f}x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
