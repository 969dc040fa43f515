import pytest

from harness.generate import suite
from harness.judge import comparison
from harness.judge.error_size import ErrorSize
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria


@pytest.mark.parametrize("error", [0, 3, 30, 3000])
def test_the_quick_answer_never_calls_a_weak_output_strong(monkeypatch, error):
    recipes = suite.recipes("fused")[::12] + suite.recipes("values")[::40]
    every = [prepare(Criteria(), recipe.load()).whole.bounds for recipe in recipes]

    def answers():
        size = ErrorSize(error, error, 0)
        return [comparison.is_weak(rows, [[each.expected for each in row] for row in rows], size) for rows in every]

    quick = answers()
    monkeypatch.setattr(comparison, "_is_clearly_strong", lambda *_: False)
    assert quick == answers()
    assert not all(quick) and (any(quick) or error < 30)
