"""The inputs of the rows. Each is made when a row first asks for it, and is not timed."""

# ruff: noqa: B019 (the one Inputs lives as long as the process)

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.generation import AOSP, aosp_labels
from benchmarks.reduction import CHAIN, haystack
from benchmarks.report_pages import link_nights, make_run
from benchmarks.sequences import write_folders
from harness import api
from harness.execute.folder import RESULTS
from harness.generate.suite import builtin_labels
from harness.generate.write import write_tests
from harness.graph.model import DType, Model, Node, Tensor
from harness.graph.tflite_reader import read_tflite
from harness.graph.tflite_writer import write_tflite
from harness.report.digest import load_digest

LABEL = "abs/abs_dtype=tf.float32,shape=[2,3]"
MAX_CASES = 150_000
_FILLERS = ("abs exp neg sin", "floor log logistic tanh", "sqrt rsqrt elu hard_swish")
_CONVERT = """
import sys, keras, tensorflow
keras.utils.set_random_seed(0)
model = getattr(keras.applications, sys.argv[1])(weights=None)
open(sys.argv[2], "wb").write(tensorflow.lite.TFLiteConverter.from_keras_model(model).convert())
"""


@dataclass(frozen=True)
class Inputs:
    root: Path

    @cache
    def manifest(self, cases: int) -> Path:
        """The built-in suite, and then small cases of one node."""
        return self._write(f"{cases}.txt", "\n".join(_labels(cases)))

    @cache
    def aosp_manifest(self) -> Path:
        if AOSP.is_dir():
            return AOSP / "test_manifest.txt"
        return self._write("aosp.txt", "\n".join(aosp_labels()))

    @cache
    def archive(self, cases: int) -> Path:
        path = self.root / f"archive{cases}" / "models.tar"
        write_tests(api.select(api.Selection.of([self.manifest(cases)])), path)
        return path

    @cache
    def network(self, name: str) -> Path:
        """One of Keras's 224x224 networks, with random weights."""
        path = self.root / f"{name}.tflite"
        subprocess.run([sys.executable, "-c", _CONVERT, name, path], check=True, capture_output=True)
        return path

    @cache
    def with_samples(self, model: Path, count: int) -> Path:
        """A copy of a model of one input, beside an .npz of random samples."""
        path = Path(shutil.copy(model, self.root / f"samples{count}_{model.name}"))
        (image,) = read_tflite(model.read_bytes(), model).main.inputs
        samples = np.random.default_rng(0).random((count, *image.shape[1:]), np.float32)
        np.savez(path.with_suffix(".npz"), **{image.name: samples})
        return path

    @cache
    def transposed(self, model: Path) -> Path:
        """With a pair of transposes to fuse."""
        path = self.root / f"transposed_{model.name}"
        path.write_bytes(write_tflite(_with_transposes(read_tflite(model.read_bytes(), model))))
        return path

    @cache
    def chain(self, nodes: int) -> Path:
        """It holds the last operator of CHAIN once."""
        path = self.root / f"chain{nodes}.tflite"
        path.write_bytes(write_tflite(haystack(nodes, nodes // 3, CHAIN)))
        return path

    @cache
    def wrong_at(self, op: str) -> str:
        """A virtual device. `*` is every operator."""
        profile = f"[[defect]]\nops = ['{op}']\neffect = 'scale'\namount = 1.5\n"
        return f"virtual:{self._write(op.replace('*', 'all') + '.toml', profile)}"

    @cache
    def model_folders(self, models: int) -> Path:
        write_folders(folder := self.root / f"models{models}", "tflite", models)
        return folder

    @cache
    def flawed_run(self, graphs: int) -> Path:
        selection = api.Selection(inputs=("depthwise_conv_2d", "l2_pool"), random=graphs)
        return api.run(selection, device="virtual:flawed", out=self.root / f"flawed{graphs}").path

    @cache
    def results(self, cases: int, fails_every: int = 10) -> Path:
        return make_run(self.root / f"results{cases}_{fails_every}", cases, 1, fails_every).path

    @cache
    def stopped_run(self, cases: int) -> Path:
        """Its last 100 cases remain. The others have copies of one real result."""
        run = api.run(LABEL, device="virtual", out=self.root / f"stopped{cases}")
        (result,) = run.results()
        selection = api.Selection.of([self.manifest(cases)])
        run.info.selection, run.info.cases, run.info.finished = selection, cases, None
        run.save()
        recipes = api.select(selection)
        run.save_case_digests({recipe.label: recipe.digest() for recipe in recipes})
        done = [msgspec.structs.replace(result, case=recipe.label) for recipe in recipes[:-100]]
        (run.path / RESULTS).write_bytes(msgspec.json.Encoder().encode_lines(done))
        return run.path

    @cache
    def _night(self) -> Path:
        load_digest(run := make_run(self.root / "night", 5_000, 4, 100))
        return run.path

    def nights(self, count: int) -> Path:
        """Of 5,000 cases on 4 targets. They are made anew each time, since a lab adds one."""
        shutil.rmtree(folder := self.root / "nights", ignore_errors=True)
        link_nights(self._night(), folder, range(count))
        return folder

    def lab(self, cases: int, earlier_nights: int) -> Path:
        """Two identical virtual devices."""
        settings = {"devices": ["virtual"] * 2, "inputs": [self.manifest(cases)], "out": self.nights(earlier_nights)}
        return self._write("lab.toml", "\n".join(f"{k} = {json.dumps(v, default=str)}" for k, v in settings.items()))

    def copy(self, run: Path) -> Path:
        shutil.rmtree(self.root / "copy", ignore_errors=True)
        return shutil.copytree(run, self.root / "copy")

    def _write(self, name: str, text: str) -> Path:
        (self.root / name).write_text(text)
        return self.root / name


def _labels(count: int) -> list[str]:
    """Each group of fillers has the same 12,500 sizes, so that more cases are not also larger ones."""
    sizes = [f"{n // 1_000 + 1},{n // 100 % 10 + 1},{n // 10 % 10 + 1},{n % 10 + 1}" for n in range(12_500)]
    fillers = (f"{op}/{op}_dtype=tf.float32,shape=[{size}]" for ops in _FILLERS for size in sizes for op in ops.split())
    return list(dict.fromkeys([*builtin_labels(), *fillers]))[:count]


def _with_transposes(model: Model) -> Model:
    graph = model.main
    for step in range(2):
        last = graph.outputs[-1]
        axes = np.arange(len(last.shape), dtype=np.int32)[::-1]
        order = Tensor(f"axes{step}", DType.INT32, axes.shape, axes.tobytes())
        graph.outputs[-1] = Tensor(f"transposed{step}", last.dtype, last.shape[::-1])
        graph.nodes.append(Node("TRANSPOSE", [last, order], graph.outputs[-1:]))
    model.signatures = []
    return model
