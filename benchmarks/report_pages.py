"""What the reports cost: for one case, 50,000 results, a 100 MB model, a lab's 365 nights, and a large night."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec
import numpy as np

from harness.execute.evidence import CASE, LOG, OUTPUTS
from harness.execute.folder import Run
from harness.graph.model import DType, Graph, Model, Node, Tensor
from harness.graph.tflite_writer import write_tflite
from harness.judge.details import ModelDetails, NodeDetails
from harness.report.digest import load_digest
from harness.report.junit import write_junit
from harness.report.pages import write_pages, write_trend
from tests.lists.runs import result, save_run, target
from tests.report.browser import CHROMIUM, chromium

NIGHTS = 365
FIRST_PAGE = """
import sys, time, harness.api, harness.report.terminal
start = time.process_time()
from harness.report.pages import write_pages
write_pages(harness.api.Run.open(sys.argv[1]))
print(time.process_time() - start, start)
"""
WITH_COST = """
import resource, sys, time
from harness.cli.app import app
app(sys.argv[1:], standalone_mode=False)
print(time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, file=sys.stderr)
"""


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def save_evidence(folder: Path, nodes: int, elements: int) -> None:
    """A chain of additions, each with a constant of that many floats."""
    values = np.random.default_rng(0).random(elements, np.float32)
    tensors = [Tensor(f"t{n}", DType.FLOAT32, values.shape) for n in range(nodes + 1)]
    constants = [Tensor(f"c{n}", DType.FLOAT32, values.shape, (values + n).tobytes()) for n in range(nodes)]
    chain = [Node("ADD", [tensors[n], constants[n]], [tensors[n + 1]]) for n in range(nodes)]
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / CASE, "w") as archive:
        archive.writestr("case.bin", write_tflite(Model([Graph(chain, tensors[:1], tensors[-1:])])))
    np.savez(folder / OUTPUTS, expected=values.reshape(-1, 50), actual=values.reshape(-1, 50) * 1.1)
    (folder / LOG).write_text("a line of the driver's log\n" * 200)


def make_run(path: Path, cases: int, targets: int, fails_every: int, nodes: int = 10, elements: int = 2_500) -> Run:
    def one(n: int, on: object) -> object:
        label = f"op{n % 120}/op{n % 120}_dtype=tf.float32,input_shape=[1,{n % 31},{n % 17},3],padding='SAME',seed={n}"
        if n % fails_every < fails_every - 1:
            return result(label, on=on, invoke_ms=1.0, compile_ms=5.0)
        return result(label, "mismatch", on, evidence="failures/one", message=f"output 0: at [{n}] expected 1, got 2")

    save_evidence(path / "failures/one", nodes, elements)
    each = [target(f"phone{n}") for n in range(targets)]
    return save_run(path, [one(n, on) for n in range(cases) for on in each], each, cases=cases)


def time_pages(title: str, run: Run) -> None:
    pages, junit = seconds(lambda: write_pages(run)), seconds(lambda: write_junit(run))
    size = (run.path / "report.html").stat().st_size / 1e6
    print(f"{title}: the pages take {pages:.2f} s, and junit.xml {junit:.2f} s. report.html has {size:.1f} MB.")


def time_opening(path: Path) -> None:
    if not CHROMIUM:
        print("  Chromium is not on PATH, so the page was not opened.")
        return
    with chromium() as browser:
        page, times = browser.new_page(), []
        for _ in range(3):
            page.goto("about:blank")
            start = time.perf_counter()
            page.goto(path.as_uri())
            page.locator("#rows summary").first.wait_for()
            times.append(time.perf_counter() - start)
        start = time.perf_counter()
        page.fill("[name=search]", "seed=4999")
        print(
            f"  It opens in {sorted(times)[1]:.2f} s (goal: 2 s), and searches in {time.perf_counter() - start:.2f} s."
        )


def save_model(path: Path, count: int) -> Run:
    """A passing model, of whose nodes every tenth is on the CPU."""
    nodes = [
        NodeDetails(
            index=n,
            op="CONV_2D",
            name=f"model/block{n}/conv/Conv2D",
            delegated=bool(n % 10),
            reason="" if n % 10 else "The driver declined it.",
            error=1e-7 * (n % 97),
            inputs=(n - 1, n - 3),
            output="float32 [1, 7, 7, 64]",
        )
        for n in range(count)
    ]
    run = save_run(path, [result("model.tflite", details="model.json")])
    (path / "model.json").write_bytes(msgspec.json.encode(ModelDetails(samples=1, partitions=1, nodes=nodes)))
    return run


def time_first_page(run: Run) -> None:
    command = [sys.executable, "-c", FIRST_PAGE, str(run.path)]
    added, imports = min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(3))
    print(f"One case, in a new process: the pages add {added:.2f} s to the {imports:.2f} s that importing takes.")


def link_nights(first: Path, lab: Path, numbers: range) -> None:
    """The nights are hard links to one, since 365 copies would fill 4 GB."""
    files = [file for file in first.iterdir() if file.is_file()]
    for night in numbers:
        (lab / f"{night:03}").mkdir(parents=True)
        for file in files:
            os.link(file, lab / f"{night:03}" / file.name)


def time_lab(lab: Path) -> None:
    first = make_run(lab / "000", 5_000, 4, 100)
    digest = seconds(lambda: load_digest(first))
    link_nights(first.path, lab, range(1, NIGHTS))
    trend = seconds(lambda: write_trend(lab))
    tracemalloc.start()
    write_trend(lab)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(
        f"{NIGHTS} nights of 5,000 cases on 4 targets: index.html takes {trend:.2f} s and {peak:.0f} MB. "
        f"A night's digest takes {digest:.2f} s, once: {NIGHTS * digest / trend:.0f}x as long without them."
    )
    time_opening(lab / "index.html")


def measure_memory(root: Path, cases: int, targets: int) -> None:
    """Each command in a new process, on two nights in which a tenth of the cases fail."""
    first, second = root / "lab/000", root / "lab/001"
    with ProcessPoolExecutor(1) as pool:  # A child process starts with its parent's peak.
        pool.submit(make_run, first, cases, targets, 10).result()
    link_nights(first, root / "lab", range(1, 2))
    commands = {
        "report of a run": ["report", first, "--out", root / "out"],
        "report of both": ["report", root / "lab"],
        "compare": ["compare", first, second],
        "update": ["update", first, "--lists", root / "lists"],
    }
    for name, words in commands.items():
        done = subprocess.run([sys.executable, "-c", WITH_COST, *map(str, words)], capture_output=True, check=True)
        cpu, megabytes = map(float, done.stderr.split()[-2:])
        print(f"{cases:,} cases on {targets} targets, {name}: {cpu:.1f} s and {megabytes:,.0f} MB.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        measure_memory(root / "run", 50_000, 1)
        measure_memory(root / "night", 20_000, 16)
        time_first_page(make_run(root / "one", 1, 1, 2))
        time_pages("50,000 results, 5,000 failures", large := make_run(root / "large", 50_000, 1, 10))
        time_opening(large.path / "report.html")
        time_pages("A 100 MB model that fails on 8 targets", make_run(root / "model", 1, 8, 1, 100, 250_000))
        time_pages("A model of 2,000 nodes", model := save_model(root / "nodes", 2_000))
        time_opening(model.path / "report.html")
        time_lab(root / "lab")


if __name__ == "__main__":
    main()
