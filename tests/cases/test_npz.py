import numpy as np
import pytest

from harness.cases import npz
from harness.graph.model import DType, Tensor


@pytest.mark.parametrize(
    ("image", "samples", "shapes"),
    [((2, 8), 1, [(2, 8), (2, 1)]), ((5, 8), 5, [(1, 8), (1, 1)]), ((1, 5, 8), 1, [(5, 8), (5, 1)])],
)
def test_a_large_dynamic_batch_is_taken_for_samples_in_every_input(tmp_path, monkeypatch, image, samples, shapes):
    monkeypatch.setattr(npz, "MAX_BATCH_ELEMENTS", 16)
    tensors = [
        Tensor(name, DType.FLOAT32, (1, size), shape_signature=(-1, size)) for name, size in (("a", 8), ("b", 1))
    ]
    np.savez(tmp_path / "m.npz", a=np.zeros(image), b=np.zeros((image[-2], 1)))
    opened = npz.Samples.open(tmp_path / "m.npz", ["a", "b"], tensors)
    assert [[array.shape for array in inputs] for inputs in opened] == [shapes] * samples
