"""Builds a variant of a small case by editing its graph. The reference refuses one that makes no sense."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from harness.cases.case import Case
from harness.errors import InputError
from harness.execute.candidates import Source
from harness.graph.attributes import PADDING, attributes, data_of
from harness.graph.model import DType, Node, Tensor
from harness.graph.operators import Role, operator
from harness.reduce import resizing, retyping
from harness.reduce.draft import Draft
from harness.reduce.knobs import MILD, NEIGHBOURS, Edit, Knob, Variant, has_plain_numbers


def build_variant(variant: Variant, source: Source) -> Case:
    """The original's nodes keep their order. Neighbours stand before them and after them."""
    knobs, draft = dict(variant), Draft(source.case)
    try:
        for knob, dtype in variant:
            if knob.edit is Edit.DTYPE and dtype is not knob.where:
                retyping.retype(draft, knob.where, dtype)
        _change_values(draft, knobs.get(Knob(Edit.VALUES)), knobs.get(Knob(Edit.MAGNITUDE), 1.0))
        shared = [data_of(node).quantization == node.outputs[0].quantization for node in draft.graph.nodes]
        for index, (node, original) in enumerate(zip(draft.graph.nodes, source.case.graph.nodes, strict=True)):
            # A knob for several options or axes comes first, so that a knob for one of them overrides it.
            own = sorted(((k, v) for k, v in variant if k.node == index), key=lambda each: -len(str(each[0].where)))
            edits = {edit: [(knob.where, value) for knob, value in own if knob.edit is edit] for edit in Edit}
            _change_shapes(draft, node, original, edits)
            _change_operands(draft, node, edits)
            _change_scales(draft, node, original, edits, shared[index])
            draft.run(node)
        _add_neighbours(draft, knobs)
        return draft.case()
    except (ValueError, LookupError, ArithmeticError) as error:
        raise InputError(f"the edits do not fit this model: {error}") from None


def data_inputs(graph_nodes: list[Node], inputs: list[Tensor]) -> list[Tensor]:
    """The model's inputs that hold data, and not indices or settings."""
    data = {t for n in graph_nodes for i, t in enumerate(n.inputs) if operator(n.op).role(i) is Role.DATA}
    return [tensor for tensor in inputs if tensor in data]


def _change_values(draft: Draft, kind: str | None, factor: float) -> None:
    nodes = draft.graph.nodes
    positive = any(operator(node.op).positive is not None for node in nodes)
    for tensor in data_inputs(nodes, draft.graph.inputs):
        arrays, steps = retyping.real_values(draft, tensor), tensor.quantization
        if not has_plain_numbers(tensor) and not retyping.is_quantized(tensor):
            continue
        if kind == "mild":
            limits = np.iinfo(tensor.dtype.numpy) if steps else None
            reach = MILD if tensor.dtype.is_float else 25 * MILD
            low, high = steps.dequantize(np.array([limits.min, limits.max])) if steps and limits else (-reach, reach)
            arrays = [draft.random.uniform(high / 16 if positive else low, high, tensor.shape) for _ in arrays]
        elif kind == "positive":
            arrays = [np.abs(array) for array in arrays]
        if steps:
            draft.store(tensor, [steps.quantize(np.asarray(array), tensor.dtype) for array in arrays])
        else:
            draft.store(tensor, [np.asarray(array * factor).astype(tensor.dtype.numpy) for array in arrays])
    fixed = {node.outputs[0] for node in nodes if retyping.prescribed(node)}
    for tensor in draft.graph.tensors() if factor != 1 else ():
        if tensor.data is None and tensor not in fixed:
            _requantize(tensor, factor)


_Edits = dict[Edit, list[tuple[Any, Any]]]
"""For one node: where each edit applies, and its value."""


def _change_shapes(draft: Draft, node: Node, original: Node, edits: _Edits) -> None:
    for names, value in edits[Edit.OPTION]:
        node.options.update(dict.fromkeys(names, value))
    sizes = _sizes_from_earlier_nodes(draft, node, original)
    for places, size in edits[Edit.SIZE]:
        sizes.update(dict.fromkeys(places, size))
    resizing.set_sizes(draft, node, sizes)
    resizing.follow_data(draft, node, original)
    for _, ratios in edits[Edit.RATIO]:
        draft.store(node.operands[1], [np.ceil(np.multiply(data_of(node).shape[1:3], ratios)).astype(np.int32)])
    for (position, elements), value in edits[Edit.SETTING]:
        values = draft.values(node.operands[position])[0].copy()
        values.flat[list(elements)] = value
        draft.store(node.operands[position], [values])
    resizing.fit_blocks(draft, node)
    for _, order in edits[Edit.ORDER]:
        draft.store(node.operands[1], [np.array(order, np.int32)])
    _change_broadcast(draft, node, edits[Edit.BROADCAST])
    for _, axis in edits[Edit.AXIS]:
        resizing.set_axis(draft, node, axis)
    for position, adjoint in edits[Edit.ADJOINT]:
        resizing.set_adjoint(draft, node, position, adjoint)
    for _, flattens in edits[Edit.FLATTENING]:
        resizing.set_flattening(draft, node, flattens)
    for _, negative in edits[Edit.NEGATIVE_BOUNDS]:
        resizing.set_negative_bounds(draft, node, negative)
    if any(added for _, added in edits[Edit.LAST_AXIS]):
        resizing.add_last_axis(draft, node)
    for _, rank in edits[Edit.RANK]:
        resizing.set_rank(draft, node, rank)
    if node.op in PADDING and attributes(node).get("margin") == 0 and attributes(original).get("margin") != 0:
        raise InputError("the edits leave nothing to pad")


def _change_operands(draft: Draft, node: Node, edits: _Edits) -> None:
    for position, constant in edits[Edit.CONSTANT]:
        node.inputs[position] = draft.add(node.operands[position], draft.values(node.operands[position]), constant)
    for _, count in edits[Edit.OPERANDS]:
        more = [_another(draft, node.operands[-1]) for _ in range(count - len(node.inputs))]
        node.inputs = [*node.inputs[:count], *more]
        if node.op == "PACK":
            node.options["values_count"] = count
    for _, count in edits[Edit.PARTS]:
        resizing.set_parts(draft, node, count)
    for _, repeated in edits[Edit.REPEATED]:
        _change_repetition(draft, node, repeated)
    for _, present in edits[Edit.BIAS]:
        _change_bias(draft, node, present)


def _sizes_from_earlier_nodes(draft: Draft, node: Node, original: Node) -> dict[resizing.Place, int]:
    """Where an operand already has another size, the axes that are tied to it get that size too."""
    sizes = {}
    for group in resizing.tied_axes(original):
        for position, axis in group:
            new, old = node.inputs[position], original.inputs[position]
            if new and old and len(new.shape) == len(old.shape) and new.shape[axis] != old.shape[axis]:
                sizes.update(dict.fromkeys(group, new.shape[axis]))
    return sizes


def _another(draft: Draft, tensor: Tensor) -> Tensor:
    """A new input with the same values in another order."""
    arrays = [draft.random.permutation(array.ravel()).reshape(array.shape) for array in draft.values(tensor)]
    return draft.add(tensor, arrays)


def _change_broadcast(draft: Draft, node: Node, forms: list[tuple[int | None, Any]]) -> None:
    """First no operand is broadcast, and then those that have a form."""
    if forms:
        full = np.broadcast_shapes(*(tensor.shape for tensor in node.operands))
        for position, tensor in enumerate(node.operands):
            form = dict(forms).get(position, (True,) * len(full))
            if draft.is_leaf(tensor):
                shape = [size if kept else 1 for size, kept in zip(full[::-1], form[::-1], strict=False)]
                draft.resize(tensor, tuple(shape[::-1]))


def _change_repetition(draft: Draft, node: Node, repeated: bool) -> None:
    positions = resizing.data_positions(node)
    if repeated:
        kept = max(positions, key=lambda position: not draft.is_leaf(node.operands[position]))
        node.inputs[positions[0] if kept != positions[0] else positions[1]] = node.inputs[kept]
        return
    for position in positions:
        if (tensor := node.operands[position]) in node.inputs[:position]:
            node.inputs[position] = _another(draft, tensor)


def _change_bias(draft: Draft, node: Node, present: bool) -> None:
    position, weights = operator(node.op).bias, node.operands[1]
    if present and not retyping.bias_of(node):
        channels = weights.shape[0]
        dtype = np.int32 if retyping.is_quantized(data_of(node)) else np.float32
        node.inputs[position:] = [draft.setting(np.arange(channels) % 3 + 1, dtype)]
    elif not present:
        node.inputs[position:] = [None] if node.op == "FULLY_CONNECTED" else []


def _change_scales(draft: Draft, node: Node, original: Node, edits: _Edits, shares_scale: bool) -> None:
    data, output, weighted = data_of(node), node.outputs[0], operator(node.op).bias
    for _, per_channel in edits[Edit.PER_CHANNEL]:
        retyping.set_per_channel(draft, node, per_channel and data.dtype is DType.INT8)
    for _, point in edits[Edit.ZERO_POINT]:
        for tensor in [t for t in node.operands if draft.is_leaf(t) and t.quantization == data.quantization]:
            _requantize(tensor, zero_point=point)
    for _, point in edits[Edit.WEIGHTS_ZERO_POINT]:
        retyping.set_weights_zero_point(draft, node, point)
    for _, factor in edits[Edit.SECOND_SCALE]:
        _requantize(node.operands[1], factor)
    if shares_scale and not weighted:
        for tensor in node.outputs:
            tensor.quantization = tensor.quantization and data.quantization
    if weighted:
        retyping.rescale_bias(node)
        _requantize(output, math.sqrt(_terms(node) / _terms(original)))
    for _, point in edits[Edit.OUTPUT_ZERO_POINT]:
        _requantize(output, zero_point=point)
    for _, factor in edits[Edit.OUTPUT_SCALE]:
        _requantize(output, factor)


def _terms(node: Node) -> float:
    """How many products go into one element. The sum grows with the root of that."""
    weights = node.operands[1]
    return weights.size / weights.shape[-1 if node.op == "DEPTHWISE_CONV_2D" else 0]


def _requantize(tensor: Tensor, factor: float = 1.0, zero_point: int | None = None) -> None:
    if (steps := tensor.quantization) and retyping.is_quantized(tensor):
        points = steps.zero_points if zero_point is None else (zero_point + np.iinfo(tensor.dtype.numpy).min,)
        tensor.quantization = replace(steps, scales=(steps.scales[0] * factor,), zero_points=points)


def _add_neighbours(draft: Draft, knobs: dict[Knob, Any]) -> None:
    graph = draft.graph
    # A neighbour with one of the model's own operators could have the same fault.
    op = knobs.get(Knob(Edit.NEIGHBOUR)) or min(NEIGHBOURS, key=[node.op for node in graph.nodes].count)
    if replacement := knobs.get(Knob(Edit.REPLACED)):
        result = graph.nodes[-1].outputs[0]
        graph.nodes = [_copying(draft, replacement, draft.add(result, draft.values(result)))]
        graph.outputs = list(graph.nodes[0].outputs)
    core = list(graph.nodes)
    if knobs.get(Knob(Edit.BEFORE)):
        read = dict.fromkeys(tensor for node in core for tensor in node.operands)
        copies = {t: _copying(draft, op, t) for t in read if t in draft.feeds and draft.is_leaf(t)}
        for node in core:
            node.inputs = [copies[t].outputs[0] if t in copies else t for t in node.inputs]
        graph.nodes[:0] = copies.values()
    if count := knobs.get(Knob(Edit.READERS)):
        results = core[-1].outputs
        readers = [_copying(draft, op, tensor) for tensor in results for _ in range(count)]
        kept = [t for t in graph.outputs if t not in results or knobs.get(Knob(Edit.OUTPUT), True)]
        graph.nodes += readers
        graph.outputs = kept + [reader.outputs[0] for reader in readers]


def _copying(draft: Draft, op: str, tensor: Tensor) -> Node:
    """A node whose output is its input. Only a RELU changes it."""
    others: list[Tensor | None] = []
    if op == "RESHAPE":
        others = [draft.setting(tensor.shape)]
    elif op == "MAXIMUM":
        others = [draft.add(tensor, [np.min(draft.values(tensor)).reshape(1)[: len(tensor.shape) or 1]], constant=True)]
    output = replace(tensor, data=None)
    draft.computed.add(output)
    draft.store(output, draft.values(tensor))
    return Node(op, [tensor, *others], [output])
