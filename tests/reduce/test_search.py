import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.graph.connectivity import Wiring
from harness.reduce.search import smallest
from tests.graphs import chain, ladder, random_graph, wire


def search(model, cause):
    batches = []

    def first_failing(candidates):
        batches.append(candidates)
        return next((position for position, nodes in enumerate(candidates) if cause <= nodes), None)

    return smallest(Wiring(model.main), frozenset(range(len(model.main.nodes))), first_failing), batches


SHAPES = {
    "straight": chain(*["RELU"] * 600),
    "ladder": ladder(200),
    "random": random_graph(random.Random(1), ["ADD"], 600),
    "wide": wire(
        " ".join(f"a{i}=ABS(x) b{i}=NEG(a{i})" for i in range(299))
        + f" c=CONCATENATION({','.join(f'b{i}' for i in range(299))}) d=EXP(c)"
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_a_node_takes_one_batch_and_a_chain_at_most_four(shape, length):
    model = SHAPES[shape]
    chains = [nodes for nodes in Wiring(model.main).chains(frozenset(range(600))) if len(nodes) == length]
    for cause in random.Random(length).sample(chains, 8):
        found, batches = search(model, cause)
        assert found == cause
        assert len(batches) <= (1 if length == 1 else 4)


@given(st.integers(0, 10_000), st.integers(2, 40), st.integers(1, 9))
def test_any_connected_cause_is_found_exactly_and_no_candidate_is_tried_twice_in_vain(seed, size, wanted):
    draws = random.Random(seed)
    model = random_graph(draws, ["ADD"], size)
    wiring, cause = Wiring(model.main), frozenset([draws.randrange(size)])
    for node in draws.choices(range(size), k=100):
        if len(cause) < wanted and len(list(wiring.components(cause | {node}))) == 1:
            cause |= {node}
    found, batches = search(model, cause)
    assert found == cause
    assert all(len(list(wiring.components(nodes))) == 1 for batch in batches for nodes in batch)
    in_vain = [nodes for batch in batches if not any(cause <= each for each in batch) for nodes in batch]
    assert len(in_vain) == len(set(in_vain))


def test_a_long_cause_is_found_too():
    cause = frozenset(range(211, 290))
    assert search(SHAPES["straight"], cause)[0] == cause


def test_a_failure_that_needs_every_node_keeps_them_all():
    assert search(chain("ABS", "NEG", "EXP"), frozenset(range(3)))[0] == {0, 1, 2}
