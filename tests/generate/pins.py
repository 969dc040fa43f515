"""Digests of what labels mean. `python -m tests.generate.pins` adds those of new families, and changes none."""

import hashlib
from pathlib import Path

from harness.generate import suite
from harness.generate.labels import parse_label
from harness.graph.tflite_reader import read_tflite

PINS = Path(__file__).with_name("pins.txt")


def digest(label):
    return digest_of(suite.build(label))


def digest_of(case):
    """Of the graph and the inputs, so that the writer is free to lay the file out in another way."""
    graph = read_tflite(case.flatbuffer, case.label).main
    index = {tensor: position for position, tensor in enumerate(graph.tensors())}
    facts = [[index[tensor] for tensor in ends] for ends in (graph.inputs, graph.outputs)]
    for tensor in index:
        quantization = tensor.quantization and (tensor.quantization.scales, tensor.quantization.zero_points)
        facts.append((str(tensor.dtype), tensor.shape, quantization, tensor.variable, bytes(tensor.data or b"")))
    for node, built in zip(graph.nodes, case.graph.nodes, strict=True):
        # Only the options that the family set: a newer schema reads more of them back.
        options = [(key, str(node.options.get(key))) for key in sorted(built.options)]
        facts.append((node.op, node.version, [index.get(tensor) for tensor in (*node.inputs, *node.outputs)], options))
    facts += [array.tobytes() for invocation in case.invocations for array in invocation.inputs]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def variety(label):
    """Labels that agree in this go through much the same code."""
    parsed = parse_label(label)
    if op := parsed.parameters.get("op"):
        # Each operator's step, each kind of values and each setting once, rather than every combination of them.
        keys = frozenset(parsed.parameters)
        return parsed.family, {
            "boundary": op,
            "values": (parsed.parameters.get("values"), parsed.parameters["dtype"]),
            "form": keys,
        }[parsed.family]
    if parsed.family == "real_layer":
        return parsed.family, parsed.parameters["name"]
    kinds = tuple(parsed.parameters.get(key) for key in ("dtype", "weights", "rescale", "then"))
    return parsed.family, frozenset(parsed.parameters), kinds


def read_pins():
    return {label: pinned for pinned, label in map(str.split, PINS.read_text().splitlines())}


def unpinned():
    pinned = set(map(variety, read_pins()))
    return sorted({variety(label): label for label in suite.builtin_labels() if variety(label) not in pinned}.values())


if __name__ == "__main__":
    PINS.write_text(PINS.read_text() + "".join(f"{digest(label)} {label}\n" for label in unpinned()))
