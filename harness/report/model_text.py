"""A model's details, as lines for the terminal."""

from collections.abc import Iterator

from harness.delegates import Delegate
from harness.explain.names import layer_name
from harness.explain.reasons import FOLLOWERS, NEVER_PLACED
from harness.grouping import grouped
from harness.judge.details import APP_PARTITIONS, EXACT_SNR, ModelDetails, NodeDetails, OutputDetails
from harness.judge.outcome import UNBOUNDED, NodeRef, Outcome, Result
from harness.judge.record import DeviceKind, Target
from harness.text import at_most, counted, first_few

_SHOWN = 8


def model_lines(result: Result, details: ModelDetails, target: Target) -> Iterator[str]:
    """The first line names the model, and the others are indented. Names come from the model: escape them."""
    delegated = sum(node.delegated for node in details.nodes)
    placed = f", {delegated:,} of {counted(len(details.nodes), 'node')} delegated" if delegated else ""
    parts = f" in {counted(details.partitions, 'partition')}" if details.partitions else ""
    yield f"{result.case} on {result.target}: {result.outcome}{placed}{parts}"
    lines = (*_wrong(result, details), *_accuracy(result, details), *_reasons(result, details))
    yield from (f"  {line}" for line in (*lines, *_partitions(details, target), *_speed(details, target.device.kind)))


def _wrong(result: Result, details: ModelDetails) -> Iterator[str]:
    if wrong := [node for node in details.nodes if node.wrong and result.outcome is Outcome.MISMATCH]:
        yield f"{counted(len(wrong), 'wrong node')}:"
        yield from _some([f"{_name(node)}: {_error(node.error, node.output)}" for node in wrong])
    alone = {part.nodes[0] for part in result.wrong_parts if len(part.nodes) == 1}
    if windows := [part for part in result.wrong_parts if len(part.nodes) > 1 and alone.isdisjoint(part.nodes)]:
        yield "Wrong only together:"
        yield from _some([f"{part}: error {part.error:.3g}" for part in windows])


def _accuracy(result: Result, details: ModelDetails) -> Iterator[str]:
    if not details.outputs:
        return
    samples = counted(details.samples, "seeded sample" if result.seeded else "sample")
    worst = " and ".join(map(str, details.checked_samples))
    yield f"Outputs, over {samples}" + (f" (judged on the worst, number {worst}):" if worst else ":")
    yield from _some(list(map(_output, details.outputs)))


def _output(output: OutputDetails) -> str:
    if output.snr_db >= EXACT_SNR:
        return f"{layer_name(output.name)}: the same as the reference"
    error = "NaN, infinite or of another shape" if output.max_error >= UNBOUNDED else f"{output.max_error:.3g}"
    top1 = "" if output.top1_agreement is None else f", top-1 agreement {output.top1_agreement:.1%}"
    return f"{layer_name(output.name)}: largest error {error}, signal to noise {output.snr_db:.1f} dB{top1}"


def _reasons(result: Result, details: ModelDetails) -> Iterator[str]:
    explained = (node for node in details.nodes if node.reason and node.reason != NEVER_PLACED)
    alike = grouped(explained, lambda node: (node.wrong, node.reason, node.remedy))
    ordered = sorted(alike.values(), key=lambda nodes: (not nodes[0].wrong, nodes[0].reason in FOLLOWERS, -len(nodes)))
    for nodes in ordered[:_SHOWN]:
        heading = "Wrong" if result.outcome is Outcome.MISMATCH else "It fails at"
        yield f"{heading if nodes[0].wrong else 'On the CPU'}: {_names(nodes, details)}"
        yield from (f"  {text}" for text in (nodes[0].reason, nodes[0].remedy) if text)
    if len(alike) > _SHOWN:
        yield f"The report has {counted(len(alike) - _SHOWN, 'more reason')}."


def _partitions(details: ModelDetails, target: Target) -> Iterator[str]:
    if details.partitions > APP_PARTITIONS and target.backend.delegate is Delegate.NNAPI:
        yield (
            f"An app gets at most {APP_PARTITIONS} partitions by default, and the rest runs on its CPU. "
            f"To test that, add --max-partitions {APP_PARTITIONS}."
        )


def _speed(details: ModelDetails, kind: DeviceKind) -> Iterator[str]:
    latency = details.latency_ms
    times = (
        (latency.accelerator, "on the accelerator"),
        (latency.cpu, "on one CPU thread with XNNPACK"),
        (latency.compile, "to compile"),
    )
    if measured := [f"{time:,.{2 if time < 10 else 0}f} ms {what}" for time, what in times if time is not None]:
        caveat = "" if kind is DeviceKind.PHONE else f" On {kind.label} these times mean nothing."
        yield f"Time: {', '.join(measured)}.{caveat}"


def _some(lines: list[str]) -> list[str]:
    return at_most(lines, _SHOWN, ", in the report", "  ")


def _names(nodes: list[NodeDetails], details: ModelDetails) -> str:
    if len(nodes) == 1:
        return _name(nodes[0])
    if len(nodes) == len(details.nodes):
        return f"all {len(nodes):,} nodes"
    return first_few([str(NodeRef(node.op, node.index, node.graph)) for node in nodes], 3)


def _name(node: NodeDetails) -> str:
    return str(NodeRef(node.op, node.index, node.graph)) + (f" ({layer_name(node.name)})" if node.name else "")


def _error(error: float | None, output: str) -> str:
    if error is None or error >= UNBOUNDED:
        return "NaN, infinite or of another shape"
    return f"{100 * error:.3g}% off" if output.startswith("float") else f"{counted(round(error), 'step')} off"
