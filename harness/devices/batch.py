"""Writes the batch file that device/runner/batch.c reads.

A number is 32 bits, little-endian, in a field of 16 bytes. A blob is its size as a number, its bytes, and 1 to 16
zero bytes that align what follows. So the runner uses models, shapes and text where they lie.

    batch      = MAGIC VERSION blob(delegate) blob(option*) blob(accelerator) fp16 max_partitions preference timeout_ms
                 blob(case*)
    option     = blob(key) blob(value)
    case       = blob(model) blob(cache token) blob(signature) blob(blob(output name)*) blob(blob(input*)*)
    input      = blob(name) blob(shape as int32) blob(bytes)
"""

import secrets
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, repeat

from ai_edge_litert import schema_py_generated as fb

from harness.cases.case import Case
from harness.errors import InputError
from harness.graph.buffers import to_buffer
from harness.graph.model import Array, Shape
from harness.options import AUTO, Backend, Preference

PROTOCOL_VERSION = 2
MAX_BATCH_BYTES = (1 << 31) - 1
MAX_TIMEOUT_SECONDS = 7 * 24 * 3600

_MAGIC = int.from_bytes(b"NNHB", "little")
_ALIGNMENT = 16
_INT32_MAX = (1 << 31) - 1
_PREFERENCES = {None: -1, Preference.LOW_POWER: 0, Preference.FAST_SINGLE_ANSWER: 1, Preference.SUSTAINED_SPEED: 2}
number = struct.Struct("<i12x").pack

Pieces = list[bytes]
"""Joined only once, so that a large model is not copied at each level."""


@dataclass(frozen=True, slots=True)
class _Entry:
    """The signature to call, with its names in the graph's order. The main graph needs none."""

    key: bytes = b""
    inputs: tuple[bytes, ...] = ()
    outputs: tuple[bytes, ...] = ()


def compiles_twice(backend: Backend) -> bool:
    return backend.compilation_cache and backend.delegate.traits.has_compilation_cache


def write_batch(cases: Sequence[Case], backend: Backend) -> bytes:
    header = [
        number(_MAGIC),
        number(PROTOCOL_VERSION),
        *blob([backend.delegate.encode()]),
        *blob_list(blob([part.encode()]) for option in backend.delegate_options for part in option.split("=", 1)),
        *blob([b"" if backend.accelerator == AUTO else backend.accelerator.encode()]),
        number(backend.fp16),
        number(min(backend.max_partitions, _INT32_MAX)),
        number(_PREFERENCES[backend.preference]),
        number(max(1, int(1000 * min(backend.timeout, MAX_TIMEOUT_SECONDS)))),
    ]
    return b"".join(header + blob_list(case_fields(case, compiles_twice(backend)) for case in cases))


def blob(pieces: Pieces) -> Pieces:
    size = sum(map(len, pieces))
    if size > MAX_BATCH_BYTES:
        raise InputError("A batch of models and inputs is larger than the limit of 2 GiB. Use smaller inputs.")
    return [number(size), *pieces, bytes(_ALIGNMENT - size % _ALIGNMENT)]


def blob_list(items: Iterable[Pieces]) -> Pieces:
    return blob(list(chain.from_iterable(items)))


def case_fields(case: Case, with_cache: bool) -> Pieces:
    # A driver may keep compilations under their token by itself, so no token is ever used twice.
    token = secrets.token_hex(16).encode() if with_cache else b""
    entry = _entry(case)
    return [
        *blob([case.flatbuffer]),
        _texts(token, entry.key, entry.outputs),
        *blob_list(blob_list(map(_input, chain(entry.inputs, repeat(b"")), call.inputs)) for call in case.invocations),
    ]


def _input(name: bytes, array: Array) -> Pieces:
    return [_input_head(name, array.shape), *blob([to_buffer(array)])]


# Most cases repeat these small fields, which would cost more to encode than all the rest.
@lru_cache(maxsize=256)
def _texts(token: bytes, key: bytes, outputs: tuple[bytes, ...]) -> bytes:
    return b"".join([*blob([token]), *blob([key]), *blob_list(blob([name]) for name in outputs)])


@lru_cache(maxsize=256)
def _input_head(name: bytes, shape: Shape) -> bytes:
    return b"".join([*blob([name]), *blob([struct.pack(f"<{len(shape)}i", *shape)])])


def _entry(case: Case) -> _Entry:
    """Reads only the signature's table, as reading the whole model would cost more than running it."""
    if case.signature is None:
        return _Entry()
    key = case.signature.encode()
    try:
        model = fb.Model.GetRootAs(case.flatbuffer)
        for signature in map(model.SignatureDefs, range(model.SignatureDefsLength())):
            if signature.SignatureKey() == key and signature.SubgraphIndex():
                graph = model.Subgraphs(signature.SubgraphIndex())
                inputs = map(signature.Inputs, range(signature.InputsLength()))
                outputs = map(signature.Outputs, range(signature.OutputsLength()))
                return _Entry(
                    key,
                    _names(inputs, map(graph.Inputs, range(graph.InputsLength()))),
                    _names(outputs, map(graph.Outputs, range(graph.OutputsLength()))),
                )
    except (struct.error, TypeError, AttributeError):
        return _Entry(key)  # The runner's own verifier then says what is wrong with the model.
    return _Entry()


def _names(tensor_maps: Iterable[fb.TensorMap], tensors: Iterable[int]) -> tuple[bytes, ...]:
    names = {entry.TensorIndex(): entry.Name() or b"" for entry in tensor_maps}
    return tuple(names.get(tensor, b"") for tensor in tensors)
