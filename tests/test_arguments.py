from pathlib import Path

import numpy as np
import pytest

from harness.arguments import checked
from harness.errors import InputError
from harness.generate.write import write_tests
from harness.lists.update import plan_update
from harness.options import Backend, Delegate, Policy, Selection


def test_plain_values_stand_for_their_types():
    assert checked(Backend(delegate="nnapi"), Backend, "backend").delegate is Delegate.NNAPI
    given = Selection(inputs=[Path("a")], seed=np.int64(3))
    assert checked(given, Selection, "selection") == Selection(inputs=("a",), seed=3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: checked(Selection(only="a*"), Selection, "selection"), "got `str` - at `only`"),
        (lambda: checked(Policy(tolerance="loose"), Policy, "policy"), "'loose' - at `tolerance`"),
        (lambda: checked(Policy(lists=object()), Policy, "policy"), "cannot hold"),
        (lambda: write_tests(["floor"], "out"), "must be a Recipe"),
        (lambda: write_tests([], "out", "tar"), "layout: "),
        (lambda: plan_update(["runs/first"], "manifests"), "Run.open"),
    ],
)
def test_a_wrong_type_is_bad_input(call, words):
    with pytest.raises(InputError, match=words):
        call()
