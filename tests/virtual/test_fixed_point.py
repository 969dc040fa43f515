import numpy as np
import pytest

from harness.virtual.kernels import fixed_point

EVERY_VALUE = np.arange(-32768, 32768)


def test_logistic_is_within_7_steps():
    assert np.abs(fixed_point.logistic(EVERY_VALUE) - 32768 / (1 + np.exp(-EVERY_VALUE / 4096))).max() < 7


@pytest.mark.parametrize("integer_bits", [0, 3, 6])
def test_tanh_is_within_13_steps(integer_bits):
    exact = 32768 * np.tanh(EVERY_VALUE / 2 ** (15 - integer_bits))
    assert np.abs(fixed_point.tanh(EVERY_VALUE, integer_bits) - exact).max() < 13
