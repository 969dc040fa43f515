"""Writes the two files that device/runner/module.c and compare.c read, in the terms of harness/devices/batch.py.

cases.bin  = blob(payload)*                  one for each test; empty if it is never run
payload    = nodes trial blob(subgraph*) blob(cut*)
trial      = case blob(blob(bounds*)*)       for each invocation, for each output
subgraph   = index first_node nodes blob(blob(op)*)
cut        = node blob(name) trial
bounds     = blob(type) blob(shape) kind width count blob(scale) blob(expected) blob(low) blob(high)
             blob(nan_allowed) row_length choices blob(ties)

index.bin  = MAGIC VERSION crc32 blob(index)
index      = blob(batch of probes) blob(library) blob(device) quiet_ms only_named blob(blob(accelerator)*)
             blob(setting*) blob(test*)
setting    = blob(property) blob(blob(harmless value)*)
test       = blob(name) blob(label) blob(command) blob(problem) blob(blob(allowance)*) crc32 of the payload
allowance  = skip blob(reason) blob(most_on_cpu for each outcome)
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from harness.devices.batch import Pieces, blob, blob_list, case_fields, number, write_batch
from harness.devices.checks import HARMLESS_SETTINGS
from harness.devices.probes import probes
from harness.errors import InputError
from harness.export.allowances import Allowance
from harness.graph.buffers import dtype_of, to_buffer
from harness.graph.model import Array
from harness.judge.bounds import Bounds, largest
from harness.judge.outcome import NodeRef, Outcome
from harness.judge.prepared import Prepared, Trial
from harness.judge.record import Backend

INDEX, CASES = "generated/index.bin", "generated/cases.bin"
MAX_NODES = 1 << 20
QUIET_SECONDS = 20.0
"""The runner prints something at least this often. Tradefed gives up after 60 s."""

_MAGIC, _VERSION = int.from_bytes(b"NNHM", "little"), 1
_KINDS = "Obiufc"
"""NumPy's kinds of type, in the order of compare.c's."""
_OUTCOMES = [Outcome(name) for name in "pass partial unsupported mismatch error crash timeout invalid".split()]


@dataclass(frozen=True, slots=True)
class Header:
    backend: Backend
    library: str
    device: str
    accelerators: Sequence[str]
    only_named: bool


@dataclass(frozen=True, slots=True)
class Description:
    """What the index says about a test."""

    name: str
    label: str
    command: str
    problem: str
    allowances: Sequence[Allowance]
    """One for each of the header's accelerators, then one for any other."""


def encode_test(test: Description, prepared: Prepared | None) -> tuple[bytes, bytes]:
    """Its part of index.bin's list of tests, and its part of cases.bin."""
    payload = b"".join(_payload(prepared)) if prepared else b""
    entry = [
        *_texts([test.name, test.label, test.command, test.problem]),
        *blob_list(blob(_allowance(each)) for each in test.allowances),
        _checksum(payload),
    ]
    return b"".join(entry), b"".join(blob([payload]))


def encode_index(header: Header, tests: list[bytes]) -> bytes:
    pieces = [
        *blob([write_batch(probes(), header.backend)]),
        *_texts([header.library, header.device]),
        number(int(1000 * QUIET_SECONDS)),
        number(header.only_named),
        *blob(_texts(header.accelerators)),
        *blob_list([*_texts([name]), *blob(_texts(values))] for name, values in HARMLESS_SETTINGS.items()),
        *blob(tests),
    ]
    index = b"".join(pieces)
    return b"".join([number(_MAGIC), number(_VERSION), _checksum(index), *blob([index])])


def encode_bounds(bounds: Bounds) -> Pieces:
    expected, low, high, keys = bounds.expected, bounds.low, bounds.high, bounds.keys
    dtype, nan_allowed, scale = expected.dtype, None, 1.0
    if dtype.kind in "fc":
        scale = largest(expected) or 1.0
        with np.errstate(all="ignore"):
            accepted = ~bounds.wrong(np.full(expected.shape, np.nan, dtype))
            if dtype.kind == "c" and low is not None and high is not None:
                high = np.asarray((high - low).real / 2)
        nan_allowed = accepted if accepted.any() else None
    edges = (None if edge is None else np.broadcast_to(edge, expected.shape).astype(dtype) for edge in (low, high))
    return [
        *_texts([dtype_of(expected).upper()]),
        *_array(np.array(expected.shape, np.int32)),
        number(_KINDS.index(dtype.kind)),
        number(dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize),
        number(expected.size),
        *_array(np.array(scale, np.float64)),
        *(piece for array in (expected, *edges, nan_allowed) for piece in _array(array)),
        *(_ties(expected, keys) if keys is not None and keys.size else [number(0), number(0), *_array(None)]),
    ]


def _ties(indices: Array, keys: Array) -> Pieces:
    _, numbers = np.unique(keys, return_inverse=True, equal_nan=False)
    return [number(indices.size // len(keys)), number(keys.shape[1]), *_array(numbers.astype(np.int32))]


def _payload(prepared: Prepared) -> Pieces:
    starts, nodes = {}, 0
    for graph, ops in prepared.ops.items():
        starts[graph], nodes = nodes, nodes + len(ops)
    if nodes >= MAX_NODES:
        raise InputError(f"{prepared.label}: it has more than the limit of {MAX_NODES - 1:,} nodes. Leave it out.")
    invoked = prepared.graph
    return [
        number(nodes),
        *_trial(prepared.whole),
        *blob_list(
            [*map(number, (graph, starts[graph], len(ops))), *blob(_texts(ops))] for graph, ops in prepared.ops.items()
        ),
        *blob_list(
            [
                number(starts[invoked] + index),
                *_texts([str(NodeRef(prepared.ops[invoked][index], index, invoked))]),
                *_trial(cut),
            ]
            for index, cut in sorted(prepared.cuts.items())
            if cut
        ),
    ]


def _trial(trial: Trial) -> Pieces:
    return [
        *case_fields(trial.case, with_cache=False),
        *blob_list(blob_list(map(encode_bounds, row)) for row in trial.bounds),
    ]


def _allowance(allowance: Allowance) -> Pieces:
    limits = np.array([allowance.most_on_cpu[outcome] for outcome in _OUTCOMES], np.int32)
    return [number(allowance.skip), *_texts([allowance.reason]), *_array(limits)]


def _array(array: Array | None) -> Pieces:
    return blob([] if array is None else [to_buffer(array)])


def _texts(texts: Iterable[str]) -> Pieces:
    return [piece for text in texts for piece in blob([text.encode(errors="backslashreplace")])]


def _checksum(data: bytes) -> bytes:
    return number(int(np.uint32(zlib.crc32(data)).view(np.int32)))
