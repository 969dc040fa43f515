import itertools

import pytest

from harness.graph.patterns import parse_pattern
from harness.reduce.rules import Example, learn

NODES = [
    {"dtype": dtype, "quantized": dtype != "float32", "channels": channels, "batch": batch, "size": channels * batch}
    for dtype, channels, batch in itertools.product(("float32", "uint8", "int8"), range(1, 18), (1, 2, 5))
]


def examples_of(*patterns):
    wanted = [parse_pattern(f"*[{conditions}]").nodes[0] for conditions in patterns]
    return [Example([node], any(each.accepts_attributes(node) for each in wanted)) for node in NODES]


def learned(examples, anchor):
    return ",".join(str(test.condition) for test in learn(examples, anchor))


@pytest.mark.parametrize(
    "truth",
    ["channels>=11", "quantized=true,size>=24", "dtype=int8,channels=3", "channels%4!=0", "channels<=9,channels>=5"],
)
def test_the_plainest_conditions_are_found(truth):
    examples = examples_of(truth)
    assert set(learned(examples, next(each for each in examples if each.failed)).split(",")) == set(truth.split(","))


def test_failures_of_another_cause_do_not_bend_the_rule():
    examples = examples_of("channels>=14", "dtype=uint8,batch=5")
    anchor = next(each for each in examples if each.nodes[0]["channels"] == 17)
    assert learned(examples, anchor) == "channels>=14"


def test_one_stray_pass_adds_no_condition():
    examples = [Example(each.nodes, each.nodes[0] is not NODES[70]) for each in examples_of()]
    assert learned(examples, examples[0]) == ""
