import random

import numpy as np
import pytest

from harness.graph.model import Quantization
from harness.graph.rewrites import fuse_transposes
from tests.graphs import chain, transposes, wire

SWAP, ROLL = (0, 2, 1), (1, 2, 0)


def fused(model):
    fuse_transposes(model)
    return [f"{node.outputs[0].name}={node.op}({node.inputs[0].name})" for node in model.nodes()]


def evaluate(model, data):
    values = {model.main.inputs[0]: data}
    for node in model.nodes():
        source = values[node.inputs[0]]
        values[node.outputs[0]] = source.transpose(node.inputs[1].values) if node.op == "TRANSPOSE" else -source
    return [values[tensor].tolist() for tensor in model.main.outputs]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a=TRANSPOSE(x) b=TRANSPOSE(a) y=NEG(b)", ["y=NEG(x)"]),
        ("n=NEG(x) a=TRANSPOSE(n) b=TRANSPOSE(a)", ["b=NEG(x)"]),
        ("a=TRANSPOSE(x) b=TRANSPOSE(a)", ["b=TRANSPOSE(x)"]),
        ("a=TRANSPOSE(x) b=TRANSPOSE(a) y=NEG(b) z=NEG(a)", ["a=TRANSPOSE(x)", "y=NEG(x)", "z=NEG(a)"]),
    ],
)
def test_transposes_that_cancel_go_and_what_is_used_stays(text, expected):
    assert fused(transposes(text, a=SWAP, b=SWAP)) == expected


def test_a_deep_chain_becomes_one_node():
    text = " ".join(f"t{i + 1}=TRANSPOSE(t{i})" for i in range(3001))
    model = transposes(text, **{f"t{i + 1}": ROLL for i in range(3001)})
    assert fused(model) == ["t3001=TRANSPOSE(t0)"]
    assert tuple(model.main.nodes[0].inputs[1].values) == ROLL


def test_random_trees_compute_what_they_did_and_are_fully_fused():
    rng, data = random.Random(0), np.arange(24).reshape(2, 3, 4)
    for _ in range(200):
        ops = rng.choices(["TRANSPOSE", "NEG"], [3, 1], k=8)
        text = " ".join(f"t{i + 1}={op}(t{rng.randint(max(0, i - 1), i)})" for i, op in enumerate(ops))
        model = transposes(text, **{f"t{i + 1}": rng.sample(range(3), 3) for i in range(8) if ops[i] != "NEG"})
        model.main.outputs.append(rng.choice(model.main.nodes).outputs[0])
        before = evaluate(model, data)
        fuse_transposes(model)
        assert evaluate(model, data) == before
        assert fuse_transposes(model) == 0


def test_a_run_time_permutation_or_a_change_of_scale_is_left_alone():
    rescaled = transposes("a=TRANSPOSE(x) b=TRANSPOSE(a)", a=SWAP, b=SWAP)
    rescaled.main.outputs[0].quantization = Quantization((0.5,), (0,))
    assert fuse_transposes(rescaled) == fuse_transposes(wire("a=TRANSPOSE(x,p) b=TRANSPOSE(a,p)")) == 0


@pytest.mark.parametrize(("hints", "kept"), [("up up up", "up"), ("up down down", None), ("up down up", None)])
def test_a_layout_hint_is_kept_only_if_the_whole_chain_agrees(hints, kept):
    options = {f"t{i + 1}": {"perm": SWAP, "direction": hint} for i, hint in enumerate(hints.split())}
    model = chain("Transpose", "Transpose", "Transpose", **options)
    fuse_transposes(model)
    assert [node.options.get("direction") for node in model.nodes()] == [kept]
