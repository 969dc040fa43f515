"""Builds the one-node models that `declines` tries. It runs the reference, so it belongs in a worker."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from harness.cases.case import Case, Recipe
from harness.errors import InputError
from harness.execute.candidates import LABEL, Source
from harness.graph.attributes import data_of
from harness.graph.model import DType
from harness.judge.outcome import NodeRef
from harness.reduce.declines import ALONE, AROUND
from harness.reduce.knobs import MILD, Edit, Knob, Range, knobs_of
from harness.reduce.variants import build_variant

_MAX_BYTES = 16 << 20
_SMALL = 8
_SLICE_STRIDES = 3
"""The position of that operand of a STRIDED_SLICE."""
_DECIDING = (
    *(Edit.DTYPE, Edit.OPTION, Edit.SIZE, Edit.RANK, Edit.AXIS, Edit.ADJOINT, Edit.FLATTENING, Edit.BROADCAST),
    *(Edit.CONSTANT, Edit.OPERANDS, Edit.BIAS, Edit.PER_CHANNEL, Edit.OUTPUT_SCALE, Edit.SETTING),
)
"""The kinds of change that may decide whether a node is taken."""


def build_probes(node: NodeRef, how: str, recipe: Recipe) -> list[Case]:
    """Variants of one node of a case, without those that make no sense."""
    case = recipe.load()
    if case.graph is not case.model.graphs[node.graph]:
        return []
    alone = Source(case).cut([node.index])
    source = Source(Case(LABEL, alone.flatbuffer, alone.invocations[:1]))
    if len(alone.model.graphs) > 1:
        return []
    probes, room = [], _MAX_BYTES
    for changes in _changes(source.case, how):
        with suppress(InputError):
            probes.append(build_variant(frozenset(changes.items()), source) if changes else source.case)
            room -= len(probes[-1].flatbuffer) + sum(array.nbytes for array in probes[-1].invocations[0].inputs)
        if room <= 0:
            break
    return probes


def _changes(case: Case, how: str) -> Iterator[dict[Knob, Any]]:
    if how == ALONE:
        yield {}
        return
    knobs = {knob: values for knob, values in knobs_of(case, MILD, False).items() if knob.edit in _DECIDING}
    if how == AROUND:
        yield {}
        for knob, values in knobs.items():
            near = values.around if knob.edit in (Edit.OPTION, Edit.RANK) else values.far_from
            yield from ({knob: value} for value in near(values.original))
        return
    own = data_of(case.graph.nodes[0]).dtype
    retyped = {} if own == how else {Knob(Edit.DTYPE, where=own): DType(how)}
    if knobs.keys() >= retyped.keys():
        yield retyped
        if plain := {knob: value for knob in knobs if (value := _plain(knob, knobs[knob])) != knobs[knob].original}:
            yield retyped | plain


def _plain(knob: Knob, values: Range) -> Any:
    """The value that an accelerator is likeliest to take."""
    original = values.original
    if knob.edit is Edit.OPTION and values.choices is None:
        return min(original, 2 if knob.where[0] in ("filter_height", "block_size") else 1)
    if knob.edit is Edit.OPTION:
        return {"fused_activation_function": "NONE"}.get(knob.where[0], False if original is True else original)
    if knob.edit is Edit.SIZE:
        is_kernel = knob.where == ((1, 1), (1, 2))
        return min(original, 3 if is_kernel else _SMALL)
    if knob.edit is Edit.SETTING and knob.where[0] == _SLICE_STRIDES:
        return 1
    if knob.edit is Edit.RANK:
        return min(original, 4)
    if knob.edit is Edit.BROADCAST and knob.where is None:
        return "none"
    return {Edit.PER_CHANNEL: False, Edit.BIAS: True}.get(knob.edit, original)
