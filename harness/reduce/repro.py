"""Writes repro.c: a reduced case as one C file that uses only NNAPI, for a driver's engineer who has no TFLite."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from string import Template

import numpy as np

from harness.execute.oracle import Observation
from harness.files import shipped
from harness.graph.model import Array
from harness.judge.record import Target
from harness.options import AUTO, Preference
from harness.reduce.nnapi_model import Call, NnapiModel, NoNnapiModel
from harness.virtual.kernels import DEFINITIONS
from harness.virtual.model import DTYPES, Lifetime, Operand

REPRO = "repro.c"
MAX_BYTES = 16 << 20
"""Of weights, inputs and outputs. The C file is about ten times as large."""

_COMPILERS = {
    "arm64-v8a": "aarch64-linux-android",
    "armeabi-v7a": "armv7a-linux-androideabi",
    "x86_64": "x86_64-linux-android",
}
_SHARE_OF_OBSERVED = 0.75
"""An output that is wrong only as a whole gets a limit on its mean squared error: this share of the one observed."""


def compiler(target: Target) -> str:
    """The NDK's compiler for the target."""
    return f"{_COMPILERS.get(target.device.abi, _COMPILERS['arm64-v8a'])}{min(max(target.device.api, 27), 30)}-clang"


def repro_source(model: NnapiModel, failure: Observation, target: Target, attempts: int) -> str:
    """Raises NoNnapiModel. `attempts` is how often the program must try, which is more than once for a flake."""
    build, backend = model.build, target.backend
    size = sum(len(operand.value) for operand in build.operands)
    if size + sum(sum(map(len, call.inputs)) + sum(call.output_sizes) for call in model.calls) > MAX_BYTES:
        raise NoNnapiModel(f"its tensors are larger than the limit of {MAX_BYTES >> 20} MiB")
    if failure.attempt.from_cache:
        raise NoNnapiModel("the fault shows only in a compilation from the cache")
    codes = {f"OP_{DEFINITIONS[each.code].name}": each.code for each in build.operations}
    codes |= {operand.type.name: operand.type.value for operand in build.operands}
    data: list[str] = []
    steps = [line for number, call in enumerate(model.calls) for line in _call(model, number, call, failure, data)]
    building = list(_build(model, data))
    preference = ""
    if backend.preference:
        code = list(Preference).index(backend.preference)  # They are in NNAPI's order.
        preference = f"    CHECK(ANeuralNetworksCompilation_setPreference(compilation, {code}));\n"
    return Template((shipped("device") / "repro" / "repro.c.in").read_text("utf-8")).substitute(
        compiler=compiler(target),
        codes=", ".join(f"{name} = {code}" for name, code in codes.items()),
        data="\n".join(data),
        build="\n".join(f"  {line}" for line in building),
        run="\n".join(f"  {line}" for line in steps),
        names_accelerator=int(backend.accelerator != AUTO),
        accelerator='"' + "".join(_escaped(byte) for byte in backend.accelerator.encode()) + '"',
        preference=preference,
        attempts=attempts,
    )


def operand_values(operand: Operand, data: bytes) -> Array:
    return np.frombuffer(data, DTYPES[operand.type])


def _escaped(byte: int) -> str:
    return chr(byte) if chr(byte).isascii() and (chr(byte).isalnum() or chr(byte) in "-_.") else f"\\{byte:03o}"


def _c_type(dtype: np.dtype) -> str:
    special = {"float32": "float", "float16": "_Float16", "bool": "uint8_t"}
    return special.get(dtype.name, f"{dtype.name}_t")


def _array(name: str, values: Array) -> str:
    flat = values.ravel()
    if flat.dtype.kind == "f":
        words = {"inf": "INF", "-inf": "-INF", "nan": "NOT_A_NUMBER"}
        items = [words.get(text, text + "f") for text in map(str, flat.astype(np.float32))]
    else:
        items = list(map(str, flat.astype(np.int64).tolist()))
    text = f"static const {_c_type(flat.dtype)} {name}[] = {{{', '.join(items)}}};"
    return "\n".join(textwrap.wrap(text, 120, subsequent_indent="    ", break_on_hyphens=False))


def _list(numbers: Sequence[int]) -> str:
    return f"LIST({', '.join(map(str, numbers))})" if numbers else "0, NULL"


def _build(model: NnapiModel, data: list[str]) -> Iterator[str]:
    """The statements that build the model. It appends the arrays that they need to `data`."""
    build = model.build
    for index, operand in enumerate(build.operands):
        fields = f"{operand.type.name}, {_list(operand.shape)}, {np.float32(operand.scale)}f, {operand.zero_point}"
        yield f"CHECK(ANeuralNetworksModel_addOperand(model, &(OperandType){{{fields}}})); /* {index} */"
        if operand.channel_scales:
            data.append(_array(f"scales_{index}", scales := np.frombuffer(operand.channel_scales, np.float32)))
            channels = f"&(ChannelScales){{{operand.channel_axis}, {len(scales)}, scales_{index}}}"
            yield f"CHECK(ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(model, {index}, {channels}));"
        if operand.lifetime is Lifetime.CONSTANT:
            data.append(_array(f"value_{index}", operand_values(operand, operand.value)))
            yield f"CHECK(ANeuralNetworksModel_setOperandValue(model, {index}, value_{index}, sizeof value_{index}));"
        elif operand.lifetime is Lifetime.OMITTED:
            yield f"CHECK(ANeuralNetworksModel_setOperandValue(model, {index}, NULL, 0));"
    for operation in build.operations:
        operands = f"{_list(operation.inputs)}, {_list(operation.outputs)}"
        yield f"CHECK(ANeuralNetworksModel_addOperation(model, OP_{DEFINITIONS[operation.code].name}, {operands}));"
    yield f"CHECK(ANeuralNetworksModel_identifyInputsAndOutputs(model, {_list(build.inputs)}, {_list(build.outputs)}));"
    if build.relaxed:
        yield "CHECK(ANeuralNetworksModel_relaxComputationFloat32toFloat16(model, true));"


def _call(model: NnapiModel, number: int, call: Call, failure: Observation, data: list[str]) -> Iterator[str]:
    """The statements of one execution. It appends the arrays that they need to `data`."""
    operands = model.build.operands
    yield "CHECK(ANeuralNetworksExecution_create(compilation, &execution));"
    for position, (index, given) in enumerate(zip(model.build.inputs, call.inputs, strict=True)):
        name = f"input_{number}_{position}"
        if given:
            data.append(_array(name, operand_values(operands[index], given)))
        buffer = f"{name}, sizeof {name}" if given else "NULL, 0"
        yield f"CHECK(ANeuralNetworksExecution_setInput(execution, {position}, NULL, {buffer}));"
    outputs = [
        (f"output_{number}_{position}", DTYPES[operands[i].type]) for position, i in enumerate(model.build.outputs)
    ]
    for position, ((name, dtype), size) in enumerate(zip(outputs, call.output_sizes, strict=True)):
        yield f"{_c_type(dtype)} *{name} = calloc({size}, 1);"
        yield f"CHECK(ANeuralNetworksExecution_setOutput(execution, {position}, NULL, {name}, {size}));"
    yield "CHECK(ANeuralNetworksExecution_startCompute(execution, &event));"
    yield "CHECK(ANeuralNetworksEvent_wait(event));"
    yield "ANeuralNetworksEvent_free(event);"
    yield "ANeuralNetworksExecution_free(execution);"
    for position, (name, dtype) in enumerate(outputs):
        if position in call.outputs:
            yield _comparison(name, dtype, (number, call.outputs[position]), failure, data)
        yield f"free({name});"


def _comparison(name: str, dtype: np.dtype, place: tuple[int, int], failure: Observation, data: list[str]) -> str:
    """`place` is the invocation and the position of the case's output."""
    attempt = failure.attempt
    bounds = failure.prepared.whole.bounds[place[0]][place[1]]
    for suffix, values in zip(
        ("expected", "low", "high"), (bounds.expected, *attempt.node_errors.limits(bounds)), strict=True
    ):
        is_shifted = values.dtype == np.int8 and dtype == np.uint8
        data.append(_array(f"{name}_{suffix}", values.view(np.uint8) ^ 0x80 if is_shifted else values))
    most, deviation = "INF", attempt.deviation
    if deviation and deviation.remark and (deviation.worst.invocation, deviation.worst.output) == place:
        errors = np.nan_to_num(deviation.actual.astype(np.float64) - deviation.expected, posinf=0, neginf=0)
        most = f"{_SHARE_OF_OBSERVED * np.square(errors).mean():.6e}"
    return f'COMPARE("{name}", {name}, {name}_expected, {name}_low, {name}_high, {most});'
