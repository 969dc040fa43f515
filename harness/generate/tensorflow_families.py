"""The AOSP families as TensorFlow operations, with the meaning that TensorFlow 1.13's generator gave their parameters.

They share nothing with the direct builders but the values of inputs and constants, so each checks the other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from harness.graph.model import Array, DType, Shape

Value = Any
"""A TensorFlow tensor, or what converts to one."""


@dataclass
class Feed:
    """Hands a family the direct build's inputs in order, and checks that they are what the label says."""

    inputs: Iterator[Value]
    constants: dict[str, Array]
    state: dict[str, Value]

    def input(self, shape: Shape, dtype: DType = DType.FLOAT32) -> Value:
        tensor = next(self.inputs)
        if tuple(tensor.shape) != tuple(shape) or tensor.dtype.name != dtype:
            raise ValueError(f"an input is {tensor.dtype.name}{tensor.shape}, where the label says {dtype}{shape}")
        return tensor

    def weights(self, name: str, shape: Shape, constant: bool) -> Value:
        return tf.ensure_shape(self.constants[name], shape) if constant else self.input(shape)

    def integers(self, values: object, constant: bool, dtype: DType = DType.INT32) -> Value:
        array = np.array(values, dtype.numpy)
        if constant:
            return array
        tensor = self.input(array.shape, dtype)
        if tf.executing_eagerly() and not np.array_equal(tensor, array):
            raise ValueError(f"an input holds {tensor.numpy().tolist()}, where the label says {values}")
        return tensor


def _unary(op: Callable[[Value], Value], f: Feed, input_shape: Shape, input_dtype: DType = DType.FLOAT32) -> Value:
    return op(f.input(input_shape, input_dtype))


def _binary(
    op: Callable[..., Value], f: Feed, activation: bool, dtype: DType, input_shape_1: Shape, input_shape_2: Shape
) -> Value:
    result = op(f.input(input_shape_1, dtype), f.input(input_shape_2, dtype))
    return tf.nn.relu(result) if activation else result


def _pool(op: Callable[..., Value], f: Feed, input_shape: Shape, **window: Any) -> Value:
    return op(f.input(input_shape), **window)


def _l2_pool(x: Value, **window: Any) -> Value:
    return tf.sqrt(tf.nn.avg_pool2d(tf.square(x), **window))


def _conv(
    f: Feed, channel_multiplier: int, constant_filter: bool, filter_shape: Shape, input_shape: Shape, **window: Any
) -> Value:
    x = f.input(input_shape)
    weights = f.weights("filter", (*filter_shape, input_shape[3], channel_multiplier), constant_filter)
    return tf.nn.conv2d(x, weights, **window)


def _depthwiseconv(
    f: Feed, channel_multiplier: int, constant_filter: bool, filter_size: Shape, input_shape: Shape, **window: Any
) -> Value:
    del window["dilations"]  # The generator lists them, but passes only `rate`.
    x = f.input(input_shape)
    weights = f.weights("filter", (*filter_size, input_shape[3], channel_multiplier), constant_filter)
    return tf.compat.v1.nn.depthwise_conv2d(x, weights, **window)


def _conv2d_transpose(
    f: Feed, dynamic_output_shape: bool, filter_shape: Shape, input_shape: Shape, output_shape: Shape
) -> Value:
    x, weights = f.input(input_shape), f.input(filter_shape)
    return tf.nn.conv2d_transpose(x, weights, f.integers(output_shape, not dynamic_output_shape), (1, 2, 2, 1), "SAME")


def _fully_connected(f: Feed, constant_filter: bool, shape1: Shape, shape2: Shape, **transposes: bool) -> Value:
    return tf.matmul(f.input(shape1), f.weights("input2", shape2, constant_filter), **transposes)


def _lstm(f: Feed, dtype: DType, input_vec_size: int, num_batchs: int, num_cells: int, **_: object) -> Value:
    """One step of BasicLSTMCell, with no forget bias."""
    zeros = tf.zeros((num_batchs, num_cells))
    joined = tf.concat([f.input((num_batchs, input_vec_size), dtype), f.state.get("hidden", zeros)], 1)
    kernel = f.weights("kernel", (input_vec_size + num_cells, 4 * num_cells), True)
    admit, candidate, forget, emit = tf.split(tf.nn.bias_add(joined @ kernel, f.constants["bias"]), 4, 1)
    f.state["cell"] = f.state.get("cell", zeros) * tf.sigmoid(forget) + tf.sigmoid(admit) * tf.tanh(candidate)
    f.state["hidden"] = tf.tanh(f.state["cell"]) * tf.sigmoid(emit)
    return f.state["hidden"]


def _softmax(f: Feed, dim: int, dtype: DType, input_shape: Shape) -> Value:
    return tf.nn.softmax(f.input(input_shape, dtype), dim)


def _l2norm(f: Feed, dim: int | Shape, epsilon: float | None, input_shape: Shape) -> Value:
    return tf.nn.l2_normalize(f.input(input_shape), dim, **({"epsilon": epsilon} if epsilon else {}))


def _local_response_norm(f: Feed, input_shape: Shape, **p: Any) -> Value:
    if tf.executing_eagerly() and (p["beta"] or 1) % 2 == 0 and (p["alpha"] or 0) < 0 and (p["bias"] or 0) < 0:
        # TensorFlow's kernel takes a logarithm, so it gives NaN for a negative base. An even power ignores the sign.
        p |= {"alpha": -p["alpha"], "bias": -p["bias"]}
    return tf.nn.local_response_normalization(f.input(input_shape), **p)


def _mean(
    f: Feed, axis: int | Shape | None, const_axis: bool, input_dtype: DType, input_shape: Shape, keepdims: bool
) -> Value:
    x = f.input(input_shape, input_dtype)
    axes = None if axis is None else f.integers(axis, const_axis)
    if tf.executing_eagerly() and isinstance(axis, tuple) and axis:
        # 1.13 took a repeated axis once. Today's kernel refuses it, though the converter does not.
        axes = sorted({each % len(input_shape) for each in axis})
    return tf.reduce_mean(x, axes, keepdims)


def _arg_min_max(f: Feed, input_dtype: DType, input_shape: Shape, is_arg_max: bool, output_type: DType) -> Value:
    op = tf.argmax if is_arg_max else tf.argmin
    return op(f.input(input_shape, input_dtype), f.constants["axis"].item(), tf.as_dtype(output_type.value))


def _equal(f: Feed, input_dtype: DType, input_shape_pair: Sequence[Shape]) -> Value:
    return tf.equal(*(f.input(shape, input_dtype) for shape in input_shape_pair))


def _concat(f: Feed, axis: int, base_shape: Shape, num_tensors: int, type: DType) -> Value:
    grown = axis + len(base_shape) if axis < 0 else axis
    shapes = (
        tuple(size + n if index == grown else size for index, size in enumerate(base_shape)) for n in range(num_tensors)
    )
    return tf.concat([f.input(shape, type) for shape in shapes], axis)


def _squeeze(f: Feed, axis: Shape | None, dtype: DType, input_shape: Shape) -> Value:
    return tf.squeeze(f.input(input_shape, dtype), axis)


def _expand_dims(f: Feed, axis_value: int, constant_axis: bool, input_shape: Shape, input_type: DType) -> Value:
    return tf.expand_dims(f.input(input_shape, input_type), f.integers([axis_value], constant_axis))


def _pad(f: Feed, constant_paddings: bool, dtype: DType, input_shape: Shape, paddings: object) -> Value:
    return tf.pad(f.input(input_shape, dtype), f.integers(paddings, constant_paddings))


def _transpose(f: Feed, constant_perm: bool, dtype: DType, input_shape: Shape, perm: Shape) -> Value:
    return tf.transpose(f.input(input_shape, dtype), f.integers(perm, constant_perm))


def _blocks(op: Callable[..., Value], margins: str, f: Feed, dtype: DType, input_shape: Shape, **p: Any) -> Value:
    x = f.input(input_shape, dtype)
    return op(x, *(f.integers(p[name], p[f"constant_{name}"]) for name in ("block_shape", margins)))


def _strided_slice(
    f: Feed, constant_indices: bool, dtype: DType, index_type: DType, input_shape: Shape, **p: Any
) -> Value:
    """The generator lists `shrink_axis_mask`, but does not pass it."""
    x = f.input(input_shape, dtype)
    given = [p[name] for name in ("begin", "end", "strides") if p[name] is not None]
    indices = [f.integers(values, constant_indices, index_type) for values in given]
    return tf.strided_slice(x, *indices, begin_mask=p["begin_mask"], end_mask=p["end_mask"])


FAMILIES: dict[str, Callable[..., Value]] = {
    "abs": partial(_unary, tf.abs),
    "add": partial(_binary, tf.add),
    "arg_min_max": _arg_min_max,
    "avg_pool": partial(_pool, tf.nn.avg_pool2d),
    "batch_to_space_nd": partial(_blocks, tf.batch_to_space, "crops"),
    "concat": _concat,
    "conv": _conv,
    "conv2d_transpose": _conv2d_transpose,
    "depthwiseconv": _depthwiseconv,
    "div": partial(_binary, lambda a, b: a / b if a.dtype.is_floating else a // b),
    "equal": _equal,
    "exp": partial(_unary, tf.exp),
    "expand_dims": _expand_dims,
    "floor": partial(_unary, tf.floor),
    "fully_connected": _fully_connected,
    "l2_pool": partial(_pool, _l2_pool),
    "l2norm": _l2norm,
    "local_response_norm": _local_response_norm,
    "lstm": _lstm,
    "max_pool": partial(_pool, tf.nn.max_pool2d),
    "mean": _mean,
    "mul": partial(_binary, tf.multiply),
    "pad": _pad,
    "relu": partial(_unary, tf.nn.relu),
    "relu1": partial(_unary, lambda x: tf.minimum(1.0, tf.maximum(x, -1.0))),
    "relu6": partial(_unary, tf.nn.relu6),  # 1.13 calls relu here, by a mistake that later versions fix.
    "softmax": _softmax,
    "space_to_batch_nd": partial(_blocks, tf.space_to_batch_nd, "paddings"),
    "squeeze": _squeeze,
    "strided_slice": _strided_slice,
    "sub": partial(_binary, tf.subtract),
    "transpose": _transpose,
}
