import random

import pytest

from harness.graph.operators import OPERATORS
from harness.graph.patterns import parse_pattern
from harness.lists.case_graph import accepts
from harness.lists.learning import MAIN_TYPES, Placements, joined, learn_rules
from harness.lists.rule_edits import _lines


def node(op, **attributes):
    return op, tuple(attributes), tuple(attributes.values())


def draw(count, seed, ops=("ADD", "CONV_2D", "MEAN")):
    r = random.Random(seed)
    return [
        node(r.choice(ops), dtype=r.choice(MAIN_TYPES), stride=r.randint(1, 4), size=r.randint(1, 99))
        for _ in range(count)
    ]


def learn(nodes, *truth):
    truth = [parse_pattern(text).nodes[0] for text in truth]
    declined = {each for each in nodes if any(accepts(rule, each) for rule in truth)}
    return sorted(map(str, joined(learn_rules(Placements(set(nodes) - declined, declined), declined))))


@pytest.mark.parametrize(
    "truth",
    [
        ["ADD"],
        ["ADD|MEAN[dtype=int8|uint8]"],
        ["ADD|MEAN[dtype=float32]"],
        ["CONV_2D[stride>=3]", "MEAN"],
        ["ADD[dtype=int8,stride>=2]"],
    ],
)
def test_plain_rules_are_found_again(truth):
    assert learn(draw(300, 0), *truth) == truth


def test_a_rule_for_any_operator_needs_many_operators():
    assert learn(draw(2000, 0, [f"OP{n}" for n in range(60)]), "*[dtype=float32]") == ["*[dtype=float32]"]
    assert learn(draw(300, 0), "*[dtype=float32]") == ["ADD|CONV_2D|MEAN[dtype=float32]"]


def test_a_limit_on_the_size_of_any_tensor_is_one_rule():
    nodes = [node(op, dtype="int8", longest_axis=size) for op in ("ADD", "MUL", "PAD") for size in (9, 4501, 20001)]
    assert learn(nodes, "*[longest_axis>=16385]") == ["*[longest_axis>=16385]"]


def test_a_type_that_was_never_tried_is_not_claimed_and_thin_evidence_gives_no_rule():
    nodes = [node("ADD", dtype="float32", size=size) for size in range(9)]
    assert learn(nodes, "ADD") == ["ADD[dtype=float32]"]
    assert learn(nodes[:2], "ADD") == []


@pytest.mark.parametrize("seed", range(10))
def test_no_rule_covers_a_node_that_was_taken_even_if_declines_are_random(seed):
    nodes = draw(200, seed)
    seen = Placements(set(nodes[:110]), set(nodes[90:]))
    rules = learn_rules(seen, seen.declined)
    assert not [rule for rule in rules for each in seen.taken if accepts(rule, each)]


@pytest.mark.parametrize("count", [12, 40])
def test_one_operator_that_is_taken_past_a_limit_neither_hides_nor_splits_the_limit(count):
    ops = [f"OP{number:02}" for number in range(count)]
    nodes = [node(op, dtype="int8", longest_axis=size) for op in (*ops, "PACK") for size in (9, 4501, 20001, 70001)]
    rule = "|".join(ops) + "[longest_axis>=16385]"
    assert learn(nodes, rule) == [rule]


def test_a_rule_of_many_operators_is_split_into_lines_that_cover_the_same():
    ops = sorted(OPERATORS)[:40]
    lines = _lines(parse_pattern(f"{op}[rank>=5]").nodes[0] for op in ops)
    assert [len(line.ops) for line in lines] == [16, 16, 8]
    assert sorted(op for line in lines for op in line.ops) == ops
    assert all(str(line).endswith("[rank>=5]") for line in lines)
