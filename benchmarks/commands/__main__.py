"""Times every command and its Python call on a small and a large input, and prints a Markdown table.

Each is run once, in a new process, on the virtual device, with the runner already built. The command's time is the
whole process's, on the clock and in CPU (with the children that it waits for). The call's is on the clock, after
`from harness import api`. Memory is the largest sum of the resident sizes of the process and all its descendants,
sampled every 20 ms. So it takes in the workers and the virtual device, and counts a shared library once for each.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.commands.inputs import LABEL, MAX_CASES, Inputs
from benchmarks.commands.measure import Cost, measure
from benchmarks.commands.rows import TEN_TIMES, USUAL, Row, large_rows, small_rows
from harness import api

COMMAND_HEADINGS = ("Seconds", "CPU seconds", "Peak MB")
CALL_HEADINGS = ("Call: seconds", "Call: peak MB")
_TIMED_CALL = """
import time
from harness import api
start = time.perf_counter()
{call}
print(time.perf_counter() - start)
"""


def run_python(arguments: Sequence[object], exit_code: int, scratch: Path) -> Cost:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        cost = measure([sys.executable, *map(str, arguments)], Path(folder))
    if cost.exit_code != exit_code:
        raise SystemExit(f"{arguments} ended with {cost.exit_code}, not {exit_code}:\n{cost.output[-2000:]}")
    return cost


def figures(row: Row, scratch: Path, with_call: bool) -> list[str]:
    job = row.job()
    command = run_python(["-m", "harness", *job.arguments], job.exit_code, scratch)
    cells = [f"{command.seconds:.2f}", f"{command.cpu_seconds:.2f}", f"{command.peak_bytes / 1e6:,.0f}"]
    if not (with_call and job.call):
        return cells + [""] * len(CALL_HEADINGS) * with_call
    job = row.job()
    call = run_python(["-c", _TIMED_CALL.format(call=job.call)], 0, scratch)
    return [*cells, f"{float(call.output.split()[-1]):.2f}", f"{call.peak_bytes / 1e6:,.0f}"]


def print_line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def chosen(rows: list[Row], words: Sequence[str]) -> list[Row]:
    """In the order of the commands. A word is a command's name, or else a part of an input's."""
    commands = list(dict.fromkeys(row.command for row in rows))
    parts = [word for word in words or [""] if word not in commands]
    kept = [row for row in rows if row.command in words or any(part in f"{row.command} {row.input}" for part in parts)]
    if not kept:
        raise SystemExit(f"{' '.join(words)}: no row matches. The commands are {', '.join(commands)}.")
    return sorted(kept, key=lambda row: commands.index(row.command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*", metavar="WORD", help="Only this command, or rows that hold this text.")
    parser.add_argument("--ten-times", action="store_true", help="The large inputs at ten times their usual size.")
    parser.add_argument("--cases", type=int, metavar="N", help="This many cases or results in the large inputs.")
    parser.add_argument("--no-calls", action="store_true", help="Leave out the Python calls, which halves the wait.")
    options = parser.parse_args()
    if not 0 < (options.cases or 1) <= MAX_CASES:
        parser.error(f"--cases: give 1 to {MAX_CASES}.")
    size, with_calls = TEN_TIMES if options.ten_times else USUAL, not options.no_calls
    size = replace(size, cases=options.cases or size.cases)
    with tempfile.TemporaryDirectory() as name:
        inputs = Inputs(Path(name))
        rows = chosen([*(() if options.ten_times else small_rows(inputs)), *large_rows(inputs, size)], options.only)
        api.run(LABEL, device="virtual", out=inputs.root / "warm")
        print(f"Python {sys.version.split()[0]}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
        headings = COMMAND_HEADINGS + CALL_HEADINGS * with_calls
        print_line("Command", "Input", *headings)
        print("|---|---|" + "--:|" * len(headings))
        for row in rows:
            print_line(f"`{row.command}`", row.input, *figures(row, inputs.root, with_calls))


if __name__ == "__main__":
    main()
