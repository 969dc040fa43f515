"""An AOSP label in TensorFlow: its outputs there, and the model that the converter makes of it."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from harness.cases.case import Case, Invocation
from harness.cases.ports import ports
from harness.errors import InputError
from harness.generate import suite
from harness.generate.labels import parse_label
from harness.generate.tensorflow_families import FAMILIES, Feed, Value
from harness.generate.tensorflow_models import brief
from harness.graph.model import Array


class _TensorFlowCase:
    def __init__(self, label: str) -> None:
        if not suite.is_aosp(label):
            raise InputError(f"{label}: only AOSP's families and parameters are defined in TensorFlow.")
        self.label = parse_label(label)
        self.direct = suite.build(label)
        self.constants = suite.drawn_constants(label)

    def __call__(self, inputs: Sequence[Value], state: dict[str, Value]) -> Value:
        feed = Feed(map(tf.convert_to_tensor, inputs), self.constants, state)
        output = FAMILIES[self.label.family](feed, **self.label.parameters)
        if next(feed.inputs, None) is not None:
            raise ValueError("there are more inputs than the label says")
        return output


def eager_outputs(label: str) -> list[list[Array]]:
    """What the label's direct build should give, for each of its invocations."""
    definition = _TensorFlowCase(label)
    state: dict[str, Value] = {}
    return [[np.asarray(definition(invocation.inputs, state))] for invocation in definition.direct.invocations]


def through_converter(label: str) -> tuple[Case, list[list[Array]]]:
    """The converted model on the direct build's inputs, and TensorFlow's outputs.

    The converter makes no TFLite state of a cell's, so here each invocation starts from zeros.
    """
    definition = _TensorFlowCase(label)
    direct = definition.direct
    specs = [tf.TensorSpec(tensor.shape, tensor.dtype.value, tensor.name) for tensor in direct.graph.inputs]
    module = tf.Module()
    module.run = tf.function(lambda *inputs: {"output": definition(inputs, {})}, specs, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.run.get_concrete_function()], module)
    try:
        case = Case(direct.label, converter.convert(), [])
    except Exception as error:  # The converter's own error type is not public.
        raise InputError(f"{label}: the converter refuses it: {brief(str(error))}") from None
    names = ports(case.model, None)[0].names
    for invocation in direct.invocations:
        by_name = {spec.name: array for spec, array in zip(specs, invocation.inputs, strict=True)}
        case.invocations.append(Invocation([by_name[name] for name in names]))
    return case, [[np.asarray(definition(invocation.inputs, {}))] for invocation in direct.invocations]
