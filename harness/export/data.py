"""Writes the two files that device/runner/module.c reads, in the terms of harness/devices/batch.py.

cases.bin  = blob(payload)*                  one for each test; empty if it is never run
payload    = nodes has_control_flow trial blob(subgraph*) cut*
trial      = case blob(blob(bounds*)*)       for each invocation, for each output
subgraph   = index first_node nodes blob(blob(op)*)
cut        = for_causes blob(node*) blob(name) trial    nodes alone, then windows, then those that only causes need

index.bin  = MAGIC VERSION blob(header test*) crc32
header     = blob(batch of probes) blob(library) blob(device) quiet_ms only_named blob(blob(accelerator)*)
             blob(setting*) flake_attempts blob(name of an outcome)* faulty declined blob(the table of outcomes.py)
setting    = blob(property) blob(blob(harmless value)*)
test       = blob(name) blob(label) blob(command) blob(problem) blob(blob(allowance)*) crc32 of the payload
allowance  = skip line cover blob(blob(line*)*) blob(rest*)     for each cut, the causes that it is an occurrence of
cover      = refusal most_on_cpu blob(an `enum cover` for each node)    what the rules allow; what its own line does
line       = blob(reason) blob(most_on_cpu for each outcome, most_error)
rest       = blob(for each cut: is it a failing occurrence?)
             blob(for each cut, for each outcome of the model: the cut's harmless outcomes)

An outcome is its position in `Outcome`, and a set of them has a bit for each.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from harness.devices.batch import Pieces, blob, blob_list, case_fields, number, write_batch
from harness.devices.checks import HARMLESS_SETTINGS
from harness.devices.probes import probes
from harness.errors import InputError
from harness.execute.cause_pieces import Rest, name_nodes
from harness.execute.oracle import FLAKE_ATTEMPTS
from harness.export.allowances import Allowance, LineLimits, line_of
from harness.export.bounds import encode_bounds
from harness.export.causes import Excuse, is_harmless, own_cuts
from harness.export.fields import array, texts, write_blob
from harness.export.outcomes import outcome_table
from harness.graph.connectivity import Nodes
from harness.judge.outcome import NodeRef, Outcome
from harness.judge.prepared import Prepared, Trial
from harness.options import Backend

INDEX, CASES = "generated/index.bin", "generated/cases.bin"
MAX_NODES = 1 << 20
QUIET_SECONDS = 20.0
"""The runner prints something at least this often. Tradefed gives up after 60 s."""

_MAGIC, _VERSION = int.from_bytes(b"NNHM", "little"), 4
_OUTCOMES = list(Outcome)
_LIMITS = struct.Struct(f"<{len(_OUTCOMES)}id")


@dataclass(frozen=True, slots=True)
class Header:
    """What holds for every test of a module."""

    backend: Backend
    library: str
    device: str
    accelerators: Sequence[str]
    only_named: bool


@dataclass(frozen=True, slots=True)
class ModuleTest:
    """One case, with all that the module needs to run and judge it."""

    name: str
    label: str
    command: str
    problem: str
    """Why the host cannot judge it."""
    prepared: Prepared | None
    """None if it is never run."""
    allowances: Sequence[Allowance]
    """One for each of the header's accelerators, then one for any other if those are tested."""
    excuses: Sequence[Excuse]
    """One for each allowance."""
    cause_cuts: Mapping[Nodes, Trial]


def write_data(index: Path, cases: Path, header: Header, tests: Iterable[ModuleTest]) -> None:
    with index.open("wb") as index_file, cases.open("wb") as cases_file:
        index_file.write(number(_MAGIC) + number(_VERSION))
        entries = (_write_test(cases_file, test) for test in tests)
        checksum = write_blob(index_file, chain([_header(header)], entries))
        index_file.write(checksum)


def _header(header: Header) -> Pieces:
    return [
        *blob([write_batch(probes(), header.backend)]),
        *texts([header.library, header.device]),
        number(int(1000 * QUIET_SECONDS)),
        number(header.only_named),
        *blob(texts(header.accelerators)),
        *blob_list([*texts([name]), *blob(texts(values))] for name, values in HARMLESS_SETTINGS.items()),
        number(FLAKE_ATTEMPTS),
        *texts(_OUTCOMES),
        number(_bits(outcome.faulty for outcome in _OUTCOMES)),
        number(_bits(outcome.declined for outcome in _OUTCOMES)),
        *blob([bytes(map(_OUTCOMES.index, outcome_table()))]),
    ]


def _write_test(cases: BinaryIO, test: ModuleTest) -> Pieces:
    """Writes its payload, and returns its part of the index."""
    checksum = write_blob(cases, _payload(test.prepared, test.cause_cuts) if test.prepared else ())
    allowances = (
        blob([number(allowance.skip), *_line(allowance.own), *_cover(allowance), *_excuse(excuse, test)])
        for allowance, excuse in zip(test.allowances, test.excuses, strict=True)
    )
    return [*texts([test.name, test.label, test.command, test.problem]), *blob_list(allowances), checksum]


def _payload(prepared: Prepared, cause_cuts: Mapping[Nodes, Trial]) -> Iterator[Pieces]:
    """A cut at a time, since those of a large model lie on disk."""
    if prepared.nodes >= MAX_NODES:
        raise InputError(f"{prepared.label}: it has more than the limit of {MAX_NODES - 1:,} nodes. Leave it out.")
    starts, nodes = {}, 0
    for graph, ops in prepared.ops.items():
        starts[graph], nodes = nodes, nodes + len(ops)
    subgraphs = (
        [*map(number, (graph, starts[graph], len(ops))), *blob(texts(ops))] for graph, ops in prepared.ops.items()
    )
    cuts = prepared.cuts
    yield [number(nodes), number(cuts.has_control_flow), *_trial(prepared.whole), *blob_list(subgraphs)]
    for each in cuts.in_order():
        yield [number(False), *_cut(prepared, starts[prepared.graph], cuts.parts[each], cuts[each])]
    for indices, trial in cause_cuts.items():
        yield [number(True), *_cut(prepared, starts[prepared.graph], sorted(indices), trial)]


def _cut(prepared: Prepared, first_node: int, indices: Sequence[int], trial: Trial) -> Pieces:
    ops = prepared.ops[prepared.graph]
    name = name_nodes([str(NodeRef(ops[index], index, prepared.graph)) for index in indices])
    return [*array(first_node + np.array(indices, np.uint32)), *texts([name]), *_trial(trial)]


def _trial(trial: Trial) -> Pieces:
    return [
        *case_fields(trial.case, with_cache=False),
        *blob_list(blob_list(map(encode_bounds, row)) for row in trial.bounds),
    ]


def _line(line: LineLimits) -> Pieces:
    limits = _LIMITS.pack(*(line.most_on_cpu[outcome] for outcome in _OUTCOMES), line.most_error)
    return [*texts([line.reason]), *blob([limits])]


def _cover(allowance: Allowance) -> Pieces:
    most_on_cpu = max(0, allowance.own.most_on_cpu[Outcome.PARTIAL])
    return [number(allowance.cover.refusal), number(most_on_cpu), *blob([allowance.cover.nodes])]


def _excuse(excuse: Excuse, test: ModuleTest) -> Pieces:
    if not (test.prepared and excuse.occurrences):
        return [*blob([]), *blob([])]
    cuts = [*own_cuts(test.prepared), *test.cause_cuts]
    nodes = test.prepared.nodes
    causes = (blob_list(_line(line_of(cause, nodes)) for cause in excuse.occurrences.get(cut, ())) for cut in cuts)
    rests = (_rest(failing, rest, cuts) for failing, rest in excuse.rests.items())
    return [*blob_list(causes), *blob_list(rests)]


def _rest(failing: frozenset[Nodes], rest: Rest, cuts: Sequence[Nodes]) -> Pieces:
    checked, not_run = set(rest.pieces), bytes([_bits(True for _ in _OUTCOMES)]) * len(_OUTCOMES)
    harmless = [_harmless(cut in rest.regions, cut in rest.windows) if cut in checked else not_run for cut in cuts]
    return [*blob([bytes(cut in failing for cut in cuts)]), *blob(harmless)]


@cache
def _harmless(is_region: bool, is_window: bool) -> bytes:
    return bytes(_bits(is_harmless(cut, model, is_region, is_window) for cut in _OUTCOMES) for model in _OUTCOMES)


def _bits(flags: Iterable[bool]) -> int:
    return sum(flag << position for position, flag in enumerate(flags))
