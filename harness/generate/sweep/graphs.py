"""Builds the graph of a `boundary`, `values` or `form` label."""

import difflib
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from harness.errors import InputError
from harness.generate import layers
from harness.generate.builder import QUANTIZED, Builder, per_tensor, require
from harness.generate.labels import spell_value
from harness.generate.layers import Sampling
from harness.generate.shapes import Axes, Count, Padding, Window
from harness.generate.sweep.inputs import Inputs, Values
from harness.generate.sweep.kinds import kinds_of_values, special_kinds
from harness.generate.sweep.table import ANY_RANK, TABLE, Entry
from harness.graph.model import DType, Node, Quantization, Tensor

Dimensions = tuple[Count, ...]
_COARSER = 64
# Results go past the output's range by these factors, which is within 16 bits and then past them.
_FINER = {"saturating": 64, "overflowing": 512}
_SETTINGS = {setting for entry in TABLE.values() for setting in entry.settings}


def operator_graph(
    g: Builder,
    op: str,
    dtype: DType,
    shape: Dimensions,
    values: Values = "plain",
    first: str | None = None,
    then: str | None = None,
    readers: Annotated[int, Meta(ge=0, le=100)] = 0,
    tap: bool = False,
    repeat: bool = False,
    reread: bool = False,
    share: bool = False,
    last: bool = False,
    depth: Annotated[int, Meta(ge=1, le=300)] = 1,
    other: Dimensions | None = None,
    axis: int | None = None,
    axes: Axes | None = None,
    count: Count | None = None,
    filters: Count | None = None,
    window: Window | None = None,
    stride: Window | None = None,
    dilation: Window | None = None,
    padding: Padding | None = None,
    size: Window | None = None,
    sampling: Sampling | None = None,
    block: Count | None = None,
    margin: Count | None = None,
    step: Count | None = None,
    to: DType | None = None,
    exponent: float | None = None,
) -> list[Tensor]:
    """`op` on data of this type and shape, after the operator `first` and before the operator `then`.

    docs/families.md explains the other parameters. Those from `other` on are the settings of the operator's step.
    """
    settings = {key: value for key, value in locals().items() if key in _SETTINGS and value is not None}
    entry = _checked(op, dtype, values, settings)
    g.narrow_draws = True
    new = Inputs(g, entry.domain, values, repeat)
    x = _after(first, new, shape, dtype) if first else new.first(shape, dtype)
    result, *outputs = _apply(op, new, x, **settings)
    if last:
        require(outputs, f"{op} has one output, so leave out last.")
        result, outputs = outputs[-1], []
    require(not repeat or g.nodes[-1].inputs.count(x) > 1, f"{op} has one operand of data, so leave out repeat.")
    if values == "few_steps":
        _coarsen(g, g.nodes[-1])
    if values in _FINER and result.quantization:
        result.quantization = replace(result.quantization, scales=(result.quantization.scales[0] / _FINER[values],))
    if share:
        outputs += _with_same_constants(g, g.nodes[-1])
    for _ in range(depth - 1):
        result, *others = _apply(op, new, result, **settings)
        outputs += others
    if reread:
        outputs.append(_reader(g, x, 0))
    if tap or not (then or readers):
        outputs.insert(0, result)
    if then:
        outputs += _apply(then, Inputs(g, _checked(then, result.dtype).domain), result)
    return outputs + [_reader(g, result, number) for number in range(readers)]


def _checked(op: str, dtype: DType, values: Values = "plain", settings: dict[str, Any] | None = None) -> Entry:
    if op not in TABLE:
        close = difflib.get_close_matches(op.upper(), TABLE, 1) or ["CONV_2D"]
        raise InputError(f"this family cannot build '{op}'. Use an operator's name, such as '{close[0]}'.")
    entry = TABLE[op]
    require(dtype in entry.dtypes, f"{op} is not built in tf.{dtype}. Use one of {spell_value(entry.dtypes)}.")
    if values != "plain":
        kinds = ["plain", *kinds_of_values(op, dtype), *special_kinds(op, dtype)]
        require(values in kinds, f"values='{values}' do not suit {op} in tf.{dtype}. Use one of {spell_value(kinds)}.")
    for key in settings or ():
        require(key in entry.settings, f"{op} has no '{key}'. Its settings are: {', '.join(entry.settings) or 'none'}.")
    return entry


def _apply(op: str, new: Inputs, x: Tensor, **settings: Any) -> list[Tensor]:
    ranks = TABLE[op].ranks
    require(ranks is ANY_RANK or len(x.shape) in ranks, f"{op} needs a shape of rank {' or '.join(map(str, ranks))}.")
    results = TABLE[op].step(op, new, x, **settings)
    return [results] if isinstance(results, Tensor) else results


def _after(first: str, new: Inputs, shape: Dimensions, dtype: DType) -> Tensor:
    """The result of the operator `first`. QUANTIZE and DEQUANTIZE hand on the values that the next operator needs."""
    g = new.g
    if first == "QUANTIZE":
        require(dtype in QUANTIZED, "first='QUANTIZE' goes with tf.uint8 and tf.int8 only.")
        source = new.first(shape, DType.FLOAT32)
        return g.op(first, source, dtype=dtype, span=g.spans[source])
    if first == "DEQUANTIZE":
        require(dtype is DType.FLOAT32, "first='DEQUANTIZE' goes with tf.float32 only.")
        # With this scale, whole numbers stay whole.
        source = g.input(shape, DType.UINT8, new.domain.span, quantization=per_tensor(1 / 16, 128))
        if new.values == "whole":
            g.feeds[source] &= 0xF0
        return g.op(first, source, dtype=dtype)
    plain = Inputs(g, _checked(first, dtype).domain)
    result = _apply(first, plain, plain.first(shape, dtype))[0]
    require(result.dtype is dtype, f"first='{first}' does not give tf.{dtype}.")
    return result


def _reader(g: Builder, x: Tensor, number: int) -> Tensor:
    """A node that shows any error in `x`. Each is different, so that a driver cannot merge them."""
    if x.dtype is DType.BOOL:
        return g.op("LOGICAL_OR", x, g.input(x.shape, x.dtype)) if number else g.op("LOGICAL_NOT", x)
    low, high = g.spans[x]
    op, reach = ("MUL", 2) if number % 2 else ("ADD", max(-low, high) / 2)
    operand = g.input((1,), x.dtype, layers.around_zero(reach), name="operand", constant=True, gap=reach / 2)
    return layers.arithmetic(g, op, x, operand)


def _with_same_constants(g: Builder, node: Node) -> list[Tensor]:
    """The outputs of a copy of the node, which has inputs of its own and reads the same constants."""

    def own(tensor: Tensor | None) -> Tensor | None:
        if tensor is None or tensor.data is not None:
            return tensor
        return g.input(tensor.shape, tensor.dtype, g.spans[tensor], quantization=tensor.quantization)

    outputs = [g.like(tensor, tensor.shape) for tensor in node.outputs]
    return g.node(node.op, list(map(own, node.inputs)), outputs, **node.options)


def _coarsen(g: Builder, node: Node) -> None:
    """Leaves the node's operands only a few steps, so that its output's scale is finer than their product."""
    for tensor in dict.fromkeys(node.operands):
        if old := tensor.quantization:
            factor = _COARSER if tensor.dtype in QUANTIZED else _COARSER**2
            coarse: Quantization = replace(old, scales=tuple(scale * factor for scale in old.scales))
            tensor.quantization, constant = coarse, tensor.values
            if constant is None:
                g.refill(tensor, old.dequantize(g.feeds[tensor]))
            else:
                tensor.data = np.asarray(coarse.quantize(old.dequantize(constant), tensor.dtype)).tobytes()
