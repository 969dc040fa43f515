"""Each command that reads results holds no more for many than for few."""

import os
import sys
import tracemalloc

import pytest

from harness import scratch
from harness.cli.commands import compare, report, update
from harness.lists import expectations
from harness.lists.expectations import Expectations
from harness.options import Selection
from harness.report import overview
from harness.report.html import details, table
from tests.lists.runs import PHONE, result, save_run, write

FEW, MANY = 40, 240
LABEL_BYTES = 900


def labels(count):
    return [f"add/{number}".ljust(LABEL_BYTES, "x") for number in range(count)]


def save_inputs(folder, count):
    """Every case passes in one run. In the next, half of them crash and the others have a larger error."""
    old = [result(label, "pass error=0", invoke_ms=1.0) for label in labels(count)]
    new = [result(label, ("crash", "pass error=1")[n % 2], invoke_ms=50.0) for n, label in enumerate(labels(count))]
    save_run(folder / "lab/1", old, cases=count)
    save_run(folder / "lab/2", new, cases=count)
    for number in (1, 2):
        declined = [result(label, "unsupported") for label in labels(count)[number - 1 :: 2]]
        selection = Selection(inputs=("add",), shard=(number, 2))
        save_run(folder / f"shards/{number}", declined, selection=selection, cases=len(declined))
    write(folder, {"lists/not_supported.txt": "\n".join(labels(count))})


def exits_0(command, *args, **options):
    with pytest.raises(update.Exit) as stop:
        command(*args, **options)
    assert stop.value.exit_code == 0


JOBS = {
    "update": lambda at: exits_0(update.command, [at / "lab/1"], at / "none"),
    "shared": lambda at: exits_0(update.command, [at / "lab/1", at / "lab/2"], at / "none", shared=True, json=True),
    "compare": lambda at: exits_0(compare.command, at / "lab/1", at / "lab/2", everything=True),
    "compare --json": lambda at: exits_0(compare.command, at / "lab/1", at / "lab/2", json=True),
    "trend": lambda at: exits_0(report.command, [at / "lab"], json=True),
    "shards": lambda at: exits_0(report.command, [at / "shards"], at / "merged"),
    "lists": lambda at: Expectations.load(at / "lists", PHONE),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_memory_does_not_grow_with_the_number_of_results(job, tmp_path, monkeypatch):
    limits = {
        scratch: "_PAGE_ROWS",
        table: "_PART_ROWS",
        details: "MAX_DETAILS",
        overview: "MAX_DRIFTS",
        expectations: "MAX_HELD",
    }
    for module, name in limits.items():
        monkeypatch.setattr(module, name, 10)
    monkeypatch.setattr("harness.generate.suite.builtin_labels", list)

    def peak(name, count):
        save_inputs(tmp_path / name, count)
        tracemalloc.start()
        try:
            job(tmp_path / name)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdout", nowhere)
        save_inputs(tmp_path / "imports", 2)
        job(tmp_path / "imports")
        growth = peak("many", MANY) - peak("few", FEW)
    assert growth < (MANY - FEW) * LABEL_BYTES / 3
