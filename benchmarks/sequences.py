"""The analyzer's speed: against the study's all-pairs method, on large folders of models, and on BERT.

python -m benchmarks.sequences [pairs] [tflite] [onnx] [bert] [--models 1000 10000] [--pair-models 30 40]
"""

import argparse
import difflib
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from harness.analysis.corpus import Corpus
from harness.analysis.findings import analyze_models
from harness.analysis.study import DEFAULT_MAX_LENGTH, Baseline, tabulate
from harness.graph.model import DType, Graph, Model, Node, Tensor
from harness.graph.outline import outline
from harness.graph.tflite_writer import write_tflite

BERT = Path(__file__).parents[2] / "shared" / "data" / "bert" / "bert_base_topology.onnx"
UNARY = {
    "RELU": "Relu",
    "TANH": "Tanh",
    "LOGISTIC": "Sigmoid",
    "ABS": "Abs",
    "NEG": "Neg",
    "EXP": "Exp",
    "SIN": "Sin",
    "COS": "Cos",
    "SQRT": "Sqrt",
    "FLOOR": "Floor",
    "CEIL": "Ceil",
    "ELU": "Elu",
    "HARD_SWISH": "HardSwish",
}
BINARY = {"ADD": "Add", "MUL": "Mul", "SUB": "Sub", "DIV": "Div", "MAXIMUM": "Max", "MINIMUM": "Min"}
ONNX_NAMES = {**UNARY, **BINARY, "CONV_2D": "Conv", "MAX_POOL_2D": "MaxPool"}
CAUSE = ("TANH", "MUL", "CONV_2D")


def network(rng, nodes, planted, joins=0.2):
    """A trunk of convolutions, pools and activations with skip connections. Only a planted one holds CAUSE."""
    side = rng.choice([28, 32, 56, 64, 96, 112])
    trunk = [Tensor("input", DType.FLOAT32, (1, side, side, rng.choice([3, 8, 16])))]
    graph, start = Graph([], trunk[:], []), rng.randrange(nodes - len(CAUSE))
    forced, feeds = dict(enumerate(CAUSE, start)) if planted else {}, {}
    for index in range(nodes):
        op = rng.choice([*BINARY] if rng.random() < joins else [*UNARY, "MAX_POOL_2D", *["CONV_2D"] * 8])
        if graph.nodes and any((feeds.get(t), graph.nodes[-1].op, op) == CAUSE for t in graph.nodes[-1].inputs):
            op = "RELU"
        graph.nodes.append(_layer(rng, forced.get(index, op), trunk, f"model/block_{index}/layer"))
        trunk += graph.nodes[-1].outputs
        feeds[trunk[-1]] = graph.nodes[-1].op
    graph.outputs = trunk[-1:]
    return Model([graph])


def _layer(rng, op, trunk, name):
    inputs, options, shape = [trunk[-1]], {}, trunk[-1].shape
    if op in BINARY:
        inputs.append(rng.choice([tensor for tensor in trunk[-6:] if tensor.shape == shape]))
    elif op not in UNARY:
        stride = rng.choice([1] * 9 + [2])
        options = {"stride_w": stride, "stride_h": stride, "padding": "SAME"}
        channels = shape[3]
        if op == "CONV_2D":
            channels, kernel = rng.choice([4, 8, 12, 16]), rng.choice([1, 1, 3])
            options["fused_activation_function"] = rng.choice(["NONE", "RELU", "RELU6"])
            for part, size in (("weights", (channels, kernel, kernel, shape[3])), ("bias", (channels,))):
                inputs.append(Tensor(f"{name}/{part}", DType.FLOAT32, size, np.ones(size, np.float32).tobytes()))
        else:
            options |= {"filter_width": 2, "filter_height": 2}
        shape = (1, -(-shape[1] // stride), -(-shape[2] // stride), channels)
    return Node(op, inputs, [Tensor(name, DType.FLOAT32, shape)], options)


def write_onnx(model):
    """As exporters write it: channels first, and no shapes but the input's."""

    def first(shape):
        return [shape[0], shape[3], shape[1], shape[2]] if len(shape) == 4 else shape

    graph, nodes = model.main, []
    for node in graph.nodes:
        options = {"strides": [node.options["stride_w"]] * 2, "auto_pad": "SAME_UPPER"} if node.options else {}
        if node.op == "MAX_POOL_2D":
            options["kernel_shape"] = [2, 2]
        names = [[tensor.name for tensor in side] for side in (node.inputs, node.outputs)]
        nodes.append(helper.make_node(ONNX_NAMES[node.op], *names, **options))
    real = onnx.TensorProto.FLOAT
    ends = [[helper.make_tensor_value_info(t.name, real, first(t.shape))] for t in (*graph.inputs, *graph.outputs)]
    weights = [helper.make_tensor(t.name, real, first(t.shape), t.data, raw=True) for t in graph.tensors() if t.data]
    return helper.make_model(helper.make_graph(nodes, "main", *ends, weights)).SerializeToString()


def paths(model):
    graph = model.main
    consumers = graph.consumers()
    pending, found = [([node.op], node) for node in consumers[graph.inputs[0]]], []
    while pending:
        ops, node = pending.pop()
        readers = consumers.get(node.outputs[0], [])
        pending += [([*ops, reader.op], reader) for reader in readers]
        found += [] if readers else [tuple(ops)]
    return found


def all_pairs(failing, passing, deadline):
    """The study's method: difflib on every pair of input-to-output paths. None if it misses the deadline."""
    ours, theirs = ([paths(model) for model in models.values()] for models in (failing, passing))
    shared, harmless = set(), set()
    for found, pairs in ((shared, itertools.combinations(ours, 2)), (harmless, itertools.product(ours, theirs))):
        for first, second in pairs:
            for a, b in itertools.product(first, second):
                blocks = difflib.SequenceMatcher(None, a, b).get_matching_blocks()
                found.update(a[start : start + size] for start, _, size in blocks if size >= 3)
            if time.process_time() > deadline:
                return None
    return shared - harmless


def tables(failing, passing):
    """The same job as `all_pairs`, without the search for causes."""
    models = failing | passing
    failed = np.arange(len(models)) < len(failing)
    corpus = Corpus.of((name, outline(model)) for name, model in models.items())
    return tabulate(corpus, failed, ~failed, Baseline.PASSING, DEFAULT_MAX_LENGTH)


def against_all_pairs(counts):
    """The set grows until all pairs take over three minutes of CPU. Both sides start from models in memory."""
    rng, failing, passing = random.Random(0), {}, {}
    for count in counts:
        for index in range(len(failing) + len(passing), count):
            fails = index % 10 == 0
            (failing if fails else passing)[str(index)] = network(rng, 50, fails, joins=0.25)
        start = time.process_time()
        if all_pairs(failing, passing, start + 180) is None:
            break
        theirs = time.process_time() - start
        same, whole = (min(_seconds(job, failing, passing) for _ in range(3)) for job in (tables, analyze_models))
        print(
            f"{count} models of 50 nodes: all pairs {theirs:.1f} s; the same tables {same:.3f} s "
            f"({theirs / same:,.0f}x); with findings {whole:.3f} s ({theirs / whole:,.0f}x)",
            flush=True,
        )


def _seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def command(*arguments):
    """The output of one whole command, and its wall time, CPU time and largest process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "harness", *map(str, arguments)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return output.decode(), f"{wall:.2f} s ({cpu:.2f} s of CPU), {usage.ru_maxrss / 1024:.0f} MB"


def write_folders(root, suffix, count):
    rng, write = random.Random(1), write_onnx if suffix == "onnx" else write_tflite
    for index in range(count):
        fails = index % 10 == 0
        path = root / ("failing" if fails else "passing") / f"{index}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(write(network(rng, rng.randint(50, 150), fails)))


def on_folders(suffix, count):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_folders(root, suffix, count)
        output, cost = command("analyze", "--failing", root / "failing", "--passing", root / "passing", "--json")
    patterns = [finding["pattern"] for finding in json.loads(output)["findings"]]
    print(f"{count:,} {suffix} models of 50 to 150 nodes: {cost}; found {patterns}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pairs", "tflite", "onnx", "bert"])
    parser.add_argument("--models", nargs="+", type=int, default=[1000, 10_000])
    parser.add_argument("--pair-models", nargs="+", type=int, default=range(30, 300, 10))
    arguments = parser.parse_args()
    if "bert" in arguments.parts and BERT.exists():
        output, cost = command("inspect", BERT, "--elementwise")
        print(f"BERT's elementwise runs: {cost}; {output.splitlines()[0]}")
    for suffix, count in itertools.product(("tflite", "onnx"), arguments.models):
        if suffix in arguments.parts:
            on_folders(suffix, count)
    if "pairs" in arguments.parts:
        against_all_pairs(arguments.pair_models)


if __name__ == "__main__":
    main()
