"""Writes a case's invocations as a zip test's script."""

from collections.abc import Iterator

from harness.cases.case import Case, Expected
from harness.cases.layout import Layout
from harness.cases.ports import Ports, ports
from harness.cases.script_reader import implied_signature, real_scale
from harness.cases.textproto import quote
from harness.cases.values import format_shape, format_values
from harness.graph.model import Array, Tensor


def script_parts(case: Case, layout: Layout) -> Iterator[bytes]:
    """All but the `load_model` line, which depends on the name that the case gets."""
    inputs, outputs = ports(case.model, case.signature)
    if case.signature != implied_signature(case.model):
        yield f"signature: {quote(case.signature or '')}\n".encode()
    last_shapes = None
    for number, invocation in enumerate(case.invocations):
        shapes = {i: format_shape(array.shape).encode() for i, array in enumerate(invocation.inputs)}
        # Upstream's runner forgets a model's state at each reshape, so none is written that is not needed.
        if shapes != last_shapes:
            last_shapes = shapes
            yield b"reshape {\n"
            yield from _fields(b"input", shapes, inputs, layout)
            yield b"}\n"
        expected = sorted(invocation.expected.items())
        values = {i: format_values(_written(e, outputs.tensors[i])) for i, e in expected if e.values is not None}
        sizes = {i: format_shape(e.shape).encode() for i, e in expected if e.shape is not None}
        yield b'invoke {\n  id: "%d"\n' % number
        yield from _fields(b"input", dict(enumerate(map(format_values, invocation.inputs))), inputs, layout)
        yield from _fields(b"output", values, outputs, layout)
        yield from _fields(b"output_shape", sizes, outputs, layout)
        yield b"}\n"


def _fields(field: bytes, values: dict[int, bytes], known: Ports, layout: Layout) -> Iterator[bytes]:
    in_order = layout is Layout.AOSP and list(values) == list(range(len(values)))
    for index, value in values.items():
        if in_order:
            yield from (b'  %s: "' % field, value, b'"\n')
        else:
            key = quote(known.names[index]).encode()
            yield from (b'  %s {\n    key: %s\n    value: "' % (field, key), value, b'"\n  }\n')


def _written(expected: Expected, output: Tensor) -> Array:
    values = expected.values
    assert values is not None
    real = values.dtype.kind == "f"
    if scale := real_scale(output):
        return values if real else scale.dequantize(values)
    if real and output.quantization and output.dtype.numpy.kind in "iu":
        return output.quantization.quantize(values.reshape(expected.shape or -1), output.dtype)
    return values
