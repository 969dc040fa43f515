import hashlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import api
from harness.errors import InputError
from harness.generate import suite
from harness.generate.coverage import kind_of
from harness.generate.labels import parse_label
from harness.generate.random_graphs import MAX_COUNT, random_labels
from harness.graph.patterns import parse_pattern
from harness.judge.model_bounds import trace
from tests.generate.pins import digest, digest_of
from tests.graphs import occurs

LABELS = random_labels(300, 0, version=1)
LATEST = random_labels(300, 0)


def fingerprint(texts):
    return hashlib.sha256(" ".join(texts).encode()).hexdigest()[:16]


@pytest.fixture(scope="module")
def cases():
    with np.errstate(all="raise", under="ignore"):
        return [suite.build(label) for label in LABELS]


@pytest.fixture(scope="module")
def small_graphs():
    """Most of these are one operator with drawn sizes, values or neighbours."""
    return [suite.build(label) for label in random_labels(700, 0) if parse_label(label).parameters["nodes"] <= 3]


@pytest.fixture(scope="module")
def tensors(cases):
    """Every computed tensor, with what TFLite's own kernels store in it for the two inputs."""
    found = []
    for case in cases:
        values = trace(case)
        found += [(tensor, np.stack(values[tensor])) for node in case.graph.nodes for tensor in node.outputs]
    return found


def real(tensor, stored):
    return tensor.quantization.dequantize(stored) if tensor.quantization else stored


def test_version_1_means_the_same_graphs_for_ever(cases):
    """People's lists hold these labels. If this fails, undo the change, or make it a new version."""
    assert fingerprint(LABELS) == "37340d4dd9102832"
    assert fingerprint(map(digest_of, cases)) == "ea71dff0cba465d4"


def test_version_2_means_the_same_graphs_for_ever(small_graphs):
    assert fingerprint(LATEST) == "ecc4af3f7365ae83"
    assert fingerprint(map(digest, LATEST[:100])) == "298d88ec7acc37d3"
    assert fingerprint(digest_of(case) for case in small_graphs) == "b2436931adb4066f"


def test_version_2_draws_sizes_values_and_forms(small_graphs):
    graphs = [case.graph for case in small_graphs]
    nodes = [node for graph in graphs for node in graph.nodes]
    inputs = [array for case in small_graphs for array in case.invocations[0].inputs]
    peaks = [np.abs(array).max() for array in inputs if array.dtype == np.float32]
    assert max(max(array.shape, default=0) for array in inputs) > 16_384
    assert max(max(node.inputs[1].shape[1:3]) for node in nodes if node.op.endswith("CONV_2D")) >= 7
    assert min(peaks) < 1e-4 < 1000 < max(peaks)
    assert any(len(set(node.operands)) < len(node.operands) for node in nodes)
    assert any(set(graph.outputs) & set(graph.consumers()) for graph in graphs)


def test_a_larger_count_gives_the_same_labels_first():
    assert random_labels(7, 0, version=1) == LABELS[:7]
    assert len(set(LABELS)) == len(LABELS)


@pytest.mark.parametrize("seed", [1, -1, 2**70])
def test_any_other_seed_gives_other_graphs(seed):
    labels = random_labels(300, seed)
    assert set(labels).isdisjoint(LATEST)
    assert [recipe.label for recipe in suite.recipes(labels[0])] == labels[:1]


def test_the_id_alone_changes_the_graph():
    assert len({digest(f"random/random_dtype=tf.int8,id={n},nodes=2,version=1") for n in range(20)}) == 20


@settings(max_examples=40)
@given(st.sampled_from(["float32", "uint8", "int8"]), st.integers(0, 2**31 - 1), st.integers(2, 40), st.integers(1, 2))
def test_a_label_gives_its_number_of_nodes_and_nothing_unused(dtype, number, nodes, version):
    graph = suite.build(f"random/random_dtype=tf.{dtype},id={number},nodes={nodes},version={version}").graph
    assert len(graph.nodes) == nodes
    assert set(graph.inputs) <= set(graph.consumers())
    assert set(graph.producers()) <= {*graph.consumers(), *graph.outputs}


@pytest.mark.parametrize(
    ("parameters", "fact"),
    [
        ("dtype=tf.int8,id=1,nodes=5", "lacks 'version'"),
        ("dtype=tf.int8,id=1,nodes=1,version=1", "version 1 has at least 2 nodes"),
        ("dtype=tf.int8,id=1,nodes=41,version=1", "nodes=41 does not fit.*<= 40"),
        ("dtype=tf.bool,id=1,nodes=5,version=1", "tf.float32, tf.uint8 or tf.int8"),
        ("dtype=tf.int8,id='x',nodes=5,version=1", "id='x' does not fit"),
    ],
)
def test_a_label_that_cannot_be_built_says_why(parameters, fact):
    with pytest.raises(InputError, match=fact):
        suite.build(f"random/random_{parameters}")


@pytest.mark.parametrize("use", [suite.recipes, suite.build])
@pytest.mark.parametrize("parameters", ["id=1,nodes=5", "id=1,nodes=99", "depth=3"])
def test_a_label_of_a_newer_version_suggests_upgrading(use, parameters):
    with pytest.raises(InputError, match=r"version=3: .*up to version 2\. Upgrade nnapi-harness"):
        use(f"random/random_dtype=tf.int8,{parameters},version=3")


@pytest.mark.parametrize("count", [-1, MAX_COUNT + 1])
def test_a_count_out_of_range_is_refused(count):
    with pytest.raises(InputError, match="up to 1,000,000"):
        random_labels(count, 0)


def test_graphs_vary_in_size_type_and_operators(cases):
    sizes = [parse_label(label).parameters["nodes"] for label in LABELS]
    assert (min(sizes), max(sizes)) == (2, 40)
    nodes = [node for case in cases for node in case.graph.nodes]
    assert len({node.op for node in nodes}) >= 60
    assert set(map(kind_of, nodes)) == {"float32", "uint8", "int8", "per-channel"}


def test_graphs_fork_and_join(cases):
    counts = Counter()
    for graph in (case.graph for case in cases):
        computed = graph.producers()
        counts["fork"] += any(len(readers) > 1 for readers in graph.consumers().values())
        counts["join"] += any(len(computed.keys() & node.operands) > 1 for node in graph.nodes)
        counts["inputs"] += len(graph.inputs) > 1
        counts["outputs"] += len(graph.outputs) > 1
    assert all(0.25 < count / len(cases) < 0.75 for count in counts.values()), counts


@pytest.mark.parametrize(
    "chain",
    ["CONV_2D > TANH", "CONV_2D > ADD", "PAD > CONV_2D", "TRANSPOSE > TRANSPOSE", "FULLY_CONNECTED > ADD"],
)
def test_what_drivers_fuse_is_common(cases, chain):
    pattern = parse_pattern(chain, "chain")
    assert sum(occurs(pattern, case.model) for case in cases) >= 10


def test_values_stay_well_inside_fp16s_range(tensors):
    peaks = [np.abs(real(*pair)).max() for pair in tensors]
    assert min(peaks) > 0.2
    assert max(peaks) < 70


def test_values_do_not_saturate(tensors):
    shares = [np.mean(stored == np.iinfo(stored.dtype).max) for tensor, stored in tensors if tensor.quantization]
    assert np.mean(shares) < 0.01
    assert max(shares) < 0.4


def test_the_input_shows_in_every_tensor(tensors):
    for tensor, stored in tensors:
        first, second = values = real(tensor, stored)
        assert np.mean(np.abs(first - second) > np.ptp(values) / 100) > 0.3, tensor


def test_a_correct_driver_runs_every_node_and_passes(tmp_path):
    run = api.run(api.Selection(random=40, seed=1), device="virtual", out=tmp_path / "run")
    assert Counter((result.outcome, result.weak) for result in run.results()) == {(api.Outcome.PASS, False): 40}
