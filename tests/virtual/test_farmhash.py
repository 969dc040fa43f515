import numpy as np
import pytest

from harness.virtual.kernels.farmhash import fingerprint64

# From tf.fingerprint, at lengths that take each path.
FINGERPRINTS = {
    5: 0x1F3E6F55EF272BCF,
    8: 0xDC480BBCE8C737A7,
    16: 0xFBB2740319962D9B,
    17: 0xA55B9970B7B70074,
    33: 0xFB43F626C43B2047,
    64: 0x7CEC12BE5A094EF5,
    65: 0xA9E102FC180DFFFC,
    128: 0x0908FDF8390E268D,
    200: 0xD1B5C8FBF7334565,
}


@pytest.mark.parametrize("size", FINGERPRINTS)
def test_fingerprints_are_tensorflows(size):
    assert fingerprint64(np.array([np.arange(size) * 7 % 251] * 2, np.uint8)).tolist() == [FINGERPRINTS[size]] * 2
