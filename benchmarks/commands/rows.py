"""What is timed: each command beside the Python call that does the same."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.commands.inputs import LABEL, Inputs
from benchmarks.reduction import CHAIN


@dataclass(frozen=True)
class Job:
    """It starts in an empty folder."""

    arguments: list[object]
    call: str = ""
    exit_code: int = 0


@dataclass(frozen=True)
class Row:
    command: str
    input: str
    job: Callable[[], Job]
    """Called afresh for each measurement."""


@dataclass(frozen=True)
class Size:
    cases: int
    graphs: int
    network: str
    megabytes: int
    nodes: int
    models: int
    nights: int


USUAL = Size(cases=5_000, graphs=100, network="MobileNetV2", megabytes=14, nodes=600, models=100, nights=36)
TEN_TIMES = Size(cases=50_000, graphs=1_000, network="ResNet50", megabytes=102, nodes=6_000, models=1_000, nights=365)


def small_rows(inputs: Inputs) -> Iterator[Row]:
    one, chain, nodes = partial(inputs.results, 1, 1), partial(inputs.chain, 12), "12 nodes"
    yield Row("--help", "", lambda: Job(["--help"]))
    yield Row("devices", "one device", lambda: _devices(check=False))
    yield Row("devices", "one device, `--check`", lambda: _devices(check=True))
    yield Row("generate", "1 case", lambda: _generate(LABEL))
    yield Row("run", "1 case", lambda: _run(LABEL))
    yield Row("run", "AOSP's manifest", lambda: _run(inputs.aosp_manifest()))
    yield Row("run", "the built-in suite", lambda: _run("*"))
    yield Row("run --resume", "100 of 101 cases left", lambda: _resume(inputs.copy(inputs.stopped_run(101))))
    yield Row("update", "1 result", lambda: _update(one()))
    yield Row("compare", "1 result", lambda: _compare(one(), inputs.results(1, 2)))
    yield Row("analyze", "10 models", lambda: _analyze_folders(inputs.model_folders(10)))
    yield Row("reduce", nodes, lambda: _reduce(chain(), inputs.wrong_at(CHAIN[-1])))
    yield Row("inspect", nodes, lambda: _inspect(chain()))
    yield Row("simplify", nodes, lambda: _simplify(inputs.transposed(chain())))
    yield Row("report", "1 result", lambda: _report(one()))
    yield Row("export", "1 case", lambda: _export(LABEL))
    yield Row("lab", "1 case on 2 devices", lambda: _lab(inputs.lab(1, 0)))


def large_rows(inputs: Inputs, size: Size) -> Iterator[Row]:
    cases, manifest = f"{size.cases:,} cases", partial(inputs.manifest, size.cases)
    model, network = f"{size.network}, {size.megabytes} MB", partial(inputs.network, size.network)
    results, run = f"{size.cases:,} results, a tenth failing", partial(inputs.results, size.cases)
    graphs, wrong = f"{size.graphs:,} random graphs", size.cases // 10
    yield Row("generate", cases, lambda: _generate(manifest()))
    yield Row("run", f"{cases}, from labels", lambda: _run(manifest()))
    yield Row("run", f"{cases}, from an archive", lambda: _run(inputs.archive(size.cases)))
    yield Row("run", f"{wrong:,} cases, most failing", lambda: _run(inputs.manifest(wrong), inputs.wrong_at("*"), 1))
    yield Row("run", graphs, lambda: _run_random(size.graphs))
    yield Row("run", model, lambda: _run(network()))
    yield Row("run", f"{model}, failing", lambda: _run(network(), inputs.wrong_at("CONV_2D"), 1))
    yield Row("run", f"{model}, 200 samples", lambda: _run(inputs.with_samples(network(), 200)))
    yield Row("run --resume", f"100 of {cases} left", lambda: _resume(inputs.copy(inputs.stopped_run(size.cases))))
    yield Row("update", results, lambda: _update(run()))
    yield Row("compare", results, lambda: _compare(run(), inputs.results(size.cases, 7)))
    yield Row("analyze", f"a run with {graphs}", lambda: _analyze_run(inputs.flawed_run(size.graphs)))
    yield Row("analyze", f"{size.models:,} models", lambda: _analyze_folders(inputs.model_folders(size.models)))
    yield Row("reduce", f"{size.nodes:,} nodes", lambda: _reduce(inputs.chain(size.nodes), inputs.wrong_at(CHAIN[-1])))
    yield Row("inspect", model, lambda: _inspect(network()))
    yield Row("simplify", model, lambda: _simplify(inputs.transposed(network())))
    yield Row("report", results, lambda: _report(run()))
    yield Row("report", f"{size.nights} nights of 20,000 results", lambda: _report(inputs.nights(size.nights)))
    if size.cases <= TEN_TIMES.cases:  # Many more would pass a module's limit of 2 GiB.
        yield Row("export", cases, lambda: _export(manifest()))
    yield Row(
        "lab", f"{cases} on 2 devices, after {size.nights} nights", lambda: _lab(inputs.lab(size.cases, size.nights))
    )


def _text(value: object) -> str:
    return repr(str(value))


def _devices(check: bool) -> Job:
    arguments = ["devices", "--device", "virtual", *["--check"] * check]
    return Job(arguments, f"api.devices('virtual', check={check})")


def _generate(source: object) -> Job:
    return Job(["generate", source, "--out", "out/models.tar"], f"api.generate({_text(source)}, out='out/models.tar')")


def _run(source: object, device: str = "virtual", exit_code: int = 0) -> Job:
    call = f"assert api.run({_text(source)}, device={device!r}).exit_code == {exit_code}"
    return Job(["run", source, "--device", device], call, exit_code)


def _run_random(graphs: int) -> Job:
    call = f"assert api.run(api.Selection(random={graphs}), device='virtual').exit_code == 0"
    return Job(["run", "--random", graphs, "--device", "virtual"], call)


def _resume(run: Path) -> Job:
    call = f"assert api.resume({_text(run)}, device='virtual').exit_code == 0"
    return Job(["run", "--resume", run, "--device", "virtual"], call)


def _update(run: Path) -> Job:
    return Job(["update", run], f"api.update({_text(run)})")


def _compare(old: Path, new: Path) -> Job:
    return Job(["compare", old, new], f"api.compare({_text(old)}, {_text(new)})")


def _analyze_run(run: Path) -> Job:
    return Job(["analyze", run], f"api.analyze({_text(run)})")


def _analyze_folders(parent: Path) -> Job:
    failing, passing = parent / "failing", parent / "passing"
    call = f"api.analyze(failing={_text(failing)}, passing={_text(passing)})"
    return Job(["analyze", "--failing", failing, "--passing", passing], call)


def _reduce(model: Path, device: str) -> Job:
    call = f"api.reduce({_text(model)}, device={device!r}, out='out')"
    return Job(["reduce", model, "--device", device, "--out", "out"], call)


def _inspect(model: Path) -> Job:
    return Job(["inspect", model], f"api.inspect({_text(model)})")


def _simplify(model: Path) -> Job:
    return Job(["simplify", model, "--out", "out.tflite"], f"assert api.simplify({_text(model)}, 'out.tflite').checked")


def _report(runs: Path) -> Job:
    return Job(["report", runs, "--out", "out"], f"api.report({_text(runs)}, out='out')")


def _export(source: object) -> Job:
    return Job(["export", source, "--out", "out"], f"api.export({_text(source)}, out='out')")


def _lab(config: Path) -> Job:
    return Job(["lab", config], f"assert api.lab({_text(config)}).run.exit_code == 0")
