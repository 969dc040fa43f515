"""A reduced case as a folder for a vendor: the zip test, the outputs, the log, repro.c and a report in Markdown.

The terminal gets the same words in brief.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from harness.analysis.results import Blame, Flake
from harness.errors import LabError
from harness.execute.evidence import CASE, LOG, OUTPUTS, FailureFiles
from harness.execute.oracle import Observation
from harness.graph.model import Array, Graph, Tensor
from harness.judge.record import DeviceKind, Target
from harness.options import Tolerance
from harness.reduce.blame import CPU
from harness.reduce.nnapi_model import NnapiModel, NoNnapiModel, record_nnapi_model
from harness.reduce.reducer import ReducedCase, Reduction
from harness.reduce.repro import REPRO, compiler, operand_values, repro_source
from harness.report.commands import PROGRAM, quote, target_options
from harness.text import printable
from harness.virtual.kernels import DEFINITIONS
from harness.virtual.protocol import Build

REPORT = "report.md"

_BLAMES = {
    Blame.DRIVER: "The driver: the same case is right on nnapi-reference.",
    Blame.NNAPI: "TFLite's NNAPI delegate, or Android: the device's CPU is right, and no driver is at fault.",
    Blame.DELEGATE: "The delegate, or what it runs on: the device's CPU is right with no delegate.",
    Blame.TFLITE: "TFLite: the device's CPU fails too, with no delegate.",
    Blame.UNKNOWN: "Unknown: the checks do not settle it.",
}
_CTS = {
    False: "The error is beyond the limits of Android's CTS fuzzer.",
    True: "The error is beyond this harness's limits, but within those of Android's CTS fuzzer.",
}
_VALUES_SHOWN = 12
_NODES_SHOWN = 20
_LOG_LINES = 12


def write_report(reduced: ReducedCase, folder: Path) -> None:
    """`folder` is missing or empty."""
    assert reduced.failure
    nnapi, source, missing = None, "", ""
    try:
        nnapi = record_nnapi_model(reduced.failure.case, reduced.target, reduced.runtime)
        source = repro_source(nnapi, reduced.failure, reduced.target, _repeats(reduced.reduction))
    except NoNnapiModel as why:
        missing = str(why)
    try:
        FailureFiles.of(reduced.failure.prepared, reduced.failure.attempt).write(folder)
        with (folder / REPORT).open("x", encoding="utf-8", errors="replace") as file:
            file.writelines(f"{line}\n" for line in _lines(reduced, reduced.failure, folder, nnapi, missing))
        if source:
            (folder / REPRO).write_bytes(source.encode())
    except OSError as error:
        raise LabError(f"{folder}: cannot write there ({error.strerror}). Give another --out.") from None
    reduced.reduction.folder = str(folder)


def reduction_lines(reduction: Reduction) -> Iterator[str]:
    if not reduction.ops:
        yield f"Not reduced: {reduction.case} on {reduction.target}: {reduction.message.rstrip('.')}."
        return
    nodes = _listed([f"#{position}" for position in reduction.nodes])
    yield f"{_title(reduction)}: {reduction.outcome} on {reduction.target}"
    yield f"  {reduction.message}"
    if reduction.within_cts is not None:
        yield f"  CTS: {_CTS[reduction.within_cts]}"
    yield f"  From: {nodes} of {reduction.original_nodes} in {reduction.case}"
    yield f"  Round trips: {reduction.round_trips} to find the nodes, {reduction.total_round_trips} in all"
    if reduction.failed < reduction.attempts:
        yield f"  It is a flake: {Flake(reduction.failed, reduction.attempts)}"
    yield f"  Blame: {_BLAMES[reduction.blame]}"
    yield f"  Data: {_privacy_statement(reduction)}"
    yield f"  Report: {Path(reduction.folder, REPORT)}"


def _title(reduction: Reduction) -> str:
    ops = reduction.ops
    return ", ".join(ops) if len(ops) <= 6 else f"{len(ops)} nodes from {ops[0]} to {ops[-1]}"


def _privacy_statement(reduction: Reduction) -> str:
    if reduction.generated:
        return "It comes from a generated test, and holds no one's data."
    structure = "operators, options, quantization parameters and unshrunk sizes"
    if not reduction.private:
        return f"None of the original's weights, inputs or names remain. Its {structure} do."
    return f"The original's {' and '.join(reduction.private)} REMAIN in this case, as do its {structure}."


def _lines(
    reduced: ReducedCase, failure: Observation, folder: Path, nnapi: NnapiModel | None, missing: str
) -> Iterator[str]:
    """`missing` says why there is no repro.c, if there is none."""
    reduction, judgement = reduced.reduction, failure.attempt.judgement
    yield f"# {_text(_title(reduction))}: {reduction.outcome} on {_text(reduced.target.name)}"
    yield from _block([f"{judgement.phase}: {judgement.message}" if judgement.phase else judgement.message])
    if reduction.within_cts is not None:
        yield f"**CTS.** {_CTS[reduction.within_cts]} (`within_cts`: {str(reduction.within_cts).lower()})\n"
    checks = (f"{'the CPU' if name == CPU else name}: {outcome}" for name, outcome in reduction.checks.items())
    yield f"**Blame.** {_BLAMES[reduction.blame]} (On {'; on '.join(checks)}.)"
    yield f"\n**Frequency.** These nodes failed in {reduction.failed} of {reduction.attempts} attempts."
    if not reduction.complete:
        yield "Time ran out, so a smaller model may fail too."
    yield "\n## Device\n"
    yield from (f"- {name}: {_text(value)}" for name, value in _device(reduced.target) if value)
    yield "\n## Model"
    yield from _block(list(_model(failure.case.graph)))
    if nnapi:
        yield "## The same model in NNAPI"
        yield from _block(list(_nnapi_model(nnapi.build)))
    if values := list(_values(failure)):
        yield "## Values"
        yield from _block(values)
    if log := failure.attempt.execution.log.strip().splitlines():
        yield "## End of the log"
        yield from _block(log[-_LOG_LINES:])
    yield "## To repeat it"
    yield from _block([_command(reduced, folder)])
    outputs = f", `{OUTPUTS}` what came back," if (folder / OUTPUTS).exists() else ""
    yield f"`{CASE}` is a TFLite zip test with the expected values{outputs} and `{LOG}` the whole log."
    if missing:
        yield f"\nThere is no `{REPRO}`: {_text(missing)}."
    else:
        yield f"\n`{REPRO}` holds the same model and data, and needs only NNAPI. Build and run it with the NDK:"
        clang = f"$NDK/toolchains/llvm/prebuilt/linux-x86_64/bin/{compiler(reduced.target)}"
        build = f"{clang} {REPRO} -lneuralnetworks -o repro"
        yield from _block([build, "adb push repro /data/local/tmp/ && adb shell /data/local/tmp/repro"])
    yield "\n## Data\n"
    yield _privacy_statement(reduction)


def _device(target: Target) -> Iterator[tuple[str, str]]:
    device, backend = target.device, target.backend
    kind = device.model if device.kind is DeviceKind.PHONE else f"{device.kind.label}, not a phone"
    yield "Device", f"{device.name} ({kind}), API {device.api}, {device.abi}"
    yield "Build", device.fingerprint
    for found in device.accelerators:
        if found.name == backend.accelerator:
            yield "Accelerator", f"{found.name}, feature level {found.feature_level}"
            yield "Driver version", found.version
    yield "Runs on", target.driver
    yield "TFLite", f"{device.runtime}, {backend.delegate} delegate" + (", fp16 allowed" if backend.fp16 else "")


def _model(graph: Graph) -> Iterator[str]:
    numbers = {tensor: number for number, tensor in enumerate(graph.tensors())}

    def describe(tensor: Tensor) -> str:
        text = f"t{numbers[tensor]}: {'' if tensor.data is None else 'const '}{tensor.dtype} {list(tensor.shape)}"
        if steps := tensor.quantization:
            each = f", scale {steps.scales[0]:.9g}, zero point {steps.zero_points[0]}"
            text += each if len(steps.scales) == 1 else _channel_scales(steps.axis, np.array(steps.scales, np.float32))
        return text + (f"; values {_some(tensor.values)}" if tensor.values is not None else "")

    for node in graph.nodes[:_NODES_SHOWN]:
        yield " ".join([node.op, *(f"{name}={value}" for name, value in node.options.items())])
        yield from (f"  in  {describe(tensor)}" for tensor in node.operands)
        yield from (f"  out {describe(tensor)}" for tensor in node.outputs)
    if len(graph.nodes) > _NODES_SHOWN:
        yield f"... and {len(graph.nodes) - _NODES_SHOWN} more nodes"


def _nnapi_model(build: Build) -> Iterator[str]:
    def describe(index: int) -> str:
        operand = build.operands[index]
        text = f"{index}: {operand.lifetime.name.lower()} {operand.type.name}"
        if operand.shape:
            text += f" {list(operand.shape)}"
        if operand.channel_scales:
            text += _channel_scales(operand.channel_axis, np.frombuffer(operand.channel_scales, np.float32))
        elif operand.scale:
            text += f", scale {operand.scale:.9g}, zero point {operand.zero_point}"
        return text + (f"; values {_some(operand_values(operand, operand.value))}" if operand.value else "")

    for operation in build.operations[:_NODES_SHOWN]:
        yield f"ANEURALNETWORKS_{DEFINITIONS[operation.code].name}"
        yield from (f"  in  {describe(index)}" for index in operation.inputs)
        yield from (f"  out {describe(index)}" for index in operation.outputs)
    if len(build.operations) > _NODES_SHOWN:
        yield f"... and {len(build.operations) - _NODES_SHOWN} more operations"


def _channel_scales(axis: int, scales: Array) -> str:
    return f", scales along axis {axis} ({_some(scales)})"


def _repeats(reduction: Reduction) -> int:
    """How many attempts show the failure. Few attempts give a rough rate of a flake, so this allows for half of it."""
    return Flake(reduction.failed, 2 * reduction.attempts).repeats if reduction.failed < reduction.attempts else 1


def _values(failure: Observation) -> Iterator[str]:
    """Of the invocation that is worst, or else of the first."""
    deviation = failure.attempt.deviation
    inputs = failure.case.invocations[deviation.worst.invocation if deviation else 0].inputs
    yield from (f"input {position}:  {_some(array)}" for position, array in enumerate(inputs))
    if deviation:
        index = deviation.worst.index
        worst = int(np.ravel_multi_index(index, deviation.expected.shape)) if index else 0
        start = worst - worst % _VALUES_SHOWN
        yield f"output {deviation.worst.output}" + (f", from element {start}" if start else "")
        yield f"expected: {_some(deviation.expected.ravel()[start:])}"
        yield f"got:      {_some(deviation.actual.ravel()[start:])}"


def _some(array: Array) -> str:
    return _listed([str(value) for value in array.ravel()[: _VALUES_SHOWN + 1]])


def _listed(items: list[str]) -> str:
    return ", ".join(items if len(items) <= _VALUES_SHOWN else [*items[:_VALUES_SHOWN], "..."])


def _command(reduced: ReducedCase, folder: Path) -> str:
    words = [str(folder / CASE), *target_options(reduced.target)]
    if reduced.tolerance is not Tolerance.DEFAULT:
        words += ["--tolerance", reduced.tolerance]
    if reduced.runtime:
        words += ["--runtime", str(reduced.runtime)]
    if (repeats := _repeats(reduced.reduction)) > 1:
        words += ["--repeat", str(repeats)]
    return f"{PROGRAM} run {' '.join(map(quote, words))}"


def _block(lines: Sequence[str]) -> list[str]:
    """Indented, so that nothing in it can end the block."""
    return ["", *(f"    {printable(part)}" for line in lines for part in line.splitlines()), ""]


def _text(text: str) -> str:
    """An underscore inside a word is not markup."""
    return re.sub(r"[\\`*\[\]<>&#|~]|\b_|_\b", r"\\\g<0>", printable(" ".join(text.split())))
