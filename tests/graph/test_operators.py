import pytest

from harness.graph.operators import OPERATORS, CtsClass, Role, Trait, operator, operators_with
from harness.graph.schema import OPERATOR_CODES


def test_every_builtin_operator_has_a_row():
    assert set(OPERATOR_CODES) - set(OPERATORS) == set()


def test_no_row_misspells_a_builtin_operator():
    assert {name for name in OPERATORS if name.isupper()} - set(OPERATOR_CODES) == set()


@pytest.mark.parametrize(("name", "position"), [("ADD", 0), ("SPLIT", 1), ("TRANSPOSE_CONV", 2), ("MyCustomOp", 0)])
def test_the_data_follows_the_operands_that_configure(name, position):
    assert operator(name).data == position


def test_operands_past_those_in_the_row_are_data():
    assert [operator("PADV2").role(position) for position in range(3)] == [Role.DATA, Role.COUNT, Role.DATA]


def test_an_operator_moves_or_selects_or_sums_but_only_one():
    groups = [operators_with(trait) for trait in (Trait.MOVES, Trait.SELECTS, Trait.SUMS)]
    assert sum(map(len, groups)) == len(operators_with(Trait.MOVES | Trait.SELECTS | Trait.SUMS))


def test_an_operation_that_the_cts_fuzzer_lacks_has_no_class():
    assert (operator("CONV_2D").cts, operator("LSTM").cts) == (CtsClass.CONV, None)
