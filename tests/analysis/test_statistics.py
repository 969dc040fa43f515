import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from harness.analysis.statistics import Counts, ExactTest


@given(*[st.integers(0, 60)] * 4)
def test_p_values_are_scipys(a, b, c, d):
    test, holding, among = ExactTest(240), Counts(a, b), Counts(a + c, b + d)
    expected = fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert math.exp(test.log_p(holding, among)) == pytest.approx(expected)
    assert test.stratified_p([(holding, among)]) == pytest.approx(expected)


def test_strata_take_away_what_they_explain():
    test = ExactTest(200)
    assert test.log_p(Counts(45, 45), Counts(50, 150)) < -20
    assert test.stratified_p([(Counts(45, 45), Counts(50, 50)), (Counts(0, 0), Counts(0, 100))]) > 0.5
