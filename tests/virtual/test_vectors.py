"""Android's own test vectors, which are the oracle for every kernel."""

import json

import numpy as np

from harness.virtual.model import DTYPES, QUANTIZED, TENSORS, Lifetime, Operand, Type
from tests.virtual.client import Client


def _operand(described, lifetime):
    kind = Type[described["type"]]
    shape = tuple(described["shape"])
    if described.get("omitted") or (lifetime is not Lifetime.OUTPUT and kind in TENSORS and 0 in shape):
        lifetime = Lifetime.OMITTED
    return Operand(
        kind,
        shape,
        float(np.float32(described.get("scale", 0))),
        described.get("zero_point", 0),
        lifetime,
        described.get("channel_dim", 0),
        np.array(described.get("channel_scales", []), np.float32).tobytes(),
        np.array(described["values"], DTYPES[kind]).tobytes()
        if lifetime in (Lifetime.CONSTANT, Lifetime.INPUT)
        else b"",
    )


def _check(vector):
    roles = dict.fromkeys(vector["inputs"], Lifetime.INPUT) | dict.fromkeys(vector["outputs"], Lifetime.OUTPUT)
    operands = [_operand(each, roles.get(index, Lifetime.CONSTANT)) for index, each in enumerate(vector["operands"])]
    operations = [(each["type"], each["inputs"], each["outputs"]) for each in vector["operations"]]
    outputs = Client().run(operands, operations)
    for index, actual in zip(sorted(vector["outputs"]), outputs, strict=True):
        described = vector["operands"][index]
        if described.get("ignored"):
            continue
        expected = np.array(described["values"], actual.dtype).astype(float)
        # The limits of Android's own test harness.
        absolute = 1 if operands[index].type in QUANTIZED else 1e-5
        relative = 5 * 2**-23 if actual.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual.ravel().astype(float), expected, relative, absolute)


def test_the_driver_passes_every_vector(data):
    files = [data / "nnapi-cts" / name for name in ("vectors.jsonl", "quantized_lstm.jsonl")]
    vectors = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    failures = {}
    for vector in vectors:
        try:
            _check(vector)
        except Exception as error:
            failures[vector["name"]] = str(error)
    assert len(vectors) == 728
    assert not failures, "\n".join(f"{name}: {reason}" for name, reason in failures.items())
